package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
)

// UpdateDomains is how many each Azure availability set has.
const UpdateDomains = 20

func roleOf(g config.Group) Role {
	if g.IsControlPlane() {
		return Master
	}
	return Worker
}

// Index returns the number that ends a cloud server's name, or -1.
func Index(name string) int {
	index, err := strconv.Atoi(name[strings.LastIndex(name, "-")+1:])
	if err != nil {
		return -1
	}
	return index
}

// keepExisting lets each group keep its lowest-numbered servers, up to its count.
func (b *builder) keepExisting() {
	counts := map[string]int{}
	for _, g := range b.cluster.Groups() {
		if !g.BareMetal() {
			counts[g.Name] = g.Count
		}
	}
	for _, e := range slices.SortedFunc(slices.Values(b.facts.Existing), func(x, y Existing) int {
		return cmp.Or(Index(x.Name)-Index(y.Name), strings.Compare(x.Name, y.Name))
	}) {
		b.taken[e.Name] = true
		b.members[e.Domain]++
		server := int64(Index(e.Name))
		dedicated := e.Name == DedicatedName(b.cluster.Name, server)
		switch {
		case dedicated && slices.Contains(b.cluster.Servers(), server):
		case slices.Contains(b.facts.Leaving, e.Name):
			b.Surplus = append(b.Surplus, e)
		case !dedicated && len(b.existing[e.Group]) < counts[e.Group]:
			b.existing[e.Group] = append(b.existing[e.Group], e)
		default:
			b.Surplus = append(b.Surplus, e)
			until := "you drain and delete it"
			if b.cluster.Kubernetes.ManagedBy == config.ByControlctl {
				until = "you run upgrade"
			}
			b.warn("server %s of group %s is no longer in the file; it stays until %s", e.Name, e.Group, until)
		}
	}
}

func newNode(g config.Group) Node {
	labels, taints := topologyMarks(g)
	maps.Copy(labels, g.Labels)
	return Node{
		Group: g.Name, Role: roleOf(g), ServerType: g.ServerType, AvailabilityGroup: g.AvailabilityGroup,
		Topology: topologyOf(g), Labels: labels, Taints: append(taints, g.Taints...),
	}
}

// DedicatedLabel is true on the dedicated servers of a cluster that controlctl manages. Hetzner's charts know it.
const DedicatedLabel = "instance.hetzner.cloud/is-root-server"

// DedicatedName returns the name of the node on a dedicated server.
func DedicatedName(cluster string, server int64) string {
	return fmt.Sprintf("bm-%s-%d", cluster, server)
}

func (b *builder) placeMetal(g config.Group) {
	for _, server := range g.Servers {
		n := newNode(g)
		n.Name, n.Server, n.Domain = DedicatedName(b.cluster.Name, server), server, Unknown
		if b.cluster.Kubernetes.ManagedBy == config.ByControlctl {
			n.Labels[DedicatedLabel] = "true"
		}
		dc := b.facts.DataCenters[server]
		if i := slices.IndexFunc(b.facts.Existing, func(e Existing) bool { return e.Name == n.Name }); i >= 0 {
			n.Exists, dc = b.cluster.ClusterAPI == nil, cmp.Or(dc, b.facts.Existing[i].Domain)
		}
		if dc := strings.ToUpper(strings.TrimSpace(dc)); dc != "" && !strings.EqualFold(dc, Unknown) {
			n.Domain = dc
			n.Location, _, _ = strings.Cut(strings.ToLower(dc), "-")
		}
		b.Nodes = append(b.Nodes, n)
	}
}

func (b *builder) placeCloud(g config.Group) {
	existing, locations, in := b.existing[g.Name], b.locations(g), map[string]int{}
	nodes := make([]Node, g.Count)
	for i := range nodes {
		n := newNode(g)
		if i < len(existing) {
			e := existing[i]
			n.Name, n.Domain, n.Location, n.Slot, n.Exists = e.Name, cmp.Or(e.Domain, NoDomain), e.Location, e.Slot, true
			if want := b.ownDomain(g); want != "" && n.Domain != want {
				b.warn("server %s is not in %s, which it can join only when it is created; replace it to have it spread", n.Name, want)
			}
		} else {
			n.Name, n.Domain = b.freeName(n.Role), b.freeDomain(g)
			if len(locations) > 0 {
				n.Location = slices.MinFunc(locations, func(x, y string) int { return in[x] - in[y] })
			}
			if ordinal := b.members[n.Domain]; b.FaultDomains > 0 && n.Domain != NoDomain {
				n.Slot = &Slot{FaultDomain: ordinal % b.FaultDomains, UpdateDomain: ordinal % UpdateDomains}
			}
			b.members[n.Domain]++
		}
		in[n.Location]++
		if n.Location != "" {
			n.Labels[config.ZoneLabel] = n.Location
		}
		n.Index = Index(n.Name)
		nodes[i] = n
	}
	// A server that replaces a deleted one takes its number, and so its address.
	slices.SortFunc(nodes, func(x, y Node) int { return x.Index - y.Index })
	for i, address := range g.Addresses {
		nodes[i].Address = address.Addr
	}
	b.Nodes = append(b.Nodes, nodes...)
}

func (b *builder) freeName(role Role) string {
	for {
		name := fmt.Sprintf("%s-%s-%d", b.cluster.Name, role, b.next[role])
		b.next[role]++
		if !b.taken[name] {
			return name
		}
	}
}

// ownDomain returns the one domain that all of g must be in, or "" where any will do.
func (b *builder) ownDomain(g config.Group) string {
	switch c := b.cluster; {
	case g.AvailabilityGroup != "":
		return c.Name + "-" + g.AvailabilityGroup
	case !g.IsControlPlane():
		return ""
	case !c.Cloud.SpreadsAll || c.ClusterAPI != nil: // CAPH, too, puts the cluster's name ahead of another
		return c.Name + "-" + g.Name
	default:
		return c.Name
	}
}

func (b *builder) freeDomain(g config.Group) string {
	c := b.cluster
	if own := b.ownDomain(g); own != "" || !c.Cloud.SpreadsAll {
		return cmp.Or(own, NoDomain)
	}
	for i := 1; ; i++ {
		name, room := fmt.Sprintf("%s-%d", c.Name, i), c.Cloud.DomainSize
		if c.ClusterAPI != nil {
			// A template names its placement group, so one group's growth must not shift another's.
			// The last place is for a rollout's surge.
			name, room = fmt.Sprintf("%s-%s-%d", c.Name, g.Name, i), c.Cloud.DomainSize-1
		} else if i == 1 {
			name = c.Name
		}
		if b.members[name] < room {
			return name
		}
	}
}
