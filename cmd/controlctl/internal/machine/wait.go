package machine

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"
)

// Each runs work on all the items at once, and returns the errors in the order of the items. It is for the
// provider to limit its requests, since most work is waiting.
func Each[T any](items []T, work func(T) error) []error { return EachOf(-1, items, work) }

// EachOf is [Each] with at most limit items at work. A failure does not stop the others.
func EachOf[T any](limit int, items []T, work func(T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error { errs[i] = work(item); return nil })
	}
	_ = group.Wait() // the errors are in errs
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// Poll is how [Await] spaces its tries: the pauses grow from First to Longest.
type Poll struct {
	First, Longest time.Duration
	Deadline       time.Time
}

// Await repeats try until it works or its error is [backoff.Permanent]. At the deadline it sets timedOut, and returns
// the error of the last try that the deadline did not cut short.
func Await[T any](ctx context.Context, p Poll, try func(context.Context) (T, error)) (value T, timedOut bool, err error) {
	waiting, cancel := context.WithDeadline(ctx, p.Deadline)
	defer cancel()
	var last error
	value, err = backoff.Retry(waiting, func() (T, error) {
		value, err := try(waiting)
		if last == nil || waiting.Err() == nil {
			last = err
		}
		return value, err
	}, backoff.WithMaxElapsedTime(0),
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: p.First, Multiplier: 1.25, MaxInterval: p.Longest}))
	switch {
	case err == nil || waiting.Err() == nil:
		return value, false, err
	case ctx.Err() != nil:
		return value, false, ctx.Err()
	}
	return value, true, last
}
