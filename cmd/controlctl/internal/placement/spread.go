package placement

import (
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// checkSpread refuses the domains that overflow, and warns where nodes that should be apart are not.
func (b *builder) checkSpread() {
	checked := map[string]bool{"": true}
	for _, g := range b.cluster.Groups() {
		if domain := b.ownDomain(g); !g.BareMetal() && !checked[domain] {
			checked[domain] = true
			b.checkRoom(g, domain)
		}
	}
	if n, most := len(b.CloudDomains()), b.cluster.Cloud.MaxDomains; most > 0 && n > most {
		b.refuse("workers", fault.Refusef("the cluster needs %d placement groups, and a Hetzner project holds %d", n, most).
			Hintf("use fewer availability groups or fewer, larger servers"))
	}

	masters := b.masters()
	if len(masters)%2 == 0 {
		b.warn("%d masters survive no more failures than %d; use an odd number", len(masters), len(masters)-1)
	}
	b.warnShared(masters, "masters", func(together int) bool { return together >= max(2, fatalLoss(len(masters))) },
		"so etcd loses its quorum if that fails")
	names, groups := b.availabilityGroups()
	for _, name := range names {
		b.warnShared(groups[name], "members of availability group "+name, func(together int) bool { return together > 1 },
			"so they can fail together")
	}
}

func (b *builder) checkRoom(g config.Group, domain string) {
	who, field := "availability group "+g.AvailabilityGroup, g.Field+".availabilityGroup"
	if g.IsControlPlane() {
		who, field = "the control plane", g.Field+".count"
	}
	limit, kind := b.cluster.Cloud.DomainSize, b.cluster.Cloud.DomainTitle
	wanted := len(where(b.Nodes, func(n Node) bool {
		return n.Server == 0 && n.Role == roleOf(g) && n.AvailabilityGroup == g.AvailabilityGroup
	}))
	grows := slices.ContainsFunc(b.Nodes, func(n Node) bool { return n.Domain == domain && !n.Exists })
	switch {
	case wanted > limit:
		b.refuse(field, fault.Refusef("%s has %d servers, but %s holds at most %d, so they could not all be kept apart",
			who, wanted, kind, limit).
			Hintf("lower the count, or divide the nodes among several availability groups"))
	case b.members[domain] > limit && grows:
		b.refuse(field, fault.Refusef("%s would bring %s to %d servers, but %s holds at most %d",
			who, domain, b.members[domain], kind, limit).
			Hintf("servers are never moved: drain and delete %s in %s, then run again",
				text.Count(b.members[domain]-limit, "other server"), domain))
	case b.members[domain] == limit && b.cluster.ClusterAPI != nil:
		b.warn("%s fills its placement group, which leaves no room for the extra server of a rollout", who)
	}
}

// warnShared covers the domains that we cannot choose: data centres, and Azure's few fault domains.
func (b *builder) warnShared(nodes []Node, who string, matters func(together int) bool, consequence string) {
	if unseen := where(nodes, func(n Node) bool { return n.Domain == Unknown }); len(unseen) > 0 && len(nodes) > 1 {
		b.warn("the data centre of %d of the %d %s is unknown until bootstrap has asked Robot; they may share one",
			len(unseen), len(nodes), who)
	}
	places, in := split(nodes, func(n Node) string {
		switch {
		case n.Slot != nil:
			return "fault domain " + n.slotName(FaultDomain)
		case n.Server != 0 && n.Domain != Unknown:
			return "data centre " + n.Domain
		}
		return ""
	})
	for _, place := range places {
		if together := len(in[place]); matters(together) {
			b.warn("%d of the %d %s share %s, %s", together, len(nodes), who, place, consequence)
		}
	}
}

// fatalLoss is the fewest members whose loss leaves no majority.
func fatalLoss(members int) int { return members - members/2 }

func (l *Layout) masters() []Node { return l.Group(config.ControlPlaneName) }

func (l *Layout) availabilityGroups() ([]string, map[string][]Node) {
	return split(l.Nodes, func(n Node) string { return n.AvailabilityGroup })
}
