package hcloud

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// Project is a copy of all that exists, each kind oldest first.
type Project struct {
	Keys      []schema.SSHKey
	Groups    []schema.PlacementGroup
	Firewalls []schema.Firewall
	Networks  []schema.Network
	Servers   []Server
	Balancers []schema.LoadBalancer
	Volumes   []schema.Volume
}

// Project returns what exists now.
func (a *API) Project() Project {
	defer a.lock()()
	for _, group := range a.groups.values() {
		a.showGroup(group)
	}
	for _, network := range a.networks.values() {
		a.showNetwork(network)
	}
	p := Project{
		Keys: copies(a.keys), Groups: copies(a.groups), Firewalls: copies(a.firewalls),
		Networks: copies(a.networks), Servers: copies(a.servers), Balancers: copies(a.balancers), Volumes: copies(a.volumes),
	}
	for i, s := range a.servers.values() {
		p.Servers[i].UserData, p.Servers[i].SSHKeys, p.Servers[i].Resets = s.UserData, s.SSHKeys, s.Resets
	}
	return p
}

func copies[T any](t table[*T]) []T {
	var copied []T
	_, data := reply{body: t.values()}.encode()
	if err := json.Unmarshal(data, &copied); err != nil {
		panic(err)
	}
	return copied
}

// Summary returns a sorted line for each resource. It holds nothing that differs from run to run,
// so that two projects made from one file compare equal.
func (a *API) Summary() []string {
	p := a.Project()
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, k := range p.Keys {
		add("ssh-key %s", k.Name)
	}
	for _, g := range p.Groups {
		add("placement-group %s: %d servers", g.Name, len(g.Servers))
	}
	for _, f := range p.Firewalls {
		_, rules := reply{body: f.Rules}.encode()
		add("firewall %s: %d targets, %s", f.Name, len(f.AppliedTo), rules)
	}
	for _, n := range p.Networks {
		add("network %s: %s %v, %d servers", n.Name, n.IPRange, n.Subnets, len(n.Servers))
	}
	for _, s := range p.Servers {
		var within []string
		if s.PlacementGroup != nil {
			within = append(within, s.PlacementGroup.Name)
		}
		for _, n := range s.PrivateNet {
			within = append(within, n.IP)
		}
		add("server %s: %s %s in %s %v, %d firewalls", s.Name, s.Status, s.ServerType.Name, s.Location.Name, within, len(s.PublicNet.Firewalls))
	}
	for _, b := range p.Balancers {
		var within []string
		for _, n := range b.PrivateNet {
			within = append(within, n.IP)
		}
		add("load-balancer %s: %s in %s %v, public %t, %d services, %d targets",
			b.Name, b.LoadBalancerType.Name, b.Location.Name, within, b.PublicNet.Enabled, len(b.Services), len(b.Targets))
	}
	for _, v := range p.Volumes {
		add("volume %s", v.Name)
	}
	slices.Sort(lines)
	return lines
}
