// Package hcloud creates and removes a cluster's resources on Hetzner Cloud.
//
// Start with [FromEnv] and [New]. A resource is ours only if it carries the cluster's id; a name or
// any other label is never reason enough to change or delete it.
package hcloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// Provider is a [machine.Provider] for one project.
type Provider struct {
	cluster *config.Cluster
	api     *client

	keys      kind[sdk.SSHKey]
	groups    kind[sdk.PlacementGroup]
	firewalls kind[sdk.Firewall]
	networks  kind[sdk.Network]
	servers   kind[sdk.Server]
	balancers kind[sdk.LoadBalancer]
	volumes   kind[sdk.Volume]

	// deleted holds the ids of servers that we deleted, which other resources list for a while longer.
	deleted sync.Map
}

// New returns the provider for c. It calls no API.
func New(c *config.Cluster, access Access) *Provider {
	api := newClient(access)
	p := &Provider{cluster: c, api: api}
	p.keys = kind[sdk.SSHKey]{
		name: "ssh-key", delete: deleting(api, api.SSHKey.Delete),
		object: func(k *sdk.SSHKey) object { return object{k.Name, k.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.SSHKey, error) {
			return api.SSHKey.AllWithOpts(ctx, sdk.SSHKeyListOpts{ListOpts: opts, Name: name})
		},
	}
	p.groups = kind[sdk.PlacementGroup]{
		name: "placement-group", delete: p.deleteGroup,
		object: func(g *sdk.PlacementGroup) object { return object{g.Name, g.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.PlacementGroup, error) {
			return api.PlacementGroup.AllWithOpts(ctx, sdk.PlacementGroupListOpts{ListOpts: opts, Name: name})
		},
	}
	p.firewalls = kind[sdk.Firewall]{
		name: "firewall", delete: p.deleteFirewall,
		object: func(f *sdk.Firewall) object { return object{f.Name, f.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.Firewall, error) {
			return api.Firewall.AllWithOpts(ctx, sdk.FirewallListOpts{ListOpts: opts, Name: name})
		},
	}
	p.networks = kind[sdk.Network]{
		name: "network", delete: p.deleteNetwork,
		object: func(n *sdk.Network) object { return object{n.Name, n.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.Network, error) {
			return api.Network.AllWithOpts(ctx, sdk.NetworkListOpts{ListOpts: opts, Name: name})
		},
	}
	p.servers = kind[sdk.Server]{
		name: "server", delete: p.deleteServer, machine: true,
		protected: func(s *sdk.Server) bool { return s.Protection.Delete },
		object:    func(s *sdk.Server) object { return object{s.Name, s.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.Server, error) {
			return api.Server.AllWithOpts(ctx, sdk.ServerListOpts{ListOpts: opts, Name: name})
		},
	}
	p.balancers = kind[sdk.LoadBalancer]{
		name: "load-balancer", delete: p.deleteBalancer,
		protected: func(b *sdk.LoadBalancer) bool { return b.Protection.Delete },
		object:    func(b *sdk.LoadBalancer) object { return object{b.Name, b.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.LoadBalancer, error) {
			return api.LoadBalancer.AllWithOpts(ctx, sdk.LoadBalancerListOpts{ListOpts: opts, Name: name})
		},
	}
	p.volumes = kind[sdk.Volume]{
		name: "volume", delete: deleting(api, api.Volume.Delete),
		protected: func(v *sdk.Volume) bool { return v.Protection.Delete },
		object:    func(v *sdk.Volume) object { return object{v.Name, v.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.Volume, error) {
			return api.Volume.AllWithOpts(ctx, sdk.VolumeListOpts{ListOpts: opts, Name: name})
		},
	}
	return p
}

// project is what a selector matches.
type project struct {
	keys      []*sdk.SSHKey
	groups    []*sdk.PlacementGroup
	firewalls []*sdk.Firewall
	networks  []*sdk.Network
	servers   []*sdk.Server
	balancers []*sdk.LoadBalancer
}

func (p *Provider) survey(ctx context.Context, selector string) (project, error) {
	var found project
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) { found.keys, err = p.keys.all(ctx, p.api, selector); return })
	g.Go(func() (err error) { found.groups, err = p.groups.all(ctx, p.api, selector); return })
	g.Go(func() (err error) { found.firewalls, err = p.firewalls.all(ctx, p.api, selector); return })
	g.Go(func() (err error) { found.networks, err = p.networks.all(ctx, p.api, selector); return })
	g.Go(func() (err error) { found.servers, err = p.servers.all(ctx, p.api, selector); return })
	g.Go(func() (err error) { found.balancers, err = p.balancers.all(ctx, p.api, selector); return })
	err := g.Wait()
	return found, err
}

// IDs implements [machine.Provider]. Names are unique, so the cluster that holds the bare name
// comes before any leftover or copy of its labels.
func (p *Provider) IDs(ctx context.Context) ([]string, error) {
	found, err := p.survey(ctx, machine.InstanceLabel+"="+p.cluster.Name)
	if err != nil {
		return nil, err
	}
	labelled, named := map[string]bool{}, map[string]bool{}
	for _, o := range p.objects(found) {
		if id := o.labels[machine.ClusterLabel]; id != "" && o.labels[machine.ProvisionerLabel] == p.cluster.Provisioner {
			labelled[id] = true
			if o.name == p.cluster.Name {
				named[id] = true
			}
		}
	}
	if len(named) > 0 {
		labelled = named
	}
	return slices.Sorted(maps.Keys(labelled)), nil
}

// Removal implements [machine.Provider].
func (p *Provider) Removal(ctx context.Context, id string) (machine.Plan, error) {
	found, err := p.survey(ctx, machine.ClusterLabel+"="+id)
	if err != nil {
		return nil, err
	}
	if err := p.checkOwner(id, p.objects(found)); err != nil {
		return nil, err
	}
	return machine.Plan{
		append(p.servers.removal(p.api, found.servers, id), p.balancers.removal(p.api, found.balancers, id)...),
		p.networks.removal(p.api, found.networks, id), p.firewalls.removal(p.api, found.firewalls, id),
		p.groups.removal(p.api, found.groups, id), p.keys.removal(p.api, found.keys, id),
	}, nil
}

func (p *Provider) objects(found project) []object {
	return slices.Concat(p.servers.objects(found.servers), p.balancers.objects(found.balancers), p.networks.objects(found.networks),
		p.firewalls.objects(found.firewalls), p.groups.objects(found.groups), p.keys.objects(found.keys))
}

func (p *Provider) checkOwner(id string, objects []object) error {
	for _, o := range objects {
		if err := machine.CheckOwner(p.cluster, id, o.name, o.labels); err != nil {
			return err
		}
	}
	return nil
}

// Nodes implements [machine.Provider].
func (p *Provider) Nodes(ctx context.Context, id string) ([]machine.Node, error) {
	servers, err := p.servers.all(ctx, p.api, machine.ClusterLabel+"="+id)
	if err == nil {
		err = p.checkOwner(id, p.servers.objects(servers))
	}
	if err != nil {
		return nil, err
	}
	return p.nodes(servers, id), nil
}

func (p *Provider) nodes(servers []*sdk.Server, id string) []machine.Node {
	var nodes []machine.Node
	for _, s := range p.servers.carrying(servers, machine.ClusterLabel, id) {
		node := machine.Node{
			Existing: existing(s), ID: strconv.FormatInt(s.ID, 10), ServerType: s.ServerType.Name, State: string(s.Status), User: "root",
			ProviderID: fmt.Sprint("hcloud://", s.ID), Record: s.Labels,
		}
		if ip := s.PublicNet.IPv4; !ip.IsUnspecified() {
			node.PublicIP = ip.IP.String()
		} else if ip := s.PublicNet.IPv6; !ip.IsUnspecified() {
			node.PublicIP = address(ip.IP).Next().String()
		}
		if slices.ContainsFunc(s.PrivateNet, func(n sdk.ServerPrivateNet) bool { return address(n.IP) == fixedAddress(s) }) {
			node.PrivateIP = fixedAddress(s).String()
		} else if node.State == machine.Running {
			node.State = "not in the network"
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// Record implements [machine.Provider]. An update replaces all labels, so it reads them first.
func (p *Provider) Record(ctx context.Context, id string, node machine.Node, record edits.Record) error {
	return p.api.retry(ctx, func() error {
		s, err := p.servers.find(ctx, node.Name)
		if s == nil || s.Labels[machine.ClusterLabel] != id {
			return err
		}
		maps.Copy(s.Labels, record)
		_, _, err = p.api.Server.Update(ctx, s, sdk.ServerUpdateOpts{Labels: s.Labels})
		return err
	})
}

// Restart implements [machine.Provider].
func (p *Provider) Restart(ctx context.Context, id string, node machine.Node) error {
	s, err := p.servers.lookUp(ctx, p.api, node.Name)
	if err != nil {
		return err
	}
	if s == nil || s.Labels[machine.ClusterLabel] != id {
		return fault.Failf("server %s no longer exists", node.Name).Hintf("bootstrap creates what is missing")
	}
	call := p.api.Server.Reset
	if s.Status == sdk.ServerStatusOff {
		call = p.api.Server.Poweron
	}
	return p.api.act(ctx, func() ([]*sdk.Action, error) { return one(call(ctx, s)) })
}

// HasServers reports whether controlctl has created servers for a cluster of this name. It asks once.
func (p *Provider) HasServers(ctx context.Context) (bool, error) {
	selector := fmt.Sprintf("%s=%s,%s", machine.InstanceLabel, p.cluster.Name, machine.ClusterLabel)
	servers, err := p.servers.list(ctx, "", sdk.ListOpts{LabelSelector: selector})
	if err != nil {
		return false, p.api.explain(err)
	}
	return len(servers) > 0, nil
}

// Reach implements [machine.Provider].
func (*Provider) Reach(_ context.Context, _ string, node machine.Node) (machine.Route, error) {
	if node.PublicIP == "" {
		return machine.Route{}, fault.Failf("has no public address").Hintf("give it a primary IP in the Hetzner Console")
	}
	return machine.Route{Host: node.PublicIP, Port: 22}, nil
}

// Credentials implements [machine.Provider].
func (p *Provider) Credentials() machine.Credentials {
	return machine.Credentials{CloudToken: p.api.token}
}
