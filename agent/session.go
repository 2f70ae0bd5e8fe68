package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	unchangedHint = "no disk was changed"
	againHint     = "fix the cause and run the same command again; it resumes where it stopped"
)

// session is one run that may write. Only one exists on a machine at a time.
type session struct {
	*Node
	lock *os.File
	// targets are the disks that were opened for writing.
	targets []*target
}

// target is a disk as it was last seen, open for writing.
type target struct {
	disks.Disk
	medium
	trace func(string)
}

func (n *Node) begin(ctx context.Context) (*session, error) {
	s := &session{Node: n}
	switch {
	case n.saved != nil:
		return nil, fault.Inputf("a saved report cannot be written to").Hintf("run this on the machine itself, or with --images")
	case n.isLive() && os.Geteuid() != 0:
		return nil, fault.Refusef("writing to disks requires root").Hintf("run it with sudo, or try it with --images")
	case n.lockPath == "":
		return s, nil
	}
	var err error
	if s.lock, err = os.OpenFile(n.lockPath, os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	lock := func(ctx context.Context) error { return device.Lock(ctx, s.lock) }
	if err := n.await(ctx, "another run of storagectl", lock); err != nil {
		s.lock.Close()
		return nil, err
	}
	return s, nil
}

// await takes a lock, and prints a note if it has to wait.
func (n *Node) await(ctx context.Context, holder string, lock func(context.Context) error) error {
	now, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	if lock(now) == nil {
		return nil
	}
	n.notef("waiting for %s", holder)
	waiting, cancel := context.WithTimeout(ctx, n.LockTimeout)
	defer cancel()
	err := lock(waiting)
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.Refusef("%s still holds its lock after %s", holder, n.LockTimeout).
			Hintf(unchangedHint + "; run this again when it has finished")
	}
	return err
}

// end closes the disks. udev reads a closed disk's table again, so it is given time before the next
// command looks.
func (s *session) end(ctx context.Context) {
	for _, t := range s.targets {
		t.Close()
	}
	if s.isLive() && len(s.targets) > 0 && udevRuns() {
		if _, err := s.runner().Run(ctx, "udevadm", "settle", "--timeout=60"); err != nil {
			s.notef("udev is still busy: %v", err)
		}
	}
	if s.lock != nil {
		s.lock.Close()
	}
}

// claim opens and locks disks for writing. An open disk keeps its kernel name, so a name that still has
// the identity that was planned with cannot come to mean another disk.
func (s *session) claim(ctx context.Context, wanted []disks.Disk) error {
	for _, d := range wanted {
		opened, err := s.open(d, true)
		if err != nil {
			return fault.Refusef("%s cannot be opened for writing: %w", d, err).Hintf(unchangedHint)
		}
		s.targets = append(s.targets, &target{Disk: d, medium: opened, trace: s.Trace})
		if err := s.await(ctx, fmt.Sprintf("the program that has locked %s", d), opened.Lock); err != nil {
			return err
		}
	}
	m, err := s.list(ctx)
	if err != nil {
		return err
	}
	return s.each(ctx, func(ctx context.Context, t *target) error {
		i := slices.IndexFunc(m.Disks,
			func(d disks.Disk) bool { return d.Name == t.Name && d.ID() == t.ID() && d.SizeBytes == t.SizeBytes })
		if i >= 0 && t.Unreadable != "" {
			return nil
		}
		if i >= 0 {
			now, err := s.contents(ctx, m.Disks[i], t)
			if err != nil || sameContents(now, t.Disk) {
				return err
			}
		}
		return fault.Refusef("the disk changed after the plan was made").
			Hintf(unchangedHint + "; make sure that nothing else is writing to it, and run this again")
	})
}

// sameContents compares what a plan depends on. The labels of a volume that is in use change all the time.
func sameContents(a, b disks.Disk) bool {
	sameKinds := func(a, b []disks.Signature) bool {
		return slices.EqualFunc(a, b, func(a, b disks.Signature) bool { return a.Kind == b.Kind && a.UUID == b.UUID })
	}
	return a.Table == b.Table && a.Root == b.Root && sameKinds(a.Signatures, b.Signatures) && reflect.DeepEqual(a.Record, b.Record) &&
		slices.EqualFunc(a.Partitions, b.Partitions, func(p, q disks.Partition) bool {
			return p.Number == q.Number && p.Extent == q.Extent && sameKinds(p.Signatures, q.Signatures)
		})
}

// each works on all targets at once, and names the disk in each error.
func (s *session) each(ctx context.Context, work func(context.Context, *target) error) error {
	errs := make([]error, len(s.targets))
	var group sync.WaitGroup
	for i, t := range s.targets {
		group.Go(func() {
			if err := runWithTimeout(ctx, func(ctx context.Context) error { return work(ctx, t) }); err != nil {
				errs[i] = fmt.Errorf("%s: %w", t.Disk, err)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// apply writes a change step by step, and reads each step back.
func (t *target) apply(ctx context.Context, what string, change disks.Change) error {
	for _, step := range change {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		for _, w := range step {
			if t.trace != nil {
				t.trace(fmt.Sprintf("%s: writing %d bytes of %s at %d", t.Name, len(w.Data), what, w.Offset))
			}
			if _, err := t.WriteAt(w.Data, w.Offset); err != nil {
				return fmt.Errorf("write %s: %w", what, err)
			}
		}
		if err := t.Sync(); err != nil {
			return fmt.Errorf("flush %s: %w", what, err)
		}
		for _, w := range step {
			if back, err := device.Read(t, w.Offset, int64(len(w.Data))); err != nil {
				return fmt.Errorf("check %s: %w", what, err)
			} else if !bytes.Equal(back, w.Data) {
				return fmt.Errorf("%s reads back differently at byte %d; the disk may be failing", what, w.Offset)
			}
		}
	}
	return nil
}

// zero clears the extents, leaving out what is zero already.
func (t *target) zero(ctx context.Context, what string, extents []disks.Extent) error {
	zeros := make([]byte, disks.MiB)
	var step []disks.Write
	for _, e := range extents {
		end := min((e.End()+t.SectorSize-1)/t.SectorSize*t.SectorSize, t.SizeBytes)
		for at := max(e.StartBytes, 0) / t.SectorSize * t.SectorSize; at < end; at += disks.MiB {
			blank := zeros[:min(disks.MiB, end-at)]
			if present, err := device.Read(t, at, int64(len(blank))); err != nil || !bytes.Equal(present, blank) {
				step = append(step, disks.Write{Offset: at, Data: blank})
			}
		}
	}
	return t.apply(ctx, what, disks.Change{step})
}

// recorder keeps the layout record of a run.
type recorder struct {
	// stored is the newest record on the disks, and next the one that they should carry.
	stored *disks.Record
	next   disks.Record
}

func newRecorder(m disks.Machine, next disks.Record) *recorder {
	r := &recorder{next: next}
	for _, d := range m.Disks {
		if d.Record != nil && d.Record.Layout == next.Layout && d.Record.Generation == next.Generation {
			r.stored = d.Record
		}
	}
	return r
}

// setStage sets the stage, and advances the generation where anything differs from what is stored.
func (r *recorder) setStage(stage disks.Stage) {
	r.next.Stage = stage
	if r.stored == nil || !r.stored.Equal(r.next) {
		r.next.Generation++
		r.stored = new(r.next)
	}
}

// carries reports whether d is to carry the record.
func (r *recorder) carries(d disks.Disk) bool {
	member, ok := r.next.MemberFor(d)
	return ok && d.HasRoomForRecord(member.Partitions)
}

// outdated reports whether d lacks an intact and current record.
func (r *recorder) outdated(d disks.Disk) bool {
	return r.carries(d) && (d.RecordState != disks.RecordIntact || !d.Record.Equal(r.next))
}

// write puts the record on every target that has room for it.
func (r *recorder) write(ctx context.Context, s *session) error {
	return s.each(ctx, func(ctx context.Context, t *target) error {
		if !r.carries(t.Disk) {
			return nil
		}
		stored, err := s.records.Read(t, t.SizeBytes)
		if err != nil {
			return err
		}
		change, err := stored.Update(r.next)
		if err != nil {
			return err
		}
		return t.apply(ctx, "the layout record", change)
	})
}

// stillBlank makes sure, under the lock, that nothing has appeared where partitions are to be created.
func (t *target) stillBlank(extents []disks.Extent) error {
	found, err := scan.Extents(t, extents...)
	for _, s := range found {
		known := func(o disks.Signature) bool { return o.OffsetBytes == s.OffsetBytes }
		if !slices.ContainsFunc(t.Remnants, known) {
			return fault.Refusef("its free space holds %s at %s", s, disks.FormatSize(s.StartBytes)).
				Hintf(unchangedHint+`; if that data is not needed, run "storagectl wipe --disk %s"`, text.ShellQuote(t.ID()))
		}
	}
	return err
}
