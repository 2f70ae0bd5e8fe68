package robot

import (
	"net/http"
	"slices"
	"time"
)

type failover struct {
	active, next string
	switchTime   time.Duration
	switched     time.Time
	switches     int
}

// AddFailover gives the account an unrouted failover IP, whose switches take switchTime. Robot answers
// the request only then, and a caller that gives up does not stop the switch.
func (r *Robot) AddFailover(ip string, switchTime time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failovers[ip] = &failover{switchTime: switchTime}
}

// Routed returns the number of the server that a failover IP leads to, or 0.
func (r *Robot) Routed(ip string) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.servers {
		if s.IP == r.failovers[ip].target() {
			return s.Number
		}
	}
	return 0
}

// Route moves a failover IP at once, as if someone had done it earlier.
func (r *Robot) Route(ip, serverIP string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failovers[ip].active = serverIP
}

// Switches counts the switches of a failover IP that have begun.
func (r *Robot) Switches(ip string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failovers[ip].switches
}

func (f *failover) target() string {
	if f.next != "" && !time.Now().Before(f.switched) {
		f.active, f.next = f.next, ""
	}
	return f.active
}

func (r *Robot) getFailover(req *http.Request) (int, any) {
	f := r.failovers[req.PathValue("ip")]
	if f == nil {
		return failure(404, "NOT_FOUND")
	}
	reply := object{"ip": req.PathValue("ip"), "netmask": "255.255.255.255", "active_server_ip": nil}
	if target := f.target(); target != "" {
		reply["active_server_ip"] = target
	}
	return 200, object{"failover": reply}
}

func (r *Robot) routeFailover(req *http.Request) (int, any) {
	f, to := r.failovers[req.PathValue("ip")], req.PostFormValue("active_server_ip")
	switch {
	case f == nil:
		return failure(404, "NOT_FOUND")
	case !slices.ContainsFunc(r.servers, func(s *serverState) bool { return s.IP == to }):
		return failure(404, "FAILOVER_NEW_SERVER_NOT_FOUND")
	case f.target() == to:
		return failure(409, "FAILOVER_ALREADY_ROUTED")
	case f.next != "":
		return failure(409, "FAILOVER_LOCKED")
	}
	f.next, f.switched = to, time.Now().Add(f.switchTime)
	f.switches++
	reply := object{"ip": req.PathValue("ip"), "netmask": "255.255.255.255", "active_server_ip": to}
	return 200, delayed{object{"failover": reply}, f.switchTime}
}
