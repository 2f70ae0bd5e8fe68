package hcloud

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// Server is a server, with what the API takes but never shows again.
type Server struct {
	schema.Server
	UserData string  `json:"-"`
	SSHKeys  []int64 `json:"-"`
	// Resets counts how often its power has been cut and given back.
	Resets int `json:"-"`
}

func (s *Server) address(network int64) string {
	attached, _ := first(s.PrivateNet, func(n schema.ServerPrivateNet) bool { return n.Network == network })
	return attached.IP
}

func (s *Server) has(ip string) bool {
	return s.PublicNet.IPv4.IP == ip || slices.ContainsFunc(s.PrivateNet, func(n schema.ServerPrivateNet) bool { return n.IP == ip })
}

func (s *Server) detach(network int64) {
	s.PrivateNet = slices.DeleteFunc(s.PrivateNet, func(n schema.ServerPrivateNet) bool { return n.Network == network })
}

func (a *API) serversWhere(matches func(*Server) bool) []int64 {
	ids := []int64{}
	for _, row := range a.servers.rows {
		if matches(row.value) {
			ids = append(ids, row.id)
		}
	}
	return ids
}

var hostname = regexp.MustCompile(`(?i)^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$`)

func (a *API) createServer(r *request) reply {
	return decode(r, func(body schema.ServerCreateRequest) reply {
		return a.servers.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			s := &Server{UserData: body.UserData, SSHKeys: body.SSHKeys}
			s.Name, s.Labels, s.Status, s.Created = body.Name, labels, "initializing", time.Now()
			if refusal, refused := order(s, body); refused {
				return refusal
			}
			if refusal, refused := a.connect(s, body); refused {
				return refusal
			}
			return a.boot(r, s)
		})
	})
}

// order looks the server's location, type and image up in the catalog.
func order(s *Server, body schema.ServerCreateRequest) (refusal reply, refused bool) {
	s.Location, _ = first(locations(), func(l schema.Location) bool {
		return l.Name == body.Location || strconv.FormatInt(l.ID, 10) == body.Location
	})
	s.ServerType, _ = first(serverTypes(), func(t schema.ServerType) bool {
		return t.ID == body.ServerType.ID || t.Name == body.ServerType.Name
	})
	image, fits := first(images(), func(i schema.Image) bool {
		return i.Architecture == s.ServerType.Architecture && (i.ID == body.Image.ID || i.Name != nil && *i.Name == body.Image.Name)
	})
	s.Image = &image
	switch offer, _ := first(s.ServerType.Locations, func(l schema.ServerTypeLocation) bool { return l.ID == s.Location.ID }); {
	case !hostname.MatchString(s.Name):
		return invalid("name", "must be a host name"), true
	case len(body.UserData) > 32<<10:
		return invalid("user_data", "is longer than 32 KiB"), true
	case !fits || offer.ID == 0:
		return invalid("server_type", "does not go with the location and the image"), true
	case !offer.Available || offer.Deprecation != nil:
		return failure(412, "resource_unavailable", "the server type cannot be ordered there now"), true
	}
	return reply{}, false
}

// connect checks the quota and the resources that the server names.
func (a *API) connect(s *Server, body schema.ServerCreateRequest) (refusal reply, refused bool) {
	switch {
	case a.config.MaxServers > 0 && len(a.servers.rows) >= a.config.MaxServers:
		return overQuota("server_limit"), true
	case slices.ContainsFunc(body.SSHKeys, func(id int64) bool { return a.keys.name(id) == "" }):
		return invalid("ssh_keys", "must exist"), true
	case len(body.Networks) > 0:
		return invalid("networks", "is not served by this stand-in, which assigns no address itself"), true
	case len(body.Firewalls) > 5:
		return invalid("firewalls", "may be 5 at most"), true
	}
	for _, f := range body.Firewalls {
		if a.firewalls.name(f.Firewall) == "" {
			return invalid("firewalls", "must exist"), true
		}
		s.PublicNet.Firewalls = append(s.PublicNet.Firewalls, schema.ServerFirewall{ID: f.Firewall, Status: "applied"})
	}
	if body.PlacementGroup != 0 {
		group, found := a.groups.find(body.PlacementGroup)
		if !found {
			return invalid("placement_group", "must exist"), true
		}
		if a.showGroup(group.value); len(group.value.Servers) >= maxGroupServers {
			return failure(422, "placement_error", "the placement group is full"), true
		}
		s.PlacementGroup = group.value
	}
	return reply{}, false
}

func (a *API) boot(r *request, s *Server) reply {
	s.ID = a.newID()
	s.PublicNet.IPv4.IP = a.publicAddress(s.ID)
	s.PublicNet.IPv6.IP = fmt.Sprintf("2001:db8:%x::/64", s.ID&0xffff)
	a.servers.add(s.ID, s.Name, s.Labels, s)
	for _, applied := range s.PublicNet.Firewalls {
		f, _ := a.firewalls.find(applied.ID)
		f.value.AppliedTo = append(f.value.AppliedTo, serverTarget(s.ID)...)
	}
	on := schema.ActionResourceReference{ID: s.ID, Type: "server"}
	create := a.start(r, "create_server", on, a.config.ServerTime*4/5, func(ok bool) {
		if s.Status = "starting"; !ok {
			a.servers.remove(s.ID)
			a.release(s)
		}
	})
	start := a.start(r, "start_server", on, a.config.ServerTime, onSuccess(func() { s.Status = "running" }))
	return reply{http.StatusCreated, schema.ServerCreateResponse{Server: s.Server, Action: create, NextActions: []schema.Action{start}}}
}

// release frees the firewalls, balancers and volumes of a server that is gone.
func (a *API) release(s *Server) {
	for _, f := range a.firewalls.values() {
		lift(f, serverTarget(s.ID))
	}
	for _, b := range a.balancers.values() {
		b.Targets = slices.DeleteFunc(b.Targets, func(t schema.LoadBalancerTarget) bool { return t.Server != nil && t.Server.ID == s.ID })
	}
	for _, v := range a.volumes.values() {
		if v.Server != nil && *v.Server == s.ID {
			v.Server = nil
		}
	}
}

func (a *API) serverAction(r *request, s *Server, command string, end func(ok bool)) reply {
	on := schema.ActionResourceReference{ID: s.ID, Type: "server"}
	return reply{http.StatusCreated, schema.ActionGetResponse{Action: a.start(r, command, on, a.config.ActionTime, end)}}
}

// deleteServer takes the server away at once, and frees its firewalls when the action ends.
func (a *API) deleteServer(r *request, s *Server) reply {
	switch {
	case s.Protection.Delete:
		return failure(423, "protected", "server is delete protected")
	case a.busy(s.ID):
		return locked()
	}
	if !r.failLater {
		a.servers.remove(s.ID)
	}
	return reply{http.StatusOK, a.serverAction(r, s, "delete_server", onSuccess(func() { a.release(s) })).body}
}

func (a *API) power(command, status string) func(*request, *Server) reply {
	return func(r *request, s *Server) reply {
		if a.busy(s.ID) {
			return locked()
		}
		return a.serverAction(r, s, command, onSuccess(func() { s.Status = status }))
	}
}

func (a *API) reset(r *request, s *Server) reply {
	if a.busy(s.ID) {
		return locked()
	}
	return a.serverAction(r, s, "reset_server", onSuccess(func() { s.Resets++ }))
}

func (a *API) protect(r *request, s *Server) reply {
	return decode(r, func(body schema.ServerProtection) reply {
		return a.serverAction(r, s, "change_protection", onSuccess(func() { s.Protection = body }))
	})
}
