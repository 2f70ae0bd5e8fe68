package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/storagectl/storagectl/internal/input"
)

// The field managers that apply our manifests in controlctl's place.
const (
	clientSideKubectl = "kubectl-client-side-apply"
	serverSideKubectl = "kubectl"
	// interimManager makes the patches that the next [Client.TakeOver] turns into fields of [fieldManager].
	interimManager = "controlctl-interim"
)

// fields is an object, or a map within one, whose schema only the server knows.
type fields = map[string]any

// fieldSet is the fieldsV1 of an entry of managedFields.
type fieldSet map[string]fieldSet

// owner is a field manager, with what it owns below some field.
type owner struct {
	metav1.ManagedFieldsEntry
	below fieldSet
}

type owners []owner

func (o Object) unstructured() (*unstructured.Unstructured, error) {
	var content fields
	if err := o.Node.Decode(&content); err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	content["apiVersion"], content["kind"] = o.APIVersion, o.KindName
	// The round trip gives the numbers the types that apimachinery wants.
	data, err := json.Marshal(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	u := &unstructured.Unstructured{}
	return u, u.UnmarshalJSON(data)
}

// AppliedByUs reports whether controlctl has ever applied o.
func (o Object) AppliedByUs() bool {
	for _, entry := range input.Items(input.Field(o.Node, "metadata", "managedFields")) {
		if input.String(entry, "manager") == fieldManager && input.String(entry, "operation") == "Apply" {
			return true
		}
	}
	return false
}

func ownersOf(u *unstructured.Unstructured) owners {
	var all owners
	for _, entry := range u.GetManagedFields() {
		o := owner{ManagedFieldsEntry: entry}
		if entry.Subresource == "status" || entry.FieldsV1 == nil {
			continue
		}
		if json.NewDecoder(entry.FieldsV1.GetRawReader()).Decode(&o.below) == nil && len(o.below) > 0 {
			all = append(all, o)
		}
	}
	return all
}

func (o owner) isUs() bool { return o.Manager == fieldManager || o.Manager == interimManager }

// appliesForUs is true of the managers whose fields become ours in a take-over.
func (o owner) appliesForUs() bool {
	return o.Manager == clientSideKubectl || o.Manager == interimManager ||
		o.Manager == serverSideKubectl && o.Operation == metav1.ManagedFieldsOperationApply
}

// renders is true of the managers whose fields go when the manifests no longer have them.
func (o owner) renders() bool {
	return o.appliesForUs() || o.Manager == fieldManager && o.Operation == metav1.ManagedFieldsOperationApply
}

func (o owner) foreign() bool { return !o.renders() && !o.isUs() }

// of returns the owners of a key of a map.
func (all owners) of(key string) owners {
	return all.descend(func(element string) bool { return element == "f:"+key })
}

// ofArgument returns the owners of an item of a list of arguments.
func (all owners) ofArgument(a argument) owners {
	return all.descend(func(element string) bool {
		var key argument
		text, keyed := strings.CutPrefix(element, "k:")
		return keyed && json.Unmarshal([]byte(text), &key) == nil && key.Name == a.Name &&
			(key.Value == "" || key.Value == a.Value)
	})
}

func (all owners) descend(matches func(element string) bool) owners {
	var found owners
	for _, o := range all {
		if len(o.below) == 0 { // it owns the parent as a whole
			found = append(found, o)
		}
		for element, below := range o.below {
			if matches(element) {
				found = append(found, owner{o.ManagedFieldsEntry, below})
			}
		}
	}
	return found
}

func (all owners) include(test func(owner) bool) bool { return slices.ContainsFunc(all, test) }

// argument is an item of a list such as kubeletExtraArgs. Its key there is the name together with the value,
// so two managers can each own an item of the same name, which Cluster API's webhook then refuses.
type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// arguments returns nil for any value that is not a list of them.
func arguments(value any) []argument {
	items, _ := value.([]any)
	var list []argument
	for _, item := range items {
		entry, _ := item.(fields)
		name, named := entry["name"].(string)
		text, hasValue := entry["value"].(string)
		if !named || !hasValue || len(entry) != 2 {
			return nil
		}
		list = append(list, argument{name, text})
	}
	return list
}

func findArgument(list []argument, name string) (argument, bool) {
	if i := slices.IndexFunc(list, func(a argument) bool { return a.Name == name }); i >= 0 {
		return list[i], true
	}
	return argument{}, false
}
