package hcloud

import (
	"context"
	"net/netip"
	"slices"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// cloudNodes are the nodes that are this provider's to make.
func cloudNodes(layout *placement.Layout) []placement.Node {
	return slices.DeleteFunc(slices.Clone(layout.Nodes), func(n placement.Node) bool { return n.Server != 0 })
}

// dedicatedLabel marks the network of a cluster with dedicated servers. A vSwitch subnet alone may be the user's.
const dedicatedLabel = "dedicated-servers"

func (b *planner) networkLabels() map[string]string {
	if len(b.cluster.Servers()) == 0 {
		return b.labels(nil)
	}
	return b.labels(map[string]string{dedicatedLabel: "true"})
}

// withVSwitch returns the subnets of a new network. It must not be called before the vSwitch exists.
func (b *planner) withVSwitch(cloud sdk.NetworkSubnet) []sdk.NetworkSubnet {
	subnet := b.cluster.Network.VSwitch.Subnet
	if !subnet.IsValid() {
		return []sdk.NetworkSubnet{cloud}
	}
	return []sdk.NetworkSubnet{cloud, {
		Type: sdk.NetworkSubnetTypeVSwitch, IPRange: ipNet(subnet.Prefix), NetworkZone: cloud.NetworkZone,
		VSwitchID: b.run.Dedicated.VSwitchID(),
	}}
}

// isOurVSwitch reports whether a subnet is the one that the file gives to its dedicated servers.
func (p *Provider) isOurVSwitch(s sdk.NetworkSubnet) bool {
	return s.Type == sdk.NetworkSubnetTypeVSwitch && prefix(s.IPRange) == p.cluster.Network.VSwitch.Subnet.Prefix
}

// checkVSwitch refuses dedicated servers where the network was made without them.
func (b *planner) checkVSwitch(n *sdk.Network) {
	c := b.cluster
	if n != nil && n.Labels[dedicatedLabel] != "" && len(c.Servers()) == 0 {
		b.refuse(fault.Refusef("cluster %s: has dedicated servers, and the file lists none", c.Name).
			Hintf("nothing was changed; keep at least one of them in the file"))
	}
	if n == nil || !c.Network.VSwitch.Subnet.IsValid() {
		return
	}
	i := slices.IndexFunc(n.Subnets, func(s sdk.NetworkSubnet) bool { return s.Type == sdk.NetworkSubnetTypeVSwitch })
	switch {
	case i < 0:
		b.refuse(fault.Refusef("cluster %s was created without dedicated servers, and cannot take any: a vSwitch carries "+
			"smaller packets than its pods send, and its cloud controller does not know Robot", c.Name).
			Hintf("no server was reset; remove them from the file, or make a new cluster that has both kinds"))
	case !b.isOurVSwitch(n.Subnets[i]):
		b.refuse(fault.Refusef("%s: the cluster has %s, and its servers cannot move", c.Where("network.vswitch.subnet"),
			n.Subnets[i].IPRange).
			Hintf("undo the edit"))
	case n.Subnets[i].VSwitchID != b.run.Dedicated.VSwitchID():
		b.refuse(fault.Refusef("network %s: is joined to the vSwitch %d, which is not this cluster's in this Robot account",
			c.Name, n.Subnets[i].VSwitchID).Hintf("check HETZNER_ROBOT_USER, and that the vSwitch has kept its name"))
	}
}

// addDedicatedMasters makes each dedicated master a target of lb, by its address on the vSwitch.
func (b *planner) addDedicatedMasters(lb *sdk.LoadBalancer, add func(string, balancerCall, ...sdk.ErrorCode)) {
	for _, ip := range b.run.Dedicated.Masters {
		if hasTarget(lb, ip) {
			continue
		}
		add("adding the master at "+ip.String(), func(ctx context.Context) (*sdk.Action, *sdk.Response, error) {
			return b.api.LoadBalancer.AddIPTarget(ctx, lb, sdk.LoadBalancerAddIPTargetOpts{IP: ip.AsSlice()})
		}, sdk.ErrorCodeTargetAlreadyDefined)
	}
}

// RemoveMaster takes a dedicated master off the API's balancer, if there is one.
func (p *Provider) RemoveMaster(ctx context.Context, id string, ip netip.Addr) error {
	lb, err := p.balancers.lookUp(ctx, p.api, p.balancerName())
	if lb == nil || lb.Labels[machine.ClusterLabel] != id || !hasTarget(lb, ip) {
		return err
	}
	err = p.api.act(ctx, func() ([]*sdk.Action, error) {
		return one(p.api.LoadBalancer.RemoveIPTarget(ctx, lb, ip.AsSlice()))
	}, sdk.ErrorCodeNotFound)
	// destroy deletes the balancer at the same time.
	if err != nil && p.balancers.gone(ctx, p.api, lb.Name) {
		return nil
	}
	return err
}

func hasTarget(lb *sdk.LoadBalancer, ip netip.Addr) bool {
	return slices.ContainsFunc(lb.Targets, func(t sdk.LoadBalancerTarget) bool { return t.IP != nil && t.IP.IP == ip.String() })
}

type balancerCall = func(context.Context) (*sdk.Action, *sdk.Response, error)
