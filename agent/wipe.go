package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/disks/signature"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// Wipe is what wiping one disk destroys.
type Wipe struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Disk is the disk as it was, with everything that was found on it.
	Disk     disks.Disk `json:"disk"`
	Destroys []string   `json:"destroys"`
	// Stops are the mounts and holders that are stopped first.
	Stops []string `json:"stops,omitempty"`
}

// WipeOptions holds the options of [Node.Wipe].
type WipeOptions struct {
	ID string
	// Policy gives the sizes of the next layout, whose places are cleared too.
	Policy planner.Policy
	// Discard also tells the device that all its blocks are unused.
	Discard bool
	// Confirm is shown what will be destroyed. Nothing is unless it returns nil.
	Confirm func(Wipe) error
}

// Wipe removes every table, record and label from one disk. It is not a secure erase.
func (n *Node) Wipe(ctx context.Context, o WipeOptions) (Wipe, error) {
	s, err := n.begin(ctx)
	if err != nil {
		return Wipe{}, err
	}
	defer s.end(ctx)
	m, d, volumes, err := n.surveyWipe(ctx, o)
	if err != nil {
		return Wipe{}, fault.Wrap(err).Hintf(unchangedHint)
	}
	w := describeWipe(d)
	if err := o.Confirm(w); err != nil {
		return w, fault.Wrap(err).Hintf(unchangedHint)
	}
	if err := s.claim(ctx, []disks.Disk{d}); err != nil {
		return w, err
	}
	if n.isLive() {
		if err := n.release(ctx, m, d); err != nil {
			return w, fault.Refusef("%s: %w", d, err).Hintf(unchangedHint + "; stop what uses it, and run this again")
		}
	}
	if err := s.clear(ctx, s.targets[0], volumes, o.Discard); err != nil {
		return w, fault.Failf("%s: %w", d, err).Hintf(againHint)
	}
	n.notef("%s is wiped, and reads back blank", d)
	return w, nil
}

// surveyWipe returns the disk and every extent of it that is, was or will be a volume.
func (n *Node) surveyWipe(ctx context.Context, o WipeOptions) (m disks.Machine, d disks.Disk, volumes []disks.Extent, err error) {
	if m, err = n.Inventory(ctx); err != nil {
		return m, d, nil, err
	}
	if d, err = m.One(o.ID); err != nil {
		return m, d, nil, err
	}
	switch {
	case d.Root || slices.Contains(uses(d).Mounts, "/") || slices.ContainsFunc(d.Partitions, holdsRunningOS):
		return m, d, nil, fault.Refusef("%s is a disk of the running OS", d).Hintf("boot the rescue system to wipe it")
	case d.RecordState == disks.RecordNewer:
		return m, d, nil, fault.Refusef("%s: its layout record was written by a newer storagectl", d).
			Hintf("wipe it with that release")
	}
	volumes = slices.Concat(recordedExtents(distinctRecords(m), d), planner.Places(d, o.Policy))
	for _, p := range slices.Concat(d.Partitions, d.Stale) {
		if !p.IsExtended() {
			volumes = append(volumes, p.Extent)
		}
	}
	one, err := n.lookAt(ctx, disks.Machine{Disks: []disks.Disk{d}}, func(disks.Disk) look {
		return func(ctx context.Context, d disks.Disk, r io.ReaderAt) (disks.Disk, error) {
			d, err := searchOldLabels(scan.BehindAnyOS)(ctx, d, r)
			found, probeErr := scan.Extents(r, volumes...)
			return scan.WithRemnants(d, found), errors.Join(err, probeErr)
		}
	})
	d = one.Disks[0]
	for _, s := range d.Remnants {
		if e := s.Volume(d.SizeBytes); e.SizeBytes > 0 && e.End() <= d.SizeBytes {
			volumes = append(volumes, e)
		}
	}
	return m, d, volumes, err
}

// holdsRunningOS is true for /boot and the like; a rescue system may use any swap that it finds.
func holdsRunningOS(p disks.Partition) bool {
	return p.System && slices.ContainsFunc(p.Mounts, func(point string) bool { return point != disks.SwapMount })
}

func uses(d disks.Disk) disks.Use {
	use := d.Use
	for _, p := range slices.Concat(d.Partitions, d.Stale) {
		use = use.With(p.Use)
	}
	return use
}

func allSignatures(d disks.Disk) []disks.Signature {
	all := slices.Clone(d.Signatures)
	for _, p := range d.Partitions {
		all = append(all, p.Signatures...)
	}
	return append(all, d.Remnants...)
}

func describeWipe(d disks.Disk) Wipe {
	w := Wipe{APIVersion: planner.APIVersion, Kind: "Wipe", Disk: d,
		Destroys: []string{}, Stops: slices.Concat(uses(d).Mounts, uses(d).Holders)}
	add := func(when bool, what string) {
		if when && !slices.Contains(w.Destroys, what) {
			w.Destroys = append(w.Destroys, what)
		}
	}
	add(d.Unreadable != "", "the disk's contents, which cannot be read: "+d.Unreadable)
	add(d.Table != disks.NoTable, fmt.Sprintf("the partition table (%s, %d entries)", d.Table, len(d.Partitions)))
	for _, s := range allSignatures(d) {
		add(true, s.String())
	}
	if d.Record != nil && d.Record.Cluster != "" {
		add(true, fmt.Sprintf("the layout record of the cluster %q", d.Record.Cluster))
	} else {
		add(d.RecordState != "", "the layout record")
	}
	return w
}

// clear takes labels first and the record last, so that a run that is cut short still knows where to look.
func (s *session) clear(ctx context.Context, t *target, volumes []disks.Extent, discard bool) error {
	whole := disks.Extent{SizeBytes: t.SizeBytes}
	var labels []disks.Extent
	for _, remnant := range t.Remnants {
		labels = append(labels, disks.Extent{StartBytes: remnant.OffsetBytes, SizeBytes: 256 * disks.KiB})
	}
	for _, e := range volumes {
		labels = append(labels, t.metadata(e)...)
	}
	tables := t.metadata(whole)
	for _, e := range volumes { // EBRs that a re-image has unlinked
		tables = append(tables, disks.Between(e.StartBytes-3*disks.MiB, e.StartBytes))
	}
	if current, err := table.Read(t, t.SizeBytes, t.SectorSize); err == nil {
		ebrs := current.EBRs()
		slices.Reverse(ebrs) // each is found through the one before
		tables = append(ebrs, tables...)
	}
	steps := [][]disks.Extent{labels, tables, {disks.RecordArea(t.SizeBytes)}}
	for _, extents := range steps {
		if err := runWithTimeout(ctx, func(ctx context.Context) error { return t.zero(ctx, "zeros", extents) }); err != nil {
			return err
		}
	}
	if discard {
		if err := t.discard(ctx); err != nil {
			s.notef("%s was not discarded: %v", t.Disk, err)
		}
	}
	if s.isLive() {
		for _, p := range slices.Concat(t.Partitions, t.Stale) {
			if _, known := kernelExtent(t.Name, p.Number); known {
				if err := table.Unregister(t.file(), p.Number); err != nil {
					return fmt.Errorf("cannot remove partition %d from the kernel: %w", p.Number, err)
				}
			}
		}
	}
	return t.checkBlank(volumes)
}

// metadata returns the places in a volume that make it recognisable, and those of the array that it is part of.
func (t *target) metadata(e disks.Extent) []disks.Extent {
	found, _ := signature.Probe(t, e) // what cannot be read is overwritten all the same
	if md, ok := disks.FirstOf(found, disks.MD); ok {
		inner, _ := signature.ArrayPlaces(t, e, md)
		return append(inner, signature.Places(e)...)
	}
	return signature.Places(e)
}

// discard goes in steps, so that each has a deadline and an interrupt takes effect.
func (t *target) discard(ctx context.Context) error {
	const step = 64 * disks.GiB
	for at := int64(0); at < t.SizeBytes; at += step {
		if err := runWithTimeout(ctx, func(context.Context) error { return t.Discard(at, min(step, t.SizeBytes-at)) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *target) checkBlank(volumes []disks.Extent) error {
	after, err := scan.Contents(disks.Disk{SizeBytes: t.SizeBytes, SectorSize: t.SectorSize}, t, false)
	if err != nil {
		return err
	}
	if after.Remnants, err = scan.Extents(t, volumes...); err != nil {
		return err
	}
	if left := describeWipe(after).Destroys; len(left) > 0 {
		return fmt.Errorf("the disk still holds %s", left[0])
	}
	return nil
}
