package config

import (
	"fmt"
	"slices"
	"strings"
)

// HyperShift gives a worker group to hosted control planes.
type HyperShift struct {
	Topology Topology `json:"topology"`
	// HostedCluster is the file's short form of HostedClusters, which includes it after loading.
	HostedCluster   HostedCluster   `json:"hostedCluster"`
	HostedClusters  []HostedCluster `json:"hostedClusters"`
	HighlyAvailable bool            `json:"highlyAvailable"`
}

// Topology is how hosted control planes share nodes.
type Topology string

// The topologies.
const (
	SharedEverything        Topology = "shared-everything"
	SharedNothing           Topology = "shared-nothing"
	DedicatedRequestServing Topology = "dedicated-request-serving"
)

// HyperShiftPrefix starts the keys of HyperShift's labels, taints and annotations.
const HyperShiftPrefix = "hypershift.openshift.io/"

// HostedCluster names a HostedCluster object. The file writes it as namespace/name.
type HostedCluster struct{ Namespace, Name string }

func (h HostedCluster) String() string { return h.Namespace + "/" + h.Name }

// Key is the namespace of the hosted control plane, which labels and taints carry.
func (h HostedCluster) Key() string { return h.Namespace + "-" + strings.ReplaceAll(h.Name, ".", "-") }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *HostedCluster) UnmarshalText(text []byte) error {
	namespace, name, _ := strings.Cut(fold(string(text)), "/")
	read := HostedCluster{namespace, name}
	if !dnsLabel.MatchString(namespace) || !isHostName(name) {
		return fmt.Errorf("%q is not the namespace and name of a HostedCluster; write it as clusters/blue", text)
	}
	if len(read.Key()) > maxLabel {
		return fmt.Errorf("its control plane's namespace %q is longer than %d characters; shorten either name", read.Key(), maxLabel)
	}
	*h = read
	return nil
}

func (k *checker) hyperShift(g *Group) {
	h, field := g.HyperShift, g.Field+".hypershift"
	if h.HostedCluster != (HostedCluster{}) {
		h.HostedClusters = append(h.HostedClusters, h.HostedCluster)
	}
	h.HostedClusters = unique(slices.DeleteFunc(h.HostedClusters, func(h HostedCluster) bool { return h.Name == "" }))
	oneOf(k, field+".topology", &h.Topology, SharedEverything, SharedNothing, DedicatedRequestServing)
	if h.Topology == SharedNothing && len(h.HostedClusters) != 1 {
		k.problem(field+".hostedCluster", "shared-nothing nodes belong to exactly one hosted cluster; name it as namespace/name")
	}
}

// hostedClusterKeys finds two hosted clusters that HyperShift could not tell apart, such as a-b/c and a/b-c.
func (k *checker) hostedClusterKeys() {
	owners := map[string]HostedCluster{}
	for _, g := range k.Workers {
		if g.HyperShift == nil {
			continue
		}
		for _, h := range g.HyperShift.HostedClusters {
			if other, taken := owners[h.Key()]; taken && other != h {
				k.problem(g.Field+".hypershift", "%s and %s would share the namespace %s; rename one", other, h, h.Key())
			}
			owners[h.Key()] = h
		}
	}
}
