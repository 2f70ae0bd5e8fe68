package scan

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// Sparse is a disk that can tell where its holes end. It returns [io.EOF] where only a hole follows.
type Sparse interface {
	io.ReaderAt
	NextData(offset int64) (int64, error)
}

// Volume is ZFS or BlueStore data that a search has found.
type Volume struct {
	disks.Extent
	Label disks.Signature `json:"label"`
}

// Search looks for ZFS and BlueStore volumes outside the partitions of d. It first tries the places
// where storagectl and kubeaid-storagectl begin a partition; then, unless quick, every MiB that is left.
// progress receives the offset before each read.
func Search(ctx context.Context, d disks.Disk, r Sparse, quick bool, progress func(offset int64, thorough bool)) ([]Volume, error) {
	s := search{disk: d, r: r}
	for _, p := range d.Partitions {
		if !p.IsExtended() {
			s.taken = append(s.taken, p.Extent)
		}
	}
	for _, thorough := range []bool{false, true} {
		for at := disks.MiB; at < d.SizeBytes && (!thorough || !quick); {
			if err := context.Cause(ctx); err != nil {
				return nil, err
			}
			progress(at, thorough)
			next, err := s.step(at, thorough)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			at = next
		}
	}
	slices.SortFunc(s.found, func(a, b Volume) int { return cmp.Compare(a.StartBytes, b.StartBytes) })
	return s.found, nil
}

type search struct {
	disk  disks.Disk
	r     Sparse
	taken []disks.Extent
	found []Volume
}

func ceilMiB(offset int64) int64 { return (offset + disks.MiB - 1) / disks.MiB * disks.MiB }

// likely is true just after a whole GiB, with or without installimage's 1.5 GiB, and after any volume.
func (s *search) likely(at int64) bool {
	mib := at % disks.GiB / disks.MiB
	return mib <= 6 || mib >= 514 && mib <= 516 ||
		slices.ContainsFunc(s.taken, func(e disks.Extent) bool { return at >= e.End() && at-e.End() < 3*disks.MiB })
}

// step looks at one MiB, and returns the next one that is worth a look.
func (s *search) step(at int64, thorough bool) (int64, error) {
	if i := slices.IndexFunc(s.taken, func(e disks.Extent) bool { return e.Contains(at) }); i >= 0 {
		return ceilMiB(s.taken[i].End()), nil
	}
	if !thorough && !s.likely(at) {
		return at + disks.MiB, nil
	}
	if data, err := s.r.NextData(at); err != nil || data >= at+disks.MiB {
		return data / disks.MiB * disks.MiB, err
	}
	labels, err := labelsAt(s.r, s.disk.SizeBytes, []int64{at}, []int64{at})
	for _, label := range labels {
		e := label.Volume(s.disk.SizeBytes)
		if label.Kind == disks.ZFS {
			e.SizeBytes = ceilMiB(e.SizeBytes) // ZFS rounds a device's size down
			e.SizeBytes = min(e.SizeBytes, max(label.SizeBytes, s.disk.SizeBytes-e.StartBytes-disks.MiB))
		}
		fits := e.SizeBytes > 0 && e.StartBytes >= disks.MiB && e.End() <= s.disk.SizeBytes && e.SizeBytes%s.disk.SectorSize == 0
		if fits && !slices.ContainsFunc(s.taken, func(o disks.Extent) bool { return o.Overlap(e) > 0 }) {
			s.found, s.taken = append(s.found, Volume{Extent: e, Label: label}), append(s.taken, e)
		}
	}
	return at + disks.MiB, err
}
