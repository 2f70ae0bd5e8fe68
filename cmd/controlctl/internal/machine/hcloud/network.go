package hcloud

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// addressLabel holds a server's private address. Its user data names that address, so a later run
// must know it to finish attaching the server.
const addressLabel = "private-ip"

func (b *planner) networkStep() machine.Step {
	c := b.cluster
	b.network = need(b, b.networks, b.found.networks, c.Name)
	subnet := sdk.NetworkSubnet{Type: sdk.NetworkSubnetTypeCloud, IPRange: ipNet(c.Network.Subnet.Prefix)}
	if b.catalog != nil {
		subnet.NetworkZone = b.catalog.zones[c.HCloud.Location]
	}
	isWanted := func(s sdk.NetworkSubnet) bool {
		return prefix(s.IPRange) == c.Network.Subnet.Prefix && s.NetworkZone == subnet.NetworkZone
	}
	if n := b.network.value; n != nil && (prefix(n.IPRange) != c.Network.Range.Prefix || !slices.ContainsFunc(n.Subnets, isWanted)) {
		b.refuse(fault.Refusef("network %s: exists as %s, and the file asks for %s with the subnet %s in %s",
			c.Name, describe(n), c.Network.Range, c.Network.Subnet, subnet.NetworkZone).
			Hintf("a cluster's network cannot be moved; put the file's network and location back"))
	}
	b.checkVSwitch(b.network.value)
	var overlapping []string
	for _, n := range b.found.networks {
		if n.Name != c.Name && prefix(n.IPRange).Overlaps(c.Network.Range.Prefix) {
			overlapping = append(overlapping, fmt.Sprintf("%s (%s)", n.Name, n.IPRange))
		}
	}
	if len(overlapping) > 0 && b.network.value == nil { // later it is too late to move
		b.warn("the network %s overlaps the project's %s, so the two can never be joined; set network.range to keep them apart",
			c.Network.Range, strings.Join(overlapping, ", "))
	}
	return b.network.step(func(ctx context.Context) (*sdk.Network, []*sdk.Action, error) {
		network, _, err := b.api.Network.Create(ctx, sdk.NetworkCreateOpts{
			Name: c.Name, IPRange: ipNet(c.Network.Range.Prefix), Subnets: b.withVSwitch(subnet), Labels: b.networkLabels(),
		})
		return network, nil, err
	}, nil)
}

func describe(n *sdk.Network) string {
	text := n.IPRange.String()
	for _, s := range n.Subnets {
		text += fmt.Sprintf(" with the subnet %s in %s", s.IPRange, s.NetworkZone)
	}
	return text
}

// addresses says who holds each address in the cluster's network.
type addresses map[netip.Addr]string

func (b *planner) takenAddresses() addresses {
	taken := addresses{}
	network := b.networks.named(b.found.networks, b.cluster.Name)
	for _, s := range b.found.servers {
		if b.owns(s.Labels) {
			taken[fixedAddress(s)] = "server " + s.Name
		}
		if attached := attachment(s, network); attached != nil {
			for _, ip := range append(attached.Aliases, attached.IP) {
				taken[address(ip)] = "server " + s.Name
			}
		}
	}
	for _, balancer := range b.found.balancers {
		for _, attached := range balancer.PrivateNet {
			if network != nil && attached.Network.ID == network.ID {
				taken[address(attached.IP)] = "load balancer " + balancer.Name
			}
		}
	}
	return taken
}

func attachment(s *sdk.Server, network *sdk.Network) *sdk.ServerPrivateNet {
	if network == nil {
		return nil
	}
	return s.PrivateNetFor(network)
}

// firstMasterAddress follows the subnet's own address and the gateway's.
func (p *Provider) firstMasterAddress() netip.Addr {
	return p.cluster.Network.Subnet.Addr().Next().Next()
}

// assign gives a new node the lowest free address. The first master's is kept for it, even while it
// is missing, because the other nodes may know it as the API's.
func (b *planner) assign(taken addresses, n placement.Node) (netip.Addr, error) {
	ip, subnet := b.firstMasterAddress(), b.cluster.Network.Subnet
	if !n.StandsInForEndpoint() {
		for ip = ip.Next(); taken[ip] != "" || ip.String() == "172.31.1.1"; { // the public gateway
			ip = ip.Next()
		}
	}
	switch {
	case taken[ip] != "":
		return ip, fault.Refusef("server %s: its address %s is held by %s", n.Name, ip, taken[ip]).
			Hintf("move the holder to another address")
	case !subnet.Contains(ip.Next()):
		return ip, fault.Inputf("%s: %s has no address left for %s", b.cluster.Where("network.subnet"), subnet, n.Name).
			Hintf("lower the counts, or give a new cluster a larger subnet")
	}
	taken[ip] = "server " + n.Name
	return ip, nil
}

func fixedAddress(s *sdk.Server) netip.Addr {
	ip, _ := netip.ParseAddr(s.Labels[addressLabel]) // invalid where the label was removed
	return ip
}

func address(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func prefix(n *net.IPNet) netip.Prefix {
	p, _ := netip.ParsePrefix(n.String())
	return p
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
