// Package robot stands in for Hetzner's Robot webservice, on loopback.
//
// Start with [Start]. It keeps state and enforces the real rules: the login block, the hourly limits,
// one entry for each key, one boot configuration, a rescue system that is armed for one boot, and one
// change at a time to a vSwitch or a failover IP.
package robot

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// The credentials that the stand-in accepts.
const (
	User     = "#ws+standin"
	Password = "robot-pa55word"
)

// Machine is the hardware behind a server.
type Machine interface {
	// Reset restarts it, into the rescue system where rescue holds keys to let in. It returns at once,
	// with the host keys that the rescue system will have, or none to keep them from Robot.
	Reset(rescue []ssh.PublicKey) (hostKeys []ssh.PublicKey)
}

// Server is a dedicated server. All but Number may be left out.
type Server struct {
	Number     int64
	Name       string
	IP         string // an address in 127.77.0.0/16 if empty
	NoIPv4     bool
	DataCenter string
	Status     string
	ResetTypes []string
	Machine    Machine
}

// Fault is a way for a call to fail.
type Fault struct {
	Status int
	Code   string
	// Lost lets the call take effect, and answers as a gateway that gave up.
	Lost bool
}

// Robot is a running stand-in.
type Robot struct {
	URL string

	server *httptest.Server

	mu           sync.Mutex
	servers      []*serverState
	keys         []key
	failovers    map[string]*failover
	vSwitches    []*vSwitch
	attachTime   time.Duration
	unattachable map[int64]bool
	limits       map[string]*limit
	faults       map[string][]Fault
	calls        []string
	failedLogins int
	latency      time.Duration
}

type limit struct {
	max      int
	interval time.Duration
	calls    []time.Time
}

// Start serves an account with these servers.
func Start(servers ...Server) *Robot {
	r := &Robot{failovers: map[string]*failover{}, limits: map[string]*limit{}, faults: map[string][]Fault{}}
	for _, s := range servers {
		r.Add(s)
	}
	mux := http.NewServeMux()
	for _, route := range r.routes() {
		r.limits[route.pattern] = &limit{max: route.perHour, interval: time.Hour}
		mux.HandleFunc(route.pattern, r.serve(route.handle))
	}
	r.server = httptest.NewServer(mux)
	r.URL = r.server.URL
	return r
}

// Close stops the stand-in.
func (r *Robot) Close() { r.server.Close() }

// Env returns the variables that point controlctl here.
func (r *Robot) Env() []string {
	return []string{"HETZNER_ROBOT_ENDPOINT=" + r.URL, "HETZNER_ROBOT_USER=" + User, "HETZNER_ROBOT_PASSWORD=" + Password}
}

// SetLatency makes every call take d.
func (r *Robot) SetLatency(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latency = d
}

// SetLimit gives a route, such as "POST /reset/{n}", a fresh budget of calls in each interval.
func (r *Robot) SetLimit(route string, calls int, interval time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*r.limits[route] = limit{max: calls, interval: interval}
}

// Fail makes the next calls of a route fail, one for each fault.
func (r *Robot) Fail(route string, faults ...Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[route] = append(r.faults[route], faults...)
}

// Calls counts the calls so far that begin with prefix, such as "POST /reset/7".
func (r *Robot) Calls(prefix string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := 0
	for _, call := range r.calls {
		if strings.HasPrefix(call, prefix) {
			n++
		}
	}
	return n
}

// FailedLogins counts the calls that had the wrong credentials.
func (r *Robot) FailedLogins() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failedLogins
}

type (
	object  = map[string]any
	handler func(*http.Request) (status int, body any)
	noBody  struct{}
	// delayed is a reply that takes as long as the work.
	delayed struct {
		body object
		by   time.Duration
	}
)

func failure(status int, code string) (int, any) {
	return status, object{"error": object{"status": status, "code": code, "message": strings.ToLower(strings.ReplaceAll(code, "_", " "))}}
}

func invalid(field string) (int, any) {
	return 400, object{"error": object{"status": 400, "code": "INVALID_INPUT", "message": "invalid input", "missing": nil, "invalid": []string{field}}}
}

func (r *Robot) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		status, body := r.answer(req, handle)
		latency := r.latency
		r.mu.Unlock()
		if slow, ok := body.(delayed); ok {
			body, latency = slow.body, latency+slow.by
		}
		select {
		case <-time.After(latency):
		case <-req.Context().Done():
		}
		if body == (noBody{}) {
			w.WriteHeader(status)
			return
		}
		if body == nil {
			http.Error(w, "<html>gateway</html>", status)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // the caller may have gone
	}
}

func (r *Robot) answer(req *http.Request, handle handler) (int, any) {
	r.calls = append(r.calls, fmt.Sprintf("%s %s", req.Method, req.URL.Path))
	if user, password, _ := req.BasicAuth(); user != User || password != Password {
		r.failedLogins++
		return failure(401, "UNAUTHORIZED")
	}
	if r.failedLogins >= 3 {
		return failure(401, "UNAUTHORIZED")
	}
	l := r.limits[req.Pattern]
	for len(l.calls) > 0 && time.Since(l.calls[0]) >= l.interval {
		l.calls = l.calls[1:]
	}
	if len(l.calls) >= l.max {
		return 403, object{"error": object{
			"status": 403, "code": "RATE_LIMIT_EXCEEDED", "message": "Rate limit exceeded",
			"max_request": l.max, "interval": int(l.interval.Seconds()),
		}}
	}
	l.calls = append(l.calls, time.Now())
	faults := r.faults[req.Pattern]
	if len(faults) == 0 {
		return handle(req)
	}
	r.faults[req.Pattern] = faults[1:]
	if faults[0].Lost {
		handle(req)
		return http.StatusGatewayTimeout, nil
	}
	return failure(faults[0].Status, faults[0].Code)
}
