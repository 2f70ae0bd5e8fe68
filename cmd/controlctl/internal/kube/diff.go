package kube

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

// Difference is an object that [Client.TakeOver] would create or change.
type Difference struct {
	Object
	HandEdits []HandEdit

	changed []string
}

// HandEdit is a field that someone else has set, and that a take-over changes.
type HandEdit struct {
	Object string `json:"object"`
	Field  string `json:"field"`
	// Manager is the field manager that set it, where the server tells.
	Manager string `json:"manager,omitempty"`
	// Live and New are JSON. New is absent where the field is removed, and both are for a Secret.
	Live json.RawMessage `json:"live,omitempty"`
	New  json.RawMessage `json:"new,omitempty"`
}

// Changes reports whether anything changes at or below a field, such as spec.replicas.
func (d Difference) Changes(field string) bool {
	return slices.ContainsFunc(d.changed, func(f string) bool { return strings.HasPrefix(f+".", field+".") })
}

// Differing returns the objects of a namespace that a take-over would create or change. Only the server can
// tell, since its webhooks fill in defaults and convert between versions. It validates them, and stores nothing.
func (c *Client) Differing(ctx context.Context, namespace string, objects []Object) ([]Difference, error) {
	live, err := c.liveCopies(ctx, namespace, objects)
	if err != nil {
		return nil, err
	}
	all := make([]Difference, len(objects))
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(8)
	for i, o := range objects {
		running.Go(func() (err error) {
			all[i], err = c.difference(ctx, live[o.String()], o)
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(d Difference) bool { return len(d.changed) == 0 }), nil
}

func (c *Client) liveCopies(ctx context.Context, namespace string, objects []Object) (map[string]Object, error) {
	live, listed := map[string]Object{}, map[Kind]bool{}
	for _, o := range objects {
		var found []Object
		var err error
		if o.Kind() == Secret { // a list would fetch credentials
			found = make([]Object, 1)
			found[0], err = c.Get(ctx, Secret, namespace, o.Name)
		} else if !listed[o.Kind()] {
			found, err = c.list(ctx, o.Kind(), namespace, o.Version())
		}
		listed[o.Kind()] = true
		if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrNotInstalled) {
			return nil, err
		}
		for _, f := range found {
			live[f.String()] = f
		}
	}
	return live, nil
}

func (c *Client) difference(ctx context.Context, before, o Object) (Difference, error) {
	after, err := c.preview(ctx, before, o)
	if err != nil || before.Node == nil {
		return Difference{Object: o, changed: []string{"spec"}}, err
	}
	// What a controller has written since the list would pass for a difference.
	for tries := 3; tries > 0 && after.ResourceVersion != before.ResourceVersion; tries-- {
		if before, err = c.get(ctx, o.Kind(), o.Namespace, o.Name, o.Version()); err != nil {
			return Difference{}, err
		}
		if after, err = c.preview(ctx, before, o); err != nil {
			return Difference{}, err
		}
	}
	have, err := before.unstructured()
	if err != nil {
		return Difference{}, err
	}
	want, err := after.unstructured()
	if err != nil {
		return Difference{}, err
	}
	all := ownersOf(have)
	d := differ{Difference: Difference{Object: o}, converted: all.include(func(other owner) bool {
		return other.foreign() && other.APIVersion != o.APIVersion && strings.HasPrefix(other.Manager, "kubectl")
	})}
	for _, key := range []string{"metadata", "spec", "data"} {
		d.compare(key, have.Object[key], want.Object[key], all.of(key))
	}
	return d.Difference, nil
}

// differ collects the fields in which two copies of an object differ.
type differ struct {
	Difference
	// converted is set where the object was edited in another API version, whose fields have other paths.
	converted bool
}

func ignored(field string) bool {
	return slices.Contains([]string{
		"metadata.managedFields", "metadata.resourceVersion", "metadata.generation", "metadata.finalizers",
		"metadata.ownerReferences", "metadata.annotations." + corev1.LastAppliedConfigAnnotation, "spec.status",
		"metadata.annotations.cluster.x-k8s.io/conversion-data", // a copy of the whole object, shown in v1beta1
	}, field)
}

func (d *differ) compare(field string, have, want any, own owners) {
	if ignored(field) || reflect.DeepEqual(have, want) {
		return
	}
	haveMap, wasMap := have.(fields)
	wantMap, isMap := want.(fields)
	haveList, wantList := arguments(have), arguments(want)
	switch {
	case (wasMap || have == nil) && (isMap || want == nil):
		keys := slices.AppendSeq(slices.Collect(maps.Keys(haveMap)), maps.Keys(wantMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			d.compare(field+"."+key, haveMap[key], wantMap[key], own.of(key))
		}
	case haveList != nil && wantList != nil:
		d.changed = append(d.changed, field)
		for _, old := range haveList {
			if next, wanted := findArgument(wantList, old.Name); !wanted {
				d.blame(field+"["+old.Name+"]", old.Value, nil, own.ofArgument(old))
			} else if next != old {
				d.blame(field+"["+old.Name+"]", old.Value, next.Value, own.ofArgument(old))
			}
		}
	default:
		d.changed = append(d.changed, field)
		d.blame(field, have, want, own)
	}
}

// blame notes a changing field as a hand edit, unless its live value is one that we set.
func (d *differ) blame(field string, have, want any, own owners) {
	if have == nil || own.include(owner.isUs) || len(own) == 0 && !d.converted {
		return
	}
	edit := HandEdit{Object: d.String(), Field: field}
	if len(own) > 0 {
		edit.Manager = own[0].Manager
	}
	// A node's files and commands may hold secrets too.
	if d.Kind() != Secret && !strings.HasSuffix(field, ".files") && !strings.HasSuffix(field, "KubeadmCommands") {
		edit.Live, _ = json.Marshal(have) // both were read from JSON
		if want != nil {
			edit.New, _ = json.Marshal(want)
		}
	}
	d.HandEdits = append(d.HandEdits, edit)
}
