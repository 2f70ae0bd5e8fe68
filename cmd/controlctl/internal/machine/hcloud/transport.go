package hcloud

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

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
	tick        time.Duration
	debugf      func(format string, args ...any)
	slots, turn *semaphore.Weighted
	spent       atomic.Bool
	refusals    atomic.Int32
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	for {
		resp, err := t.sendInTurn(req)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode != http.StatusTooManyRequests {
			t.refusals.Store(0)
			return resp, nil
		}
		if t.refusals.Add(1) > maxRefusals {
			return resp, nil
		}
	}
}

// sendInTurn reads and writes the budget within its slot, or all who queue for one would run into the limit.
func (t *transport) sendInTurn(req *http.Request) (*http.Response, error) {
	if err := t.slots.Acquire(req.Context(), 1); err != nil {
		return nil, err
	}
	defer t.slots.Release(1)
	if err := t.awaitRefill(req.Context()); err != nil {
		return nil, err
	}
	resp, err := t.send(req)
	if err != nil {
		return nil, err
	}
	// The replies in flight may each be newer than this one, and each lets a further request go.
	remaining, err := strconv.Atoi(resp.Header.Get("RateLimit-Remaining"))
	t.spent.Store(resp.StatusCode == http.StatusTooManyRequests || err == nil && remaining < 2*parallelRequests)
	return resp, nil
}

func (t *transport) awaitRefill(ctx context.Context) error {
	if err := t.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.turn.Release(1)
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
