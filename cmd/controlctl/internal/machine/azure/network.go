package azure

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

const (
	subnetName   = "nodes"
	frontendName = ownPrefix + "public"
	allPool      = ownPrefix + "all"
	mastersPool  = ownPrefix + "masters"
	ingressPool  = ownPrefix + "ingress"

	// The security rules whose sources the file gives, without [ownPrefix].
	sshRule, apiRule, ingressRule, nodePortsRule = "ssh", "api", "ingress", "node-ports"

	sshPort = 22
	// longestIdle is the most minutes that Azure allows; watches and shells are often quiet.
	longestIdle int32 = 30
)

// addressID is that of the load balancer's public IP.
func (p *Provider) addressID() string {
	name := cmp.Or(p.cluster.Azure.PublicIP, p.cluster.Name)
	if strings.HasPrefix(name, "/") {
		return name
	}
	return *p.id("Microsoft.Network/publicIPAddresses", name)
}

// frontend is the public IP as a line of a plan that leaves it alone.
func (p *Provider) frontend() machine.Resource {
	return machine.Resource{Kind: p.addresses.name, Name: path.Base(p.addressID()), Action: machine.Keep}
}

func (p *Provider) balancerPart(collection, name string) *armnetwork.SubResource {
	return &armnetwork.SubResource{ID: p.id("Microsoft.Network/loadBalancers", p.cluster.Name, collection, name)}
}

func (p *draft) wantAddress() (armnetwork.PublicIPAddress, error) {
	return armnetwork.PublicIPAddress{
		Location: p.region(), Tags: p.tags(), SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
		Properties: &armnetwork.PublicIPAddressPropertiesFormat{PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic)},
	}, nil
}

func (p *draft) wantNetwork() (armnetwork.VirtualNetwork, error) {
	network := p.cluster.Network
	return armnetwork.VirtualNetwork{Location: p.region(), Tags: p.tags(), Properties: &armnetwork.VirtualNetworkPropertiesFormat{
		AddressSpace: &armnetwork.AddressSpace{AddressPrefixes: []*string{new(network.Range.String())}},
		Subnets: []*armnetwork.Subnet{{Name: new(subnetName), Properties: &armnetwork.SubnetPropertiesFormat{
			AddressPrefix: new(network.Subnet.String()), DefaultOutboundAccess: new(false), // the outbound rule is the way out
		}}},
	}}, nil
}

// sources leaves out IPv6, which cannot reach the load balancer and cannot share a rule with IPv4, and
// each range that lies within another, since Azure refuses a rule whose ranges overlap.
func sources(ranges []config.Range) []config.Range {
	var list []config.Range
	for _, r := range ranges {
		if r.Addr().Is4() && !slices.ContainsFunc(ranges, func(other config.Range) bool { return other != r && other.Covers(r) }) {
			list = append(list, r)
		}
	}
	return list
}

// ingressRule returns the security rule for one of the ingress ports, and who may use it. Only those ports
// lead to the nodes, so firewall.nodePorts can apply to no others.
func (p *Provider) ingressRule(port int) (name string, from []config.Range) {
	if c := p.cluster; isNodePort(port) && c.Has("firewall.nodePorts") {
		return nodePortsRule, sources(c.Firewall.NodePorts)
	}
	return ingressRule, sources(p.cluster.Firewall.Ingress)
}

func isNodePort(port int) bool { return port >= 30000 && port <= 32767 }

func (p *draft) wantFirewall() (armnetwork.SecurityGroup, error) {
	var rules []*armnetwork.SecurityRule
	allow := func(name string, from []config.Range, ports ...int) {
		rule := &armnetwork.SecurityRulePropertiesFormat{
			Access: new(armnetwork.SecurityRuleAccessAllow), Direction: new(armnetwork.SecurityRuleDirectionInbound),
			Protocol: new(armnetwork.SecurityRuleProtocolTCP), Priority: new(int32(300 + len(rules))),
			SourcePortRange: new("*"), DestinationAddressPrefix: new("*"),
		}
		for _, source := range from {
			rule.SourceAddressPrefixes = append(rule.SourceAddressPrefixes, new(source.String()))
		}
		for _, port := range ports {
			rule.DestinationPortRanges = append(rule.DestinationPortRanges, new(strconv.Itoa(port)))
		}
		rules = append(rules, &armnetwork.SecurityRule{Name: new(ownPrefix + name), Properties: rule})
	}
	c := p.cluster
	allow(sshRule, sources(c.Firewall.SSH), sshPort)
	allow(apiRule, sources(c.Firewall.API), cloudinit.APIPort)
	// Nodes reach the API through the load balancer, and so come from its own address.
	allow("api-from-nodes", []config.Range{{Prefix: netip.PrefixFrom(p.publicAddress(), 32)}}, cloudinit.APIPort)
	ports := map[string][]int{}
	for _, port := range c.Azure.IngressPorts {
		if name, from := p.ingressRule(port); len(from) > 0 {
			ports[name] = append(ports[name], port)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		_, from := p.ingressRule(ports[name][0])
		allow(name, from, ports[name]...)
	}
	return armnetwork.SecurityGroup{Location: p.region(), Tags: p.tags(),
		Properties: &armnetwork.SecurityGroupPropertiesFormat{SecurityRules: rules}}, nil
}

func adoptSecurityRules(into, from *armnetwork.SecurityGroup) {
	into.Properties.SecurityRules = replaceOwn(into.Properties.SecurityRules, from.Properties.SecurityRules,
		func(r *armnetwork.SecurityRule) *string { return r.Name })
}

func (p *draft) wantBalancer() (armnetwork.LoadBalancer, error) {
	frontend := p.balancerPart("frontendIPConfigurations", frontendName)
	b := &armnetwork.LoadBalancerPropertiesFormat{
		FrontendIPConfigurations: []*armnetwork.FrontendIPConfiguration{{
			Name:       new(frontendName),
			Properties: &armnetwork.FrontendIPConfigurationPropertiesFormat{PublicIPAddress: &armnetwork.PublicIPAddress{ID: new(p.addressID())}},
		}},
		BackendAddressPools: []*armnetwork.BackendAddressPool{{Name: new(allPool)}, {Name: new(mastersPool)}, {Name: new(ingressPool)}},
		OutboundRules: []*armnetwork.OutboundRule{{Name: new(ownPrefix + "outbound"), Properties: &armnetwork.OutboundRulePropertiesFormat{
			FrontendIPConfigurations: []*armnetwork.SubResource{frontend}, BackendAddressPool: p.balancerPart("backendAddressPools", allPool),
			Protocol: new(armnetwork.LoadBalancerOutboundRuleProtocolAll), IdleTimeoutInMinutes: new(longestIdle), EnableTCPReset: new(true),
			AllocatedOutboundPorts: new(int32(0)), // automatic, since a fixed share would cap the cluster's growth
		}}},
	}
	forward := func(name string, from, to int, pool string) {
		name = ownPrefix + name
		b.Probes = append(b.Probes, &armnetwork.Probe{Name: &name, Properties: &armnetwork.ProbePropertiesFormat{
			Protocol: new(armnetwork.ProbeProtocolTCP), Port: new(int32(to)), IntervalInSeconds: new(int32(5)),
		}})
		b.LoadBalancingRules = append(b.LoadBalancingRules,
			&armnetwork.LoadBalancingRule{Name: &name, Properties: &armnetwork.LoadBalancingRulePropertiesFormat{
				Protocol: new(armnetwork.TransportProtocolTCP), FrontendPort: new(int32(from)), BackendPort: new(int32(to)),
				FrontendIPConfiguration: frontend, BackendAddressPool: p.balancerPart("backendAddressPools",
					pool), Probe: p.balancerPart("probes", name),
				DisableOutboundSnat: new(true), IdleTimeoutInMinutes: new(longestIdle), EnableTCPReset: new(true),
			}})
	}
	forward("api", p.cluster.Kubernetes.Port, cloudinit.APIPort, mastersPool)
	for _, port := range p.cluster.Azure.IngressPorts {
		forward("ingress-"+strconv.Itoa(port), port, port, ingressPool)
	}
	return armnetwork.LoadBalancer{
		Location: p.region(), Tags: p.tags(),
		SKU: &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard)}, Properties: b,
	}, nil
}

func adoptBalancerRules(into, from *armnetwork.LoadBalancer) {
	have, want := into.Properties, from.Properties
	have.Probes = replaceOwn(have.Probes, want.Probes, func(p *armnetwork.Probe) *string { return p.Name })
	have.LoadBalancingRules = replaceOwn(have.LoadBalancingRules, want.LoadBalancingRules,
		func(r *armnetwork.LoadBalancingRule) *string { return r.Name })
}

func (p *draft) wantNIC(node placement.Node) armnetwork.Interface {
	ip := &armnetwork.InterfaceIPConfigurationPropertiesFormat{
		Subnet:                    &armnetwork.Subnet{ID: p.id("Microsoft.Network/virtualNetworks", p.cluster.Name, "subnets", subnetName)},
		PrivateIPAllocationMethod: new(armnetwork.IPAllocationMethodDynamic), // and kept as long as the interface
	}
	if node.Address.IsValid() {
		ip.PrivateIPAllocationMethod, ip.PrivateIPAddress = new(armnetwork.IPAllocationMethodStatic), new(node.Address.String())
	}
	join := func(pool string, member bool) {
		if member {
			ip.LoadBalancerBackendAddressPools = append(ip.LoadBalancerBackendAddressPools,
				&armnetwork.BackendAddressPool{ID: p.balancerPart("backendAddressPools", pool).ID})
		}
	}
	join(allPool, true)
	join(mastersPool, node.Role == placement.Master)
	join(ingressPool, p.groupOf(node).Ingress())
	return armnetwork.Interface{Location: p.region(), Tags: p.tags(), Properties: &armnetwork.InterfacePropertiesFormat{
		NetworkSecurityGroup: &armnetwork.SecurityGroup{ID: p.id("Microsoft.Network/networkSecurityGroups", p.cluster.Name)},
		IPConfigurations:     []*armnetwork.InterfaceIPConfiguration{{Name: new("primary"), Properties: ip}},
	}}
}

// primary returns the configuration that Azure lets no interface be without.
func primary(nic *armnetwork.Interface) *armnetwork.InterfaceIPConfigurationPropertiesFormat {
	return nic.Properties.IPConfigurations[0].Properties
}

func adoptPools(into, from *armnetwork.Interface) {
	pools := &primary(into).LoadBalancerBackendAddressPools
	*pools = replaceOwn(*pools, primary(from).LoadBalancerBackendAddressPools,
		func(p *armnetwork.BackendAddressPool) *string { return p.ID })
}
