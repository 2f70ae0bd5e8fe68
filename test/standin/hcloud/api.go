// Package hcloud stands in for the Hetzner Cloud API, on loopback.
//
// Start with [Start]. It keeps one project's state and enforces the real rules: unique names and keys,
// label syntax, pages, slow actions that lock their server, quotas, the size of a placement group,
// firewalls and volumes that cannot be deleted while in use, what a load balancer needs for private
// targets, and the rate limit.
package hcloud

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/storagectl/storagectl/test/standin/inject"
)

// The tokens that the stand-in accepts.
const (
	Token         = "standinTokenWithTheSixtyFourCharactersOfARealOne0123456789abcdef"
	ReadOnlyToken = "standinTokenThatMayReadTheProjectButNotChangeIt00123456789abcdef"
	// SecondToken is as good as Token.
	SecondToken = "standinTokenThatTakesOverFromTheFirstOrIsAnotherProjects01234567"
	// otherToken is that of [API.Client], which no hook, count, delay or rate limit sees.
	otherToken = "someoneElse"
)

// Config is how the stand-in behaves. Its zero value is instant, with the real rate limit.
type Config struct {
	Latency    time.Duration // of each call
	ServerTime time.Duration // from a server's creation until it runs
	ActionTime time.Duration // of any other action
	MaxServers int           // the project's quota; none if zero
	RateLimit  int           // calls in a full budget; 3600 if zero
	Refill     time.Duration // for one call of the budget; a second if zero
	// PublicRange holds the public IPv4 addresses. If zero they are on loopback, so that nothing that dials
	// one can leave the machine.
	PublicRange netip.Prefix
}

// API is a running stand-in.
type API struct {
	inject.Point
	URL string

	config Config
	server *httptest.Server

	mu        sync.Mutex
	lastID    int64
	lastIP    netip.Addr
	revision  int64
	spent     float64
	spentAt   time.Time
	actions   map[int64]*action
	running   []*action
	keys      table[*schema.SSHKey]
	groups    table[*schema.PlacementGroup]
	firewalls table[*schema.Firewall]
	networks  table[*schema.Network]
	servers   table[*Server]
	balancers table[*schema.LoadBalancer]
	volumes   table[*schema.Volume]
}

// Start serves an empty project.
func Start(config Config) *API {
	config.RateLimit, config.Refill = cmp.Or(config.RateLimit, 3600), cmp.Or(config.Refill, time.Second)
	a := &API{config: config, actions: map[int64]*action{}, lastID: 1000}
	mux := http.NewServeMux()
	for pattern, handle := range a.routes() {
		mux.HandleFunc(pattern, a.serve(handle))
	}
	a.server = httptest.NewServer(http.StripPrefix("/v1", mux))
	a.URL = a.server.URL + "/v1"
	return a
}

// Close stops the stand-in.
func (a *API) Close() { a.server.Close() }

// Env returns the variables that point controlctl here.
func (a *API) Env() []string { return []string{"HCLOUD_ENDPOINT=" + a.URL, "HCLOUD_TOKEN=" + Token} }

// Client returns the client of someone else in the project, whose actions end at once.
func (a *API) Client() *sdk.Client {
	return sdk.NewClient(sdk.WithEndpoint(a.URL), sdk.WithToken(otherToken), sdk.WithHTTPClient(a.server.Client()))
}

type request struct {
	*http.Request
	id        int64
	body      []byte
	instant   bool
	failLater bool
}

type reply struct {
	status int
	body   any
}

type handler func(*request) reply

func (a *API) routes() map[string]handler {
	const onBalancers = "POST /load_balancers/{id}/actions/"
	return map[string]handler{
		"GET /locations":    listLocations,
		"GET /server_types": listServerTypes,
		"GET /images":       listImages,
		"GET /images/{id}":  getImage,
		"GET /actions":      a.listActions,

		"GET /ssh_keys":         a.keys.list("ssh_keys", nil),
		"POST /ssh_keys":        a.createKey,
		"DELETE /ssh_keys/{id}": a.keys.with(a.deleteKey),

		"GET /placement_groups":         a.groups.list("placement_groups", a.showGroup),
		"POST /placement_groups":        a.createGroup,
		"DELETE /placement_groups/{id}": a.groups.with(a.deleteGroup),

		"GET /firewalls":                                     a.firewalls.list("firewalls", nil),
		"POST /firewalls":                                    a.createFirewall,
		"DELETE /firewalls/{id}":                             a.firewalls.with(a.deleteFirewall),
		"POST /firewalls/{id}/actions/set_rules":             a.firewalls.with(a.setRules),
		"POST /firewalls/{id}/actions/apply_to_resources":    a.firewalls.with(a.applyFirewall),
		"POST /firewalls/{id}/actions/remove_from_resources": a.firewalls.with(a.removeFirewall),

		"GET /networks":         a.networks.list("networks", a.showNetwork),
		"GET /networks/{id}":    a.networks.get("network", a.showNetwork),
		"PUT /networks/{id}":    a.networks.relabel("network"),
		"POST /networks":        a.createNetwork,
		"DELETE /networks/{id}": a.networks.with(a.deleteNetwork),

		"GET /load_balancer_types":    listBalancerTypes,
		"GET /load_balancers":         a.balancers.list("load_balancers", nil),
		"GET /load_balancers/{id}":    a.balancers.get("load_balancer", nil),
		"POST /load_balancers":        a.createBalancer,
		"DELETE /load_balancers/{id}": a.balancers.with(a.deleteBalancer),

		onBalancers + "attach_to_network":        balancerAction(a, "attach_to_network", a.join),
		onBalancers + "detach_from_network":      balancerAction(a, "detach_from_network", leave),
		onBalancers + "add_service":              balancerAction(a, "add_service", addService),
		onBalancers + "delete_service":           balancerAction(a, "delete_service", deleteService),
		onBalancers + "add_target":               balancerAction(a, "add_target", a.addTarget),
		onBalancers + "remove_target":            balancerAction(a, "remove_target", removeTarget),
		onBalancers + "enable_public_interface":  balancerAction(a, "enable_public_interface", enablePublic),
		onBalancers + "disable_public_interface": balancerAction(a, "disable_public_interface", disablePublic),
		onBalancers + "change_type":              balancerAction(a, "change_type", changeType),
		onBalancers + "change_protection":        balancerAction(a, "change_protection", protectBalancer),

		"GET /volumes":         a.volumes.list("volumes", nil),
		"POST /volumes":        a.createVolume,
		"DELETE /volumes/{id}": a.volumes.with(a.deleteVolume),
		"POST /volumes/{id}/actions/change_protection": a.volumes.with(a.protectVolume),

		"GET /servers":         a.servers.list("servers", nil),
		"GET /servers/{id}":    a.servers.get("server", nil),
		"PUT /servers/{id}":    a.servers.relabel("server"),
		"POST /servers":        a.createServer,
		"DELETE /servers/{id}": a.servers.with(a.deleteServer),
		"POST /servers/{id}/actions/attach_to_network": a.servers.with(a.attach),
		"POST /servers/{id}/actions/poweron":           a.servers.with(a.power("start_server", "running")),
		"POST /servers/{id}/actions/poweroff":          a.servers.with(a.power("stop_server", "off")),
		"POST /servers/{id}/actions/reset":             a.servers.with(a.reset),
		"POST /servers/{id}/actions/change_protection": a.servers.with(a.protect),
	}
}

func (a *API) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, httpRequest *http.Request) {
		r := &request{Request: httpRequest}
		r.id, _ = strconv.ParseInt(r.PathValue("id"), 10, 64)
		r.body, _ = io.ReadAll(r.Body)
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		fault := inject.None
		if r.instant = token == otherToken; !r.instant {
			fault = a.Arrive(a.callName(r))
			time.Sleep(a.config.Latency)
		}
		r.failLater = fault == inject.FailLater

		status, body := a.answer(w.Header(), r, token, fault, handle)
		switch fault {
		case inject.LoseReply:
			panic(http.ErrAbortHandler)
		case inject.TimeOut:
			status, body = failure(504, "timeout", "the request could not be answered in time").encode()
		default:
		}
		if body != nil {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(status)
		_, _ = w.Write(body) // the client may have been killed
	}
}

func (a *API) answer(header http.Header, r *request, token string, fault inject.Fault, handle handler) (int, []byte) {
	defer a.lock()()
	switch {
	case r.instant:
	case token != Token && token != SecondToken && token != ReadOnlyToken:
		// The token is echoed, as a proxy might, so that tests can show that it goes no further.
		return failure(401, "unauthorized", "unable to authenticate with %s", token).encode()
	case !a.spend(header):
		return failure(429, "rate_limit_exceeded", "limit of %d requests per hour reached", a.config.RateLimit).encode()
	case fault == inject.Refuse, token == ReadOnlyToken && r.Method != http.MethodGet:
		return failure(403, "forbidden", "insufficient permissions for this request").encode()
	case fault == inject.Error:
		return failure(500, "server_error", "error within the API backend").encode()
	}
	if r.Method != http.MethodGet {
		a.revision++
	}
	return handle(r).encode()
}

// lock also ends the actions that are due, so that no timer is needed.
func (a *API) lock() (unlock func()) {
	a.mu.Lock()
	a.advance()
	return a.mu.Unlock
}

func (a *API) spend(header http.Header) bool {
	now := time.Now()
	a.spent, a.spentAt = max(0, a.spent-float64(now.Sub(a.spentAt))/float64(a.config.Refill)), now
	allowed := a.spent+1 <= float64(a.config.RateLimit)
	if allowed {
		a.spent++
	}
	full := now.Add(time.Duration(a.spent * float64(a.config.Refill)))
	header.Set("RateLimit-Limit", strconv.Itoa(a.config.RateLimit))
	header.Set("RateLimit-Remaining", strconv.Itoa(int(float64(a.config.RateLimit)-a.spent)))
	header.Set("RateLimit-Reset", strconv.FormatInt(full.Unix(), 10))
	return allowed
}

func (a *API) callName(r *request) string {
	var named struct{ Name string }
	_ = json.Unmarshal(r.body, &named) // most calls have no body
	defer a.lock()()
	name := cmp.Or(named.Name, r.URL.Query().Get("name"), a.keys.name(r.id), a.groups.name(r.id),
		a.firewalls.name(r.id), a.networks.name(r.id), a.servers.name(r.id), a.balancers.name(r.id), a.volumes.name(r.id))
	return strings.TrimSpace(strings.Replace(r.Pattern, "/{id}", "", 1) + " " + name)
}

func (a *API) newID() int64 {
	a.lastID++
	return a.lastID
}

func (r reply) encode() (int, []byte) {
	if r.body == nil {
		return r.status, nil
	}
	body, err := json.Marshal(r.body)
	if err != nil {
		panic(err)
	}
	return r.status, body
}

func failure(status int, code, format string, args ...any) reply {
	return reply{status, schema.ErrorResponse{Error: schema.Error{Code: code, Message: fmt.Sprintf(format, args...)}}}
}

func fieldFailure(status int, code, field, message string) reply {
	details := fmt.Appendf(nil, `{"fields": [{"name": %q, "messages": [%q]}]}`, field, message)
	return reply{status, schema.ErrorResponse{Error: schema.Error{Code: code, Message: field + " " + message, DetailsRaw: details}}}
}

func invalid(field, message string) reply { return fieldFailure(422, "invalid_input", field, message) }

func taken(field string) reply {
	return fieldFailure(409, "uniqueness_error", field, "is already used")
}

func overQuota(name string) reply {
	details := fmt.Appendf(nil, `{"limits": [{"name": %q}]}`, name)
	return reply{403, schema.ErrorResponse{Error: schema.Error{Code: "resource_limit_exceeded", Message: "project limit exceeded", DetailsRaw: details}}}
}

// decode calls then with the request's body.
func decode[T any](r *request, then func(T) reply) reply {
	var body T
	if err := json.Unmarshal(r.body, &body); err != nil {
		return failure(400, "json_error", "%v", err)
	}
	return then(body)
}
