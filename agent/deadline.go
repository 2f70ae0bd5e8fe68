package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
)

// diskTimeout outlasts the kernel's own retries, and a hard drive's search for old labels.
const diskTimeout = 3 * time.Minute

// withTimeout stops waiting for work after diskTimeout.
func withTimeout[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, diskTimeout, fmt.Errorf("timed out after %s", diskTimeout))
	defer cancel()
	return cancelable.Run(ctx, func() (T, error) { return work(ctx) })
}

// runWithTimeout is [withTimeout] for work that has no result.
func runWithTimeout(ctx context.Context, work func(context.Context) error) error {
	_, err := withTimeout(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) })
	return err
}
