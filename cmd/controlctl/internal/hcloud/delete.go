package hcloud

import (
	"context"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/provision"
	"github.com/storagectl/storagectl/internal/fault"
)

func (p *Provider) deleteServer(ctx context.Context, s *sdk.Server) error {
	p.deleted.Store(s.ID, true)
	err := p.api.act(ctx, func() ([]*sdk.Action, error) {
		result, _, err := p.api.Server.DeleteWithResult(ctx, s)
		if err != nil {
			return nil, err
		}
		return []*sdk.Action{result.Action}, nil
	}, sdk.ErrorCodeNotFound)
	if errors.Is(err, errUnwatched) {
		if left, lookErr := p.servers.lookUp(ctx, p.api, s.Name); lookErr == nil && left == nil {
			return nil
		}
	}
	return err
}

func (p *Provider) deleteGroup(ctx context.Context, g *sdk.PlacementGroup) error {
	if err := inUse(p.others(g.Servers...)); err != nil {
		return err
	}
	return deleting(p.api, p.api.PlacementGroup.Delete)(ctx, g)
}

// deleteNetwork looks first, because the API would cut off whatever is attached.
func (p *Provider) deleteNetwork(ctx context.Context, n *sdk.Network) error {
	var users []string
	for _, s := range n.Servers {
		users = append(users, p.others(s.ID)...)
	}
	for _, balancer := range n.LoadBalancers {
		users = append(users, fmt.Sprintf("load balancer %d", balancer.ID))
	}
	for _, subnet := range n.Subnets {
		if subnet.VSwitchID != 0 {
			users = append(users, fmt.Sprintf("vSwitch %d", subnet.VSwitchID))
		}
	}
	if err := inUse(users); err != nil {
		return err
	}
	return deleting(p.api, p.api.Network.Delete)(ctx, n)
}

func (p *Provider) deleteFirewall(ctx context.Context, f *sdk.Firewall) error {
	var users []string
	var selectors []sdk.FirewallResource
	for _, target := range f.AppliedTo {
		switch {
		case target.Server != nil:
			users = append(users, p.others(target.Server.ID)...)
		case target.LabelSelector == nil:
		case strings.Contains(target.LabelSelector.Selector, ","+provision.InstanceLabel+"="+f.Labels[provision.InstanceLabel]+","):
			selectors = append(selectors, bySelector(target.LabelSelector.Selector)...)
		default:
			users = append(users, "the selector "+target.LabelSelector.Selector)
		}
	}
	err := inUse(users)
	if err == nil && len(selectors) > 0 {
		err = p.api.act(ctx, func() ([]*sdk.Action, error) { return several(p.api.Firewall.RemoveResources(ctx, f, selectors)) },
			sdk.ErrorCodeFirewallResourceNotFound)
	}
	if err != nil && !errors.Is(err, errUnwatched) { // the delete itself waits while it is in use
		return err
	}
	return deleting(p.api, p.api.Firewall.Delete)(ctx, f)
}

// others names those of the servers that we have not deleted.
func (p *Provider) others(ids ...int64) []string {
	var names []string
	for _, id := range ids {
		if _, deleted := p.deleted.Load(id); !deleted {
			names = append(names, fmt.Sprintf("server %d", id))
		}
	}
	return names
}

func inUse(users []string) error {
	if len(users) == 0 {
		return nil
	}
	return fault.Failf("still serves %s", strings.Join(users, ", ")).
		Hintf("take what is not this cluster's out of its network, firewalls and placement groups")
}
