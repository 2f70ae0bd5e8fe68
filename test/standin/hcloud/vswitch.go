package hcloud

import (
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// joinVSwitch checks the vSwitch subnet of a new network, and gives it its own gateway.
func (a *API) joinVSwitch(subnets []schema.NetworkSubnet) *reply {
	for i, s := range subnets {
		if s.Type != "vswitch" {
			continue
		}
		part := netip.MustParsePrefix(s.IPRange)
		clashes := func(o schema.NetworkSubnet) bool {
			return o.Type == "vswitch" || part.Overlaps(netip.MustParsePrefix(o.IPRange))
		}
		if s.VSwitchID == 0 || s.NetworkZone != "eu-central" || slices.ContainsFunc(slices.Concat(subnets[:i], subnets[i+1:]), clashes) {
			return new(invalid("subnets", "may have one of type vswitch, with a vswitch_id, in eu-central and apart from the others"))
		}
		for _, n := range a.networks.values() {
			if slices.ContainsFunc(n.Subnets, func(o schema.NetworkSubnet) bool { return o.VSwitchID == s.VSwitchID }) {
				return new(failure(422, "vswitch_id_already_used", "the vSwitch is already registered in another network"))
			}
		}
		subnets[i].Gateway = part.Addr().Next().String()
	}
	return nil
}

// reaches reports whether an address can be a balancer's target: a private one only through a vSwitch subnet.
func (a *API) reaches(b *schema.LoadBalancer, target string) bool {
	ip, err := netip.ParseAddr(target)
	if err != nil || !ip.IsPrivate() {
		return err == nil
	}
	return slices.ContainsFunc(a.networks.values(), func(n *schema.Network) bool {
		return len(b.PrivateNet) > 0 && b.PrivateNet[0].Network == n.ID && slices.ContainsFunc(n.Subnets, func(s schema.NetworkSubnet) bool {
			return s.Type == "vswitch" && netip.MustParsePrefix(s.IPRange).Contains(ip)
		})
	})
}
