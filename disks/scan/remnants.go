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
// erased. kubeaid-storagectl's begin after four or five fillers.
func FirstMiBs(r io.ReaderAt, diskBytes int64) ([]disks.Signature, error) {
	const mib = disks.MiB
	return labelsAt(r, diskBytes, []int64{mib, 5 * mib}, []int64{mib, 6 * mib})
}

// BehindAnyOS returns both [LegacyLabels] and [OwnLabels].
func BehindAnyOS(ctx context.Context, d disks.Disk, r io.ReaderAt) ([]disks.Signature, error) {
	legacy, err := LegacyLabels(ctx, d, r)
	if err != nil {
		return nil, err
	}
	own, err := OwnLabels(ctx, d, r)
	return append(legacy, own...), err
}

// LegacyLabels returns the labels at each place where kubeaid-storagectl would have started a partition after an OS
// of 1 to 1,024 whole GiB. It reads seven sectors for each size.
func LegacyLabels(ctx context.Context, d disks.Disk, r io.ReaderAt) ([]disks.Signature, error) {
	const mib, label = disks.MiB, 256 * disks.KiB
	return afterEachOS(ctx, d, r, func(osBytes int64) ([]disks.Signature, error) {
		at := legacyHead + osBytes
		// A pool may also end here, with its first labels overwritten by a larger OS.
		last, err := labelsAt(r, d.SizeBytes, []int64{at - label, at + mib - label}, nil)
		if err != nil {
			return nil, err
		}
		// A last label is of no use unless it says where its device started.
		last = slices.DeleteFunc(last, func(s disks.Signature) bool { return s.StartBytes == s.OffsetBytes })
		first, err := labelsAt(r, d.SizeBytes, []int64{at, at + mib}, []int64{at, at + mib, at + 2*mib})
		return append(last, first...), err
	})
}

// OwnLabels is [LegacyLabels] for the places that storagectl uses. It reads three sectors for each size.
func OwnLabels(ctx context.Context, d disks.Disk, r io.ReaderAt) ([]disks.Signature, error) {
	return afterEachOS(ctx, d, r, func(osBytes int64) ([]disks.Signature, error) {
		at := osBytes + 2*disks.GiB
		return labelsAt(r, d.SizeBytes, []int64{at}, []int64{at, at + disks.MiB})
	})
}

func afterEachOS(
	ctx context.Context, d disks.Disk, r io.ReaderAt, read func(osBytes int64) ([]disks.Signature, error),
) ([]disks.Signature, error) {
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
				found[gib], err = read(gib * disks.GiB)
				err = cmp.Or(err, context.Cause(ctx))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	labels := slices.Concat(found...)
	var afterPools []int64 // an OSD there may lie beyond the search
	for _, s := range labels {
		if end := s.StartBytes + s.SizeBytes; s.Kind == disks.ZFS && !slices.Contains(afterPools, end) {
			afterPools = append(afterPools, end, end+disks.MiB)
		}
	}
	osds, err := labelsAt(r, d.SizeBytes, nil, afterPools)
	return append(labels, osds...), err
}

// legacyHead is installimage's own partitions on MBR, and one filler.
const legacyHead = 1538 * disks.MiB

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
