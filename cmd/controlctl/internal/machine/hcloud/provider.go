// Package hcloud creates and removes a cluster's resources on Hetzner Cloud.
//
// Start with [FromEnv] and [New]. A resource is ours only if it carries the cluster's id; a name or
// any other label is never reason enough to change or delete it.
package hcloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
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
		object: func(s *sdk.Server) object { return object{s.Name, s.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.Server, error) {
			return api.Server.AllWithOpts(ctx, sdk.ServerListOpts{ListOpts: opts, Name: name})
		},
	}
	p.balancers = kind[sdk.LoadBalancer]{
		name: "load-balancer", delete: p.deleteBalancer,
		object: func(b *sdk.LoadBalancer) object { return object{b.Name, b.Labels} },
		list: func(ctx context.Context, name string, opts sdk.ListOpts) ([]*sdk.LoadBalancer, error) {
			return api.LoadBalancer.AllWithOpts(ctx, sdk.LoadBalancerListOpts{ListOpts: opts, Name: name})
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
	for _, o := range slices.Concat(p.keys.objects(found.keys), p.groups.objects(found.groups),
		p.firewalls.objects(found.firewalls), p.networks.objects(found.networks), p.servers.objects(found.servers),
		p.balancers.objects(found.balancers)) {
		if id := o.labels[machine.ClusterLabel]; id != "" && o.labels[machine.ProvisionerLabel] == p.cluster.Provisioner {
			if labelled[id] = true; o.name == p.cluster.Name {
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
	servers := p.servers.removal(p.api, found.servers, id)
	for i, s := range p.servers.carrying(found.servers, machine.ClusterLabel, id) {
		if s.Protection.Delete {
			servers[i].Refusal = protected(servers[i].Resource)
		}
	}
	balancers := p.balancers.removal(p.api, found.balancers, id)
	for i, b := range p.balancers.carrying(found.balancers, machine.ClusterLabel, id) {
		if b.Protection.Delete {
			balancers[i].Refusal = protected(balancers[i].Resource)
		}
	}
	return machine.Plan{
		append(servers, balancers...), p.networks.removal(p.api, found.networks, id),
		p.firewalls.removal(p.api, found.firewalls, id),
		p.groups.removal(p.api, found.groups, id), p.keys.removal(p.api, found.keys, id),
	}, nil
}

func protected(r machine.Resource) error {
	return fault.Refusef("%s: is protected from deletion", r).
		Hintf("if the cluster is really to go, lift the protection in the Hetzner Console")
}

// Nodes implements [machine.Provider].
func (p *Provider) Nodes(ctx context.Context, id string) ([]machine.Node, error) {
	servers, err := p.servers.all(ctx, p.api, machine.ClusterLabel+"="+id)
	var nodes []machine.Node
	for _, s := range p.servers.carrying(servers, machine.ClusterLabel, id) {
		node := machine.Node{
			Existing: existing(s), ID: strconv.FormatInt(s.ID, 10), ServerType: s.ServerType.Name, State: string(s.Status), User: "root",
			ProviderID: fmt.Sprint("hcloud://", s.ID),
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
	return nodes, err
}

// Reach implements [machine.Provider].
func (*Provider) Reach(_ context.Context, _ string, node machine.Node) (machine.Route, error) {
	if node.PublicIP == "" {
		return machine.Route{}, fault.Wrap(errors.New("has no public address")).Hintf("give it a primary IP in the Hetzner Console")
	}
	return machine.Route{Host: node.PublicIP, Port: 22}, nil
}

// Credentials implements [machine.Provider].
func (p *Provider) Credentials() machine.Credentials {
	return machine.Credentials{CloudToken: p.api.token}
}
