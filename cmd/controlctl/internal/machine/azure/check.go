package azure

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

func (p *draft) refuse(err *fault.Error) { p.refusals = append(p.refusals, err) }

// checkFile covers what needs no API.
func (p *draft) checkFile() {
	c := p.cluster
	const reserved = 5
	if room, nodes := 1<<(32-c.Network.Subnet.Bits())-reserved, len(p.layout.Nodes)+len(p.layout.Surplus); nodes > room {
		p.refuse(fault.Inputf("%s: %s has room for %d nodes, not %d", c.Where("network.subnet"), c.Network.Subnet, room, nodes).
			Hintf("give the cluster a wider subnet"))
	}
	onlyIPv6 := func(list []config.Range) bool { return len(list) > 0 && len(sources(list)) == 0 }
	if f := c.Firewall; slices.ContainsFunc([][]config.Range{f.SSH, f.API, f.Ingress, f.NodePorts}, onlyIPv6) {
		p.refuse(fault.Inputf("%s: a list names no IPv4 source, and the load balancer has only an IPv4 address", c.Where("firewall")).
			Hintf("add an IPv4 range"))
	}
	if c.Has("firewall.ingress") && len(c.Firewall.Ingress) > 0 && len(c.Azure.IngressPorts) == 0 {
		p.warn("%s: opens nothing, because azure.ingressPorts names no port", c.Where("firewall.ingress"))
	}
	if c.Has("firewall.nodePorts") && len(c.Firewall.NodePorts) > 0 && !slices.ContainsFunc(c.Azure.IngressPorts, isNodePort) {
		p.warn("%s: opens nothing, because azure.ingressPorts names no port from 30000 to 32767", c.Where("firewall.nodePorts"))
	}
	someAddress := c.Network.Subnet.Addr()
	if _, err := machine.UserData(c, p.layout.Nodes[0], someAddress, someAddress); err != nil {
		p.refuse(fault.Wrap(err))
	}
}

// checkExisting covers what the file asks to change, and Azure fixes at creation.
func (p *draft) checkExisting() {
	c, id := p.cluster, p.run.ClusterID
	if group := p.found.group; group != nil && group.state() == "Deleting" {
		p.refuse(fault.Refusef("resource group %s: is being deleted", group.Name).Hintf("run again once it has gone"))
	}
	changed := func(field, now string) {
		p.refuse(fault.Refusef("%s: cannot change, and the cluster has %s", c.Where(field), now).
			Hintf("put it back, or create another cluster"))
	}
	if network := p.found.networks.get(c.Name); network.carries(id) {
		if !strings.EqualFold(network.Location, c.Azure.Region) {
			changed("azure.region", network.Location)
		}
		for _, subnet := range network.Properties.Subnets {
			if now := subnet.Properties.AddressPrefix; subnet.Name == subnetName && now != c.Network.Subnet.String() {
				changed("network.subnet", now)
			}
		}
	}
	if balancer := p.found.balancers.get(c.Name); balancer.carries(id) {
		if now := frontendOf(balancer); !strings.EqualFold(now, p.addressID()) {
			changed("azure.publicIP", now)
		}
	}
	holders := map[netip.Addr]string{}
	for _, nic := range p.found.nics.carrying(id) {
		holders[nic.address()] = nic.Name
	}
	for _, node := range p.layout.Nodes {
		if nic := p.found.nics.get(node.Name); nic != nil && node.Address.IsValid() && nic.address() != node.Address {
			p.pending = append(p.pending, edits.Pending{
				Key: p.groupOf(node).Field + ".addresses", Nodes: []string{node.Name},
				Reason: fmt.Sprintf("%s keeps its address %s, although the file gives it %s", node.Name, nic.address(), node.Address),
			})
		} else if holder := holders[node.Address]; nic == nil && node.Address.IsValid() && holder != "" {
			p.refuse(fault.Refusef("%s: %s, meant for %s, is in use by %s", c.Where(p.groupOf(node).Field+".addresses"),
				node.Address, node.Name, holder).
				Hintf("give the new node a free address"))
		}
		if node.Exists {
			p.checkMachine(node)
		}
	}
}

// checkSources asks for consent where the file opens a port to more than the security group does.
func (p *draft) checkSources() {
	c := p.cluster
	group := p.found.firewalls.get(c.Name)
	if !group.carries(p.run.ClusterID) {
		return
	}
	compare := func(port int, want []config.Range, rule string) {
		name := fmt.Sprintf("security group %s: tcp %d", c.Name, port)
		if change, wider := machine.SourceChange(name, group.sourcesOf(ownPrefix+rule), sources(want)); wider {
			p.risks = append(p.risks, change)
		} else if change != "" {
			p.warn("%s", change)
		}
	}
	compare(sshPort, c.Firewall.SSH, sshRule)
	compare(cloudinit.APIPort, c.Firewall.API, apiRule)
	balancer := p.found.balancers.get(c.Name)
	for _, port := range c.Azure.IngressPorts {
		// To name a new port is consent enough.
		if _, from := p.ingressRule(port); balancer.forwards(port) {
			compare(port, from, group.ruleFor(port, ingressRule, nodePortsRule))
		}
	}
}

func (p *draft) checkMachine(node placement.Node) {
	vm := p.found.machines.get(node.Name).Properties
	if !strings.EqualFold(vm.HardwareProfile.VMSize, node.ServerType) {
		p.warn("%s keeps its size %s; %s is for new nodes", node.Name, vm.HardwareProfile.VMSize, node.ServerType)
	}
	// Kubernetes attaches its volumes after ours.
	have, want := vm.StorageProfile.DataDisks, p.groupOf(node).DataDisks
	for lun, disk := range want {
		if lun >= len(have) || have[lun].DiskSizeGB != 0 && have[lun].DiskSizeGB*disks.GiB != int64(disk.Size) {
			p.warn("%s keeps its data disks; those in the file are for new nodes", node.Name)
			return
		}
	}
}

func (p *Provider) groupOf(node placement.Node) config.Group {
	g, _ := p.cluster.Group(node.Group)
	return g
}

func frontendOf(balancer *resource) string {
	for _, frontend := range balancer.Properties.FrontendIPConfigurations {
		if frontend.Name == frontendName {
			return frontend.Properties.PublicIPAddress.ID
		}
	}
	return ""
}

// publicIP reads the public IP with that ID, in whichever resource group it is.
func (p *Provider) publicIP(ctx context.Context, id string) (*resource, error) {
	parsed, err := arm.ParseResourceID(id)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(parsed.SubscriptionID, p.subscription) {
		return nil, fault.Inputf("public IP %s: is in another subscription", parsed.Name).Hintf("name one of the cluster's subscription")
	}
	got, err := p.api.addresses.Get(ctx, parsed.ResourceGroupName, parsed.Name, nil)
	if err != nil {
		return nil, fmt.Errorf("public IP %s: %w", parsed.Name, explain(err))
	}
	return convert[*resource](got)
}

// checkOwnAddress makes sure that the user's public IP can be the load balancer's.
func (p *draft) checkOwnAddress(ctx context.Context) error {
	c := p.cluster
	if c.Azure.PublicIP == "" {
		return nil
	}
	where := c.Where("azure.publicIP")
	ip, err := p.publicIP(ctx, p.addressID())
	if absent(err) {
		return fault.Inputf("%s: there is no public IP %s", where, p.addressID()).
			Hintf("for one in another resource group, give its resource ID")
	} else if err != nil {
		return err
	}
	p.note(p.frontend().String(), ip)
	switch user := ip.Properties.IPConfiguration.ID; {
	case !strings.EqualFold(ip.Location, c.Azure.Region) || ip.SKU.Name != "Standard" || !ip.address().Is4():
		p.refuse(fault.Refusef("%s: %s is a %s address in %s", where, ip.Name, ip.SKU.Name, ip.Location).
			Hintf("the load balancer needs a Standard IPv4 address in %s", c.Azure.Region))
	case !slices.Contains([]string{"", strings.ToLower(*p.balancerPart("frontendIPConfigurations", frontendName).ID)},
		strings.ToLower(user)):
		p.refuse(fault.Refusef("%s: %s is in use by %s", where, ip.Name, user).
			Hintf("name a free one, or remove azure.publicIP to get a new one"))
	}
	return nil
}
