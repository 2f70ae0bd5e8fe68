package hcloud

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
)

const (
	parallelRequests = 10
	requestDeadline  = 30 * time.Second
	maxReply         = 32 << 20
	// maxRefusals is how many calls in a row may meet the rate limit, which refills at one a tick.
	maxRefusals = 60
)

// transport limits the requests in flight, and slows to the refill rate when the budget is spent.
type transport struct {
	tick     time.Duration
	debugf   func(format string, args ...any)
	slots    chan struct{}
	turn     chan struct{}
	spent    atomic.Bool
	refusals atomic.Int32
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	for {
		var resp *http.Response
		var limited bool
		// The budget is read and written within the slot, or all who queue for one would run into the limit.
		if err := holding(req.Context(), t.slots, func() (err error) {
			if err := holding(req.Context(), t.turn, func() error { return t.awaitRefill(req.Context()) }); err != nil {
				return err
			}
			if resp, err = t.send(req); err != nil { //nolint:bodyclose // send has read and closed it
				return err
			}
			limited = resp.StatusCode == http.StatusTooManyRequests
			// The replies in flight may each be newer than this one, and each lets a further request go.
			remaining, unsaid := strconv.Atoi(resp.Header.Get("RateLimit-Remaining"))
			t.spent.Store(limited || unsaid == nil && remaining < 2*parallelRequests)
			return nil
		}); err != nil {
			return nil, err
		}
		if !limited {
			t.refusals.Store(0)
		}
		if !limited || t.refusals.Add(1) > maxRefusals {
			return resp, nil
		}
	}
}

func (t *transport) awaitRefill(ctx context.Context) error {
	if !t.spent.Load() {
		return nil
	}
	return cancelable.Sleep(ctx, t.tick)
}

// send lets a change run to its end even if the run is stopped, so that rollback knows what exists.
func (t *transport) send(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if req.Method != http.MethodGet {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestDeadline)
	defer cancel()
	attempt := req.Clone(ctx)
	if req.GetBody != nil {
		var err error
		if attempt.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	started := time.Now()
	resp, err := http.DefaultTransport.RoundTrip(attempt)
	if err != nil {
		t.debugf("%s %s: no reply", req.Method, req.URL.RequestURI())
		return nil, err
	}
	defer resp.Body.Close()
	t.debugf("%s %s: %d in %s", req.Method, req.URL.RequestURI(), resp.StatusCode, time.Since(started).Round(time.Millisecond))
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

func holding(ctx context.Context, semaphore chan struct{}, f func() error) error {
	select {
	case semaphore <- struct{}{}:
		defer func() { <-semaphore }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return f()
}
