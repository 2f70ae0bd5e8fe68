package robot

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// VSwitch is a vSwitch as a test sees it.
type VSwitch struct {
	ID        int64
	Name      string
	VLAN      int
	Cancelled bool
	// Servers are those that are ready, in ascending order.
	Servers []int64
}

type vSwitch struct {
	VSwitch
	members map[int64]member
}

type member struct {
	settled time.Time
	failed  bool
}

func (m member) status() string {
	switch {
	case time.Now().Before(m.settled):
		return "in process"
	case m.failed:
		return "failed"
	}
	return "ready"
}

// SetAttachTime makes a server stay "in process" for d after it is added to a vSwitch.
func (r *Robot) SetAttachTime(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attachTime = d
}

// FailAttach makes the next attempt to add a server to a vSwitch end as "failed".
func (r *Robot) FailAttach(number int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unattachable == nil {
		r.unattachable = map[int64]bool{}
	}
	r.unattachable[number] = true
}

// AddVSwitch gives the account a vSwitch on which these servers are ready.
func (r *Robot) AddVSwitch(name string, vlan int, servers ...int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.newVSwitch(name, vlan)
	for _, number := range servers {
		v.members[number] = member{}
	}
}

// VSwitches returns the account's vSwitches, oldest first.
func (r *Robot) VSwitches() (list []VSwitch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.vSwitches {
		seen := v.VSwitch
		for _, number := range slices.Sorted(maps.Keys(v.members)) {
			if v.members[number].status() == "ready" {
				seen.Servers = append(seen.Servers, number)
			}
		}
		list = append(list, seen)
	}
	return list
}

func (r *Robot) newVSwitch(name string, vlan int) *vSwitch {
	v := &vSwitch{VSwitch{ID: int64(4321 + len(r.vSwitches)), Name: name, VLAN: vlan}, map[int64]member{}}
	r.vSwitches = append(r.vSwitches, v)
	return v
}

func (v *vSwitch) summary() object {
	return object{"id": v.ID, "name": v.Name, "vlan": v.VLAN, "cancelled": v.Cancelled}
}

func (v *vSwitch) busy() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.members)), func(m member) bool { return m.status() == "in process" })
}

func (r *Robot) onVSwitch(handle func(*vSwitch, url.Values) (int, any)) handler {
	return func(req *http.Request) (int, any) {
		// net/http reads no form from a DELETE.
		body, _ := io.ReadAll(req.Body)
		form, _ := url.ParseQuery(string(body))
		for _, v := range r.vSwitches {
			if strconv.FormatInt(v.ID, 10) == req.PathValue("id") {
				return handle(v, form)
			}
		}
		return failure(404, "NOT_FOUND")
	}
}

func (r *Robot) listVSwitches(*http.Request) (int, any) {
	list := []object{}
	for _, v := range r.vSwitches {
		list = append(list, v.summary())
	}
	return 200, list
}

func getVSwitch(v *vSwitch, _ url.Values) (int, any) {
	servers := []object{}
	for _, number := range slices.Sorted(maps.Keys(v.members)) {
		servers = append(servers, object{"server_number": number, "status": v.members[number].status()})
	}
	reply := v.summary()
	reply["server"], reply["subnet"], reply["cloud_network"] = servers, []object{}, []object{}
	return 200, reply
}

// createVSwitch lets names and VLANs repeat, as Robot does.
func (r *Robot) createVSwitch(req *http.Request) (int, any) {
	vlan, _ := strconv.Atoi(req.PostFormValue("vlan"))
	switch {
	case req.PostFormValue("name") == "":
		return invalid("name")
	case vlan < 4000 || vlan > 4091:
		return invalid("vlan")
	}
	_, reply := getVSwitch(r.newVSwitch(req.PostFormValue("name"), vlan), nil)
	return 201, reply
}

func cancelVSwitch(v *vSwitch, form url.Values) (int, any) {
	switch {
	case form.Get("cancellation_date") == "":
		return invalid("cancellation_date")
	case v.Cancelled:
		return failure(409, "CONFLICT")
	}
	v.Cancelled = true
	clear(v.members)
	return 200, noBody{}
}

// changeable returns the servers that a request names, or the reason why v cannot be changed.
func (r *Robot) changeable(v *vSwitch, form url.Values) (numbers []int64, status int, body any) {
	for _, written := range form["server[]"] {
		i := slices.IndexFunc(r.servers, func(s *serverState) bool {
			return written == s.IP || written == strconv.FormatInt(s.Number, 10)
		})
		if i < 0 {
			status, body = failure(404, "SERVER_NOT_FOUND")
			return nil, status, body
		}
		numbers = append(numbers, r.servers[i].Number)
	}
	switch {
	case len(numbers) == 0:
		status, body = invalid("server")
	case v.Cancelled:
		status, body = failure(404, "VSWITCH_NOT_AVAILABLE")
	case v.busy():
		status, body = failure(409, "VSWITCH_IN_PROCESS")
	}
	return numbers, status, body
}

func (r *Robot) attach(v *vSwitch, form url.Values) (int, any) {
	numbers, status, body := r.changeable(v, form)
	if status != 0 {
		return status, body
	}
	if len(v.members)+len(numbers) > 100 {
		return failure(409, "VSWITCH_SERVER_LIMIT_REACHED")
	}
	for _, number := range numbers {
		others := 0
		for _, other := range r.vSwitches {
			if _, has := other.members[number]; !has {
				continue
			}
			if other.VLAN == v.VLAN {
				return failure(409, "VSWITCH_VLAN_NOT_UNIQUE")
			}
			others++
		}
		if others >= 5 {
			return failure(409, "VSWITCH_PER_SERVER_LIMIT_REACHED")
		}
	}
	for _, number := range numbers {
		v.members[number] = member{time.Now().Add(r.attachTime), r.unattachable[number]}
		delete(r.unattachable, number)
	}
	return 201, noBody{}
}

func (r *Robot) detach(v *vSwitch, form url.Values) (int, any) {
	numbers, status, body := r.changeable(v, form)
	if status != 0 {
		return status, body
	}
	for _, number := range numbers {
		delete(v.members, number)
	}
	return 200, noBody{}
}
