package hcloud

import (
	"context"
	"fmt"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// object is what resources of all kinds have.
type object struct {
	name   string
	labels map[string]string
}

// kind is how to handle the resources of one type.
type kind[T any] struct {
	name   string
	list   func(ctx context.Context, name string, opts sdk.ListOpts) ([]*T, error)
	object func(*T) object
	delete func(context.Context, *T) error
	// protected is nil for a kind that has no protection which destroy should stop at.
	protected func(*T) bool
	// machine resources have no members, so they are deleted without a fresh look.
	machine bool
}

func (k kind[T]) resource(name string, action machine.Action) machine.Resource {
	return machine.Resource{Kind: k.name, Name: name, Action: action}
}

// all returns what the selector matches.
func (k kind[T]) all(ctx context.Context, c *client, selector string) ([]*T, error) {
	found, err := read(ctx, c, func() ([]*T, error) { return k.list(ctx, "", sdk.ListOpts{LabelSelector: selector}) })
	if err != nil {
		return nil, fmt.Errorf("listing the project's %ss: %w", k.name, err)
	}
	return found, nil
}

// find makes one attempt, and returns nil where there is no resource of that name.
func (k kind[T]) find(ctx context.Context, name string) (*T, error) {
	found, err := k.list(ctx, name, sdk.ListOpts{})
	return k.named(found, name), err
}

func (k kind[T]) lookUp(ctx context.Context, c *client, name string) (*T, error) {
	return read(ctx, c, func() (*T, error) { return k.find(ctx, name) })
}

// gone reports whether a look-up shows that the resource no longer exists.
func (k kind[T]) gone(ctx context.Context, c *client, name string) bool {
	left, err := k.lookUp(ctx, c, name)
	return err == nil && left == nil
}

func (k kind[T]) named(all []*T, name string) *T {
	for _, value := range all {
		if k.object(value).name == name {
			return value
		}
	}
	return nil
}

// carrying returns those of all that have the label.
func (k kind[T]) carrying(all []*T, label, value string) []*T {
	var found []*T
	for _, v := range all {
		if k.object(v).labels[label] == value {
			found = append(found, v)
		}
	}
	return found
}

// remove deletes value, provided that it has the label.
func (k kind[T]) remove(ctx context.Context, c *client, value *T, label, want string) (err error) {
	if value != nil && !k.machine {
		if value, err = k.lookUp(ctx, c, k.object(value).name); err != nil {
			return err
		}
	}
	if value == nil || k.object(value).labels[label] != want {
		return machine.ErrAbsent
	}
	if err := k.delete(ctx, value); !sdk.IsError(err, sdk.ErrorCodeNotFound) {
		return err
	}
	return nil
}

// deletion is the step that deletes value, provided that it still has the label.
func (k kind[T]) deletion(c *client, value *T, label, want string) machine.Step {
	step := machine.Step{
		Resource: k.resource(k.object(value).name, machine.Delete), IsMachine: k.machine,
		Do: func(ctx context.Context, _ func(string)) error { return k.remove(ctx, c, value, label, want) },
	}
	if k.machine {
		step.Node = step.Name
	}
	if k.protected != nil && k.protected(value) {
		step.Refusal = fault.Refusef("%s: is protected from deletion", step.Resource).
			Hintf("to delete it anyway, turn off the protection in the Hetzner Console")
	}
	return step
}

// removal is the stage that deletes those of all that carry the cluster's id.
func (k kind[T]) removal(c *client, all []*T, id string) machine.Stage {
	var stage machine.Stage
	for _, value := range k.carrying(all, machine.ClusterLabel, id) {
		stage = append(stage, k.deletion(c, value, machine.ClusterLabel, id))
	}
	return stage
}

// deleting makes a kind's delete from the SDK's.
func deleting[T any](c *client, call func(context.Context, *T) (*sdk.Response, error)) func(context.Context, *T) error {
	return func(ctx context.Context, value *T) error {
		return c.retry(ctx, func() error {
			_, err := call(ctx, value)
			return err
		})
	}
}

func (k kind[T]) objects(all []*T) []object {
	objects := make([]object, len(all))
	for i, value := range all {
		objects[i] = k.object(value)
	}
	return objects
}
