// Package config reads the cluster file.
//
// Start with [Load]. What it returns is valid, has every default filled in and is spelled one way, so
// no other package checks or defaults a field.
package config

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

// APIVersion is the version of the file that this package reads.
const APIVersion = "storagectl/v1"

// Cluster is a cluster file.
type Cluster struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// Provisioner is the value of the label "provisioner" on cloud resources.
	Provisioner string     `json:"provisioner"`
	Kubernetes  Kubernetes `json:"kubernetes"`
	// Exactly one of HCloud and Azure is set.
	HCloud   *HCloud  `json:"hcloud"`
	Azure    *Azure   `json:"azure"`
	Network  Network  `json:"network"`
	Firewall Firewall `json:"firewall"`
	SSH      SSH      `json:"ssh"`
	Hooks    Hooks    `json:"hooks"`
	Addons   []Addon  `json:"addons"`
	// ClusterAPI is set exactly when the cluster is managed by Cluster API.
	ClusterAPI   *CAPI          `json:"clusterAPI"`
	Agent        Agent          `json:"agent"`
	Storage      StorageSection `json:"storage"`
	ControlPlane Group          `json:"controlPlane"`
	Workers      []Group        `json:"workers"`

	// Cloud follows from the provider's section.
	Cloud Cloud `json:"-"`
	// Warnings are what the file allows but probably does not mean.
	Warnings []string `json:"-"`

	source source
}

// Kubernetes is what kubeadm is told.
type Kubernetes struct {
	// Version has the form v1.34.3.
	Version   string  `json:"version"`
	ManagedBy Manager `json:"managedBy"`
	// Endpoint is the API's host name or address, without a port. It may be empty.
	Endpoint   string     `json:"endpoint"`
	Port       int        `json:"port"`
	FailoverIP FailoverIP `json:"failoverIP"`
	// CertSANs are names for the API's certificate besides the endpoint and the failover IP.
	CertSANs     []string `json:"certSANs"`
	PodRange     Range    `json:"podRange"`
	ServiceRange Range    `json:"serviceRange"`
	// ContainerdVersion has the form 2.1.4. It is empty where the file leaves the choice to us.
	ContainerdVersion string `json:"containerdVersion"`
	// PodNetwork is [Flannel] or [NoPodNetwork].
	PodNetwork string `json:"podNetwork"`
	// SchedulableMasters leaves kubeadm's taint off the masters.
	SchedulableMasters bool `json:"schedulableMasters"`
	// APIServerArgs and KubeletArgs have names without dashes. Each group has its own copy of KubeletArgs.
	APIServerArgs map[string]string `json:"apiServerArgs"`
	KubeletArgs   map[string]string `json:"kubeletArgs"`
}

// FailoverIP is a Robot failover address, and is valid only where the cluster has one.
// The file gives the address, or true for the endpoint's.
type FailoverIP struct {
	netip.Addr
	isEndpoint bool
}

// HCloud is Hetzner Cloud's part.
type HCloud struct {
	Location string `json:"location"`
	Image    string `json:"image"`
	// LoadBalancer is the type of the API's load balancer, and empty where controlctl makes none.
	LoadBalancer string `json:"loadBalancer"`
}

// Azure is Azure's part.
type Azure struct {
	Region string `json:"region"`
	// Subscription is empty where it comes from the environment.
	Subscription  string `json:"subscription"`
	ResourceGroup string `json:"resourceGroup"`
	// Image is publisher:offer:sku:version.
	Image string `json:"image"`
	// PublicIP is the name in the resource group, or the resource ID, of an address that the user has.
	PublicIP     string `json:"publicIP"`
	IngressPorts []int  `json:"ingressPorts"`
	// FaultDomains is 0 for as many as the region has.
	FaultDomains int `json:"faultDomains"`
}

// The ports of Azure's load balancer that are kept for SSH to single nodes.
const (
	FirstSSHPort = 47000
	LastSSHPort  = 47999
)

// IngressLabel marks the nodes that Azure's load balancer sends the ingress ports to.
const IngressLabel = "node.ingress"

// Network is the private network.
type Network struct {
	Range   Range   `json:"range"`
	Subnet  Range   `json:"subnet"`
	VSwitch VSwitch `json:"vswitch"`
}

// Firewall says who may connect. Only Ingress and NodePorts can be empty, which closes them.
type Firewall struct {
	SSH       []Range `json:"ssh"`
	API       []Range `json:"api"`
	Ingress   []Range `json:"ingress"`
	NodePorts []Range `json:"nodePorts"`
}

// Agent says where nodes download storagectl. Any field may be empty.
type Agent struct {
	// URL has no trailing slash.
	URL string `json:"url"`
	// Version is v1.2.3 or "latest".
	Version string    `json:"version"`
	SHA256  Checksums `json:"sha256"`
}

// Checksums are the agent's, in lower-case hex.
type Checksums struct {
	AMD64 string `json:"amd64"`
	ARM64 string `json:"arm64"`
}

// ControlPlaneName is the name of the control plane's group.
const ControlPlaneName = "control-plane"

// Group is a set of like nodes: Robot servers, or cloud servers of one type.
type Group struct {
	Name string `json:"name"`
	// Count is the number of nodes, on bare metal too.
	Count      int     `json:"count"`
	ServerType string  `json:"serverType"`
	Servers    []int64 `json:"servers"`
	// Locations has at least one entry for a group on Hetzner Cloud, and none for any other.
	Locations         []string          `json:"locations"`
	AvailabilityGroup string            `json:"availabilityGroup"`
	Labels            map[string]string `json:"labels"`
	Taints            []Taint           `json:"taints"`
	HyperShift        *HyperShift       `json:"hypershift"`
	// KubeletArgs and Hooks are the cluster's, with the group's own laid over them.
	KubeletArgs map[string]string `json:"kubeletArgs"`
	Hooks       Hooks             `json:"hooks"`
	// Storage is the cluster's, with the group's own settings laid over it.
	Storage Storage `json:"storage"`

	// Addresses are those of the first nodes, on Azure.
	Addresses []Address `json:"addresses"`
	// DataDisks are attached to each node on Azure; a disk's index is its LUN.
	DataDisks []DataDisk `json:"dataDisks"`

	// Field is where the group stands in the file, such as workers[1].
	Field string `json:"-"`
}

// DataDisk is an Azure managed disk.
type DataDisk struct {
	Size planner.Size `json:"size"`
	Type string       `json:"type"`
}

// Taint is a Kubernetes taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

// String spells the taint as kubectl does.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// BareMetal reports whether the group consists of Robot servers.
func (g Group) BareMetal() bool { return len(g.Servers) > 0 }

// IsControlPlane reports whether the group is the control plane.
func (g Group) IsControlPlane() bool { return g.Field == controlPlaneField }

const controlPlaneField = "controlPlane"

// Groups returns the control plane and then the workers.
func (c *Cluster) Groups() []Group { return append([]Group{c.ControlPlane}, c.Workers...) }

// Group returns the group of that name.
func (c *Cluster) Group(name string) (Group, bool) {
	for _, g := range c.Groups() {
		if g.Name == name {
			return g, true
		}
	}
	return Group{}, false
}

// RunsAgent reports whether any node has disks for storagectl to divide.
func (c *Cluster) RunsAgent() bool {
	return slices.ContainsFunc(c.Groups(), func(g Group) bool { return g.BareMetal() || len(g.DataDisks) > 0 })
}

// Servers returns every Robot server number, in the file's order.
func (c *Cluster) Servers() []int64 {
	var servers []int64
	for _, g := range c.Groups() {
		servers = append(servers, g.Servers...)
	}
	return servers
}

// Has reports whether the file gives a field, such as firewall.api.
func (c *Cluster) Has(field string) bool { return c.source.has(field) }

// Where returns "FILE:LINE: FIELD" for a message about a field such as workers[1].count.
func (c *Cluster) Where(field string) string {
	return input.Problem{Line: c.source.line(field), Field: field}.Where(cmp.Or(c.source.name, "the cluster file"))
}
