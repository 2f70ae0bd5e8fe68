package azure

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// resource is what we read of a resource of any kind. The SDK's models make every level a pointer that
// may be nil, so they are used only for writing.
type resource struct {
	ID, Name, Location, Etag string
	Tags                     map[string]string
	SKU                      struct{ Name string }
	Properties               struct {
		ProvisioningState string

		// A public IP.
		IPAddress       string
		IPConfiguration reference
		// A virtual network.
		Subnets []child
		// A security group.
		SecurityRules []child
		// A load balancer.
		FrontendIPConfigurations, LoadBalancingRules, Probes, InboundNatRules []child
		// A network interface.
		IPConfigurations []child
		// An availability set.
		PlatformFaultDomainCount int
		// A virtual machine.
		VMID            string
		AvailabilitySet reference
		HardwareProfile struct{ VMSize string }
		OSProfile       struct {
			LinuxConfiguration struct {
				SSH struct{ PublicKeys []struct{ KeyData string } }
			}
		}
		StorageProfile struct{ DataDisks []struct{ DiskSizeGB int64 } }
	}
}

type reference struct{ ID string }

// name is in lower case, since Azure does not keep the case of IDs.
func (r reference) name() string {
	if r.ID == "" {
		return ""
	}
	return strings.ToLower(path.Base(r.ID))
}

// child is a part of a resource, such as a rule.
type child struct {
	Name       string
	Properties struct {
		AddressPrefix                   string
		SourceAddressPrefix             string
		SourceAddressPrefixes           []string
		DestinationPortRanges           []string
		FrontendPort, BackendPort, Port int
		PublicIPAddress                 reference
		PrivateIPAddress                string
		LoadBalancerBackendAddressPools []reference
	}
}

func convert[To, From any](from From) (to To, err error) {
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, &to)
	}
	return to, err
}

func (r *resource) carries(clusterID string) bool {
	return r != nil && r.Tags[machine.ClusterLabel] == clusterID
}

const succeeded = "Succeeded"

func (r *resource) state() string { return r.Properties.ProvisioningState }

func (r *resource) busy() bool {
	return r != nil && !slices.Contains([]string{"", succeeded, "Failed", "Canceled"}, r.state())
}

// address is a public IP's, or a network interface's private one.
func (r *resource) address() netip.Addr {
	if r == nil {
		return netip.Addr{}
	}
	written := r.Properties.IPAddress
	if configs := r.Properties.IPConfigurations; len(configs) > 0 {
		written = configs[0].Properties.PrivateIPAddress
	}
	addr, _ := netip.ParseAddr(written)
	return addr
}

// sourcesOf returns the addresses that a security group's rule names. The portal writes a single one to a
// field of its own. Service tags that stand for less than everyone are left out.
func (r *resource) sourcesOf(rule string) (list []config.Range) {
	for _, c := range r.Properties.SecurityRules {
		for _, written := range append([]string{c.Properties.SourceAddressPrefix}, c.Properties.SourceAddressPrefixes...) {
			if written == "*" || strings.EqualFold(written, "Internet") {
				written = "0.0.0.0/0"
			}
			if source := new(config.Range); c.Name == rule && source.UnmarshalText([]byte(written)) == nil {
				list = append(list, *source)
			}
		}
	}
	return list
}

// ruleFor returns the one of a security group's named rules that has the port, or "".
func (r *resource) ruleFor(port int, rules ...string) string {
	for _, c := range r.Properties.SecurityRules {
		name := strings.TrimPrefix(c.Name, ownPrefix)
		if slices.Contains(rules, name) && slices.Contains(c.Properties.DestinationPortRanges, strconv.Itoa(port)) {
			return name
		}
	}
	return ""
}

// forwards reports whether a load balancer has a rule for the port.
func (r *resource) forwards(port int) bool {
	return r != nil && slices.ContainsFunc(r.Properties.LoadBalancingRules, func(c child) bool {
		return c.Properties.FrontendPort == port
	})
}

// ownPrefix starts the names of the rules, probes and pools that follow the cluster file. Others, such
// as the cloud controller's, are left as they are.
const ownPrefix = "controlctl-"

// settings spells out the parts that a later run brings in line with the file.
func (r *resource) settings() string {
	var lines []string
	p := r.Properties
	for _, c := range slices.Concat(p.SecurityRules, p.LoadBalancingRules, p.Probes) {
		if q := c.Properties; strings.HasPrefix(c.Name, ownPrefix) {
			lines = append(lines, fmt.Sprint(c.Name, slices.Sorted(slices.Values(q.SourceAddressPrefixes)),
				slices.Sorted(slices.Values(q.DestinationPortRanges)), q.FrontendPort, q.BackendPort, q.Port))
		}
	}
	for _, c := range p.IPConfigurations {
		for _, pool := range c.Properties.LoadBalancerBackendAddressPools {
			if strings.HasPrefix(pool.name(), ownPrefix) {
				lines = append(lines, pool.name())
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// replaceOwn returns the parts of have that are not ours, and those of want that are.
func replaceOwn[T any](have, want []*T, name func(*T) *string) []*T {
	own := func(part *T) bool {
		return name(part) != nil && strings.HasPrefix(reference{*name(part)}.name(), ownPrefix)
	}
	parts := slices.DeleteFunc(append([]*T{}, have...), own)
	for _, part := range want {
		if own(part) {
			parts = append(parts, part)
		}
	}
	return parts
}
