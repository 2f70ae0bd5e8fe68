package kubeadm

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// retry repeats try until it works, the limit has passed or its error is [backoff.Permanent]. It returns the last error.
func retry(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 1.3, MaxInterval: time.Second}
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try(ctx) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(limit))
	return err
}
