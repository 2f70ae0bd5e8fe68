package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

// fastNICMbps is the speed of one link from which Ceph can use the fastest disks.
const fastNICMbps = 5000

func speedRank(t disks.Type) int {
	return slices.Index([]disks.Type{disks.HDD, disks.SSD, disks.NVMe}, t)
}

// ranked orders candidates by type, then OS disks first, then by size. They come in order of ID.
func ranked(candidates []*disk, prefer Speed) []*disk {
	direction := 1
	if prefer == Fastest {
		direction = -1
	}
	notOS := func(d *disk) int {
		if d.os {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(candidates, func(a, b *disk) int {
		return cmp.Or(direction*(speedRank(a.Type)-speedRank(b.Type)), notOS(a)-notOS(b), cmp.Compare(a.SizeBytes, b.SizeBytes))
	})
	return candidates
}

// sameDrive reports whether d and o fail together, as two NVMe namespaces of one drive do. Azure's disks
// all have their controller's serial.
func (d *disk) sameDrive(o *disk) bool {
	return d == o || d.LUN == nil && disks.SameID(d.Serial, o.Serial) && strings.EqualFold(d.Model, o.Model)
}

// pair returns the first two ranked disks of one type, else the first two, else what there is. The two
// are never on one drive.
func pair(ranked []*disk) []*disk {
	for _, d := range ranked {
		if two := partner(d, ranked); len(two) == 2 && two[1].Type == d.Type {
			return two
		}
	}
	if len(ranked) == 0 {
		return nil
	}
	return partner(ranked[0], ranked)
}

// partner returns d with the first ranked disk of its type on another drive, else with the first of any type.
func partner(d *disk, ranked []*disk) []*disk {
	others := where(ranked, func(o *disk) bool { return !d.sameDrive(o) })
	if i := slices.IndexFunc(others, func(o *disk) bool { return o.Type == d.Type }); i >= 0 {
		return []*disk{d, others[i]}
	}
	return append([]*disk{d}, others[:min(len(others), 1)]...)
}

// checkOneDrive refuses or warns if both halves of an existing or pinned mirror are on one drive.
func (b *builder) checkOneDrive(what string, halves []*disk) {
	if len(halves) < 2 || slices.ContainsFunc(halves, func(d *disk) bool { return !d.sameDrive(halves[0]) }) {
		return
	}
	message := fmt.Sprintf("%s is mirrored within one drive, and is lost with it: %s", what, describeOneDrive(halves[0], halves[1]))
	if b.policy.NoMirror || b.hasLayout() {
		b.warnf("%s", message)
		return
	}
	b.refusePlan(NoRoom, message, "put it on two drives, or pass --no-mirror to accept a single one")
}

func describeOneDrive(a, b *disk) string {
	return fmt.Sprintf("%s and %s are parts of one drive, with the serial %s", a, b, a.Serial)
}

// checkMirror refuses or warns if the chosen disks are not a pair of one type, and returns the reason for them.
func (b *builder) checkMirror(what string, chosen []*disk, reason string, tooFew Refusal) string {
	switch {
	case len(chosen) == 0 || len(chosen) == 1 && !b.policy.NoMirror:
		tooFew.Code = NoRoom
		b.refuse(tooFew)
		return "the only disk that fits"
	case len(chosen) == 1:
		b.warnf("%s is on a single disk, and is lost if that disk fails", what)
		return "the only disk that fits (--no-mirror)"
	case chosen[0].Type != chosen[1].Type:
		b.warnf("%s mirrors an %s with an %s, and writes at the speed of the slower one", what, chosen[0].Type, chosen[1].Type)
		return "a mixed pair, since no type has two disks that fit"
	}
	return reason
}

// describeRoom names the disks that have less room than is needed.
func (b *builder) describeRoom(room func(*disk) int64, need int64) string {
	var short []string
	var fits *disk
	for _, d := range b.usable() {
		switch {
		case room(d) < need:
			short = append(short, fmt.Sprintf("%s is too small, with %s", d, size(max(room(d), 0))))
		case fits == nil:
			fits = d
		case d.sameDrive(fits):
			short = append(short, describeOneDrive(fits, d))
		}
	}
	if len(short) > 0 {
		return strings.Join(short[:min(len(short), 4)], "; ")
	}
	if len(b.usable()) == 0 {
		return "this machine has no usable disk"
	}
	return "only one disk is available"
}
