package hcloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/semaphore"

	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	// maxRetries is for trouble at the API; maxBusyRetries, about five minutes, for a busy resource.
	maxRetries     = 4
	maxBusyRetries = 60
)

// client is the SDK's, with our own retries: the SDK's would repeat a create without looking first.
type client struct {
	*sdk.Client
	token   string
	tick    time.Duration
	watcher watcher
}

func newClient(access Access) *client {
	c := &client{token: access.Token, tick: cmp.Or(access.Tick, time.Second)}
	t := &transport{
		tick: c.tick, debugf: func(string, ...any) {},
		slots: semaphore.NewWeighted(parallelRequests), turn: semaphore.NewWeighted(1),
	}
	if access.Debugf != nil {
		t.debugf = access.Debugf
	}
	c.Client = sdk.NewClient(
		sdk.WithEndpoint(access.Endpoint), sdk.WithToken(access.Token), sdk.WithHTTPClient(&http.Client{Transport: t}),
		sdk.WithApplication("controlctl", buildinfo.Version()), sdk.WithRetryOpts(sdk.RetryOpts{MaxRetries: 0}),
	)
	return c
}

// read repeats a call, which must be safe to repeat, while the API has trouble or the resource is busy.
func read[T any](ctx context.Context, c *client, call func() (T, error)) (T, error) {
	troubles, waits := 0, 0
	pauses := &backoff.ExponentialBackOff{InitialInterval: c.tick / 2, Multiplier: 2, MaxInterval: 5 * c.tick}
	return backoff.Retry(ctx, func() (T, error) {
		result, err := call()
		switch {
		case err == nil:
		case ctx.Err() != nil && (uncertain(err) || busy(err)):
			err = backoff.Permanent(ctx.Err())
		case uncertain(err) && troubles < maxRetries:
			troubles++
		case busy(err) && waits < maxBusyRetries:
			waits++
		default:
			err = backoff.Permanent(c.explain(err))
		}
		return result, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
}

// retry is read for a call without a result.
func (c *client) retry(ctx context.Context, call func() error) error {
	_, err := read(ctx, c, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// act makes a call that starts actions, and waits for them. An error with one of the codes in done
// means that an earlier attempt has taken effect.
func (c *client) act(ctx context.Context, call func() ([]*sdk.Action, error), done ...sdk.ErrorCode) error {
	actions, err := read(ctx, c, call)
	if err != nil && !sdk.IsError(err, done...) {
		return err
	}
	return c.wait(ctx, actions...)
}

func one(action *sdk.Action, _ *sdk.Response, err error) ([]*sdk.Action, error) {
	return []*sdk.Action{action}, err
}

func several(actions []*sdk.Action, _ *sdk.Response, err error) ([]*sdk.Action, error) {
	return actions, err
}

// uncertain reports whether a call may have taken effect although it failed.
func uncertain(err error) bool {
	if apiErr, ok := errors.AsType[sdk.Error](err); ok {
		return apiErr.Response() != nil && apiErr.Response().StatusCode >= 500
	}
	_, settled := errors.AsType[*fault.Error](err)
	return !settled && !errors.Is(err, context.Canceled)
}

func busy(err error) bool {
	return sdk.IsError(err, sdk.ErrorCodeLocked, sdk.ErrorCodeConflict, sdk.ErrorCodeResourceInUse)
}

// explained is an error from outside, reworded.
type explained struct {
	error
	message string
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.error }

// explain adds the details and the next step, and takes the token out in case it was echoed.
func (c *client) explain(err error) error {
	if _, done := errors.AsType[*fault.Error](err); done {
		return err
	}
	message, code := err.Error(), sdk.ErrorCode("")
	if apiErr, ok := errors.AsType[sdk.Error](err); ok {
		message, code = message+details(apiErr), apiErr.Code
	} else if actionErr, ok := errors.AsType[sdk.ActionError](err); ok {
		code = sdk.ErrorCode(actionErr.Code)
	}
	wrapped := fault.Wrap(explained{err, strings.ReplaceAll(message, c.token, "[token]")})
	switch code {
	case "":
		if uncertain(err) {
			return wrapped.Hintf("check the connection to the Hetzner Cloud API, and HCLOUD_ENDPOINT if it is set")
		}
		return wrapped
	case sdk.ErrorCodeUnauthorized:
		return wrapped.Hintf("check HCLOUD_TOKEN, or the hcloud CLI's context; a token belongs to one project")
	case sdk.ErrorCodeForbidden:
		return wrapped.Hintf("check that the token may read and write")
	case sdk.ErrorCodeResourceLimitExceeded:
		return wrapped.Hintf("ask for a higher limit in the Hetzner Console, or lower the counts")
	case sdk.ErrorCodeResourceUnavailable, sdk.ErrorCodePlacementError:
		return wrapped.Hintf("Hetzner has no room for that now; try later, or choose another server type or location")
	case sdk.ErrorCodeRateLimitExceeded:
		return wrapped.Hintf("something else is using up the project's API calls; stop it, and try again")
	default:
		return wrapped.Hintf("try again; if it keeps failing, see https://status.hetzner.com")
	}
}

// details names the quota or the fields that an error is about, which the SDK leaves out.
func details(apiErr sdk.Error) string {
	type named struct {
		Name     string
		Messages []string
	}
	var body struct {
		Error struct {
			Details struct{ Limits, Fields []named }
		}
	}
	if apiErr.Response() == nil || json.NewDecoder(apiErr.Response().Body).Decode(&body) != nil {
		return ""
	}
	var text strings.Builder
	for _, item := range append(body.Error.Details.Limits, body.Error.Details.Fields...) {
		fmt.Fprintf(&text, ": %s", strings.Join(append([]string{item.Name}, item.Messages...), " "))
	}
	return text.String()
}
