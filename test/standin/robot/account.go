package robot

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// RescuePassword is the root password in the replies about an armed rescue system.
const RescuePassword = "rescue-r00t-secret"

type serverState struct {
	Server
	armed    []ssh.PublicKey
	boots    int
	hostKeys []ssh.PublicKey
}

type key struct {
	name   string
	public ssh.PublicKey
}

type route struct {
	pattern string
	perHour int
	handle  handler
}

func (r *Robot) routes() []route {
	return []route{
		{"GET /server", 200, r.listServers},
		{"POST /server/{n}", 200, r.onServer(rename)},
		{"GET /vswitch", 500, r.listVSwitches},
		{"GET /vswitch/{id}", 500, r.onVSwitch(getVSwitch)},
		{"POST /vswitch", 100, r.createVSwitch},
		{"DELETE /vswitch/{id}", 100, r.onVSwitch(cancelVSwitch)},
		{"POST /vswitch/{id}/server", 100, r.onVSwitch(r.attach)},
		{"DELETE /vswitch/{id}/server", 100, r.onVSwitch(r.detach)},
		{"GET /key", 500, r.listKeys},
		{"GET /key/{fingerprint}", 500, r.getKey},
		{"POST /key", 200, r.createKey},
		{"POST /boot/{n}/rescue", 500, r.onServer(r.arm)},
		{"DELETE /boot/{n}/rescue", 500, r.onServer(disarm)},
		{"GET /boot/{n}/rescue/last", 500, r.onServer(lastRescue)},
		{"GET /reset/{n}", 500, r.onServer(resetTypes)},
		{"POST /reset/{n}", 50, r.onServer(reset)},
		{"GET /failover/{ip}", 100, r.getFailover},
		{"POST /failover/{ip}", 50, r.routeFailover},
	}
}

// Add puts a server into the account.
func (r *Robot) Add(s Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.servers)
	s.IP = cmp.Or(s.IP, fmt.Sprintf("127.77.%d.%d", n/200, n%200+1))
	s.DataCenter, s.Status = cmp.Or(s.DataCenter, fmt.Sprintf("FSN1-DC%d", n%20+1)), cmp.Or(s.Status, "ready")
	if s.ResetTypes == nil {
		s.ResetTypes = []string{"sw", "hw", "man"}
	}
	r.servers = append(r.servers, &serverState{Server: s})
}

// AddKey stores an SSH key.
func (r *Robot) AddKey(name string, public ssh.PublicKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keys = append(r.keys, key{name, public})
}

// Armed returns the servers whose next boot would start the rescue system.
func (r *Robot) Armed() (numbers []int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.servers {
		if s.armed != nil {
			numbers = append(numbers, s.Number)
		}
	}
	return numbers
}

func (r *Robot) onServer(handle func(*serverState, *http.Request) (int, any)) handler {
	return func(req *http.Request) (int, any) {
		for _, s := range r.servers {
			if strconv.FormatInt(s.Number, 10) == req.PathValue("n") {
				return handle(s, req)
			}
		}
		return failure(404, "SERVER_NOT_FOUND")
	}
}

func (r *Robot) listServers(*http.Request) (int, any) {
	var list []object
	for _, s := range r.servers {
		server := object{
			"server_number": s.Number, "server_ip": s.IP, "server_name": s.Name, "product": "AX42", "dc": s.DataCenter,
			"status": s.Status, "cancelled": false, "ip": []string{s.IP}, "subnet": nil,
		}
		if s.NoIPv4 {
			server["server_ip"], server["ip"] = nil, nil
		}
		list = append(list, object{"server": server})
	}
	if list == nil {
		return failure(404, "SERVER_NOT_FOUND")
	}
	return 200, list
}

// Name returns a server's name.
func (r *Robot) Name(number int64) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[slices.IndexFunc(r.servers, func(s *serverState) bool { return s.Number == number })].Name
}

func rename(s *serverState, req *http.Request) (int, any) {
	name := req.PostFormValue("server_name")
	if !req.PostForm.Has("server_name") || len(name) > 100 {
		return invalid("server_name")
	}
	s.Name = name
	return 200, object{"server": object{"server_number": s.Number, "server_ip": s.IP, "server_name": name}}
}

func (k key) reply() object {
	return object{"key": object{"name": k.name, "fingerprint": ssh.FingerprintLegacyMD5(k.public), "data": string(ssh.MarshalAuthorizedKey(k.public))}}
}

func (r *Robot) findKey(fingerprint string) (key, bool) {
	i := slices.IndexFunc(r.keys, func(k key) bool { return ssh.FingerprintLegacyMD5(k.public) == fingerprint })
	if i < 0 {
		return key{}, false
	}
	return r.keys[i], true
}

func (r *Robot) listKeys(*http.Request) (int, any) {
	var list []object
	for _, k := range r.keys {
		list = append(list, k.reply())
	}
	if list == nil {
		return failure(404, "NOT_FOUND")
	}
	return 200, list
}

func (r *Robot) getKey(req *http.Request) (int, any) {
	if k, ok := r.findKey(req.PathValue("fingerprint")); ok {
		return 200, k.reply()
	}
	return failure(404, "NOT_FOUND")
}

func (r *Robot) createKey(req *http.Request) (int, any) {
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(req.PostFormValue("data")))
	if err != nil || req.PostFormValue("name") == "" {
		return invalid("data")
	}
	if _, ok := r.findKey(ssh.FingerprintLegacyMD5(public)); ok {
		return failure(409, "KEY_ALREADY_EXISTS")
	}
	k := key{req.PostFormValue("name"), public}
	r.keys = append(r.keys, k)
	return 201, k.reply()
}

func (s *serverState) rescue() object {
	rescue := object{"server_number": s.Number, "active": false, "os": []string{"linux"}, "password": nil, "host_key": []object{}}
	if s.armed != nil {
		rescue["active"], rescue["os"], rescue["password"] = true, "linux", RescuePassword
	}
	return rescue
}

func (r *Robot) arm(s *serverState, req *http.Request) (int, any) {
	if req.PostFormValue("os") != "linux" {
		return invalid("os")
	}
	if s.armed != nil {
		return failure(409, "BOOT_ALREADY_ENABLED")
	}
	keys := []ssh.PublicKey{}
	for _, fingerprint := range req.PostForm["authorized_key[]"] {
		k, ok := r.findKey(fingerprint)
		if !ok {
			return invalid("authorized_key")
		}
		keys = append(keys, k.public)
	}
	s.armed = keys
	return 200, object{"rescue": s.rescue()}
}

func disarm(s *serverState, _ *http.Request) (int, any) {
	s.armed = nil
	return 200, object{"rescue": s.rescue()}
}

func lastRescue(s *serverState, _ *http.Request) (int, any) {
	if s.boots == 0 {
		return failure(404, "NOT_FOUND")
	}
	keys := []object{}
	for _, k := range s.hostKeys {
		keys = append(keys, object{"key": object{"fingerprint": strings.TrimPrefix(ssh.FingerprintSHA256(k), "SHA256:"), "type": "ED25519", "size": 256}})
	}
	rescue := s.rescue()
	rescue["host_key"], rescue["boot_time"] = keys, time.Date(2026, 1, 1, 0, s.boots, 0, 0, time.UTC).Format(time.DateTime)
	return 200, object{"rescue": rescue}
}

func resetTypes(s *serverState, _ *http.Request) (int, any) {
	if len(s.ResetTypes) == 0 {
		return failure(404, "RESET_NOT_AVAILABLE")
	}
	return 200, object{"reset": object{"server_number": s.Number, "type": s.ResetTypes, "operating_status": "not supported"}}
}

func reset(s *serverState, req *http.Request) (int, any) {
	kind := req.PostFormValue("type")
	if !slices.Contains(s.ResetTypes, kind) {
		return invalid("type")
	}
	var hostKeys []ssh.PublicKey
	if s.Machine != nil {
		hostKeys = s.Machine.Reset(s.armed)
	}
	if s.armed != nil {
		s.armed, s.hostKeys = nil, hostKeys
		s.boots++
	}
	return 200, object{"reset": object{"server_number": s.Number, "type": kind}}
}
