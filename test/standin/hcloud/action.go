package hcloud

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

type action struct {
	schema.Action
	ends  time.Time
	fails bool
	// end is told whether the action succeeded.
	end func(ok bool)
}

// start begins an action on a resource. Even one that takes no time is still running in its reply.
func (a *API) start(r *request, command string, on schema.ActionResourceReference, takes time.Duration, end func(ok bool)) schema.Action {
	if r.instant {
		takes = 0
	}
	now := time.Now()
	started := &action{ends: now.Add(takes), fails: r.failLater, end: end, Action: schema.Action{
		ID: a.newID(), Status: "running", Command: command, Started: now, Resources: []schema.ActionResourceReference{on},
	}}
	a.actions[started.ID], a.running = started, append(a.running, started)
	return started.Action
}

func (a *API) advance() {
	now := time.Now()
	a.running = slices.DeleteFunc(a.running, func(act *action) bool {
		if now.Before(act.ends) {
			act.Progress = int(100 * now.Sub(act.Started) / act.ends.Sub(act.Started))
			return false
		}
		act.Status, act.Progress, act.Finished = "success", 100, &act.ends
		if act.fails {
			act.Status, act.Error = "error", &schema.ActionError{Code: "action_failed", Message: "Action failed"}
		}
		act.end(!act.fails)
		a.revision++
		return true
	})
}

// busy reports whether an action is running on the resource.
func (a *API) busy(id int64) bool {
	return slices.ContainsFunc(a.running, func(act *action) bool { return act.Resources[0].ID == id })
}

func locked() reply { return failure(423, "locked", "there is already an action running") }

func (a *API) listActions(r *request) reply {
	ids := r.URL.Query()["id"]
	if len(ids) == 0 {
		return failure(http.StatusGone, "deprecated_api_endpoint", "listing all actions was removed")
	}
	var found []schema.Action
	for _, text := range ids {
		if id, _ := strconv.ParseInt(text, 10, 64); a.actions[id] != nil {
			found = append(found, a.actions[id].Action)
		}
	}
	return page(r, "actions", found)
}

func onSuccess(effect func()) func(bool) {
	return func(ok bool) {
		if ok {
			effect()
		}
	}
}
