package config

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
)

// VSwitch is the private network of dedicated servers. It is zero where controlctl manages none.
type VSwitch struct {
	VLAN int `json:"vlan"`
	// Subnet lies within the network's range, apart from the cloud servers' subnet.
	Subnet Range `json:"subnet"`
}

// VSwitchMTU is the largest packet that a vSwitch carries.
const VSwitchMTU = 1400

// Gateway leads from the vSwitch to the Cloud network, where the two are joined.
func (v VSwitch) Gateway() netip.Addr { return v.Subnet.Addr().Next() }

// Capacity is how many servers the subnet holds besides its own address, the gateway and the broadcast address.
func (v VSwitch) Capacity() int { return 1<<(32-v.Subnet.Bits()) - 3 }

// Address returns the i-th address for a server, with i below [VSwitch.Capacity].
func (v VSwitch) Address(i int) netip.Addr { return offset(v.Subnet.Addr(), 2+i) }

func offset(addr netip.Addr, n int) netip.Addr {
	bytes := addr.As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+uint32(n))
	return netip.AddrFrom4(bytes)
}

// UsesCloud is false where all the nodes are dedicated servers and the API needs no load balancer.
func (c *Cluster) UsesCloud() bool {
	return slices.ContainsFunc(c.Groups(), func(g Group) bool { return !g.BareMetal() }) || c.HCloud.LoadBalancer != ""
}

// Hetzner's limits.
const (
	firstVLAN, lastVLAN = 4000, 4091
	vSwitchServers      = 100
	vSwitchZone         = "eu-central"
)

func (k *checker) vSwitch() {
	const field = "network.vswitch"
	servers := len(k.Servers())
	if k.Kubernetes.ManagedBy != ByControlctl || !k.Cloud.HasRobot {
		k.forbid("", "takes effect only on Hetzner with kubernetes.managedBy: controlctl; remove it", field)
		return
	}
	v := &k.Network.VSwitch
	if servers == 0 {
		*v = VSwitch{}
		if k.source.has(field) {
			k.warn(field, "has no effect, because no group has dedicated servers")
		}
		return
	}
	if !k.source.has(field + ".vlan") {
		v.VLAN = firstVLAN
	}
	if v.VLAN < firstVLAN || v.VLAN > lastVLAN {
		k.problem(field+".vlan", "want a VLAN from %d to %d, found %d", firstVLAN, lastVLAN, v.VLAN)
	}
	if servers > vSwitchServers {
		k.problem(field, "a vSwitch allows at most %d servers, and the file lists %d", vSwitchServers, servers)
	}
	if zone := cmp.Or(NetworkZone(k.HCloud.Location), vSwitchZone); zone != vSwitchZone {
		k.problem("hcloud.location", "is in the network zone %s, and dedicated servers can join only %s; "+
			"choose fsn1, nbg1 or hel1", zone, vSwitchZone)
	}
	if !k.blamed["network.range"] && !k.blamed["network.subnet"] {
		k.vSwitchSubnet(field+".subnet", servers)
	}
}

func (k *checker) vSwitchSubnet(field string, servers int) {
	n, subnet := k.Network, &k.Network.VSwitch.Subnet
	// The range's first /24 is left to cloud servers, wherever their subnet lies today.
	for next := offset(n.Range.Addr(), 256); !subnet.IsValid() && n.Range.Contains(next); next = offset(next, 256) {
		if block := netip.PrefixFrom(next, 24); !block.Overlaps(n.Subnet.Prefix) {
			subnet.Prefix = block
		}
	}
	switch {
	case !subnet.IsValid():
		k.problem(field, "missing, and the range %s has no free /24 for it; name one, or widen network.range", n.Range)
	case !n.Range.Covers(*subnet):
		k.problem(field, "%s is not within the range %s", subnet, n.Range)
	case subnet.Overlaps(n.Subnet.Prefix):
		k.problem(field, "%s overlaps the cloud servers' subnet %s; move one of them", subnet, n.Subnet)
	case k.Network.VSwitch.Capacity() < servers:
		k.problem(field, "%s is too small for %d servers; use a wider one", subnet, servers)
	}
}
