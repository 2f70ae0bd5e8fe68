package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/storagectl/storagectl/internal/fault"
)

const (
	// stepDeadline leaves room for a large cluster to sit out a rate limit.
	stepDeadline = 45 * time.Minute
	// shownFailures keeps a quota that fails 100 servers from filling the screen.
	shownFailures = 5
)

// Apply runs a plan. After a failure, or when ctx ends, it undoes the steps that it started, last
// stage first, unless keep is set. The error then lists what could not be undone.
func Apply(ctx context.Context, plan Plan, progress Progress, keep bool) error {
	for i, stage := range plan {
		err := ctx.Err()
		if err == nil {
			i++
			err = applyStage(ctx, stage, progress)
		}
		if err == nil {
			continue
		}
		if errors.Is(err, context.Canceled) {
			err = fault.Failf("interrupted")
		}
		if keep {
			return fault.Wrap(err).Hintf("what was created is kept; run bootstrap again to go on, or destroy to remove it")
		}
		return rollBack(context.WithoutCancel(ctx), plan[:i], progress, err)
	}
	return nil
}

// applyStage stops the other steps at the first failure, and waits for them.
func applyStage(parent context.Context, stage Stage, progress Progress) error {
	ctx, stop := context.WithCancel(parent)
	defer stop()
	failures := Each(stage, func(step Step) error {
		err := perform(ctx, step.Resource, step.Do, wordsFor(step.Action), progress)
		if err != nil {
			stop()
		}
		return err
	})
	if len(failures) == 0 {
		return nil
	}
	failures = slices.DeleteFunc(failures, func(err error) bool { return errors.Is(err, context.Canceled) })
	if len(failures) == 0 {
		return context.Canceled
	}
	if more := len(failures) - shownFailures; more > 0 {
		failures = append(failures[:shownFailures], fmt.Errorf("and %d more failed", more))
	}
	return errors.Join(failures...)
}

func rollBack(ctx context.Context, started Plan, progress Progress, cause error) error {
	var undo Plan
	for _, stage := range slices.Backward(started) {
		var steps Stage
		for _, step := range stage {
			steps = append(steps, Step{Resource: step.Resource, Do: step.Undo, IsMachine: step.IsMachine})
		}
		undo = append(undo, steps)
	}
	left := removeAll(ctx, undo, words{"rolling back", "rolled back"}, progress)
	if left == nil {
		return fault.Wrap(rolledBack{cause}).Hintf("this run was rolled back: nothing that it created is left")
	}
	return fault.Failf("%w", errors.Join(cause, left)).
		Hintf("run bootstrap again to go on from what is left, or destroy to remove the whole cluster")
}

type rolledBack struct{ error }

func (r rolledBack) Unwrap() error { return r.error }

// RolledBack reports whether err is that of an [Apply] which has left nothing behind.
func RolledBack(err error) bool {
	_, is := errors.AsType[rolledBack](err)
	return is
}

// Remove runs a plan of deletions, and lists what is left in its error.
func Remove(ctx context.Context, plan Plan, progress Progress) error {
	return removeAll(ctx, plan, wordsFor(Delete), progress)
}

func removeAll(ctx context.Context, plan Plan, w words, progress Progress) error {
	var left []error
	var machineLeft atomic.Bool
	for _, stage := range plan {
		blocked := machineLeft.Load()
		left = append(left, Each(stage, func(step Step) error {
			if blocked && step.Do != nil {
				return fmt.Errorf("not removed: %s: a server that is left may need it", step.Resource)
			}
			err := perform(ctx, step.Resource, step.Do, w, progress)
			if err == nil {
				return nil
			}
			machineLeft.CompareAndSwap(false, step.IsMachine)
			return fmt.Errorf("not removed: %w", err)
		})...)
	}
	return errors.Join(left...)
}

type words struct{ doing, done string }

func wordsFor(action Action) words {
	switch action {
	case Update:
		return words{"updating", "updated"}
	case Delete:
		return words{"removing", "removed"}
	default:
		return words{"creating", "created"}
	}
}

func perform(ctx context.Context, resource Resource, work Work, w words, progress Progress) error {
	if work == nil {
		return nil
	}
	name := resource.String()
	ctx, cancel := context.WithTimeout(ctx, stepDeadline)
	defer cancel()
	progress.Update(name, w.doing)
	err := work(ctx, func(status string) { progress.Update(name, status) })
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fault.Failf("timed out after %s", stepDeadline).Hintf("look at it in the provider's console")
	}
	switch {
	case err == nil:
		progress.Done(name, w.done)
		return nil
	case errors.Is(err, ErrAbsent):
		progress.Done(name, err.Error())
		return nil
	case errors.Is(err, context.Canceled):
		progress.Fail(name, "stopped")
	default:
		progress.Fail(name, "failed")
	}
	return fmt.Errorf("%s: %w", name, err)
}
