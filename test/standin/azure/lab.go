package azure

import (
	"encoding/base64"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// Machine is a VM as its guest and its network see it.
type Machine struct {
	ID, Name   string
	Running    bool
	CustomData string
	Admin      string
	Keys       []string
	DataDisks  []DataDisk
	Network    netip.Prefix // the address space of its virtual network
	Address    netip.Addr
	// Outbound is the address that its connections to the Internet come from. It is zero where there is no way out.
	Outbound netip.Addr
	Forwards []Forward

	rules []armnetwork.SecurityRulePropertiesFormat // inbound, by priority
}

// DataDisk is a managed disk of a machine.
type DataDisk struct{ LUN, GiB int }

// Forward is a load-balancing or inbound NAT rule that leads to a machine.
type Forward struct {
	From netip.AddrPort
	Port int
	// ProbePort is zero for a NAT rule, and ProbePath is empty for a TCP probe.
	ProbePort     int
	ProbePath     string
	ProbeTLS      bool
	ProbeInterval time.Duration
}

// Admits reports whether the machine's security group lets a connection from the Internet in.
func (m Machine) Admits(source netip.Addr, port int) bool {
	for _, rule := range m.rules {
		from := slices.ContainsFunc(append(rule.SourceAddressPrefixes, rule.SourceAddressPrefix), func(text *string) bool {
			prefix, _ := netip.ParsePrefix(or(text))
			return or(text) == "*" || or(text) == "Internet" || prefix.Contains(source)
		})
		to := slices.ContainsFunc(append(rule.DestinationPortRanges, rule.DestinationPortRange), func(text *string) bool {
			first, last, _ := strings.Cut(or(text), "-")
			low, _ := strconv.Atoi(first)
			high, _ := strconv.Atoi(last)
			return first == "*" || low <= port && port <= max(low, high)
		})
		if from && to {
			return or(rule.Access) != armnetwork.SecurityRuleAccessDeny
		}
	}
	return false
}

// Revision grows whenever [API.Machines] may have changed.
func (a *API) Revision() int64 {
	defer a.lock()()
	return a.revision
}

// Machines returns the VMs, for a lab that boots them.
func (a *API) Machines() []Machine {
	defer a.lock()()
	var machines []Machine
	for _, e := range a.machines.sorted() {
		p := e.value.Properties
		data, _ := base64.StdEncoding.DecodeString(a.customData[strings.ToLower(e.id)]) // checked on arrival
		m := Machine{
			ID: *p.VMID, Name: *p.OSProfile.ComputerName, CustomData: string(data), Admin: *p.OSProfile.AdminUsername,
			Running: e.state == "Succeeded" && p.InstanceView.Statuses == nil,
		}
		for _, key := range p.OSProfile.LinuxConfiguration.SSH.PublicKeys {
			m.Keys = append(m.Keys, strings.TrimSpace(*key.KeyData))
		}
		for _, disk := range p.StorageProfile.DataDisks {
			m.DataDisks = append(m.DataDisks, DataDisk{int(*disk.Lun), int(*disk.DiskSizeGB)})
		}
		a.connect(&m, a.nics.find(*p.NetworkProfile.NetworkInterfaces[0].ID).value)
		machines = append(machines, m)
	}
	return machines
}

func (s *state) connect(m *Machine, nic *armnetwork.Interface) {
	config := primary(nic)
	space := s.networks.find(parent(*config.Subnet.ID)).value.Properties.AddressSpace
	m.Network, m.Address = netip.MustParsePrefix(*space.AddressPrefixes[0]), netip.MustParseAddr(*config.PrivateIPAddress)
	group := s.firewalls.find(*nic.Properties.NetworkSecurityGroup.ID)
	firewall := decode(encode(group.value), new(armnetwork.SecurityGroup))
	for _, rule := range firewall.Properties.SecurityRules {
		if or(rule.Properties.Direction) != armnetwork.SecurityRuleDirectionOutbound {
			m.rules = append(m.rules, *rule.Properties)
		}
	}
	slices.SortFunc(m.rules, func(a, b armnetwork.SecurityRulePropertiesFormat) int {
		return int(*a.Priority - *b.Priority)
	})
	for _, bound := range config.LoadBalancerInboundNatRules {
		if rule, err := s.natRule(*bound.ID); err == nil {
			r := rule.Properties
			from := netip.AddrPortFrom(s.frontendAddress(r.FrontendIPConfiguration), uint16(*r.FrontendPort))
			m.Forwards = append(m.Forwards, Forward{From: from, Port: int(*r.BackendPort)})
		}
	}
	for _, pool := range config.LoadBalancerBackendAddressPools {
		b := s.balancers.find(parent(*pool.ID)).value.Properties
		for _, rule := range b.OutboundRules {
			if strings.EqualFold(*rule.Properties.BackendAddressPool.ID, *pool.ID) {
				m.Outbound = s.frontendAddress(rule.Properties.FrontendIPConfigurations[0])
			}
		}
		for _, rule := range b.LoadBalancingRules {
			if strings.EqualFold(*rule.Properties.BackendAddressPool.ID, *pool.ID) {
				m.Forwards = append(m.Forwards, s.forward(b.Probes, rule.Properties))
			}
		}
	}
}

func (s *state) forward(probes []*armnetwork.Probe, r *armnetwork.LoadBalancingRulePropertiesFormat) Forward {
	i := slices.IndexFunc(probes, func(p *armnetwork.Probe) bool { return *p.Name == path.Base(*r.Probe.ID) })
	probe := probes[i].Properties
	return Forward{
		From: netip.AddrPortFrom(s.frontendAddress(r.FrontendIPConfiguration), uint16(*r.FrontendPort)),
		Port: int(*r.BackendPort), ProbePort: int(*probe.Port), ProbePath: or(probe.RequestPath),
		ProbeTLS:      *probe.Protocol == armnetwork.ProbeProtocolHTTPS,
		ProbeInterval: time.Duration(max(5, or(probe.IntervalInSeconds))) * time.Second,
	}
}

func (s *state) frontendAddress(frontend *armnetwork.SubResource) netip.Addr {
	for _, f := range s.balancers.find(parent(*frontend.ID)).value.Properties.FrontendIPConfigurations {
		if *f.Name == path.Base(*frontend.ID) {
			return netip.MustParseAddr(*s.addresses.find(*f.Properties.PublicIPAddress.ID).value.Properties.IPAddress)
		}
	}
	return netip.Addr{}
}

// parent returns the ID of the resource that a part, such as a subnet, belongs to.
func parent(id string) string { return path.Dir(path.Dir(id)) }

func or[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
