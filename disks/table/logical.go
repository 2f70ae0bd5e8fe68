package table

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// logical is a new logical partition and the sector of its EBR.
type logical struct {
	disks.Partition
	lba int64
}

// placeLogicals finds free sectors for the EBRs. Logical partitions are numbered by their place in the
// chain, so a number that is skipped gets a placeholder.
func (t *Table) placeLogicals(existing, wanted []disks.Partition) ([]logical, error) {
	free := gaps{sector: t.sector, used: []disks.Extent{disks.Between(0, disks.MiB)}}
	next := mbrSlotCount + 1
	for _, p := range slices.Concat(existing, wanted) {
		if !p.IsExtended() {
			free.used = append(free.used, p.Extent)
		} else {
			free.used = append(free.used, disks.Between(0, p.StartBytes))
		}
	}
	for _, p := range existing {
		next = max(next, p.Number+1)
	}
	for _, e := range t.chain {
		free.used = append(free.used, disks.Extent{StartBytes: e.lba * t.sector, SizeBytes: t.sector})
	}
	var links []logical
	for _, p := range wanted {
		if p.Number < next {
			return nil, fmt.Errorf("logical partition %d cannot be placed before partition %d", p.Number, next-1)
		}
		for ; next < p.Number; next++ {
			links = append(links, logical{Partition: disks.Partition{Number: next, Extent: free.placeholder(p.StartBytes)}})
		}
		links, next = append(links, logical{Partition: p}), next+1
	}
	for i := range links {
		offset, ok := free.takeEBR(links[i].StartBytes, links[:i])
		if i == 0 && len(t.chain) > 0 && !t.chain[len(t.chain)-1].used {
			offset, ok = t.chain[len(t.chain)-1].lba*t.sector, true
		}
		if !ok || links[i].SizeBytes == 0 {
			return nil, fmt.Errorf("there is no free sector before logical partition %d", links[i].Number)
		}
		links[i].lba = offset / t.sector
	}
	return links, nil
}

// gaps hands out the free space before partitions.
type gaps struct {
	sector int64
	used   []disks.Extent
}

// before returns the free bytes that end at offset.
func (g *gaps) before(offset int64) int64 {
	room := offset
	for _, e := range g.used {
		if e.StartBytes < offset {
			room = min(room, max(offset-e.End(), 0))
		}
	}
	return room
}

// placeholder takes 1 MiB before offset with 1 MiB free on each side, or less where room is short.
func (g *gaps) placeholder(offset int64) disks.Extent {
	room := g.before(offset)
	unit := min(disks.MiB, room/3/g.sector*g.sector)
	e := disks.Extent{StartBytes: offset - 2*unit, SizeBytes: unit}
	if room >= 2*disks.MiB && unit < disks.MiB {
		e = disks.Extent{StartBytes: offset - disks.MiB, SizeBytes: max(disks.KiB, g.sector)}
	}
	g.used = append(g.used, e)
	return e
}

// takeEBR takes a sector for the EBR of the partition at offset: 1 MiB before it, as fdisk does. Where
// its neighbour leaves no gap, the EBR goes after an earlier one, since it need only precede its partition.
func (g *gaps) takeEBR(offset int64, earlier []logical) (int64, bool) {
	room := min(g.before(offset), disks.MiB)
	for i := 0; room == 0 && i < len(earlier); i++ {
		offset = earlier[i].StartBytes
		room = g.before(offset)
	}
	g.used = append(g.used, disks.Extent{StartBytes: offset - room, SizeBytes: g.sector})
	return offset - room, room > 0
}
