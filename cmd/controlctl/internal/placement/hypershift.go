package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// The keys that HyperShift reads.
const (
	controlPlaneKey   = config.HyperShiftPrefix + "control-plane"
	clusterKey        = config.HyperShiftPrefix + "cluster"
	requestServingKey = config.HyperShiftPrefix + "request-serving-component"
	topologyKey       = config.HyperShiftPrefix + "topology"
	pairKey           = "osd-fleet-manager.openshift.io/paired-nodes"
)

// HostedCluster is what a HostedCluster object needs in order to land on its nodes.
type HostedCluster struct {
	Namespace       string            `json:"namespace"`
	Name            string            `json:"name"`
	HighlyAvailable bool              `json:"highlyAvailable"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	NodeSelector    map[string]string `json:"nodeSelector,omitempty"`
	// Tolerates are the file's own taints on its nodes.
	Tolerates []config.Taint `json:"tolerates,omitempty"`
}

func topologyOf(g config.Group) config.Topology {
	if g.HyperShift == nil {
		return ""
	}
	return g.HyperShift.Topology
}

func topologyMarks(g config.Group) (map[string]string, []config.Taint) {
	labels, taints := map[string]string{}, []config.Taint{}
	mark := func(key, value string) {
		labels[key], taints = value, append(taints, config.Taint{Key: key, Value: value, Effect: "NoSchedule"})
	}
	if g.HyperShift != nil {
		mark(controlPlaneKey, "true")
	}
	switch topologyOf(g) {
	case config.SharedNothing:
		mark(clusterKey, g.HyperShift.HostedClusters[0].Key())
	case config.DedicatedRequestServing:
		// The cluster label is the operator's to add: it deletes a request-serving node that has one too soon.
		mark(requestServingKey, "true")
		labels[pairKey] = g.Name // pairs form within one group, whose zones we have checked
	}
	return labels, taints
}

// locations returns those that g's new servers may go to.
func (b *builder) locations(g config.Group) []string {
	if topologyOf(g) != config.DedicatedRequestServing || len(g.Locations) <= 2 {
		return g.Locations
	}
	// With three zones the operator's choice of pairs could leave two nodes of one zone over.
	b.warn("request-serving group %s uses only %s, since its pairs span two zones", g.Name, strings.Join(g.Locations[:2], " and "))
	return g.Locations[:2]
}

// tenant is a hosted cluster, or those that a group serves without naming them.
type tenant struct {
	config.HostedCluster
	name            string
	field           string // of the group that asks the most
	highlyAvailable bool
	// serving is empty without dedicated request serving. Everything else runs on rest.
	serving, rest []Node
	selector      map[string]string
}

func (t tenant) frontEnd() []Node {
	if len(t.serving) > 0 {
		return t.serving
	}
	return t.rest
}

func (l *Layout) tenants() []*tenant {
	var tenants []*tenant
	byName := map[string]*tenant{}
	for _, g := range l.cluster.Workers {
		if g.HyperShift == nil || g.Count == 0 {
			continue
		}
		hosted := g.HyperShift.HostedClusters
		if len(hosted) == 0 {
			hosted = []config.HostedCluster{{}}
		}
		for _, h := range hosted {
			name := h.String()
			if h.Name == "" {
				name = "any cluster on " + g.Name
			}
			t := byName[name]
			if t == nil {
				t = &tenant{HostedCluster: h, name: name, field: g.Field}
				tenants, byName[name] = append(tenants, t), t
			}
			if g.HyperShift.HighlyAvailable {
				t.highlyAvailable, t.field = true, g.Field
			}
			if topologyOf(g) == config.DedicatedRequestServing {
				t.serving = append(t.serving, l.Group(g.Name)...)
			}
		}
	}
	for _, t := range tenants {
		t.rest, t.selector = l.home(t.HostedCluster)
	}
	return tenants
}

// home returns a hosted cluster's own nodes, else the shared ones, else the ordinary workers.
func (l *Layout) home(h config.HostedCluster) ([]Node, map[string]string) {
	if own := where(l.Nodes, func(n Node) bool { return n.Labels[clusterKey] == h.Key() }); len(own) > 0 {
		return own, map[string]string{clusterKey: h.Key()}
	}
	if shared := where(l.Nodes, func(n Node) bool { return n.Topology == config.SharedEverything }); len(shared) > 0 {
		return shared, map[string]string{controlPlaneKey: "true"}
	}
	return where(l.Nodes, func(n Node) bool { return n.Role == Worker && len(n.Taints) == 0 }), nil
}

func (b *builder) hyperShift() {
	for _, g := range b.cluster.Workers {
		if topologyOf(g) == config.DedicatedRequestServing && g.Count > 0 {
			b.checkPairs(g)
		}
	}
	for _, t := range b.tenants() {
		if t.selector == nil {
			b.warn("%s has no shared nodes, so its other components can run only on ordinary workers (%d); add a %s group",
				t.name, len(t.rest), config.SharedEverything)
		}
		if zones := b.zones(t.rest); t.highlyAvailable && len(zones) < 3 {
			b.refuse(t.field+".hypershift.highlyAvailable", fault.Refusef("needs nodes in three zones for etcd, "+
				"but those for %s are in %s", t.name, countZones(zones)).
				Hintf("%s", b.zoneHint("fsn1, nbg1, hel1")))
		}
		if t.Name != "" {
			b.HostedClusters = append(b.HostedClusters, t.object())
		}
	}
}

func (t tenant) object() HostedCluster {
	h := HostedCluster{Namespace: t.Namespace, Name: t.Name, HighlyAvailable: t.highlyAvailable, NodeSelector: t.selector}
	if len(t.serving) > 0 {
		h.Annotations = map[string]string{topologyKey: "dedicated-request-serving-components"}
	}
	for _, n := range slices.Concat(t.serving, t.rest) {
		for _, taint := range n.Taints {
			if !strings.HasPrefix(taint.Key, config.HyperShiftPrefix) && !slices.Contains(h.Tolerates, taint) {
				h.Tolerates = append(h.Tolerates, taint)
			}
		}
	}
	return h
}

func (b *builder) checkPairs(g config.Group) {
	field, nodes := g.Field+".hypershift.topology", b.Group(g.Name)
	zones := b.zones(nodes)
	switch hosted := len(g.HyperShift.HostedClusters); {
	case len(nodes)%2 == 1:
		b.refuse(field, fault.Refusef("request-serving nodes come in pairs across two zones, but group %s has %d", g.Name, len(nodes)).
			Hintf("give it two nodes for each hosted cluster, and put shared nodes in a %s group", config.SharedEverything))
	case len(zones) < 2:
		b.refuse(field, fault.Refusef("a request-serving pair needs two zones, but the nodes of group %s are in %s",
			g.Name, countZones(zones)).
			Hintf("%s", b.zoneHint("fsn1, nbg1")))
	case slices.Max(slices.Collect(maps.Values(zones))) > len(nodes)/2:
		b.refuse(field, fault.Refusef("a request-serving pair needs two zones, but more than half of group %s is in one", g.Name).
			Hintf("add nodes in another zone"))
	case hosted > len(nodes)/2:
		b.refuse(field, fault.Refusef("%d hosted clusters need a pair each, but group %s has %s",
			hosted, g.Name, text.Count(len(nodes)/2, "pair")).
			Hintf("raise its count to %d", 2*hosted))
	}
}

// zones counts nodes by zone. A Robot server not yet seen gets the benefit of the doubt.
func (b *builder) zones(nodes []Node) map[string]int {
	zones := map[string]int{}
	for _, n := range nodes {
		switch {
		case n.Domain == Unknown:
			b.warn("the zones of group %s cannot be checked until bootstrap has asked Robot for its data centres", n.Group)
			zones[n.Name]++
		case n.Server != 0:
			zones[n.Domain]++
		default:
			zones[cmp.Or(n.Location, "the region")]++
		}
	}
	return zones
}

func countZones(zones map[string]int) string { return text.Count(len(zones), "zone") }

func (b *builder) zoneHint(example string) string {
	if cloud := b.cluster.Cloud; !cloud.HasLocations {
		return cloud.DomainTitle + " is in one zone; use a topology that needs only one"
	}
	return "give a cloud group enough nodes and locations: [" + example + "], or use Robot servers in more data centres"
}
