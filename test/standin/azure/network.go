package azure

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

func admitAddress(c *call, _ string, ip, old *armnetwork.PublicIPAddress) error {
	if *ip.SKU.Name != armnetwork.PublicIPAddressSKUNameStandard || *ip.Properties.PublicIPAllocationMethod != armnetwork.IPAllocationMethodStatic {
		return invalid("InvalidPublicIPAddress", "A public IP must be Standard and static.")
	}
	address := cmp.Or(c.config.PublicRange.Addr(), netip.MustParseAddr("127.0.1.0"))
	for range len(c.addresses.entries) + 1 {
		address = address.Next()
	}
	ip.Properties.IPAddress = new(address.String())
	if old != nil {
		ip.Properties.IPAddress = old.Properties.IPAddress
	}
	return nil
}

// frontendUsing returns the ID of the frontend that has the public IP, or "".
func (s *state) frontendUsing(address string) string {
	for _, e := range s.balancers.sorted() {
		for _, frontend := range e.value.Properties.FrontendIPConfigurations {
			if strings.EqualFold(*frontend.Properties.PublicIPAddress.ID, address) {
				return e.id + "/frontendIPConfigurations/" + *frontend.Name
			}
		}
	}
	return ""
}

func adornAddress(s *state, id string, ip *armnetwork.PublicIPAddress) {
	if frontend := s.frontendUsing(id); frontend != "" {
		ip.Properties.IPConfiguration = &armnetwork.IPConfiguration{ID: &frontend}
	}
}

func admitNetwork(_ *call, _ string, network, _ *armnetwork.VirtualNetwork) error {
	space := netip.MustParsePrefix(*network.Properties.AddressSpace.AddressPrefixes[0])
	for _, subnet := range network.Properties.Subnets {
		if prefix := netip.MustParsePrefix(*subnet.Properties.AddressPrefix); !space.Contains(prefix.Addr()) || prefix.Bits() < space.Bits() || prefix.Bits() > 29 {
			return invalid("NetcfgSubnetRangeOutsideVnet", "Subnet %s is not valid in %s.", prefix, space)
		}
	}
	return nil
}

func admitFirewall(_ *call, _ string, firewall, _ *armnetwork.SecurityGroup) error {
	priorities := map[int32]bool{}
	for _, rule := range firewall.Properties.SecurityRules {
		priority := *rule.Properties.Priority
		if priority < 100 || priority > 4096 || priorities[priority] {
			return invalid("SecurityRuleConflict", "Rule %s has an invalid or repeated priority.", *rule.Name)
		}
		priorities[priority] = true
		families := map[bool]bool{}
		var sources []netip.Prefix
		for _, text := range rule.Properties.SourceAddressPrefixes {
			source := netip.MustParsePrefix(*text)
			if slices.ContainsFunc(sources, source.Overlaps) {
				return invalid("OverlappingSubnetsNotPermittedInSecurityRule", "Rule %s has sources that overlap.", *rule.Name)
			}
			sources, families[source.Addr().Is4()] = append(sources, source), true
		}
		if len(families) != 1 {
			return invalid("ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies", "Rule %s needs sources of one family.", *rule.Name)
		}
	}
	return nil
}

func admitBalancer(c *call, id string, balancer, _ *armnetwork.LoadBalancer) error {
	if *balancer.SKU.Name != armnetwork.LoadBalancerSKUNameStandard {
		return invalid("BasicSkuRetired", "The Basic load balancer is retired.")
	}
	b, text := balancer.Properties, string(encode(balancer))
	var errs []error
	for _, frontend := range b.FrontendIPConfigurations {
		address := *frontend.Properties.PublicIPAddress.ID
		if _, err := need(c.addresses, address); err != nil {
			return err
		}
		if user := c.frontendUsing(address); user != "" && !under(user, id) {
			return invalid("PublicIPAddressInUse", "%s is in use by %s.", address, user)
		}
	}
	parts := func(refs ...*armnetwork.SubResource) {
		for _, ref := range refs {
			if !under(*ref.ID, id) || !strings.Contains(text, `"name":"`+path.Base(*ref.ID)+`"`) {
				errs = append(errs, invalid("InvalidResourceReference", "Resource %s was not found.", *ref.ID))
			}
		}
	}
	ports := map[int32]bool{}
	listen := func(port int32, idle *int32) {
		if port < 1 || port > 65534 || ports[port] || idle != nil && (*idle < 4 || *idle > 30) {
			errs = append(errs, invalid("InvalidLoadBalancerRule", "Port %d is invalid or repeated, or its idle timeout is not 4 to 30 minutes.", port))
		}
		ports[port] = true
	}
	for _, rule := range b.LoadBalancingRules {
		r := rule.Properties
		parts(r.FrontendIPConfiguration, r.BackendAddressPool, r.Probe)
		if listen(*r.FrontendPort, r.IdleTimeoutInMinutes); len(b.OutboundRules) > 0 && (r.DisableOutboundSnat == nil || !*r.DisableOutboundSnat) {
			errs = append(errs, invalid("LoadBalancingRuleMustDisableSNATSinceSameFrontendIPConfigurationIsReferencedByOutboundRule", "%s", *rule.Name))
		}
	}
	for _, rule := range b.InboundNatRules {
		parts(rule.Properties.FrontendIPConfiguration)
		listen(*rule.Properties.FrontendPort, rule.Properties.IdleTimeoutInMinutes)
	}
	for _, rule := range b.OutboundRules {
		r := rule.Properties
		parts(r.BackendAddressPool, r.FrontendIPConfigurations[0])
		if share := r.AllocatedOutboundPorts; *r.Protocol == "" || share != nil && (*share%8 != 0 || int(*share)*len(c.nics.entries) > 64000) {
			errs = append(errs, invalid("SpecifiedAllocatedOutboundPortsForOutboundRuleExceedsTotalNumberOfAvailablePorts", "%s", *rule.Name))
		}
	}
	return errors.Join(errs...)
}

// setNATRule replaces the named rule, or removes it. Either is a write to the whole load balancer.
func (c *call) setNATRule(group, name, ruleName string, rule ...*armnetwork.InboundNatRule) error {
	balancer, err := c.balancers.get(c, group, name)
	if err != nil {
		return err
	}
	if len(rule) == 0 {
		if err := referenced(c.nics, *balancer.ID+"/inboundNatRules/"+ruleName, "InboundNatRuleInUse"); err != nil {
			return err
		}
	}
	rules := &balancer.Properties.InboundNatRules
	*rules = append(slices.DeleteFunc(*rules, func(r *armnetwork.InboundNatRule) bool { return *r.Name == ruleName }), rule...)
	_, err = c.balancers.put(c, group, name, balancer)
	return err
}

func (s *state) natRule(id string) (*armnetwork.InboundNatRule, error) {
	if e := s.balancers.find(path.Dir(path.Dir(id))); e != nil {
		for _, rule := range e.value.Properties.InboundNatRules {
			if *rule.Name == path.Base(id) {
				return rule, nil
			}
		}
	}
	return nil, refuse(http.StatusNotFound, "NotFound", "Resource %s was not found.", id)
}

func primary(nic *armnetwork.Interface) *armnetwork.InterfaceIPConfigurationPropertiesFormat {
	return nic.Properties.IPConfigurations[0].Properties
}

func admitNIC(c *call, id string, nic, old *armnetwork.Interface) error {
	config := primary(nic)
	if _, err := need(c.firewalls, *nic.Properties.NetworkSecurityGroup.ID); err != nil {
		return err
	}
	const mostRules = 300
	for _, pool := range config.LoadBalancerBackendAddressPools {
		if balancer, err := need(c.balancers, *pool.ID); err != nil {
			return err
		} else if len(balancer.Properties.LoadBalancingRules) > mostRules {
			return invalid("LoadBalancerRuleCountLimitReachedForNic", "An interface takes %d rules.", mostRules)
		}
	}
	ports := map[int32]bool{}
	for _, bound := range config.LoadBalancerInboundNatRules {
		rule, err := c.natRule(*bound.ID)
		if err != nil {
			return err
		} else if ports[*rule.Properties.BackendPort] {
			return invalid("RulesUseSameBackendPortProtocolAndIPConfig", "Two rules lead to one port of %s.", id)
		}
		ports[*rule.Properties.BackendPort] = true
	}
	if old != nil && *config.PrivateIPAllocationMethod == armnetwork.IPAllocationMethodDynamic {
		config.PrivateIPAddress = primary(old).PrivateIPAddress
		return nil
	}
	return c.allocate(id, config)
}

// allocate keeps a subnet's first four addresses and its last, as Azure does.
func (s *state) allocate(id string, config *armnetwork.InterfaceIPConfigurationPropertiesFormat) error {
	network, err := need(s.networks, *config.Subnet.ID)
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, e := range s.nics.entries {
		if other := primary(e.value); !strings.EqualFold(e.id, id) && strings.EqualFold(*other.Subnet.ID, *config.Subnet.ID) {
			taken[*other.PrivateIPAddress] = true
		}
	}
	subnet := netip.MustParsePrefix(*network.Properties.Subnets[0].Properties.AddressPrefix)
	static := *config.PrivateIPAllocationMethod == armnetwork.IPAllocationMethodStatic
	for addr := subnet.Addr().Next().Next().Next().Next(); subnet.Contains(addr.Next()); addr = addr.Next() {
		if !taken[addr.String()] && (!static || addr.String() == *config.PrivateIPAddress) {
			config.PrivateIPAddress = new(addr.String())
			return nil
		}
	}
	return invalid("PrivateIPAddressInUse", "The address is not free in %s, or none is.", subnet)
}
