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

// pair returns the first two ranked disks of one type, else the first two, else what there is.
func pair(ranked []*disk) []*disk {
	for i := 1; i < len(ranked); i++ {
		if ranked[i-1].Type == ranked[i].Type {
			return ranked[i-1 : i+1]
		}
	}
	return ranked[:min(len(ranked), 2)]
}

// partner returns d with the first other ranked disk of its type, else with the first other one.
func partner(d *disk, ranked []*disk) []*disk {
	others := where(ranked, func(o *disk) bool { return o != d })
	if i := slices.IndexFunc(others, func(o *disk) bool { return o.Type == d.Type }); i >= 0 {
		return []*disk{d, others[i]}
	}
	return append([]*disk{d}, others[:min(len(others), 1)]...)
}

// checkMirror refuses or warns where the chosen disks are no even pair, and returns the reason for them.
func (b *builder) checkMirror(what string, chosen []*disk, reason string, tooFew Refusal) string {
	switch {
	case len(chosen) == 0 || len(chosen) == 1 && !b.policy.NoMirror:
		tooFew.Code = NoRoom
		b.refuse(tooFew)
		return "the only disk that fits"
	case len(chosen) == 1:
		b.warnf("%s lies on one disk, and is lost with it", what)
		return "the only disk that fits (--no-mirror)"
	case chosen[0].Type != chosen[1].Type:
		b.warnf("%s mirrors an %s with an %s, and writes at the slower one's pace", what, chosen[0].Type, chosen[1].Type)
		return "a mixed pair, since no type has two disks that fit"
	}
	return reason
}

// describeRoom names the disks that have less room than is needed.
func (b *builder) describeRoom(room func(*disk) int64, need int64) string {
	var short []string
	for _, d := range b.usable() {
		if room(d) < need {
			short = append(short, fmt.Sprintf("%s is too small, with %s", d, size(max(room(d), 0))))
		}
	}
	if len(short) > 0 {
		return strings.Join(short[:min(len(short), 4)], "; ")
	}
	if len(b.usable()) == 0 {
		return "this machine has no usable disk"
	}
	return "only one disk is there for it"
}
