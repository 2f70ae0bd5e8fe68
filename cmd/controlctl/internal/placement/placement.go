// Package placement decides where each node of a cluster goes, and what it is called and labelled.
//
// Start with [Build]. It does no I/O, and never renames or moves a node that its [Facts] say exists.
package placement

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

// FactsFile is where a state folder keeps the [Facts] as last seen, for commands that work offline.
const FactsFile = "placement.json"

// Facts is what is known of the world outside the cluster file. The zero value is a new cluster.
type Facts struct {
	// Existing are the cluster's cloud servers.
	Existing []Existing `json:"existing,omitempty"`
	// Leaving names those of them that are about to be removed or replaced, and are surplus whatever the counts.
	Leaving []string `json:"-"`
	// Strangers counts, for each domain, the servers in it that do not belong to the cluster.
	Strangers map[string]int `json:"strangers,omitempty"`
	// DataCenters are Robot's, such as FSN1-DC10, by server number.
	DataCenters map[int64]string `json:"dataCenters,omitempty"`
	// FaultDomains is how many the Azure region has, or 0 where it was not asked.
	FaultDomains int `json:"faultDomains,omitempty"`
}

// Existing is a cloud server that has been created.
type Existing struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// Domain is its placement group or availability set, or empty.
	Domain   string `json:"domain,omitempty"`
	Location string `json:"location,omitempty"`
	Slot     *Slot  `json:"slot,omitempty"`
}

// Slot is a place in an Azure availability set.
type Slot struct {
	FaultDomain  int `json:"faultDomain"`
	UpdateDomain int `json:"updateDomain"`
}

// Role is the value of a server's label "type".
type Role string

// The roles.
const (
	Master Role = "master"
	Worker Role = "node"
)

// The values of Domain for a node that has no known one.
const (
	Unknown  = "unknown" // a Robot server whose data centre has not been seen
	NoDomain = "none"    // a cloud server outside every placement group or availability set
)

// Node is one node of the cluster.
type Node struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// Domain is the placement group, availability set or data centre.
	Domain string `json:"domain"`
	// Labels and Taints are all that its kubelet registers with.
	Labels map[string]string `json:"labels"`
	Taints []config.Taint    `json:"taints"`

	Role Role `json:"role"`
	// Index is the number that ends a cloud server's name.
	Index      int    `json:"-"`
	ServerType string `json:"serverType,omitempty"`
	// Server is Robot's number, and 0 for a cloud server.
	Server int64 `json:"server,omitempty"`
	// Location is Hetzner's, such as fsn1.
	Location          string          `json:"location,omitempty"`
	AvailabilityGroup string          `json:"availabilityGroup,omitempty"`
	Topology          config.Topology `json:"topology,omitempty"`
	// Slot is the one that Azure reported, else the one that it is expected to give.
	*Slot
	// Address is valid where the file gives one.
	Address netip.Addr `json:"address,omitzero"`
	Exists  bool       `json:"exists,omitempty"`
}

// StandsInForEndpoint reports whether this is the master whose address serves as the API's where the
// cluster has no other. It is where the user of a cluster that controlctl does not manage runs kubeadm init.
func (n Node) StandsInForEndpoint() bool { return n.Role == Master && n.Server == 0 && n.Index == 0 }

// AllTaints returns the taints that a node registers with, whoever manages it: its own and, on a master
// that is not schedulable, kubeadm's.
func AllTaints(c *config.Cluster, n Node) []config.Taint {
	standard := config.Taint{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}
	given := slices.ContainsFunc(n.Taints, func(t config.Taint) bool { return t.Key == standard.Key })
	if n.Role != Master || given || c.Kubernetes.SchedulableMasters {
		return n.Taints
	}
	return append([]config.Taint{standard}, n.Taints...)
}

// Layout is where everything goes.
type Layout struct {
	// Nodes are in the order of their groups, masters first.
	Nodes []Node `json:"nodes"`
	// Surplus are servers that exist although the file no longer asks for them. They keep their places.
	Surplus []Existing `json:"surplus,omitempty"`
	// FaultDomains is how many each availability set has, on Azure.
	FaultDomains   int             `json:"faultDomains,omitempty"`
	HostedClusters []HostedCluster `json:"hostedClusters,omitempty"`
	Warnings       []string        `json:"warnings"`

	cluster *config.Cluster
}

// Build lays out c. It refuses, with every reason, what cannot be spread or could not be scheduled.
func Build(c *config.Cluster, facts Facts) (*Layout, error) {
	b := builder{
		Layout: &Layout{Warnings: []string{}, cluster: c}, facts: facts,
		taken: map[string]bool{}, next: map[Role]int{}, members: map[string]int{}, existing: map[string][]Existing{},
	}
	maps.Copy(b.members, facts.Strangers)
	b.FaultDomains = c.Cloud.FaultDomains
	if b.FaultDomains > 0 && !c.Cloud.FaultDomainsFixed && facts.FaultDomains > 0 {
		b.FaultDomains = facts.FaultDomains
	}
	b.keepExisting()
	for _, g := range c.Groups() {
		if g.BareMetal() {
			b.placeMetal(g)
		} else {
			b.placeCloud(g)
		}
	}
	b.checkSpread()
	b.hyperShift()
	if len(b.refusals) > 0 {
		return nil, errors.Join(b.refusals...)
	}
	return b.Layout, nil
}

// Facts returns what is true once every node has been created.
func (l *Layout) Facts() Facts {
	facts := Facts{Existing: slices.Clone(l.Surplus), DataCenters: map[int64]string{}, FaultDomains: l.FaultDomains}
	for _, n := range l.Nodes {
		switch {
		case n.Server != 0 && n.Domain != Unknown:
			facts.DataCenters[n.Server] = n.Domain
		case l.cluster.ClusterAPI == nil: // else its servers come and go under names of its own
			facts.Existing = append(facts.Existing, Existing{n.Name, n.Group, n.Domain, n.Location, n.Slot})
		}
	}
	return facts
}

// Group returns the nodes of one group.
func (l *Layout) Group(name string) []Node {
	return where(l.Nodes, func(n Node) bool { return n.Group == name })
}

// CloudDomains returns the placement groups or availability sets that the nodes need, the masters' first.
func (l *Layout) CloudDomains() []string {
	names, _ := split(l.Nodes, func(n Node) string {
		if n.Server != 0 || n.Domain == NoDomain {
			return ""
		}
		return n.Domain
	})
	return names
}

type builder struct {
	*Layout
	facts    Facts
	taken    map[string]bool       // names
	next     map[Role]int          // no lower index is free
	members  map[string]int        // by domain
	existing map[string][]Existing // by group, those that stay
	refusals []error
}

func (b *builder) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(b.Warnings, warning) {
		b.Warnings = append(b.Warnings, warning)
	}
}

func (b *builder) refuse(field string, why *fault.Error) {
	b.refusals = append(b.refusals, fmt.Errorf("%s: %w", b.cluster.Where(field), why))
}

func where(nodes []Node, keep func(Node) bool) []Node {
	var kept []Node
	for _, n := range nodes {
		if keep(n) {
			kept = append(kept, n)
		}
	}
	return kept
}

// split sorts nodes by key, and gives the keys as they first appear. It leaves out the empty key.
func split(nodes []Node, key func(Node) string) ([]string, map[string][]Node) {
	var keys []string
	parts := map[string][]Node{}
	for _, n := range nodes {
		if k := key(n); k != "" {
			if parts[k] == nil {
				keys = append(keys, k)
			}
			parts[k] = append(parts[k], n)
		}
	}
	return keys, parts
}
