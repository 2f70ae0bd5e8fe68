package hcloud

import (
	"context"
	"slices"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// The labels that Hetzner's cloud controller and CSI driver put on what they make.
const (
	serviceLabel   = "hcloud-ccm/service-uid"
	managedByLabel = "managed-by"
	csiDriver      = "csi-driver"
)

// MadeByKubernetes implements [machine.Provider]. The controllers' labels do not name a cluster, so this
// goes by what a resource is attached to, and by the label that our values for the CSI driver add.
func (p *Provider) MadeByKubernetes(ctx context.Context, id string) (machine.Stage, error) {
	var found project
	var volumes []*sdk.Volume
	g, ctx := errgroup.WithContext(ctx)
	instance := machine.InstanceLabel + "=" + p.cluster.Name
	g.Go(func() (err error) { found.servers, err = p.servers.all(ctx, p.api, instance); return })
	g.Go(func() (err error) { found.networks, err = p.networks.all(ctx, p.api, instance); return })
	g.Go(func() (err error) { found.balancers, err = p.balancers.all(ctx, p.api, serviceLabel); return })
	g.Go(func() (err error) { volumes, err = p.volumes.all(ctx, p.api, managedByLabel+"="+csiDriver); return })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	ours, namesake := map[int64]bool{}, false
	for _, s := range found.servers {
		carried := s.Labels[machine.ClusterLabel]
		ours[s.ID] = carried != "" && carried == id
		namesake = namesake || carried != "" && carried != id
	}
	var network *sdk.Network
	if id != "" {
		network = p.networks.named(p.networks.carrying(found.networks, machine.ClusterLabel, id), p.cluster.Name)
	}

	var stage machine.Stage
	for _, lb := range found.balancers {
		attached := network != nil && lb.PrivateNetFor(network) != nil
		if lb.Labels[machine.ClusterLabel] != "" || !serves(lb, ours, attached) {
			continue
		}
		step := p.balancers.deletion(p.api, lb, serviceLabel, lb.Labels[serviceLabel])
		if attached {
			step.Uses = []machine.Resource{p.networks.resource(network.Name, machine.Delete)}
		}
		stage = append(stage, step)
	}
	for _, v := range volumes {
		labelled := v.Labels[machine.InstanceLabel] == p.cluster.Name && !namesake
		if v.Server == nil && labelled || v.Server != nil && ours[v.Server.ID] {
			stage = append(stage, p.volumes.deletion(p.api, v, managedByLabel, csiDriver))
		}
	}
	return stage, nil
}

// serves reports whether a balancer leads to our servers and no others, or to none from within our network.
func serves(lb *sdk.LoadBalancer, ours map[int64]bool, attached bool) bool {
	servers := slices.DeleteFunc(slices.Clone(lb.Targets), func(t sdk.LoadBalancerTarget) bool { return t.Server == nil })
	foreign := func(t sdk.LoadBalancerTarget) bool { return !ours[t.Server.Server.ID] }
	return !slices.ContainsFunc(servers, foreign) && (attached || len(servers) > 0)
}
