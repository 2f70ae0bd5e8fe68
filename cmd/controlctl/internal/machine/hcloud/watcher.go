package hcloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/internal/fault"
)

const (
	actionsPerCall = 25
	actionDeadline = 20 * time.Minute
)

var errResultUnknown = errors.New("the result of the action is unknown")

// watcher polls for all steps at once, since a poll for each would use up the rate limit.
type watcher struct {
	mu      sync.Mutex
	waiting map[int64]chan error // nil while nothing polls
	newest  time.Time
}

// wait returns when all actions have succeeded, or one has failed.
func (c *client) wait(ctx context.Context, actions ...*sdk.Action) error {
	var outcomes []chan error
	for _, action := range actions {
		if action != nil && action.ID != 0 {
			outcomes = append(outcomes, c.watch(action))
			defer c.watcher.end(action.ID, nil)
		}
	}
	deadline := time.After(actionDeadline)
	for _, outcome := range outcomes {
		select {
		case err := <-outcome:
			if err != nil {
				return c.explain(err)
			}
		case <-deadline:
			return fault.Failf("timed out after %s waiting for Hetzner to finish", actionDeadline).Hintf("look at it in the Hetzner Console")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (c *client) watch(action *sdk.Action) chan error {
	outcome := make(chan error, 1)
	if action.Status != sdk.ActionStatusRunning {
		outcome <- action.Error()
		return outcome
	}
	w := &c.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[int64]chan error{}
		go c.poll()
	}
	w.waiting[action.ID], w.newest = outcome, time.Now()
	return outcome
}

func (w *watcher) end(id int64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if outcome, found := w.waiting[id]; found {
		outcome <- err
		delete(w.waiting, id)
	}
}

// pending returns the actions that are waited for. Where there are none, the poller must stop.
func (w *watcher) pending() (ids []int64, age time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		w.waiting = nil
	}
	return slices.Sorted(maps.Keys(w.waiting)), time.Since(w.newest)
}

// poll looks soon after an action starts and less often as it lasts, with four calls a tick at most.
func (c *client) poll() {
	for wait := c.tick / 4; ; {
		time.Sleep(wait)
		ids, _ := c.watcher.pending()
		if len(ids) == 0 {
			return
		}
		for batch := range slices.Chunk(ids, actionsPerCall) {
			c.check(batch)
		}
		ids, age := c.watcher.pending()
		if len(ids) == 0 {
			return
		}
		calls := time.Duration((len(ids) + actionsPerCall - 1) / actionsPerCall)
		wait = max(calls*c.tick/4, min(age/2, c.tick), min(age/10, 10*c.tick))
	}
}

func (c *client) check(ids []int64) {
	ctx := context.Background() // the waiters have their own; each request and the retries are bounded
	actions, err := read(ctx, c, func() ([]*sdk.Action, error) { return c.Action.AllWithOpts(ctx, sdk.ActionListOpts{ID: ids}) })
	for _, id := range ids {
		switch i := slices.IndexFunc(actions, func(a *sdk.Action) bool { return a.ID == id }); {
		case err != nil:
			c.watcher.end(id, fmt.Errorf("%w: %w", errResultUnknown, err))
		case i < 0:
			c.watcher.end(id, fault.Failf("%w: the API does not know the action %d", errResultUnknown, id))
		case actions[i].Status != sdk.ActionStatusRunning:
			c.watcher.end(id, actions[i].Error())
		}
	}
}
