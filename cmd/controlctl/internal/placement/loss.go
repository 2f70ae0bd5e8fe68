package placement

import (
	"fmt"
	"slices"
)

// Kind is a sort of domain.
type Kind string

// The kinds. A node's own domain is of the first four; the others cut across those or lie within them.
const (
	PlacementGroup  Kind = "placement group"
	AvailabilitySet Kind = "availability set"
	DataCenter      Kind = "data centre"
	Unplaced        Kind = "unplaced"
	Location        Kind = "location"
	FaultDomain     Kind = "fault domain"
	UpdateDomain    Kind = "update domain"
)

// Domain is a set of nodes that are kept apart, or that can fail together.
type Domain struct {
	Kind  Kind     `json:"kind"`
	Name  string   `json:"name"`
	Nodes []string `json:"nodes"`
	// Loss is what goes when all its nodes do.
	Loss Loss `json:"loss"`
	// HostLoss is what can go with a single host of a placement group, which runs at most one of its nodes.
	HostLoss *Loss `json:"hostLoss,omitempty"`
}

// Loss is what stops working when some nodes do.
type Loss struct {
	EtcdQuorum bool `json:"etcdQuorum"`
	// AvailabilityGroups lose every member.
	AvailabilityGroups []string `json:"availabilityGroups"`
	// FrontEnds are the hosted clusters that lose every node that could serve their requests.
	FrontEnds []string `json:"frontEnds"`
}

// Domains returns the nodes' own domains, then the locations or Azure's fault and update domains.
func (l *Layout) Domains() []Domain {
	stakes := l.stakes()
	var domains []Domain
	add := func(key func(Node) string, kind func(Node) Kind) {
		names, members := split(l.Nodes, key)
		for _, name := range names {
			d := Domain{Kind: kind(members[name][0]), Name: name}
			for _, n := range members[name] {
				d.Nodes = append(d.Nodes, n.Name)
			}
			d.Loss = stakes.loss(d.Nodes, len(d.Nodes))
			if d.Kind == PlacementGroup {
				d.HostLoss = new(stakes.loss(d.Nodes, 1))
			}
			domains = append(domains, d)
		}
	}
	add(func(n Node) string { return n.Domain }, l.kindOf)
	add(func(n Node) string { return n.Location }, func(Node) Kind { return Location })
	for _, kind := range []Kind{FaultDomain, UpdateDomain} {
		add(func(n Node) string { return n.slotName(kind) }, func(Node) Kind { return kind })
	}
	return domains
}

func (l *Layout) kindOf(n Node) Kind {
	switch {
	case n.Server != 0:
		return DataCenter
	case n.Domain == NoDomain:
		return Unplaced
	}
	return Kind(l.cluster.Cloud.DomainKind)
}

// slotName includes the set, because Azure numbers the domains of each set on their own.
func (n Node) slotName(kind Kind) string {
	switch {
	case n.Slot == nil:
		return ""
	case kind == FaultDomain:
		return fmt.Sprintf("%s/%d", n.Domain, n.FaultDomain)
	}
	return fmt.Sprintf("%s/%d", n.Domain, n.UpdateDomain)
}

// stake is something that stops once fatal of its nodes have.
type stake struct {
	fatal  int
	record func(*Loss)
}

// stakes are indexed by node, which keeps the cost in line with the size of the cluster.
type stakes struct {
	all []stake
	of  map[string][]int
}

func (l *Layout) stakes() stakes {
	s := stakes{of: map[string][]int{}}
	add := func(nodes []Node, fatal int, record func(*Loss)) {
		for _, n := range nodes {
			s.of[n.Name] = append(s.of[n.Name], len(s.all))
		}
		s.all = append(s.all, stake{fatal, record})
	}
	masters := l.masters()
	add(masters, fatalLoss(len(masters)), func(loss *Loss) { loss.EtcdQuorum = true })
	names, groups := l.availabilityGroups()
	for _, name := range names {
		add(groups[name], len(groups[name]), func(loss *Loss) { loss.AvailabilityGroups = append(loss.AvailabilityGroups, name) })
	}
	for _, t := range l.tenants() {
		add(t.frontEnd(), len(t.frontEnd()), func(loss *Loss) { loss.FrontEnds = append(loss.FrontEnds, t.name) })
	}
	return s
}

// loss returns everything that can stop when some atMost of the nodes do.
func (s stakes) loss(nodes []string, atMost int) Loss {
	loss := Loss{AvailabilityGroups: []string{}, FrontEnds: []string{}}
	hits := map[int]int{}
	for _, node := range nodes {
		for _, i := range s.of[node] {
			hits[i]++
			if hits[i] == s.all[i].fatal && hits[i] <= atMost {
				s.all[i].record(&loss)
			}
		}
	}
	slices.Sort(loss.AvailabilityGroups)
	slices.Sort(loss.FrontEnds)
	return loss
}
