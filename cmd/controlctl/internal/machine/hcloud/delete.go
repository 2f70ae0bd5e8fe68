package hcloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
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
	if errors.Is(err, errResultUnknown) && p.servers.gone(ctx, p.api, s.Name) {
		return nil
	}
	return err
}

func (p *Provider) deleteGroup(ctx context.Context, g *sdk.PlacementGroup) error {
	if err := p.unused(ctx, g.Servers); err != nil {
		return err
	}
	return deleting(p.api, p.api.PlacementGroup.Delete)(ctx, g)
}

// deleteNetwork looks first, because the API would cut off whatever is attached.
func (p *Provider) deleteNetwork(ctx context.Context, n *sdk.Network) error {
	var servers []int64
	var users []string
	for _, s := range n.Servers {
		servers = append(servers, s.ID)
	}
	for _, balancer := range n.LoadBalancers {
		users = append(users, fmt.Sprintf("load balancer %d", balancer.ID))
	}
	for _, subnet := range n.Subnets {
		if subnet.VSwitchID != 0 && !p.isOurVSwitch(subnet) {
			users = append(users, fmt.Sprintf("vSwitch %d", subnet.VSwitchID))
		}
	}
	if err := p.unused(ctx, servers, users...); err != nil {
		return err
	}
	return deleting(p.api, p.api.Network.Delete)(ctx, n)
}

func (p *Provider) deleteFirewall(ctx context.Context, f *sdk.Firewall) error {
	var servers []int64
	var users []string
	var selectors []sdk.FirewallResource
	for _, target := range f.AppliedTo {
		switch {
		case target.Server != nil:
			servers = append(servers, target.Server.ID)
		case target.LabelSelector == nil:
		case strings.Contains(target.LabelSelector.Selector, ","+machine.InstanceLabel+"="+f.Labels[machine.InstanceLabel]+","):
			selectors = append(selectors, bySelector(target.LabelSelector.Selector)...)
		default:
			users = append(users, "the selector "+target.LabelSelector.Selector)
		}
	}
	err := p.unused(ctx, servers, users...)
	if err == nil && len(selectors) > 0 {
		// A not_found may mean the selector, so only the delete can say that the firewall is gone.
		err = p.api.act(ctx, func() ([]*sdk.Action, error) { return several(p.api.Firewall.RemoveResources(ctx, f, selectors)) },
			sdk.ErrorCodeFirewallResourceNotFound, sdk.ErrorCodeNotFound, "firewall_already_removed")
	}
	if err != nil && !errors.Is(err, errResultUnknown) { // the delete itself waits while it is in use
		return err
	}
	return deleting(p.api, p.api.Firewall.Delete)(ctx, f)
}

// unused refuses while a resource serves any of the servers, or has other users. Its list of servers
// outlasts them, so one that this run did not delete counts only if it is still there.
func (p *Provider) unused(ctx context.Context, servers []int64, users ...string) error {
	if slices.ContainsFunc(servers, p.spared) {
		all, err := p.servers.all(ctx, p.api, "")
		if err != nil {
			return err
		}
		for _, s := range all {
			if slices.Contains(servers, s.ID) && p.spared(s.ID) && s.Status != sdk.ServerStatusDeleting {
				users = append(users, "server "+s.Name)
			}
		}
	}
	if len(users) == 0 {
		return nil
	}
	return fault.Failf("still serves %s", strings.Join(users, ", ")).
		Hintf("remove whatever does not belong to this cluster from its network, firewalls and placement groups")
}

func (p *Provider) spared(server int64) bool {
	_, deleted := p.deleted.Load(server)
	return !deleted
}
