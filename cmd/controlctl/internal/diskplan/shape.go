package diskplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// Disks that are sold as one size differ by up to 2.4%.
const sizeTolerancePercent = 5

// diskShape is a disk without its name or identity.
type diskShape struct {
	kind  disks.Type
	bytes int64
	roles string
}

func (s diskShape) String() string {
	return fmt.Sprintf("%s %s (%s)", s.kind, disks.FormatSize(s.bytes), s.roles)
}

func (s diskShape) like(o diskShape) bool {
	return s.kind == o.kind && s.roles == o.roles && 100*(max(s.bytes, o.bytes)-min(s.bytes, o.bytes)) <= sizeTolerancePercent*s.bytes
}

// Roles says what a disk is for, as in "OS+ZFS".
func Roles(d planner.Disk) string {
	var roles []string
	if d.OSBytes > 0 {
		roles = append(roles, "OS")
	}
	for _, p := range d.Partitions {
		roles = append(roles, planner.RoleName(p.Role))
	}
	return cmp.Or(strings.Join(roles, "+"), "unused")
}

func (h *Host) shape() []diskShape {
	var shape []diskShape
	for _, d := range h.Plan.Disks {
		shape = append(shape, diskShape{d.Type, d.SizeBytes, Roles(d)})
	}
	slices.SortFunc(shape, func(a, b diskShape) int {
		return cmp.Or(cmp.Compare(a.roles, b.roles), cmp.Compare(a.kind, b.kind), cmp.Compare(a.bytes, b.bytes))
	})
	return shape
}

// without describes the disks of a that have no like in b.
func without(a, b []diskShape) string {
	b = slices.Clone(b)
	var kinds []string
	counts := map[string]int{}
	for _, s := range a {
		if i := slices.IndexFunc(b, s.like); i >= 0 {
			b = slices.Delete(b, i, i+1)
			continue
		}
		if counts[s.String()] == 0 {
			kinds = append(kinds, s.String())
		}
		counts[s.String()]++
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d × %s", counts[kind], kind)
	}
	return cmp.Or(strings.Join(kinds, " and "), "nothing")
}

// checkShapes compares each host with the commonest shape of the group.
func (g Group) checkShapes() {
	var kinds [][]*Host
	var shapes [][]diskShape
	for _, h := range g.Hosts {
		if len(h.Plan.Refusals) > 0 || len(h.Plan.Disks) == 0 { // it has no shape to speak of
			continue
		}
		shape := h.shape()
		i := slices.IndexFunc(shapes, func(other []diskShape) bool { return slices.EqualFunc(shape, other, diskShape.like) })
		if i < 0 {
			i, kinds, shapes = len(kinds), append(kinds, nil), append(shapes, shape)
		}
		kinds[i] = append(kinds[i], h)
	}
	if len(kinds) < 2 {
		return
	}
	usual := slices.MaxFunc(kinds, func(a, b []*Host) int { return len(a) - len(b) })[0]
	for _, hosts := range kinds {
		for _, h := range hosts {
			if hosts[0] != usual {
				h.differsFrom(usual, g.Name)
			}
		}
	}
}

func (h *Host) differsFrom(usual *Host, group string) {
	difference := fmt.Sprintf("it is not like the rest of group %s: it has %s where server %d has %s",
		group, without(h.shape(), usual.shape()), usual.Server, without(usual.shape(), h.shape()))
	// A host in service may have lost a disk, and fits as long as the group's templates do.
	if (h.HasData() || h.Source.Claimed) && len(h.Plan.OSDisks) == len(usual.Plan.OSDisks) && h.PoolOnNVMe() == usual.PoolOnNVMe() {
		h.Warnings = append(h.Warnings, difference)
		return
	}
	h.stop(fault.Refusef("%s", difference).Hintf("give it a group of its own, or leave extra disks out with storage.hosts[].exclude"))
}
