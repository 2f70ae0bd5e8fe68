package objects

import (
	"slices"
	"strings"
	"time"
)

// chooseSurplus picks the machines that a lower count takes from others, which are oldest first.
func (c *Change) chooseSurplus(others []*Machine, regions []string) {
	if !c.Shrinks() {
		return
	}
	left := slices.Clone(others)
	for len(left) > c.Next.Replicas {
		inDomain := countByDomain(left)
		// Each item outweighs all those after it, and the newest goes among equals.
		rank := func(m *Machine) []int {
			return []int{
				score(m.BareMetal() && m.Host == nil), score(slices.Contains(c.Replaced, m)), score(m.Marked()),
				score(!m.Healthy()), score(misplaced(m, regions)), inDomain[m.FailureDomain], slices.Index(left, m),
			}
		}
		chosen := slices.MaxFunc(left, func(a, b *Machine) int { return slices.Compare(rank(a), rank(b)) })
		isChosen := func(m *Machine) bool { return m == chosen }
		c.Surplus = append(c.Surplus, chosen)
		left, c.Replaced = slices.DeleteFunc(left, isChosen), slices.DeleteFunc(c.Replaced, isChosen)
	}
}

// spread has masters replaced until they are evenly spread over regions. Cluster API moves none by itself, and the
// only way to have it add a master before it removes one outdates all that are older than some time.
func (c *Change) spread(others []*Machine, regions []string) {
	staying := slices.DeleteFunc(slices.Clone(others), func(m *Machine) bool {
		return slices.Contains(c.Replaced, m) || slices.Contains(c.Surplus, m)
	})
	for len(staying) > 0 && !canSpread(staying, c.Next.Replicas, regions) {
		c.RolloutAfter = staying[0].Created.Add(time.Second)
		for len(staying) > 0 && staying[0].Created.Before(c.RolloutAfter) {
			c.Replaced, staying = append(c.Replaced, staying[0]), staying[1:]
		}
	}
	if !c.RolloutAfter.IsZero() {
		c.Reasons = append(c.Reasons, "masters move to "+strings.Join(regions, " and "))
	}
}

// canSpread reports whether adding masters to the emptiest regions leaves no two regions more than one apart.
func canSpread(masters []*Machine, replicas int, regions []string) bool {
	if len(regions) == 0 || slices.ContainsFunc(masters, func(m *Machine) bool { return m.FailureDomain == "" }) {
		return true
	}
	if slices.ContainsFunc(masters, func(m *Machine) bool { return misplaced(m, regions) }) {
		return false
	}
	inDomain := countByDomain(masters)
	var counts []int
	for _, region := range regions {
		counts = append(counts, inDomain[region])
	}
	for range replicas - len(masters) {
		counts[slices.Index(counts, slices.Min(counts))]++
	}
	return slices.Max(counts)-slices.Min(counts) <= 1
}

func misplaced(m *Machine, regions []string) bool {
	return len(regions) > 0 && !slices.Contains(regions, m.FailureDomain)
}

func countByDomain(machines []*Machine) map[string]int {
	counts := map[string]int{}
	for _, m := range machines {
		counts[m.FailureDomain]++
	}
	return counts
}

func score(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
