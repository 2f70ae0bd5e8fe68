package scan

import (
	"cmp"
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/signature"
)

// Extents returns the signatures that partitions at these places would show.
func Extents(r io.ReaderAt, extents ...disks.Extent) ([]disks.Signature, error) {
	var found []disks.Signature
	for _, e := range extents {
		signatures, err := signature.Probe(r, e)
		if err != nil {
			return nil, err
		}
		found = append(found, signatures...)
	}
	return found, nil
}

// labelsAt returns the ZFS and BlueStore labels at these offsets.
func labelsAt(r io.ReaderAt, diskBytes int64, zfs, blueStore []int64) ([]disks.Signature, error) {
	var found []disks.Signature
	for i, offset := range slices.Concat(zfs, blueStore) {
		at := signature.ZFSAt
		if i >= len(zfs) {
			at = signature.BlueStoreAt
		}
		labels, err := at(r, diskBytes, offset)
		if err != nil {
			return nil, err
		}
		found = append(found, labels...)
	}
	return found, nil
}

// FirstMiBs returns the labels where a data disk's first partition may have begun before its table was
// erased. kubeaid-storagectl's begin behind four or five fillers.
func FirstMiBs(r io.ReaderAt, diskBytes int64) ([]disks.Signature, error) {
	const mib = disks.MiB
	return labelsAt(r, diskBytes, []int64{mib, 5 * mib}, []int64{mib, 6 * mib})
}

// BehindAnyOS returns the labels at each place where kubeaid-storagectl or storagectl would have begun a
// partition behind an OS of 1 to 1,024 whole GiB. It reads ten sectors for each size.
func BehindAnyOS(ctx context.Context, d disks.Disk, r io.ReaderAt) ([]disks.Signature, error) {
	const largestOS = 1024
	readers := int64(1)
	if d.Type == disks.HDD {
		readers = 8 // lets it order its seeks
	}
	found := make([][]disks.Signature, largestOS+1)
	group, ctx := errgroup.WithContext(ctx)
	for reader := range readers {
		group.Go(func() (err error) {
			for gib := 1 + reader; gib <= largestOS && legacyHead+gib*disks.GiB < d.SizeBytes && err == nil; gib += readers {
				found[gib], err = behindOS(r, d.SizeBytes, gib)
				err = cmp.Or(err, context.Cause(ctx))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	labels := slices.Concat(found...)
	var behindPools []int64 // an OSD there may lie beyond the search
	for _, s := range labels {
		if end := s.StartBytes + s.SizeBytes; s.Kind == disks.ZFS && !slices.Contains(behindPools, end) {
			behindPools = append(behindPools, end, end+disks.MiB)
		}
	}
	osds, err := labelsAt(r, d.SizeBytes, nil, behindPools)
	return append(labels, osds...), err
}

// legacyHead is installimage's own partitions on MBR, and one filler.
const legacyHead = 1538 * disks.MiB

// behindOS also looks for a pool that ends at this place, since a larger OS may have taken its first labels.
func behindOS(r io.ReaderAt, diskBytes, osGiB int64) ([]disks.Signature, error) {
	const mib, label = disks.MiB, 256 * disks.KiB
	at, ours := legacyHead+osGiB*disks.GiB, (osGiB+2)*disks.GiB
	last, err := labelsAt(r, diskBytes, []int64{at - label, at + mib - label}, nil)
	if err != nil {
		return nil, err
	}
	// A last label that does not tell where its device began is of no use.
	last = slices.DeleteFunc(last, func(s disks.Signature) bool { return s.StartBytes == s.OffsetBytes })
	first, err := labelsAt(r, diskBytes, []int64{at, at + mib, ours}, []int64{at, at + mib, at + 2*mib, ours, ours + mib})
	return append(last, first...), err
}

// WithRemnants returns d with the signatures added to its remnants, each once and in order.
func WithRemnants(d disks.Disk, signatures []disks.Signature) disks.Disk {
	all := slices.Concat(d.Remnants, signatures)
	order := func(a, b disks.Signature) int {
		return cmp.Or(cmp.Compare(a.OffsetBytes, b.OffsetBytes), cmp.Compare(a.Kind, b.Kind))
	}
	slices.SortStableFunc(all, order)
	d.Remnants = slices.CompactFunc(all, func(a, b disks.Signature) bool { return order(a, b) == 0 })
	return d
}
