// Package cancelable lets a context end a wait: for time to pass, or for blocking work such as I/O to a hung disk.
package cancelable

import (
	"context"
	"time"
)

// Run returns when work does, or when ctx ends. In that case work goes on in the background.
func Run[T any](ctx context.Context, work func() (T, error)) (T, error) {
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

// Sleep returns nil after d, or the cause where ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
