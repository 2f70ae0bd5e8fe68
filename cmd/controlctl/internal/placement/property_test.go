package placement_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

func TestMain(m *testing.M) {
	// A flag on the command line comes later, and wins.
	if err := flag.Set("rapid.seed", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

type group struct {
	name, availability string
	count              int
	locations          []string
}

// shape is a cluster file that can grow.
type shape struct {
	provider string
	masters  int
	groups   []group
}

func (s shape) String() string {
	text := fmt.Sprintf("%scontrolPlane: {count: %d, serverType: a}\nworkers:\n", s.provider, s.masters)
	for _, g := range s.groups {
		text += fmt.Sprintf("  - {name: %s, count: %d, serverType: a, availabilityGroup: %q", g.name, g.count, g.availability)
		if s.provider != azure {
			text += ", locations: [" + strings.Join(g.locations, ", ") + "]"
		}
		text += "}\n"
	}
	return text
}

// grow adds a group anywhere in the file, or nodes to one. Availability groups stay within their limit.
func (s *shape) grow(t *rapid.T) {
	i := rapid.IntRange(0, len(s.groups)).Draw(t, "group")
	if i == len(s.groups) || rapid.Bool().Draw(t, "new") {
		s.groups = slices.Insert(s.groups, i, group{
			name:         fmt.Sprint("g", len(s.groups)),
			availability: rapid.SampledFrom([]string{"", "", "a", "b"}).Draw(t, "availability"),
			locations:    rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"fsn1", "nbg1", "hel1"}), 1, 3, rapid.ID).Draw(t, "locations"),
		})
	}
	room := 10
	for _, g := range s.groups {
		if g.availability != "" && g.availability == s.groups[i].availability {
			room -= g.count
		}
	}
	s.groups[i].count += rapid.IntRange(0, room).Draw(t, "more")
}

func TestGrowthSpreadsAndMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := shape{provider: rapid.SampledFrom([]string{hcloud, azure}).Draw(t, "provider"), masters: rapid.IntRange(1, 7).Draw(t, "masters")}
		before := build(t, s.String(), placement.Facts{})
		for range 8 {
			s.grow(t)
			facts := before.Facts()
			facts.Existing = rapid.Permutation(facts.Existing).Draw(t, "as listed")
			after := build(t, s.String(), facts)
			checkSpread(t, s, after)
			for _, old := range before.Nodes {
				old.Exists = true
				if !slices.ContainsFunc(after.Nodes, func(n placement.Node) bool { return n.Name == old.Name && describe(n) == describe(old) }) {
					t.Fatalf("%s has moved or changed", describe(old))
				}
			}
			before = after
		}
	})
}

func describe(n placement.Node) string {
	return fmt.Sprint(n.Name, n.Group, n.Domain, n.Location, n.Slot, n.Labels, n.Exists)
}

func checkSpread(t *rapid.T, s shape, layout *placement.Layout) {
	members, homes, indexes := map[string]int{}, map[string]string{}, map[placement.Role][]int{}
	for _, n := range layout.Nodes {
		indexes[n.Role] = append(indexes[n.Role], n.Index)
		if members[n.Domain]++; s.provider != azure && members[n.Domain] > 10 {
			t.Fatalf("placement group %s overflows", n.Domain)
		}
		apart := n.AvailabilityGroup
		if n.Role == placement.Master {
			apart = "masters"
		}
		if home, seen := homes[apart]; apart != "" && (seen && home != n.Domain || n.Domain == placement.NoDomain) {
			t.Fatalf("%s are in %s and %s, and only one domain keeps them apart", apart, home, n.Domain)
		}
		homes[apart] = n.Domain
	}
	for role, got := range indexes {
		if slices.Sort(got); got[len(got)-1] != len(got)-1 || len(slices.Compact(got)) != len(got) {
			t.Fatalf("%s numbers %v have a gap or a double", role, got)
		}
	}
	checkEven(t, s, layout)
}

func checkEven(t *rapid.T, s shape, layout *placement.Layout) {
	faults := map[string][]int{}
	for _, n := range layout.Nodes {
		if n.Slot != nil {
			if faults[n.Domain] == nil {
				faults[n.Domain] = make([]int, layout.FaultDomains)
			}
			faults[n.Domain][n.FaultDomain]++
		}
	}
	even := slices.Collect(maps.Values(faults))
	for _, g := range s.groups {
		nodes, counts := layout.Group(g.name), make([]int, len(g.locations))
		if len(nodes) != g.count {
			t.Fatalf("group %s has %d nodes, want %d", g.name, len(nodes), g.count)
		}
		for _, n := range nodes {
			if s.provider != azure {
				counts[slices.Index(g.locations, n.Location)]++
			}
		}
		even = append(even, counts)
	}
	for _, counts := range even {
		if slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("uneven spread %v", counts)
		}
	}
}

// Under Cluster API a moved node is a changed template, so growth must be safe with nothing remembered.
func TestGrowthUnderClusterAPINeedsNoState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := shape{provider: hcloud + "clusterAPI: {}\n", masters: 3}
		places := map[string][]string{}
		for range 8 {
			s.grow(t)
			layout := build(t, s.String(), placement.Facts{})
			checkSpread(t, s, layout)
			for _, g := range s.groups {
				now := []string{}
				for _, n := range layout.Group(g.name) {
					now = append(now, n.Domain+" "+n.Location)
				}
				if old := places[g.name]; !slices.Equal(old, now[:len(old)]) {
					t.Fatalf("group %s: %s", g.name, cmp.Diff(old, now))
				}
				places[g.name] = now
			}
		}
	})
}
