package config

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

var (
	regionName    = regexp.MustCompile(`^[a-z][a-z0-9]{2,40}$`)
	uuid          = regexp.MustCompile(`^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	resourceGroup = regexp.MustCompile(`^[\w().-]{0,89}[\w()-]$`)
	imageURN      = regexp.MustCompile(`^[\w.-]+(?::[\w.-]+){3}$`)
	publicIP      = regexp.MustCompile(`(?i)^(?:/subscriptions/[0-9a-f-]+/resourceGroups/[\w().-]+/providers/Microsoft\.Network/publicIPAddresses/)?\w[\w.-]{0,79}$`)
)

type azureRules struct{ *checker }

func (k azureRules) section() Cloud {
	a := k.Azure
	a.Region = strings.ReplaceAll(fold(a.Region), " ", "") // the portal shows "West Europe"
	k.match("azure.region", a.Region, regionName, "a region such as westeurope")
	a.Subscription = fold(a.Subscription)
	if a.Subscription != "" {
		k.match("azure.subscription", a.Subscription, uuid, "a subscription ID")
	}
	a.ResourceGroup = cmp.Or(a.ResourceGroup, k.Name)
	if k.source.has("azure.resourceGroup") {
		k.match("azure.resourceGroup", a.ResourceGroup, resourceGroup, `at most 90 letters, digits and "_-.()"`)
	}
	a.Image = cmp.Or(strings.TrimSpace(a.Image), "Canonical:ubuntu-24_04-lts:server:latest")
	k.match("azure.image", a.Image, imageURN, "publisher:offer:sku:version")
	if a.PublicIP != "" {
		k.match("azure.publicIP", a.PublicIP, publicIP, "the name or resource ID of a public IP")
		if _, err := netip.ParseAddr(a.PublicIP); err == nil {
			k.problem("azure.publicIP",
				`want the public IP's name or resource ID, not its address; "az network public-ip list" shows them`)
		}
	}
	if k.source.has("azure.faultDomains") && (a.FaultDomains < 1 || a.FaultDomains > 3) {
		k.problem("azure.faultDomains", "want 1 to 3, found %d", a.FaultDomains)
	}
	return Cloud{
		Provider: OnAzure, DomainKind: "availability set", DomainTitle: "an Azure availability set", DomainSize: 200,
		FaultDomains: cmp.Or(a.FaultDomains, usualFaultDomains(a.Region)), FaultDomainsFixed: a.FaultDomains > 0,
		HasDataDisks: true, HasScheduledEvents: true,
	}
}

// usualFaultDomains is for use without Azure's API.
func usualFaultDomains(region string) int {
	if slices.Contains([]string{
		"eastus", "eastus2", "westus", "westus2", "centralus", "northcentralus", "southcentralus",
		"canadacentral", "northeurope", "westeurope",
	}, region) {
		return 3
	}
	return 2
}

func (k azureRules) cloudGroup(g *Group) {
	k.match(g.Field+".serverType", g.ServerType, word, "a VM size such as Standard_D4s_v5")
	k.forbid(g.Field+".", "is for Hetzner Cloud; on Azure nodes are spread by availability sets", "locations")
}

func (k azureRules) whole() {
	k.azurePorts()
	k.azureAddresses()
	k.azureDisks(&k.ControlPlane)
	for i := range k.Workers {
		k.azureDisks(&k.Workers[i])
	}
}

// Ingress reports whether the group's nodes get the ingress ports.
func (g Group) Ingress() bool {
	value, labelled := g.Labels[IngressLabel]
	return labelled && fold(value) != "false"
}

func (k *checker) azurePorts() {
	reserved := func(field string, port int) {
		if port >= FirstSSHPort && port <= LastSSHPort {
			k.problem(field, "port %d is within %d to %d, which are reserved for SSH to single nodes; choose another",
				port, FirstSSHPort, LastSSHPort)
		}
	}
	reserved("kubernetes.port", k.Kubernetes.Port)
	for i, port := range k.Azure.IngressPorts {
		field := item("azure.ingressPorts", i)
		reserved(field, port)
		switch {
		case port < 1 || port > 65534:
			k.problem(field, "want a port from 1 to 65534, found %d", port)
		case port == k.Kubernetes.Port:
			k.problem(field, "port %d is the API's; choose another", port)
		case port == 22:
			k.problem(field, `port 22 would open SSH to everyone; use "controlctl ssh"`)
		}
	}
	k.Azure.IngressPorts = unique(k.Azure.IngressPorts)
	const ports = LastSSHPort - FirstSSHPort + 1
	nodes, ingress := 0, false
	for _, g := range k.Groups() {
		nodes += g.Count
		if nodes > ports && nodes-g.Count <= ports {
			k.problem(g.sizeField(), "brings the cluster to %d nodes, but the ports %d to %d reserved for SSH serve "+
				"at most %d", nodes, FirstSSHPort, LastSSHPort, ports)
		}
		ingress = ingress || g.Ingress() && g.Count > 0
	}
	if len(k.Azure.IngressPorts) > 0 && !ingress {
		k.warn("azure.ingressPorts", "have no effect until a group has the label %s", IngressLabel)
	}
}

func (k *checker) azureAddresses() {
	subnet, owners := k.Network.Subnet, map[Address]string{}
	for _, g := range k.Groups() {
		k.noBlanks(g.Field + ".addresses")
		if len(g.Addresses) > g.Count {
			k.problem(g.Field+".addresses", "lists %d addresses for a count of %d; remove some", len(g.Addresses), g.Count)
		}
		for i, a := range g.Addresses {
			switch field := item(g.Field+".addresses", i); {
			case !subnet.Contains(a.Addr):
				k.problem(field, "%s is not in the subnet %s", a, subnet)
			case !subnet.Contains(a.Prev().Prev().Prev().Prev()) || !subnet.Contains(a.Next()):
				k.problem(field, "Azure reserves the first four addresses of %s and the last; choose another", subnet)
			case owners[a] != "":
				k.problem(field, "%s is already given in %s", a, owners[a])
			}
			owners[a] = g.Field
		}
	}
}

func (k *checker) azureDisks(g *Group) {
	const luns, largest = 64, 32767 * disks.GiB
	field := g.Field + ".dataDisks"
	if len(g.DataDisks) > luns {
		k.problem(field, "lists %d disks, and a VM allows at most %d", len(g.DataDisks), luns)
	}
	if image := 30 * disks.GiB; int64(g.Storage.OSSize) < image && g.Storage.OSSize > 0 {
		k.problem(g.Field+".storage.osSize", "is the size of the OS disk on Azure, and the image needs %s", disks.FormatSize(image))
	}
	if len(g.DataDisks) == 1 {
		g.Storage.NoMirror = true // Azure keeps three copies of each disk
	}
	for i := range g.DataDisks {
		d := &g.DataDisks[i]
		if size := int64(d.Size); size <= 0 || size > largest || size%disks.GiB != 0 {
			k.problem(item(field, i)+".size", "want a whole number of GiB from 1 to %d", largest/disks.GiB)
		}
		if pool := int64(g.Storage.ZFSPoolSize); d.Size > 0 && pool+5*disks.MiB > int64(d.Size) {
			k.problem(item(field, i)+".size", "%s is too small for the zfsPoolSize of %s; lower that, or set it to all",
				disks.FormatSize(int64(d.Size)), disks.FormatSize(pool))
		}
		d.Type = cmp.Or(d.Type, "StandardSSD_LRS")
		oneOf(k, item(field, i)+".type", &d.Type, "StandardSSD_LRS", "StandardSSD_ZRS", "Premium_LRS", "Premium_ZRS", "Standard_LRS")
	}
}
