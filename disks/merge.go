package disks

import (
	"cmp"
	"slices"
	"strings"
)

// Merged returns m with all paths to one disk as one disk, and everything in a fixed order.
func (m Machine) Merged() Machine {
	sorted := slices.Clone(m.Disks)
	slices.SortFunc(sorted, func(a, b Disk) int {
		return cmp.Or(
			cmp.Compare(FoldID(a.ID()), FoldID(b.ID())), cmp.Compare(FoldID(a.Serial), FoldID(b.Serial)),
			cmp.Compare(a.SizeBytes, b.SizeBytes), cmp.Compare(a.pathRank(), b.pathRank()), cmp.Compare(a.Name, b.Name))
	})
	m.Disks = make([]Disk, 0, len(sorted))
	for _, d := range sorted {
		if n := len(m.Disks); n > 0 && m.Disks[n-1].sameAs(d) {
			first := &m.Disks[n-1]
			first.OtherNames = slices.Concat(first.OtherNames, []string{d.Name}, d.OtherNames)
			first.Root = first.Root || d.Root
			first.Use = first.With(d.Use)
			continue
		}
		m.Disks = append(m.Disks, d)
	}
	m.Skipped = append([]Skipped{}, m.Skipped...)
	slices.SortStableFunc(m.Skipped, func(a, b Skipped) int { return strings.Compare(a.Name, b.Name) })
	return m
}

func (d Disk) sameAs(o Disk) bool {
	return SameID(d.ID(), o.ID()) && FoldID(d.Serial) == FoldID(o.Serial) && d.SizeBytes == o.SizeBytes
}

// pathRank puts first the path that tells the most: the one in use, then one that can be read.
func (d Disk) pathRank() int {
	switch {
	case d.Root || slices.ContainsFunc(d.Partitions, func(p Partition) bool { return p.InUse() }):
		return 0
	case d.Unreadable == "":
		return 1
	}
	return 2
}

// With returns the uses of both, each once.
func (u Use) With(o Use) Use {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Use{Holders: union(u.Holders, o.Holders), Mounts: union(u.Mounts, o.Mounts)}
}

// Describe says how a device is in use.
func (u Use) Describe() string {
	var parts []string
	if len(u.Holders) > 0 {
		parts = append(parts, "held by "+strings.Join(u.Holders, ", "))
	}
	if len(u.Mounts) > 0 {
		parts = append(parts, "mounted at "+strings.Join(u.Mounts, ", "))
	}
	return strings.Join(parts, " and ")
}
