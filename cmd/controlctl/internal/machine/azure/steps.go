package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// work gives a step its turn, and repeats it while Azure is busy with the resource.
func (p *Provider) work(do func(context.Context) error) machine.Work {
	return func(ctx context.Context, _ func(string)) error {
		if err := p.slots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer p.slots.Release(1)
		return p.pace.retryIfBusy(ctx, func() error { return do(ctx) })
	}
}

// change brings one resource in line with the file.
type change[T any] struct {
	*draft
	kind kind[T]
	name string
	want func() (T, error)
	// created is set once this run may have created the resource.
	created bool
	// before is the resource as it was before this run first altered it.
	before *T
}

// ensure returns the step for a resource, of which have is the survey's view. want is asked again when
// the step runs, by when the addresses that Azure chooses are known.
func ensure[T any](p *draft, k kind[T], name string, have *resource, want func() (T, error)) machine.Step {
	step := machine.Step{Resource: machine.Resource{Kind: k.name, Name: name, Action: machine.Create}}
	if p.offline {
		return step
	}
	c := &change[T]{draft: p, kind: k, name: name, want: want}
	if have != nil {
		step.Action = machine.Update
		_, current, err := c.compare(have)
		if err != nil {
			p.refusals = append(p.refusals, fmt.Errorf("%s: %w", step.Resource, err))
		} else if current {
			step.Action = machine.Keep
			return step
		}
	}
	step.Do, step.Undo = p.work(c.do), p.work(c.undo)
	return step
}

// compare refuses what is not ours, and says whether have needs no work.
func (c *change[T]) compare(have *resource) (want T, current bool, err error) {
	if have != nil && !have.carries(c.run.ClusterID) {
		return want, false, machine.Taken(c.cluster, have.Tags)
	}
	if want, err = c.want(); err != nil || have == nil {
		return want, false, err
	}
	wanted, err := convert[resource](want)
	return want, have.settings() == wanted.settings() && (have.state() == succeeded || have.state() == ""), err
}

func (c *change[T]) do(ctx context.Context) error {
	have, value, err := c.kind.settled(ctx, c.name)
	if err != nil {
		return err
	}
	want, current, err := c.compare(have)
	switch {
	case err != nil || current:
		return err
	case have == nil:
		c.created = true
		return c.kind.write(ctx, c.name, want, nil)
	case c.kind.adopt != nil:
		if c.before == nil {
			if c.before, err = convert[*T](value); err != nil {
				return err
			}
		}
		c.kind.adopt(&value, &want)
	}
	// Written back as it is, a resource that failed is provisioned again.
	return c.kind.write(ctx, c.name, value, have)
}

func (c *change[T]) undo(ctx context.Context) error {
	if c.created {
		return c.kind.removeIf(ctx, c.name, c.madeNow)
	} else if c.before == nil {
		return machine.ErrAbsent
	}
	have, value, err := c.kind.settled(ctx, c.name)
	if err != nil || !have.carries(c.run.ClusterID) {
		return cmp.Or(err, machine.ErrAbsent)
	}
	c.kind.adopt(&value, c.before)
	return c.kind.write(ctx, c.name, value, have)
}

func (p *draft) madeNow(r *resource) bool {
	return r.carries(p.run.ClusterID) && r.Tags[machine.RunLabel] == p.run.ID
}

// learning makes step note the address that Azure gave its resource, for the stages after it.
func learning[T any](p *draft, k kind[T], step machine.Step, have *resource) machine.Step {
	key, do := step.String(), step.Do
	p.note(key, have)
	if do == nil {
		return step
	}
	step.Do = func(ctx context.Context, status func(string)) error {
		if err := do(ctx, status); err != nil {
			return err
		}
		made, _, err := k.find(ctx, step.Name)
		p.note(key, made)
		if err == nil && !made.address().IsValid() {
			return errors.New("has been given no address")
		}
		return err
	}
	return step
}
