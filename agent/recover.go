package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// Recovery is the data that a search found without partition entries.
type Recovery struct {
	APIVersion string  `json:"apiVersion"`
	Kind       string  `json:"kind"`
	Found      []Found `json:"found"`
	// Tables say what becomes of each damaged table that gets an entry.
	Tables []string `json:"tables,omitempty"`
}

// Found is one volume, and the number of the entry that it gets.
type Found struct {
	// Disk is the disk's ID, and Name the kernel's name for it.
	Disk   string `json:"disk"`
	Name   string `json:"name"`
	Number int    `json:"number"`
	scan.Volume
}

// RecoverOptions holds the options of [Node.Recover].
type RecoverOptions struct {
	// IDs are the disks to search. Without any, it is all that have no record and are not used whole.
	IDs []string
	// Quick searches only where storagectl and kubeaid-storagectl begin partitions.
	Quick bool
	// Progress receives, from several goroutines, the status of each disk's search.
	Progress func(disk, status string, done bool)
	// Confirm is shown what was found, if anything was. No entry is written unless it returns nil.
	Confirm func(Recovery) error
}

// Recover searches for ZFS and BlueStore labels, and gives the volumes their partition entries back.
func (n *Node) Recover(ctx context.Context, o RecoverOptions) (Recovery, error) {
	r := Recovery{APIVersion: planner.APIVersion, Kind: "Recovery", Found: []Found{}}
	s, err := n.begin(ctx)
	if err != nil {
		return r, err
	}
	defer s.end(ctx)
	wanted, err := n.searchable(ctx, o.IDs)
	if err != nil {
		return r, fault.Wrap(err).Hintf(unchangedHint)
	}
	found, errs := make([][]Found, len(wanted)), make([]error, len(wanted))
	var group sync.WaitGroup
	for i, d := range wanted {
		group.Go(func() { found[i], errs[i] = n.search(ctx, d, o) })
	}
	group.Wait()
	r.Found = append(r.Found, slices.Concat(found...)...)
	if err := errors.Join(errs...); err != nil || len(r.Found) == 0 {
		return r, err
	}
	wanted = slices.DeleteFunc(wanted, func(d disks.Disk) bool { return len(r.entries(d)) == 0 })
	for _, d := range wanted {
		if d.Table == disks.BrokenTable {
			r.Tables = append(r.Tables, fmt.Sprintf("%s: its damaged partition table is replaced by one with only these entries, "+
				"and any other partition in it is lost (%s)", d, d.TableDamage))
		} else if d.TableDamage != "" {
			r.Tables = append(r.Tables,
				fmt.Sprintf("%s: its partition table is repaired, and keeps its entries (%s)", d, d.TableDamage))
		}
	}
	if err := o.Confirm(r); err != nil {
		return r, fault.Wrap(err).Hintf(unchangedHint)
	}
	if err := s.claim(ctx, wanted); err != nil {
		return r, err
	}
	if err := s.each(ctx, func(_ context.Context, t *target) error {
		_, err := t.tableChange(r.tableFor(t.Disk), r.entries(t.Disk))
		return err
	}); err != nil {
		return r, fault.Refusef("%w", err).Hintf(unchangedHint)
	}
	err = s.each(ctx, func(ctx context.Context, t *target) error {
		return t.addEntries(ctx, r.tableFor(t.Disk), r.entries(t.Disk))
	})
	if err == nil {
		err = s.register(ctx)
	}
	if err != nil {
		return r, fault.Wrap(err).Hintf(againHint)
	}
	n.notef(`the partition entries are restored; "storagectl plan execute" adopts them and imports the pool`)
	return r, nil
}

func (n *Node) searchable(ctx context.Context, ids []string) ([]disks.Disk, error) {
	m, err := n.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	obstacle := func(d disks.Disk) string {
		switch _, recorded := d.Record.MemberFor(d); {
		case d.Unreadable != "":
			return "it cannot be read: " + d.Unreadable
		case recorded || d.RecordState == disks.RecordNewer:
			return `it has a layout record, from which "storagectl plan execute" restores it`
		case d.UsedWhole():
			return "it is used as a whole, without partitions"
		case d.Table == disks.BrokenTable && (d.Root || uses(d).InUse()):
			return "it is in use, and " + d.TableDamage
		}
		return ""
	}
	var wanted []disks.Disk
	for _, id := range ids {
		d, err := m.One(id)
		if err != nil {
			return nil, err
		}
		if why := obstacle(d); why != "" {
			return nil, fault.Refusef("%s: %s", d, why)
		}
		if !slices.ContainsFunc(wanted, func(o disks.Disk) bool { return o.Name == d.Name }) {
			wanted = append(wanted, d)
		}
	}
	for _, d := range m.Disks {
		if why := obstacle(d); len(ids) == 0 && why != "" {
			n.notef("%s is not searched: %s", d, why)
		} else if len(ids) == 0 {
			wanted = append(wanted, d)
		}
	}
	return wanted, nil
}

// search may take hours on a blank hard drive, so its deadline is on each step, not on the whole.
func (n *Node) search(ctx context.Context, d disks.Disk, o RecoverOptions) ([]Found, error) {
	r, err := n.open(d, false)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d, err)
	}
	defer r.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(diskTimeout, func() { cancel(fmt.Errorf("timed out after %s", diskTimeout)) })
	defer stalled.Stop()
	shown := int64(-1)
	volumes, err := cancelable.Run(ctx, func() ([]scan.Volume, error) {
		return scan.Search(ctx, d, r, o.Quick, func(offset int64, thorough bool) {
			stalled.Reset(diskTimeout)
			pass, percent := "the usual places", offset*20/d.SizeBytes*5
			if thorough {
				pass, percent = "every MiB", offset*100/d.SizeBytes
			}
			if percent != shown {
				shown = percent
				o.Progress(d.Name, fmt.Sprintf("searching %s, %d%%", pass, percent), false)
			}
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d, err)
	}
	o.Progress(d.Name, fmt.Sprintf("searched, %d found", len(volumes)), true)
	return numbered(d, volumes), nil
}

func numbered(d disks.Disk, volumes []scan.Volume) []Found {
	next := 5
	for _, p := range d.Partitions {
		next = max(next, p.Number+1)
	}
	var found []Found
	for _, v := range volumes {
		if v.Label.Kind == disks.BlueStore {
			next = max(next, 6)
		}
		found = append(found, Found{Disk: d.ID(), Name: d.Name, Number: next, Volume: v})
		next++
	}
	return found
}

// entries marks as ours what storagectl could have made; another pool only gets its entry.
func (r Recovery) entries(d disks.Disk) []disks.Partition {
	var entries []disks.Partition
	for _, f := range r.Found {
		p := disks.Partition{Number: f.Number, Extent: f.Extent}
		switch {
		case f.Name != d.Name:
			continue
		case f.Label.Kind == disks.BlueStore:
			p.GUID, p.Label = disks.PartitionGUID(d, p.Extent), planner.PartitionName(disks.RoleCeph)
		case f.Label.Name == disks.PoolName:
			p.GUID, p.Label = disks.PartitionGUID(d, p.Extent), planner.PartitionName(disks.RoleZFS)
		}
		entries = append(entries, p)
	}
	return entries
}

// tableFor gives a disk without a table GPT, unless its data lies where the backup GPT would.
func (r Recovery) tableFor(d disks.Disk) disks.TableKind {
	if slices.ContainsFunc(r.entries(d), func(p disks.Partition) bool { return p.End() > d.SizeBytes-16*disks.KiB-d.SectorSize }) {
		return disks.MBR
	}
	return disks.GPT
}
