// Package robot is a client of Hetzner's Robot webservice, which manages dedicated servers.
//
// Start with [FromEnv]. Robot blocks an address after three failed logins, so a client makes its first
// call alone and makes none after a rejected one, however many goroutines use it.
package robot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"

	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	defaultEndpoint = "https://robot-ws.your-server.de"
	requestTimeout  = time.Minute
	maxReplyBytes   = 16 << 20
	maxInFlight     = 16
	attempts        = 3
	// A longer rate-limit interval is reported instead of being waited out.
	longestPause = time.Minute
)

// Credentials are those of a webservice user. They print as a placeholder.
type Credentials struct{ User, Password string }

// Format keeps the password out of any log or message.
func (Credentials) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[Robot credentials]") }

// CredentialsFromEnv reads HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD.
func CredentialsFromEnv() (Credentials, error) {
	user, password := os.Getenv("HETZNER_ROBOT_USER"), os.Getenv("HETZNER_ROBOT_PASSWORD")
	c := Credentials{strings.TrimSpace(user), strings.TrimRight(password, "\r\n")}
	if c.User == "" || c.Password == "" {
		return Credentials{}, fault.Inputf("HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD are not both set").
			Hintf("make a webservice user in Robot (Settings, Webservice and app settings) and export both")
	}
	return c, nil
}

// Client calls Robot. It is safe for concurrent use.
type Client struct {
	// Debugf, unless it is nil, is told of each call.
	Debugf func(format string, args ...any)
	// NoRetry makes each call one request, for a caller that counts them.
	NoRetry bool

	endpoint    string
	credentials Credentials
	http        *http.Client
	slots       *semaphore.Weighted

	login    sync.Mutex // held through each call until one has logged in
	loggedIn bool

	mu       sync.Mutex
	rejected error
	spent    map[string]spentLimit // by kind of call
}

type spentLimit struct {
	err   error
	until time.Time
}

// FromEnv returns a client for the credentials in the environment, at HETZNER_ROBOT_ENDPOINT if that is set.
func FromEnv() (*Client, error) {
	credentials, err := CredentialsFromEnv()
	if err != nil {
		return nil, err
	}
	return New(cmp.Or(os.Getenv("HETZNER_ROBOT_ENDPOINT"), defaultEndpoint), credentials)
}

// New returns a client for the webservice at endpoint. It makes no call.
func New(endpoint string, credentials Credentials) (*Client, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
		return nil, fault.Inputf("HETZNER_ROBOT_ENDPOINT is not an https address, or an http one on this machine").
			Hintf("unset it to use %s", defaultEndpoint)
	}
	return &Client{
		endpoint:    strings.TrimRight(endpoint, "/"),
		credentials: credentials,
		http: &http.Client{
			Timeout:       requestTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		slots: semaphore.NewWeighted(maxInFlight),
		spent: map[string]spentLimit{},
	}, nil
}

// Credentials returns those that the client logs in with.
func (c *Client) Credentials() Credentials { return c.credentials }

// Endpoint returns the address of the webservice.
func (c *Client) Endpoint() string { return c.endpoint }

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// Error is Robot's reply to a call that failed.
type Error struct {
	Status  int      `json:"status"`
	Code    string   `json:"code"`
	Message string   `json:"message"`
	Missing []string `json:"missing"`
	Invalid []string `json:"invalid"`
	// MaxRequest calls are allowed in Interval seconds.
	MaxRequest int `json:"max_request"`
	Interval   int `json:"interval"`
}

func (e *Error) Error() string {
	switch {
	case e.Status == http.StatusUnauthorized:
		return "Robot rejected the user name or password"
	case e.Code == codeRateLimit:
		return fmt.Sprintf("Robot's rate limit of %d such calls in %s is used up", e.MaxRequest, e.interval())
	case e.Status == http.StatusServiceUnavailable:
		return "Robot is down for maintenance"
	}
	message := fmt.Sprintf("Robot answered %d %s", e.Status, cmp.Or(e.Code, http.StatusText(e.Status)))
	if detail := strings.TrimSpace(e.Message + " " + strings.Join(append(e.Missing, e.Invalid...), ", ")); detail != "" {
		message += ": " + detail
	}
	return message
}

func (e *Error) interval() time.Duration { return time.Duration(e.Interval) * time.Second }

const codeRateLimit = "RATE_LIMIT_EXCEEDED"

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// isEmpty tells Robot's 404 for "there is none" from that of something else at the endpoint.
func isEmpty(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == http.StatusNotFound && e.Code != ""
}

// Uncertain reports whether a call that returned err may have taken effect.
func Uncertain(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return err != nil && (!ok || e.Code == "" && e.Status >= http.StatusInternalServerError)
}

// call retries only reads, and calls that hit a short rate limit, because a second reset is not harmless.
func call[T any](ctx context.Context, c *Client, method, path string, form url.Values) (reply T, err error) {
	pause, attempt := backoff.NewConstantBackOff(0), 0
	body, err := backoff.Retry(ctx, func() ([]byte, error) {
		body, err := c.guarded(ctx, method, path, form)
		attempt++
		pause.Interval = time.Duration(attempt) * 500 * time.Millisecond
		e, answered := errors.AsType[*Error](err)
		switch {
		case err == nil:
		case attempt == attempts || c.NoRetry:
			err = backoff.Permanent(err)
		case answered && e.Code == codeRateLimit && e.interval() <= longestPause:
			pause.Interval = e.interval()
		case method != http.MethodGet || !Uncertain(err):
			err = backoff.Permanent(err)
		}
		return body, err
	}, backoff.WithBackOff(pause))
	if _, noBody := any(reply).(struct{}); err != nil || noBody {
		return reply, err
	}
	if json.Unmarshal(body, &reply) != nil { // the error could quote a root password
		return reply, fmt.Errorf("the reply of Robot to %s %s is not the expected JSON", method, path)
	}
	return reply, nil
}

// guarded skips the calls that Robot is known to reject.
func (c *Client) guarded(ctx context.Context, method, path string, form url.Values) (body []byte, err error) {
	c.login.Lock()
	if c.loggedIn {
		c.login.Unlock()
	} else {
		defer func() {
			c.loggedIn = err == nil || isEmpty(err)
			c.login.Unlock()
		}()
	}
	if c.slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer c.slots.Release(1)

	kind := method + " " + strings.Split(path, "/")[1]
	if err := c.blocked(kind); err != nil {
		return nil, err
	}
	body, err = c.send(ctx, method, path, form)
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return body, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case e.Status == http.StatusUnauthorized:
		c.rejected = fault.Failf("%w", e).
			Hintf("check HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD: they are the webservice user's, not the account's").
			Hintf("this was one attempt; after three, Robot blocks your address for 10 minutes")
		return nil, c.rejected
	case e.Code == codeRateLimit:
		err = fault.Failf("%w", e).Hintf("run the command again in %s; what is done is kept", e.interval())
		c.spent[kind] = spentLimit{err, time.Now().Add(e.interval())}
	}
	return nil, err
}

func (c *Client) blocked(kind string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit := c.spent[kind]; c.rejected == nil && time.Now().Before(limit.until) {
		return limit.err
	}
	return c.rejected
}

func (c *Client) send(ctx context.Context, method, path string, form url.Values) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint+path, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(c.credentials.User, c.credentials.Password)
	request.Header.Set("User-Agent", "controlctl/"+buildinfo.Version())
	if form != nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from Robot: %w", err)
	}
	defer response.Body.Close()
	if c.Debugf != nil {
		c.Debugf("Robot: %s %s: %d", method, path, response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("the reply of Robot to %s %s is incomplete: %w", method, path, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return body, nil
	}
	var failure struct {
		Error Error `json:"error"`
	}
	// A proxy's error page has no such body; the status then says it all.
	_ = json.Unmarshal(body, &failure)
	failure.Error.Status = response.StatusCode
	return nil, &failure.Error
}
