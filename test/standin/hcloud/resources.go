package hcloud

import (
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"
)

const (
	maxOfAKind      = 50 // placement groups, firewalls and networks in a project
	maxGroupServers = 10
	// maxNetworkServers is how many resources one network takes.
	maxNetworkServers = 100
)

func (a *API) createKey(r *request) reply {
	return decode(r, func(body schema.SSHKeyCreateRequest) reply {
		return a.keys.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(body.PublicKey))
			if err != nil {
				return invalid("public_key", "is not a key")
			}
			fingerprint := ssh.FingerprintLegacyMD5(public)
			if slices.ContainsFunc(a.keys.values(), func(k *schema.SSHKey) bool { return k.Fingerprint == fingerprint }) {
				return taken("public_key")
			}
			key := &schema.SSHKey{
				ID: a.newID(), Name: body.Name, Labels: labels, Created: time.Now(), PublicKey: body.PublicKey, Fingerprint: fingerprint,
			}
			a.keys.add(key.ID, key.Name, labels, key)
			return reply{http.StatusCreated, schema.SSHKeyCreateResponse{SSHKey: *key}}
		})
	})
}

func (a *API) deleteKey(_ *request, key *schema.SSHKey) reply { return a.keys.remove(key.ID) }

func (a *API) createGroup(r *request) reply {
	return decode(r, func(body schema.PlacementGroupCreateRequest) reply {
		return a.groups.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			switch {
			case body.Type != "spread":
				return invalid("type", "must be spread")
			case len(a.groups.rows) >= maxOfAKind:
				return overQuota("placement_group_limit")
			}
			group := &schema.PlacementGroup{ID: a.newID(), Name: body.Name, Labels: labels, Created: time.Now(), Type: body.Type}
			a.groups.add(group.ID, group.Name, labels, group)
			return reply{http.StatusCreated, schema.PlacementGroupCreateResponse{PlacementGroup: *group}}
		})
	})
}

func (a *API) showGroup(group *schema.PlacementGroup) {
	group.Servers = a.serversWhere(func(s *Server) bool { return s.PlacementGroup != nil && s.PlacementGroup.ID == group.ID })
}

func (a *API) deleteGroup(_ *request, group *schema.PlacementGroup) reply {
	if a.showGroup(group); len(group.Servers) > 0 {
		return failure(422, "resource_in_use", "the placement group still has servers")
	}
	return a.groups.remove(group.ID)
}

func (a *API) createNetwork(r *request) reply {
	return decode(r, func(body schema.NetworkCreateRequest) reply {
		return a.networks.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			whole, err := netip.ParsePrefix(body.IPRange)
			switch {
			case err != nil || !whole.Addr().Is4() || !whole.Addr().IsPrivate() || whole.Bits() > 24:
				return invalid("ip_range", "must be a private IPv4 range of at least /24")
			case len(a.networks.rows) >= maxOfAKind:
				return overQuota("network_limit")
			}
			for i, subnet := range body.Subnets {
				part, err := netip.ParsePrefix(subnet.IPRange)
				_, known := first(locations(), func(l schema.Location) bool { return l.NetworkZone == subnet.NetworkZone })
				if err != nil || !known || subnet.Type != "cloud" && subnet.Type != "vswitch" || !whole.Contains(part.Addr()) || part.Bits() < whole.Bits() || part.Bits() > 30 {
					return invalid("subnets", "must be of type cloud or vswitch, in a known zone and within the range")
				}
				body.Subnets[i].Gateway = whole.Addr().Next().String()
			}
			if refusal := a.joinVSwitch(body.Subnets); refusal != nil {
				return *refusal
			}
			network := &schema.Network{
				ID: a.newID(), Name: body.Name, Labels: labels, Created: time.Now(), IPRange: body.IPRange, Subnets: body.Subnets,
			}
			a.networks.add(network.ID, network.Name, labels, network)
			return reply{http.StatusCreated, schema.NetworkCreateResponse{Network: *network}}
		})
	})
}

func (a *API) showNetwork(network *schema.Network) {
	network.Servers = a.serversWhere(func(s *Server) bool { return s.address(network.ID) != "" })
	network.LoadBalancers = nil
	for _, b := range a.balancers.values() {
		if len(b.PrivateNet) > 0 && b.PrivateNet[0].Network == network.ID {
			network.LoadBalancers = append(network.LoadBalancers, b.ID)
		}
	}
}

// free reports whether a server or a load balancer may take ip in the subnet.
func (a *API) free(network *schema.Network, subnet schema.NetworkSubnet, ip netip.Addr) bool {
	part, text := netip.MustParsePrefix(subnet.IPRange), ip.String()
	usable := part.Contains(ip) && part.Addr() != ip && part.Contains(ip.Next()) && subnet.Gateway != text && text != "172.31.1.1"
	return usable && subnet.Type == "cloud" && len(a.serversWhere(func(s *Server) bool { return s.address(network.ID) == text })) == 0 &&
		!slices.ContainsFunc(a.balancers.values(), func(b *schema.LoadBalancer) bool {
			return slices.Contains(b.PrivateNet, schema.LoadBalancerPrivateNet{Network: network.ID, IP: text})
		})
}

// deleteNetwork cuts off whatever is attached, as the real one does.
func (a *API) deleteNetwork(_ *request, network *schema.Network) reply {
	for _, s := range a.servers.values() {
		s.detach(network.ID)
	}
	for _, b := range a.balancers.values() {
		b.PrivateNet = slices.DeleteFunc(b.PrivateNet, func(n schema.LoadBalancerPrivateNet) bool { return n.Network == network.ID })
	}
	return a.networks.remove(network.ID)
}

func (a *API) attach(r *request, s *Server) reply {
	return decode(r, func(body schema.ServerActionAttachToNetworkRequest) reply {
		row, found := a.networks.find(body.Network)
		if !found || body.IP == nil {
			return invalid("network", "must exist, and this stand-in assigns no address itself")
		}
		network := row.value
		a.showNetwork(network)
		ip, _ := netip.ParseAddr(*body.IP)
		subnet, available := first(network.Subnets, func(n schema.NetworkSubnet) bool { return a.free(network, n, ip) })
		switch {
		case a.busy(s.ID):
			return locked()
		case s.address(network.ID) != "":
			return failure(422, "server_already_attached", "the server is already attached to the network")
		case !available:
			return failure(422, "ip_not_available", "the provided IP is not available")
		case subnet.NetworkZone != s.Location.NetworkZone:
			return failure(422, "no_subnet_available", "no subnet in the server's network zone")
		case len(network.Servers)+len(network.LoadBalancers) >= maxNetworkServers:
			return overQuota("network_resources_limit")
		}
		s.PrivateNet = append(s.PrivateNet, schema.ServerPrivateNet{Network: network.ID, IP: *body.IP})
		return a.serverAction(r, s, "attach_to_network", func(ok bool) {
			if !ok {
				s.detach(network.ID)
			}
		})
	})
}
