package agent

import (
	"context"
	"fmt"
	"time"
)

// diskTimeout outlasts the kernel's own retries, and a hard drive's search for old labels.
const diskTimeout = 3 * time.Minute

// unlessCancelled returns when work does, or when ctx ends. I/O to a hung disk cannot be cancelled, only
// left behind.
func unlessCancelled[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

// within gives up on work after diskTimeout.
func within[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, diskTimeout, fmt.Errorf("no answer within %s", diskTimeout))
	defer cancel()
	return unlessCancelled(ctx, func() (T, error) { return work(ctx) })
}

// finish is [within] for work that has no result.
func finish(ctx context.Context, work func(context.Context) error) error {
	_, err := within(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) })
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
