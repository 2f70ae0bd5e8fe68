package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// Status compares what exists with what the file asks for.
type Status struct {
	Name      string           `json:"name"`
	ID        string           `json:"id"`
	Healthy   bool             `json:"healthy"`
	Resources []ResourceStatus `json:"resources"`
	Nodes     []machine.Node   `json:"nodes"`
	// Kubernetes is set where controlctl manages it.
	Kubernetes *KubernetesStatus `json:"kubernetes,omitempty"`
	// Disks are those of the dedicated servers, worst first.
	Disks []diskplan.DiskStatus `json:"disks,omitempty"`
}

// ResourceStatus says whether a resource is there.
type ResourceStatus struct {
	Kind  string   `json:"kind"`
	Name  string   `json:"name"`
	State Presence `json:"state"`
}

// Presence is how a resource stands to the file.
type Presence string

// The presences.
const (
	Present Presence = "present"
	Missing Presence = "missing"
	Surplus Presence = "surplus" // exists, and the file no longer asks for it
)

// Status reads the cluster from its provider.
func (c *Cloud) Status(ctx context.Context) (Status, error) {
	s := Status{Name: c.Cluster.Name, Nodes: []machine.Node{}}
	var exists machine.Plan
	var err error
	s.ID, err = c.findID(ctx)
	if s.ID != "" {
		exists, err = c.Provider.Removal(ctx, s.ID)
		if err == nil {
			s.Nodes, err = c.nodes(ctx, s.ID)
		}
	}
	if err != nil {
		return Status{}, err
	}
	wanted, err := c.Provider.Outline(placement.Facts{Existing: existing(s.Nodes)})
	if err != nil {
		return Status{}, err
	}
	rest := exists.Resources()
	for _, r := range wanted.Plan.Resources() {
		presence := Missing
		if i := slices.IndexFunc(rest, func(e machine.Resource) bool { return e.Kind == r.Kind && e.Name == r.Name }); i >= 0 {
			presence, rest = Present, slices.Delete(rest, i, i+1)
		}
		s.Resources = append(s.Resources, ResourceStatus{r.Kind, r.Name, presence})
	}
	for _, r := range rest {
		s.Resources = append(s.Resources, ResourceStatus{r.Kind, r.Name, Surplus})
	}
	if c.managed() && len(s.Nodes) > 0 {
		s.Kubernetes = c.kubernetesStatus(ctx, s.ID, s.Nodes)
	}
	s.Disks = c.fleetDisks(ctx, s.Nodes)
	s.Healthy = s.Err() == nil
	return s, nil
}

// Err says why the cluster is not healthy, or is nil.
func (s Status) Err() error {
	if len(s.Nodes) == 0 {
		return fault.Refusef("cluster %s: has no servers here", s.Name).
			Hintf("check that the credentials are its project's, or run bootstrap to create it")
	}
	var faults []string
	for _, r := range s.Resources {
		if r.State == Missing {
			faults = append(faults, r.Kind+" "+r.Name+" is missing")
		}
	}
	for _, n := range s.Nodes {
		if n.State != machine.Running {
			faults = append(faults, n.Name+" is "+n.State)
		}
	}
	faults = slices.Concat(faults, s.Kubernetes.faults(), diskFaults(s.Disks))
	if len(faults) == 0 {
		return nil
	}
	return fault.Refusef("cluster %s: %s", s.Name, strings.Join(faults, "; ")).
		Hintf("bootstrap creates what is missing; it does not start a server that was stopped")
}

// nodes returns the cluster's machines: the masters and then the workers, each by number.
func (c *Cloud) nodes(ctx context.Context, id string) ([]machine.Node, error) {
	nodes, err := c.Provider.Nodes(ctx, id)
	stem := func(n machine.Node) string { return strings.TrimRight(n.Name, "0123456789") }
	slices.SortFunc(nodes, func(a, b machine.Node) int {
		return cmp.Or(strings.Compare(stem(a), stem(b)), placement.Index(a.Name)-placement.Index(b.Name))
	})
	return append([]machine.Node{}, nodes...), err
}

func existing(nodes []machine.Node) []placement.Existing {
	var all []placement.Existing
	for _, n := range nodes {
		all = append(all, n.Existing)
	}
	return all
}

// ShowsAsNode reports whether s.Nodes already says all that r does.
func (s Status) ShowsAsNode(r ResourceStatus) bool {
	return r.State == Present && slices.ContainsFunc(s.Nodes, func(n machine.Node) bool { return n.Name == r.Name })
}
