package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// access logs in to the cluster's machines. One without a public address is reached through a master,
// since each route that the provider opens takes it a while.
type access struct {
	*Cloud
	id       string
	identity remote.Identity
	nodes    []machine.Node

	mu      sync.Mutex
	gateway *remote.Client
	routes  map[string]string // by node
	closers []func() error
}

func (c *Cloud) access(ctx context.Context, id string, nodes []machine.Node) (*access, error) {
	identity, err := c.loginKeys(ctx)
	return &access{Cloud: c, id: id, identity: identity, nodes: nodes, routes: map[string]string{}}, err
}

func (a *access) close() {
	if a.gateway != nil {
		a.gateway.Close()
	}
	for _, closeRoute := range a.closers {
		if err := closeRoute(); err != nil {
			a.Console.Warnf("%v", err)
		}
	}
}

// machines returns the nodes in the layout's order, and then those that the file no longer has.
func (a *access) machines(layout *placement.Layout) []kubeadm.Machine {
	position := map[string]int{}
	for i, n := range layout.Nodes {
		position[n.Name] = i
	}
	var machines, surplus []kubeadm.Machine
	for _, n := range a.nodes {
		address, _ := netip.ParseAddr(n.PrivateIP) // a node without one is not running
		m := kubeadm.Machine{
			PrivateIP: address, PublicIP: n.PublicIP, ProviderID: n.ProviderID, User: n.User,
			Dial: func(ctx context.Context, status func(string)) (kubeadm.Host, error) { return a.dial(ctx, n, status) },
		}
		if i, wanted := position[n.Name]; wanted {
			m.Node, m.New = layout.Nodes[i], !layout.Nodes[i].Exists
		} else {
			m.Node, m.Surplus = placement.Node{Name: n.Name, Group: n.Group, Role: roleOf(n), Server: n.Server}, true
		}
		if !m.New && isStopped(n) {
			m.Down = fault.Failf("the server is %s", n.State).Hintf("bootstrap does not start a server that was stopped")
		}
		if m.Surplus {
			surplus = append(surplus, m)
		} else {
			machines = append(machines, m)
		}
	}
	slices.SortFunc(machines, func(x, y kubeadm.Machine) int { return position[x.Name] - position[y.Name] })
	return append(machines, surplus...)
}

func isStopped(n machine.Node) bool {
	return n.PrivateIP == "" || slices.Contains([]string{"off", "stopped", "deallocated"}, n.State)
}

func roleOf(n machine.Node) placement.Role {
	if n.Group == config.ControlPlaneName {
		return placement.Master
	}
	return placement.Worker
}

func (a *access) dial(ctx context.Context, n machine.Node, status func(string)) (*remote.Client, error) {
	if n.Server != 0 {
		return a.Site.Dial(ctx, n, status)
	}
	target := remote.Target{Address: a.tunnelTo(n), User: n.User, Identity: a.identity}
	switch {
	case target.Address != "":
	case n.PublicIP != "":
		target.Address = net.JoinHostPort(n.PublicIP, "22")
	default:
		var err error
		if target.Via, err = a.viaMaster(ctx); err != nil {
			return nil, err
		}
		target.Address = net.JoinHostPort(n.PrivateIP, "22")
	}
	return a.KnownHosts.Dial(ctx, hostAlias(n), target)
}

// viaMaster logs in to the first master that lets us.
func (a *access) viaMaster(ctx context.Context) (*remote.Client, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := errors.New("no master is running")
	for _, n := range a.nodes {
		if a.gateway != nil || roleOf(n) != placement.Master || isStopped(n) {
			continue
		}
		if a.routes[n.Name] == "" {
			address, closeRoute, err := a.route(ctx, a.id, n)
			if err != nil {
				return nil, fmt.Errorf("master %s: %w", n.Name, err)
			}
			a.routes[n.Name], a.closers = address, append(a.closers, closeRoute)
		}
		a.gateway, err = a.KnownHosts.Dial(ctx, hostAlias(n), remote.Target{Address: a.routes[n.Name], User: n.User, Identity: a.identity})
	}
	if a.gateway == nil {
		return nil, fmt.Errorf("it is reached through a master: %w", err)
	}
	return a.gateway, nil
}
