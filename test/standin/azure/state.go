package azure

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"
)

// state is all that the subscription holds.
type state struct {
	groups     *table[armresources.ResourceGroup]
	addresses  *table[armnetwork.PublicIPAddress]
	networks   *table[armnetwork.VirtualNetwork]
	firewalls  *table[armnetwork.SecurityGroup]
	balancers  *table[armnetwork.LoadBalancer]
	nics       *table[armnetwork.Interface]
	sets       *table[armcompute.AvailabilitySet]
	machines   *table[armcompute.VirtualMachine]
	disks      *table[struct{}]
	customData map[string]string // by VM
	// reserved says until when the interface of a VM that failed cannot be deleted.
	reserved map[string]time.Time
}

func newTable[T any](resourceType string, admit func(*call, string, *T, *T) error) *table[T] {
	return &table[T]{resourceType: resourceType, entries: map[string]*entry[T]{}, admit: admit}
}

// usedBy keeps a resource of t from being deleted while one of users refers to it.
func usedBy[T, U any](t *table[T], users *table[U], code string) {
	t.release = func(c *call, e *entry[T]) (func(), error) {
		if time.Now().Before(c.reserved[strings.ToLower(e.id)]) {
			return nil, invalid("NicReservedForAnotherVm", "%s is reserved for another VM; retry later.", e.name)
		}
		return nil, referenced(users, e.id, code)
	}
}

func newState() state {
	s := state{
		groups:     newTable("", func(*call, string, *armresources.ResourceGroup, *armresources.ResourceGroup) error { return nil }),
		addresses:  newTable("Microsoft.Network/publicIPAddresses", admitAddress),
		networks:   newTable("Microsoft.Network/virtualNetworks", admitNetwork),
		firewalls:  newTable("Microsoft.Network/networkSecurityGroups", admitFirewall),
		balancers:  newTable("Microsoft.Network/loadBalancers", admitBalancer),
		nics:       newTable("Microsoft.Network/networkInterfaces", admitNIC),
		sets:       newTable("Microsoft.Compute/availabilitySets", admitSet),
		machines:   newTable("Microsoft.Compute/virtualMachines", admitMachine),
		disks:      newTable[struct{}]("Microsoft.Compute/disks", nil),
		customData: map[string]string{},
		reserved:   map[string]time.Time{},
	}
	s.groups.atOnce, s.sets.atOnce = true, true
	s.addresses.adorn, s.machines.adorn, s.machines.release = adornAddress, adornMachine, releaseMachine
	usedBy(s.addresses, s.balancers, "PublicIPAddressCannotBeDeleted")
	usedBy(s.networks, s.nics, "InUseSubnetCannotBeDeleted")
	usedBy(s.firewalls, s.nics, "InUseNetworkSecurityGroupCannotBeDeleted")
	usedBy(s.balancers, s.nics, "LoadBalancerInUse")
	usedBy(s.nics, s.machines, "NicInUse")
	usedBy(s.sets, s.machines, "OperationNotAllowed")
	s.groups.release = func(_ *call, e *entry[armresources.ResourceGroup]) (func(), error) {
		return func() {
			for _, t := range s.tables() {
				t.drop(e.id)
			}
		}, nil
	}
	return s
}

type anyTable interface {
	metas() []*meta
	drop(parent string)
}

// tables are those of what a resource group can hold.
func (s *state) tables() []anyTable {
	return []anyTable{s.addresses, s.networks, s.firewalls, s.balancers, s.nics, s.sets, s.machines, s.disks}
}

func (s *state) contents(group string) []*armresources.GenericResourceExpanded {
	var all []*armresources.GenericResourceExpanded
	for _, t := range s.tables() {
		for _, m := range t.metas() {
			if under(m.id, groupID(group)) {
				r := &armresources.GenericResourceExpanded{ID: &m.id, Name: &m.name}
				decode(encode(m.Tags), &r.Tags)
				all = append(all, r)
			}
		}
	}
	return all
}

// Summary returns a sorted line for each resource. It holds nothing that differs from run to run, so
// that two subscriptions made from one file compare equal.
func (a *API) Summary() []string {
	defer a.lock()()
	var lines []string
	for _, t := range append(a.tables(), a.groups) {
		for _, m := range t.metas() {
			line := path.Base(path.Dir(m.id)) + " " + m.name + a.details(m.id)
			if m.state != "Succeeded" && m.state != "" {
				line += ", " + m.state
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

func (s *state) details(id string) string {
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	if e := s.networks.find(id); e != nil {
		add("%s", *e.value.Properties.Subnets[0].Properties.AddressPrefix)
	}
	if e := s.firewalls.find(id); e != nil {
		for _, rule := range e.value.Properties.SecurityRules {
			add("%s from %s", encode(rule.Properties.DestinationPortRanges), encode(rule.Properties.SourceAddressPrefixes))
		}
	}
	if e := s.balancers.find(id); e != nil {
		b := e.value.Properties
		for _, r := range b.LoadBalancingRules {
			add("%d to %s:%d", *r.Properties.FrontendPort, path.Base(*r.Properties.BackendAddressPool.ID), *r.Properties.BackendPort)
		}
		for _, r := range b.OutboundRules {
			add("out from %s", path.Base(*r.Properties.BackendAddressPool.ID))
		}
		for _, r := range b.InboundNatRules {
			add("NAT %d", *r.Properties.FrontendPort)
		}
	}
	if e := s.nics.find(id); e != nil {
		config := primary(e.value)
		for _, pool := range config.LoadBalancerBackendAddressPools {
			add("%s", path.Base(*pool.ID))
		}
		for _, bound := range config.LoadBalancerInboundNatRules {
			if rule, err := s.natRule(*bound.ID); err == nil {
				add("NAT %d to %d", *rule.Properties.FrontendPort, *rule.Properties.BackendPort)
			}
		}
		if *config.PrivateIPAllocationMethod == armnetwork.IPAllocationMethodStatic {
			add("%s", *config.PrivateIPAddress)
		}
	}
	if e := s.sets.find(id); e != nil {
		add("%d fault domains", *e.value.Properties.PlatformFaultDomainCount)
	}
	if e := s.machines.find(id); e != nil {
		if add("%s", *e.value.Properties.HardwareProfile.VMSize); e.value.Properties.AvailabilitySet != nil {
			add("in %s", strings.ToLower(path.Base(*e.value.Properties.AvailabilitySet.ID)))
		}
	}
	if slices.Sort(parts); len(parts) == 0 {
		return ""
	}
	return ": " + strings.ReplaceAll(strings.Join(parts, ", "), `"`, "")
}

func seed[T any](a *API, t *table[T], group, name string, value *T) {
	defer a.lock()()
	c := &call{API: a, request: &http.Request{}}
	if _, err := t.put(c, group, name, value); err != nil {
		panic(err)
	}
	if c.started != nil {
		c.started.ends = time.Now()
	}
}

// AddGroup creates a resource group as a user would.
func (a *API) AddGroup(name string) {
	seed(a, a.groups, "", name, &armresources.ResourceGroup{Location: new("westeurope")})
}

// AddPublicIP creates a public IP as a user would, and returns its ID.
func (a *API) AddPublicIP(group, name, region string) string {
	seed(a, a.addresses, group, name, &armnetwork.PublicIPAddress{
		Location: &region, SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
		Properties: &armnetwork.PublicIPAddressPropertiesFormat{PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic)},
	})
	return a.addresses.id(group, name)
}

// AddSecurityRule opens a port in a security group, as the cloud controller would.
func (a *API) AddSecurityRule(group, name, port string) {
	defer a.lock()()
	rules := &a.firewalls.find(a.firewalls.id(group, name)).value.Properties.SecurityRules
	*rules = append(*rules, &armnetwork.SecurityRule{Name: new("service-" + port), Properties: &armnetwork.SecurityRulePropertiesFormat{
		Priority: new(int32(500)), SourceAddressPrefixes: []*string{new("0.0.0.0/0")}, DestinationPortRanges: []*string{&port},
	}})
}

// Deallocate stops a VM.
func (a *API) Deallocate(group, name string) {
	defer a.lock()()
	a.revision++
	a.machines.find(a.machines.id(group, name)).value.Properties.InstanceView.Statuses = []*armcompute.InstanceViewStatus{{Code: new("PowerState/deallocated")}}
}

// UserData returns what a VM was given for its first boot.
func (a *API) UserData(group, name string) string {
	defer a.lock()()
	data, _ := base64.StdEncoding.DecodeString(a.customData[strings.ToLower(a.machines.id(group, name))]) // checked on arrival
	return string(data)
}

// TagInterface sets a tag on a network interface, and returns all that it has.
func (a *API) TagInterface(group, name string, tags map[string]string) map[string]string {
	defer a.lock()()
	e := a.nics.find(a.nics.id(group, name))
	for key, value := range tags {
		e.Tags[key], e.value.Tags[key] = value, &value
	}
	return *decode(encode(e.Tags), new(map[string]string))
}
