package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
)

// diskTimeout outlasts the kernel's own retries, and a hard drive's search for old labels.
const diskTimeout = 3 * time.Minute

// within gives up on work after diskTimeout.
func within[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, diskTimeout, fmt.Errorf("no answer within %s", diskTimeout))
	defer cancel()
	return cancelable.Run(ctx, func() (T, error) { return work(ctx) })
}

// finish is [within] for work that has no result.
func finish(ctx context.Context, work func(context.Context) error) error {
	_, err := within(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) })
	return err
}
