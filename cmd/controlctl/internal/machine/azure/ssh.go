package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// Azure allows one rule to a port of an interface, so sessions with one node share a rule. Each holds
// a lease, a tag on the node's interface, and a rule without a live lease is removed by whoever sees it.
const (
	forwardPrefix   = ownPrefix + "ssh-"
	forwardDeadline = 10 * time.Minute
)

// Reach implements [machine.Provider].
func (p *Provider) Reach(ctx context.Context, id string, node machine.Node) (machine.Route, error) {
	ctx, cancel := context.WithTimeout(ctx, forwardDeadline)
	defer cancel()
	s, err := p.survey(ctx)
	if err != nil {
		return machine.Route{}, err
	}
	if !s.balancers.get(p.cluster.Name).carries(id) || !s.nics.get(node.Name).carries(id) {
		return machine.Route{}, fault.Failf("its network interface or the load balancer is missing").
			Hintf("bootstrap creates what is missing")
	}
	if err := p.sweep(ctx, s, id); err != nil {
		return machine.Route{}, fmt.Errorf("removing what an earlier ssh left: %w", err)
	}
	public, err := p.publicIP(ctx, frontendOf(s.balancers.get(p.cluster.Name)))
	if err != nil {
		return machine.Route{}, err
	}
	lease := newLease()
	route := machine.Route{Host: public.address().String(), Close: func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, forwardDeadline)
		defer cancel()
		if err := p.release(ctx, node.Name, lease); err != nil {
			return fault.Failf("closing its SSH port: %w", err).Hintf("the next ssh from this machine closes it")
		}
		return nil
	}}
	position := slices.Index(slices.Sorted(maps.Keys(s.nics)), node.Name)
	if route.Port, err = p.open(ctx, node.Name, lease, position); err != nil {
		return machine.Route{}, errors.Join(fmt.Errorf("opening its SSH port: %w", err), route.Close(context.WithoutCancel(ctx)))
	}
	return route, nil
}

// open takes the lease first, so that no other run sweeps the rule away before it is bound.
func (p *Provider) open(ctx context.Context, node, lease string, position int) (port int, err error) {
	take := func(nic *armnetwork.Interface) { nic.Tags[lease] = new(time.Now().UTC().Format(time.RFC3339)) }
	if err := p.editNIC(ctx, node, take); err != nil {
		return 0, err
	}
	rule := forwardPrefix + node
	if err := p.pace.retryIfBusy(ctx, func() error { port, err = p.forward(ctx, rule, position); return err }); err != nil {
		return 0, err
	}
	return port, p.editNIC(ctx, node, func(nic *armnetwork.Interface) {
		bindForward(nic, &armnetwork.InboundNatRule{ID: p.balancerPart("inboundNatRules", rule).ID})
	})
}

// forward returns the rule's port, after creating it if need be. Each node looks for a free port from
// its own position on, so that two runs at once do not choose the same.
func (p *Provider) forward(ctx context.Context, rule string, position int) (int, error) {
	balancer, _, err := p.balancers.settled(ctx, p.cluster.Name)
	if err != nil || balancer == nil {
		return 0, cmp.Or(err, errors.New("the load balancer has gone"))
	}
	taken := map[int]bool{}
	for _, other := range slices.Concat(balancer.Properties.InboundNatRules, balancer.Properties.LoadBalancingRules) {
		if other.Name == rule {
			return other.Properties.FrontendPort, nil
		}
		taken[other.Properties.FrontendPort] = true
	}
	const ports = config.LastSSHPort - config.FirstSSHPort + 1
	for i := range ports {
		if port := config.FirstSSHPort + (position+i)%ports; !taken[port] {
			return port, p.forwards.write(ctx, rule, armnetwork.InboundNatRule{Properties: &armnetwork.InboundNatRulePropertiesFormat{
				FrontendIPConfiguration: p.balancerPart("frontendIPConfigurations", frontendName), Protocol: new(armnetwork.TransportProtocolTCP),
				FrontendPort: new(int32(port)), BackendPort: new(int32(sshPort)),
				IdleTimeoutInMinutes: new(longestIdle), EnableTCPReset: new(true),
			}}, nil)
		}
	}
	return 0, fault.Failf("the load balancer's ports %d to %d are all in use", config.FirstSSHPort, config.LastSSHPort).
		Hintf("remove your own rules from that range")
}

// release drops the lease and every dead one, and then the node's rule unless a session still needs it.
func (p *Provider) release(ctx context.Context, node, lease string) error {
	err := p.editNIC(ctx, node, func(nic *armnetwork.Interface) {
		needed := false
		for key, value := range nic.Tags {
			if isLease(key) && value != nil && key != lease && leaseLives(key, *value) {
				needed = true
			} else if isLease(key) {
				delete(nic.Tags, key)
			}
		}
		if !needed {
			bindForward(nic)
		}
	})
	if err != nil {
		return err
	}
	return p.pace.retryIfBusy(ctx, func() error {
		if nic, _, err := p.nics.find(ctx, node); err != nil || leased(nic) {
			return err
		}
		return p.forwards.remove(ctx, forwardPrefix+node)
	})
}

// sweep removes the rules and leases of runs that were killed.
func (p *Provider) sweep(ctx context.Context, s survey, id string) error {
	stale := map[string]bool{}
	for _, rule := range s.balancers.get(p.cluster.Name).Properties.InboundNatRules {
		if node, ours := strings.CutPrefix(rule.Name, forwardPrefix); ours && !leased(s.nics.get(node)) {
			stale[node] = true
		}
	}
	for _, nic := range s.nics.carrying(id) {
		for key, value := range nic.Tags {
			if isLease(key) && !leaseLives(key, value) {
				stale[nic.Name] = true
			}
		}
	}
	for node := range stale {
		if err := p.release(ctx, node, ""); err != nil {
			return err
		}
	}
	return nil
}

func bindForward(nic *armnetwork.Interface, rule ...*armnetwork.InboundNatRule) {
	bound := &primary(nic).LoadBalancerInboundNatRules
	*bound = replaceOwn(*bound, rule, func(r *armnetwork.InboundNatRule) *string { return r.ID })
}

// editNIC does nothing where the interface has gone.
func (p *Provider) editNIC(ctx context.Context, name string, edit func(*armnetwork.Interface)) error {
	return p.pace.retryIfBusy(ctx, func() error {
		have, nic, err := p.nics.settled(ctx, name)
		if err != nil || have == nil || have.Tags == nil {
			return err
		}
		edit(&nic)
		return p.nics.write(ctx, name, nic, have)
	})
}
