package hcloud

import (
	"context"
	"errors"
	"fmt"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/cancelable"
)

// want is a resource that the file asks for. Later stages read its value.
type want[T any] struct {
	*planner
	kind  kind[T]
	name  string
	value *T // nil until it is known to exist

	// sent is set once a create may have taken effect; adopted, where value came from a look-up.
	sent, adopted bool
	// running are the create's actions, until they have been waited for.
	running []*sdk.Action
}

type creator[T any] func(context.Context) (*T, []*sdk.Action, error)

// need looks for name among all, and notes a refusal if something else has it.
func need[T any](p *planner, k kind[T], all []*T, name string) *want[T] {
	w := &want[T]{planner: p, kind: k, name: name}
	if found := k.named(all, name); found != nil {
		if err := w.adopt(found); err != nil {
			p.refuse(fmt.Errorf("%s %s: %w", k.name, name, err))
		}
	}
	return w
}

func (w *want[T]) adopt(found *T) error {
	if labels := w.kind.object(found).labels; labels[machine.ClusterLabel] != w.run.ClusterID {
		return machine.Taken(w.cluster, labels)
	}
	w.value, w.adopted = found, true
	return nil
}

// step keeps the resource if it exists, and else creates it and then runs finish, which may be nil.
func (w *want[T]) step(create creator[T], finish machine.Work) machine.Step {
	if w.value != nil {
		return machine.Step{Resource: w.kind.resource(w.name, machine.Keep)}
	}
	return machine.Step{
		Resource: w.kind.resource(w.name, machine.Create), Undo: w.undo, IsMachine: w.kind.machine,
		Do: func(ctx context.Context, status func(string)) error {
			if err := w.api.retry(ctx, func() error { return w.attempt(ctx, create) }); err != nil {
				return err
			}
			err := w.api.wait(ctx, w.running...)
			if !errors.Is(err, context.Canceled) {
				w.running = nil
			}
			if err != nil || finish == nil {
				return err
			}
			return finish(ctx, status)
		},
	}
}

// attempt looks before it repeats a create: the first may have worked, and Hetzner blocks accounts
// that keep asking for names that are taken.
func (w *want[T]) attempt(ctx context.Context, create creator[T]) error {
	if w.sent {
		if found, err := w.recognise(ctx); found || err != nil {
			return err
		}
	}
	value, actions, err := create(ctx)
	w.sent = w.sent || err == nil || uncertain(err)
	if err == nil {
		w.value, w.running = value, actions
	}
	if sdk.IsError(err, sdk.ErrorCodeUniquenessError) {
		w.sent = true // so that a failed look-up is repeated, and not the create
		if found, err := w.recognise(ctx); found || err != nil {
			return err
		}
	}
	return err
}

func (w *want[T]) recognise(ctx context.Context) (found bool, err error) {
	value, err := w.kind.find(ctx, w.name)
	if value == nil {
		return false, err
	}
	return true, w.adopt(value)
}

func (w *want[T]) undo(ctx context.Context, _ func(string)) error {
	if !w.sent {
		return machine.ErrAbsent
	}
	// It is locked until these end, whichever way they do.
	_ = w.api.wait(ctx, w.running...)
	value := w.value
	if value == nil {
		// A create that timed out may still be on its way in.
		err := cancelable.Sleep(ctx, 2*w.api.tick)
		if err == nil {
			value, err = w.kind.lookUp(ctx, w.api, w.name)
		}
		if err != nil {
			return fmt.Errorf("cannot tell whether it was created: %w", err)
		}
	}
	return w.kind.remove(ctx, w.api, value, machine.RunLabel, w.run.ID)
}
