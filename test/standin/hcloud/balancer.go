package hcloud

import (
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

func balancerTypes() []schema.LoadBalancerType {
	return []schema.LoadBalancerType{
		{ID: 1, Name: "lb11", MaxServices: 5, MaxTargets: 25},
		{ID: 2, Name: "lb21", MaxServices: 15, MaxTargets: 75},
		{ID: 3, Name: "lb31", MaxServices: 30, MaxTargets: 150},
	}
}

func listBalancerTypes(r *request) reply {
	others := func(t schema.LoadBalancerType) bool { return !r.wanted("name", t.Name) }
	return page(r, "load_balancer_types", slices.DeleteFunc(balancerTypes(), others))
}

func balancerType(which schema.IDOrName) (schema.LoadBalancerType, bool) {
	return first(balancerTypes(), func(t schema.LoadBalancerType) bool { return t.ID == which.ID || t.Name == which.Name })
}

type balancerBody struct {
	Name            string
	Labels          *map[string]string
	Type            schema.IDOrName `json:"load_balancer_type"`
	Location        string
	NetworkZone     string `json:"network_zone"`
	Network         int64
	PublicInterface *bool `json:"public_interface"`
	Services        []schema.LoadBalancerService
	Targets         []schema.LoadBalancerTarget
}

func (a *API) createBalancer(r *request) reply {
	return decode(r, func(body balancerBody) reply {
		return a.balancers.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			b := &schema.LoadBalancer{Name: body.Name, Labels: labels, Created: time.Now()}
			b.Algorithm.Type, b.PublicNet.Enabled = "round_robin", body.PublicInterface == nil || *body.PublicInterface
			if refusal := a.equip(b, body); refusal != nil {
				return *refusal
			}
			b.ID = a.newID()
			b.PublicNet.IPv4.IP, b.PublicNet.IPv6.IP = a.publicAddress(b.ID), "2001:db8:b::"+strconv.FormatInt(b.ID, 16)
			a.balancers.add(b.ID, b.Name, labels, b)
			action := a.start(r, "create_load_balancer", onBalancer(b), a.config.ActionTime, func(ok bool) {
				if !ok {
					a.balancers.remove(b.ID)
				}
			})
			return reply{http.StatusCreated, schema.LoadBalancerCreateResponse{LoadBalancer: *b, Action: action}}
		})
	})
}

// equip gives a new balancer all that the request names, or returns why not.
func (a *API) equip(b *schema.LoadBalancer, body balancerBody) *reply {
	var known bool
	if b.LoadBalancerType, known = balancerType(body.Type); !known {
		return new(invalid("load_balancer_type", "must exist"))
	}
	b.Location, known = first(locations(), func(l schema.Location) bool {
		return l.Name == body.Location || strconv.FormatInt(l.ID, 10) == body.Location || l.NetworkZone == body.NetworkZone
	})
	if !known || body.Location != "" && body.NetworkZone != "" {
		return new(invalid("location", "or network_zone must be given, and not both"))
	}
	if body.Network != 0 {
		if refusal := a.join(b, schema.LoadBalancerActionAttachToNetworkRequest{Network: body.Network}); refusal != nil {
			return refusal
		}
	}
	for _, service := range body.Services {
		if refusal := addService(b, service); refusal != nil {
			return refusal
		}
	}
	for _, target := range body.Targets {
		if refusal := a.addTarget(b, target); refusal != nil {
			return refusal
		}
	}
	return nil
}

func onBalancer(b *schema.LoadBalancer) schema.ActionResourceReference {
	return schema.ActionResourceReference{ID: b.ID, Type: "load_balancer"}
}

// balancerAction handles a request that changes a balancer. The change shows at once, and is taken
// back if the action fails.
func balancerAction[T any](a *API, command string, change func(*schema.LoadBalancer, T) *reply) handler {
	return a.balancers.with(func(r *request, b *schema.LoadBalancer) reply {
		if len(r.body) == 0 {
			r.body = []byte("{}")
		}
		return decode(r, func(body T) reply {
			if a.busy(b.ID) {
				return locked()
			}
			before := *b
			b.Services, b.Targets = slices.Clone(b.Services), slices.Clone(b.Targets)
			if refusal := change(b, body); refusal != nil {
				return *refusal
			}
			action := a.start(r, command, onBalancer(b), a.config.ActionTime, func(ok bool) {
				if !ok {
					*b = before
				}
			})
			return reply{http.StatusCreated, schema.ActionGetResponse{Action: action}}
		})
	})
}

// join attaches a balancer to a network, at the lowest free address unless the request names one.
func (a *API) join(b *schema.LoadBalancer, body schema.LoadBalancerActionAttachToNetworkRequest) *reply {
	row, found := a.networks.find(body.Network)
	if !found {
		return new(invalid("network", "must exist"))
	}
	if len(b.PrivateNet) > 0 {
		return new(failure(422, "load_balancer_already_attached", "the load balancer is already attached to a network"))
	}
	network := row.value
	subnet, found := first(network.Subnets, func(s schema.NetworkSubnet) bool {
		return s.Type == "cloud" && s.NetworkZone == b.Location.NetworkZone
	})
	if !found {
		return new(failure(422, "no_subnet_available", "no subnet in the load balancer's network zone"))
	}
	part := netip.MustParsePrefix(subnet.IPRange)
	ip := part.Addr()
	if body.IP != nil {
		ip, _ = netip.ParseAddr(*body.IP)
	}
	for body.IP == nil && part.Contains(ip) && !a.free(network, subnet, ip) {
		ip = ip.Next()
	}
	if !a.free(network, subnet, ip) {
		return new(failure(422, "ip_not_available", "the provided IP is not available"))
	}
	b.PrivateNet = []schema.LoadBalancerPrivateNet{{Network: network.ID, IP: ip.String()}}
	return nil
}

func leave(b *schema.LoadBalancer, _ struct{}) *reply {
	if len(b.PrivateNet) == 0 {
		return notAttached()
	}
	b.PrivateNet = nil
	return nil
}

func notAttached() *reply {
	return new(failure(422, "load_balancer_not_attached_to_network", "the load balancer is not attached to a network"))
}

func addService(b *schema.LoadBalancer, s schema.LoadBalancerService) *reply {
	isPort := func(n int) bool { return n > 0 && n < 1<<16 }
	if s.HealthCheck == nil {
		s.HealthCheck = &schema.LoadBalancerServiceHealthCheck{
			Protocol: "tcp", Port: s.DestinationPort, Interval: 15, Timeout: 10, Retries: 3,
		}
	}
	switch check := s.HealthCheck; {
	case !slices.Contains([]string{"tcp", "http", "https"}, s.Protocol) || !isPort(s.ListenPort) || !isPort(s.DestinationPort):
		return new(invalid("services", "need a protocol, a listen_port and a destination_port"))
	case check.Protocol != "tcp" && check.Protocol != "http", (check.Protocol == "http") != (check.HTTP != nil):
		return new(invalid("health_check", "must be tcp, or http with its settings"))
	case !isPort(check.Port) || check.Timeout < 1 || check.Timeout > check.Interval:
		return new(invalid("health_check", "needs a port, and a timeout within its interval"))
	case slices.ContainsFunc(b.Services, func(o schema.LoadBalancerService) bool { return o.ListenPort == s.ListenPort }):
		return new(failure(422, "source_port_already_used", "the source port is already in use"))
	case len(b.Services) >= b.LoadBalancerType.MaxServices:
		return new(overQuota("load_balancer_services"))
	}
	b.Services = append(b.Services, s)
	return nil
}

func deleteService(b *schema.LoadBalancer, body schema.LoadBalancerDeleteServiceRequest) *reply {
	i := slices.IndexFunc(b.Services, func(s schema.LoadBalancerService) bool { return s.ListenPort == body.ListenPort })
	if i < 0 {
		return new(failure(404, "not_found", "service not found"))
	}
	b.Services = slices.Delete(b.Services, i, i+1)
	return nil
}

func sameTarget(t schema.LoadBalancerTarget) func(schema.LoadBalancerTarget) bool {
	return func(o schema.LoadBalancerTarget) bool {
		return reflect.DeepEqual(t.Server, o.Server) && reflect.DeepEqual(t.LabelSelector, o.LabelSelector) &&
			reflect.DeepEqual(t.IP, o.IP)
	}
}

func (a *API) addTarget(b *schema.LoadBalancer, t schema.LoadBalancerTarget) *reply {
	switch {
	case (t.Type == "server") != (t.Server != nil), (t.Type == "label_selector") != (t.LabelSelector != nil),
		(t.Type == "ip") != (t.IP != nil), t.Type == "", t.IP != nil && t.UsePrivateIP:
		return new(invalid("targets", "must be a server, a label_selector or an ip"))
	case t.UsePrivateIP && len(b.PrivateNet) == 0:
		return notAttached()
	case !t.UsePrivateIP && t.IP == nil && !b.PublicNet.Enabled:
		return new(failure(422, "load_balancer_public_interface_disabled", "the public interface is disabled"))
	case slices.ContainsFunc(b.Targets, sameTarget(t)):
		return new(failure(422, "target_already_defined", "the target is already defined"))
	case len(b.Targets) >= b.LoadBalancerType.MaxTargets:
		return new(overQuota("load_balancer_targets"))
	case t.IP != nil && !a.reaches(b, t.IP.IP):
		return new(failure(422, "ip_not_in_vswitch_subnet", "the IP is not in a vSwitch subnet of the load balancer's network"))
	case t.IP != nil && len(a.serversWhere(func(s *Server) bool { return s.has(t.IP.IP) })) > 0:
		return new(failure(422, "cloud_resource_ip_not_allowed", "the IP belongs to a Hetzner Cloud resource"))
	}
	if t.Server != nil {
		s, found := a.servers.find(t.Server.ID)
		if !found {
			return new(invalid("server", "must exist"))
		}
		if t.UsePrivateIP && s.value.address(b.PrivateNet[0].Network) == "" {
			return new(failure(422, "server_not_attached_to_network", "the server is not attached to the network"))
		}
	}
	b.Targets = append(b.Targets, t)
	return nil
}

func removeTarget(b *schema.LoadBalancer, t schema.LoadBalancerTarget) *reply {
	if !slices.ContainsFunc(b.Targets, sameTarget(t)) {
		return new(failure(404, "not_found", "target not found"))
	}
	b.Targets = slices.DeleteFunc(b.Targets, sameTarget(t))
	return nil
}

func enablePublic(b *schema.LoadBalancer, _ struct{}) *reply {
	b.PublicNet.Enabled = true
	return nil
}

func disablePublic(b *schema.LoadBalancer, _ struct{}) *reply {
	if len(b.PrivateNet) == 0 {
		return notAttached()
	}
	if slices.ContainsFunc(b.Targets, func(t schema.LoadBalancerTarget) bool { return t.IP == nil && !t.UsePrivateIP }) {
		return new(failure(422, "targets_without_use_private_ip", "some targets use their public IP"))
	}
	b.PublicNet.Enabled = false
	return nil
}

func changeType(b *schema.LoadBalancer, body balancerBody) *reply {
	t, known := balancerType(body.Type)
	if !known || len(b.Services) > t.MaxServices || len(b.Targets) > t.MaxTargets {
		return new(failure(422, "invalid_load_balancer_type", "the type does not fit the load balancer"))
	}
	b.LoadBalancerType = t
	return nil
}

func protectBalancer(b *schema.LoadBalancer, body schema.LoadBalancerProtection) *reply {
	b.Protection = body
	return nil
}

// deleteBalancer takes the balancer away when its action ends.
func (a *API) deleteBalancer(r *request, b *schema.LoadBalancer) reply {
	switch {
	case b.Protection.Delete:
		return failure(423, "protected", "load balancer is delete protected")
	case a.busy(b.ID):
		return locked()
	}
	remove := onSuccess(func() { a.balancers.remove(b.ID) })
	action := a.start(r, "delete_load_balancer", onBalancer(b), a.config.ActionTime, remove)
	return reply{http.StatusOK, schema.ActionGetResponse{Action: action}}
}

// AddLoadBalancer puts someone's load balancer into a network.
func (a *API) AddLoadBalancer(name string, network int64, ip string) {
	defer a.lock()()
	b := &schema.LoadBalancer{ID: a.newID(), Name: name, PrivateNet: []schema.LoadBalancerPrivateNet{{Network: network, IP: ip}}}
	a.balancers.add(b.ID, name, nil, b)
}
