package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
)

// TakeOver applies objects in order and by force. It also does what force alone does not: it takes over what
// "kubectl apply" has set, so that a field goes when the manifests drop it, and it replaces an argument that
// someone has given another value.
func (c *Client) TakeOver(ctx context.Context, objects ...Object) error {
	for _, o := range objects {
		if err := c.prepareTakeOver(ctx, o); err != nil {
			return err
		}
		if err := c.Apply(ctx, ApplyOptions{Force: true}, o); err != nil {
			return err
		}
	}
	return nil
}

// PatchMeanwhile changes fields of o until its next [Client.TakeOver].
func (c *Client) PatchMeanwhile(ctx context.Context, o Object, patch Patch) error {
	_, err := c.merge(ctx, ApplyOptions{}, o, patch)
	return err
}

func (c *Client) merge(ctx context.Context, options ApplyOptions, o Object, patch Patch) (Object, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return o, err
	}
	return c.change(ctx, options, o, types.MergePatchType, interimManager, body)
}

func (c *Client) prepareTakeOver(ctx context.Context, o Object) error {
	live, err := c.get(ctx, o.Kind(), o.Namespace, o.Name, o.Version())
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if o.Kind() == Secret {
		// An apply of stringData leaves the keys of data with their last editor, who would be blamed for ever.
		wanted, err := o.unstructured()
		if err != nil {
			return err
		}
		return c.Patch(ctx, o, wanted.Object)
	}
	patch, err := takeOverPatch(live, o)
	if patch == nil {
		return err
	}
	if err := c.PatchMeanwhile(ctx, o, patch); err != nil {
		return err
	}
	// Controllers answer the patch with changes of their own, which make a migration conflict.
	backoff := retry.DefaultBackoff
	backoff.Steps, backoff.Factor = 8, 2
	return retry.RetryOnConflict(backoff, func() error { return c.migrateFields(ctx, o) })
}

// migrateFields gives us the fields of the managers that applied o for us.
func (c *Client) migrateFields(ctx context.Context, o Object) error {
	live, err := c.get(ctx, o.Kind(), o.Namespace, o.Name, o.Version())
	if err != nil {
		return err
	}
	u, err := live.unstructured()
	if err != nil {
		return err
	}
	entries, managers := u.GetManagedFields(), sets.New[string]()
	for i, entry := range entries {
		if (owner{ManagedFieldsEntry: entry}).appliesForUs() {
			entries[i].Operation = metav1.ManagedFieldsOperationUpdate // csaupgrade takes no others
			managers.Insert(entry.Manager)
		}
	}
	u.SetManagedFields(entries)
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(u, managers, fieldManager)
	if patch == nil {
		return err
	}
	_, err = c.change(ctx, ApplyOptions{}, o, types.JSONPatchType, fieldManager, patch)
	return err
}

// preview returns what live would be after a take-over by o, with the server's defaults, and stores nothing.
// live is the zero value where o is new.
func (c *Client) preview(ctx context.Context, live, o Object) (Object, error) {
	patch, err := takeOverPatch(live, o)
	if err != nil {
		return o, err
	}
	if patch != nil {
		return c.merge(ctx, ApplyOptions{DryRun: true}, o, patch)
	}
	return c.apply(ctx, ApplyOptions{DryRun: true, Force: true}, o)
}

// takeOverPatch returns nil where a forced apply does it all. Elsewhere the change is made by a merge patch,
// because that can be tried as a dry run, and an apply after a migration of the managed fields cannot.
func takeOverPatch(live, o Object) (Patch, error) {
	// A host may be older than our manifests, and what its maker has set on it stays.
	if live.Node == nil || o.Kind() == Host || o.Kind() == Secret {
		return nil, nil
	}
	have, err := live.unstructured()
	if err != nil {
		return nil, err
	}
	want, err := o.unstructured()
	if err != nil {
		return nil, err
	}
	all := ownersOf(have)
	m := merger{needed: all.include(owner.appliesForUs)}
	if patch := m.merge(have.Object, want.Object, all); m.needed {
		return patch, nil
	}
	return nil, nil
}

// merger writes the merge patch that does what an apply would, if all that kubectl applied were ours.
type merger struct{ needed bool }

func (m *merger) merge(have, want fields, all owners) fields {
	patch := fields{}
	for key, value := range want {
		patch[key] = value
		if inner, isMap := value.(fields); isMap {
			old, _ := have[key].(fields)
			patch[key] = m.merge(old, inner, all.of(key))
		} else if list := arguments(value); list != nil {
			patch[key] = m.mergeArguments(arguments(have[key]), list, all.of(key))
		}
	}
	for key, value := range have {
		_, wanted := want[key]
		own := all.of(key)
		inner, isMap := value.(fields)
		switch {
		case wanted || !own.include(owner.renders):
		case !own.include(func(o owner) bool { return !o.renders() }):
			patch[key] = nil
		case isMap:
			patch[key] = m.merge(inner, nil, own)
		}
	}
	return patch
}

// mergeArguments keeps the arguments that others have added.
func (m *merger) mergeArguments(have, want []argument, all owners) []argument {
	var merged []argument
	for _, old := range have {
		own := all.ofArgument(old)
		foreign := own.include(owner.foreign) || !own.include(owner.renders)
		if next, wanted := findArgument(want, old.Name); wanted {
			m.needed = m.needed || foreign && next != old
			merged = append(merged, next)
		} else if foreign {
			merged = append(merged, old)
		}
	}
	added := slices.DeleteFunc(slices.Clone(want), func(a argument) bool { return slices.Contains(merged, a) })
	return append(merged, added...)
}
