// Package azure is a stand-in for Azure Resource Manager: one subscription that keeps its state and
// enforces the documented limits, behind the SDK's own fakes.
//
// Start with [Start]. The fakes parse each request and write each reply. They work only within one
// process, so an HTTP server on loopback stands in front of them, and adds what they lack: slow
// operations, paging, throttling and injected faults.
package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/storagectl/storagectl/test/standin/inject"
)

// The stand-in's only subscription, and the only token that it takes.
const (
	Subscription = "11111111-2222-3333-4444-555555555555"
	Token        = "fake_token" // what the SDK's fake credential gives
)

// Config says how the subscription behaves. The zero value is quick and has no limits of its own.
type Config struct {
	// Work is how long a slow operation takes.
	Work time.Duration
	// MaxVMs is the quota.
	MaxVMs int
	// ThrottleEvery answers every so many requests with 429.
	ThrottleEvery int
	// PublicRange holds the public IPs. If zero they are on loopback, so that nothing that is told one can reach
	// another machine.
	PublicRange netip.Prefix
	// BeforeReply, unless it is nil, lets a lab carry an operation out before the client hears that it is done.
	BeforeReply func()
}

// API is a running stand-in.
type API struct {
	inject.Point
	URL string

	config Config
	server *httptest.Server

	mu         sync.Mutex
	requests   int
	serial     int
	revision   int64
	operations []*operation
	paused     bool
	state
}

// Start serves an empty subscription until [API.Close].
func Start(config Config) *API {
	a := &API{config: config, state: newState()}
	a.server = httptest.NewServer(a)
	a.URL = a.server.URL
	return a
}

// Close stops the server.
func (a *API) Close() { a.server.Close() }

// Env leads controlctl to the stand-in. It narrows azidentity's chain to the Azure CLI and puts a
// script of that name first on the PATH, so that no login host or metadata address is ever asked.
// programs are further scripts to put there, by name.
func (a *API) Env(tb testing.TB, programs map[string]string) []string {
	tb.Helper()
	dir := tb.TempDir()
	write := func(name, script string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			tb.Fatal(err)
		}
	}
	write("az", `echo '{"accessToken": "`+Token+`", "expires_on": 32503680000}'`)
	for name, script := range programs {
		write(name, script)
	}
	return []string{
		"AZURE_TOKEN_CREDENTIALS=AzureCLICredential", "PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"),
		"AZURE_SUBSCRIPTION_ID=" + Subscription, "AZURE_RESOURCE_MANAGER_ENDPOINT=" + a.URL,
	}
}

// refusal is an error as Azure sends it.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Code + ": " + r.Message }

func refuse(status int, code, format string, args ...any) error {
	return &refusal{status, code, fmt.Sprintf(format, args...)}
}

func invalid(code, format string, args ...any) error {
	return refuse(http.StatusBadRequest, code, format, args...)
}

// call is one request.
type call struct {
	*API
	request *http.Request
	fault   inject.Fault
	started *operation
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	collection, name := target(r.URL.Path)
	label := r.Method + " /" + collection
	if collection != "operations" {
		label = strings.TrimSpace(label + " " + name)
	}
	c := &call{API: a, request: r, fault: a.Arrive(label)}
	status, body, err := c.answer(collection, name)
	if a.config.BeforeReply != nil {
		a.config.BeforeReply()
	}
	switch c.fault {
	case inject.LoseReply:
		panic(http.ErrAbortHandler)
	case inject.TimeOut:
		err = refuse(http.StatusGatewayTimeout, "GatewayTimeout", "The gateway did not receive a response in time.")
	default:
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After-Ms", strconv.FormatInt(max(1, a.config.Work.Milliseconds()/2), 10))
	if err != nil {
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			refused = &refusal{http.StatusBadRequest, "InvalidRequestFormat", err.Error()}
		}
		status, body = refused.status, encode(map[string]*refusal{"error": refused})
	} else if c.started != nil {
		w.Header().Set("Azure-AsyncOperation", fmt.Sprintf("%s/subscriptions/%s/operations/%d", a.URL, Subscription, c.started.number))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have gone
}

// target returns the last collection in a path, and the name within it.
func target(path string) (collection, name string) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	last := len(parts) - 1
	switch {
	case last > 1 && slices.Contains([]string{"instanceView", "start", "restart"}, parts[last]):
		return parts[last], parts[last-1]
	case last%2 == 0:
		return parts[last], ""
	}
	return strings.Replace(parts[last-1], "resourcegroups", "resourceGroups", 1), parts[last]
}

func (c *call) answer(collection, name string) (status int, body []byte, err error) {
	defer c.lock()()
	c.requests++
	switch r := c.request; {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		return 0, nil, refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	case !strings.HasPrefix(r.URL.Path, "/subscriptions/"+Subscription+"/"):
		return 0, nil, refuse(http.StatusNotFound, "SubscriptionNotFound", "The subscription could not be found.")
	case c.config.ThrottleEvery > 0 && c.requests%c.config.ThrottleEvery == 0:
		return 0, nil, refuse(http.StatusTooManyRequests, "SubscriptionRequestsThrottled", "Too many requests.")
	case c.fault == inject.Refuse:
		return 0, nil, refuse(http.StatusForbidden, "AuthorizationFailed", "The client may not perform this action.")
	case c.fault == inject.Error:
		return 0, nil, refuse(http.StatusInternalServerError, "InternalServerError", "An error occurred.")
	case collection == "operations":
		return c.poll(name)
	}
	fake, method := c.fake(collection, name)
	if fake == nil {
		return 0, nil, refuse(http.StatusNotFound, "InvalidResourceType", "The stand-in has no %s.", collection)
	}
	// The SDK's clients tell a fake the method through the context. The lock must outlast the fake's work.
	ctx := context.WithValue(context.WithoutCancel(c.request.Context()), runtime.CtxAPINameKey{}, method)
	response, err := fake.Do(c.request.WithContext(ctx))
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); c.request.Method == http.MethodDelete {
		body = nil
	}
	return response.StatusCode, body, err
}

// operation is slow work that has been accepted.
type operation struct {
	number int
	ends   time.Time
	finish func() // nil once it has run
	failed bool
}

// lock also finishes the operations that are due.
func (a *API) lock() (unlock func()) {
	a.mu.Lock()
	for _, op := range a.operations {
		if op.finish != nil && !a.paused && !time.Now().Before(op.ends) {
			op.finish()
			op.finish = nil
			a.revision++
		}
	}
	return a.mu.Unlock
}

// Pause keeps slow operations from ending, or lets them end again.
func (a *API) Pause(paused bool) {
	defer a.lock()()
	a.paused = paused
}

// later starts an operation that ends in succeed, or in failure where that is the call's fault.
func (c *call) later(e *meta, state string, succeed func()) {
	op := &operation{number: len(c.operations), ends: time.Now().Add(c.config.Work), failed: c.fault == inject.FailLater}
	e.state = state
	op.finish = func() {
		if e.state = "Failed"; !op.failed {
			e.state = "Succeeded"
			succeed()
		}
	}
	c.started, c.operations = op, append(c.operations, op)
}

func (c *call) poll(number string) (int, []byte, error) {
	i, err := strconv.Atoi(number)
	switch {
	case err != nil || i < 0 || i >= len(c.operations):
		return 0, nil, refuse(http.StatusNotFound, "NotFound", "There is no such operation.")
	case c.operations[i].finish != nil:
		return http.StatusOK, []byte(`{"status": "InProgress"}`), nil
	case c.operations[i].failed:
		return http.StatusOK, []byte(`{"status": "Failed", "error": {"code": "AllocationFailed", "message": "Allocation failed."}}`), nil
	}
	return http.StatusOK, []byte(`{"status": "Succeeded"}`), nil
}

func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// decode lays data over what into already holds.
func decode[T any](data []byte, into *T) *T {
	if err := json.Unmarshal(data, into); err != nil {
		panic(err)
	}
	return into
}
