package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/signature"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// poolDevice is one ZFS partition of a plan.
type poolDevice struct {
	disk disks.Disk
	planner.Partition
}

// poolDevices are in order of size, so that mirrors pair like with like.
func poolDevices(m disks.Machine, plan planner.Plan) []poolDevice {
	var devices []poolDevice
	for _, d := range m.Disks {
		p, _ := planned(plan, d)
		if part, ok := p.Partition(disks.RoleZFS); ok {
			devices = append(devices, poolDevice{d, part})
		}
	}
	slices.SortStableFunc(devices, func(a, b poolDevice) int { return cmp.Compare(a.SizeBytes, b.SizeBytes) })
	return devices
}

// checkPool adds to a plan the refusals that depend on the running OS.
func (n *Node) checkPool(ctx context.Context, m disks.Machine, plan *planner.Plan, o Options) error {
	refuse := func(code planner.RefusalCode, err error) {
		message, hint := strings.ReplaceAll(err.Error(), "\n", "; "), strings.Join(fault.HintsOf(err), "; ")
		plan.Refusals = append(plan.Refusals, planner.Refusal{Code: code, Message: message, Hint: hint})
	}
	pool, devices := plan.Pool, poolDevices(m, *plan)
	// A pool that is not in the record and never committed anything is left over from an interrupted "zpool create".
	unfinished := pool.Action == planner.Import && plan.Record.Stage != "" &&
		plan.Record.PoolGUID == "" && zfs.State(pool.Name) == "" &&
		!slices.ContainsFunc(devices, func(d poolDevice) bool {
			return slices.ContainsFunc(planner.Contents(d.disk, d.Extent),
				func(s disks.Signature) bool { return s.Kind != disks.ZFS || s.WrittenUnix > 0 })
		})
	if unfinished {
		pool.Action, pool.GUID, pool.Degraded = planner.Create, "", len(plan.Missing) > 0 && len(devices) < 2
	}
	for _, d := range devices {
		if p, _ := planned(*plan, d.disk); slices.Contains(p.Damaged, d.Carved) { // it is discarded
			continue
		}
		if held := planner.Contents(d.disk, d.Extent); pool.Action == planner.Create &&
			!unfinished && d.Action != planner.Create && len(held) > 0 {
			refuse(planner.Foreign, fault.Refusef("%s: partition %d is meant for the pool, but holds %s", d.disk, d.Number, held[0]).
				Hintf("move that data away, and clear the partition with wipefs"))
		}
	}
	switch {
	case pool.Action == planner.Create && pool.Degraded:
		refuse(planner.PoolLost, fault.Refusef("the pool has not been created yet, and one of its disks is missing").
			Hintf(`swap the disk in with "storagectl replace" first`))
	case pool.Action == planner.Import && pool.GUID == "":
		refuse(planner.PoolLost, fault.Refusef("the pool's labels are too damaged to read its GUID").
			Hintf(`see what "zpool import -d /dev/disk/by-id" finds`))
	case !zfs.Installed() && o.NoInstall:
		refuse(planner.HostNotReady, fault.Refusef("the ZFS tools are missing, and --no-install forbids installing them").
			Hintf("install zfsutils-linux and the kernel module"))
	case zfs.State(pool.Name) != "":
		guid, err := n.zfs().GUID(ctx, pool.Name)
		if err != nil {
			return err
		}
		if guid != pool.GUID {
			refuse(planner.HostNotReady, fault.Refusef("another pool named %q is imported (GUID %s)", pool.Name, guid).
				Hintf("export it, or import it under another name"))
		}
	}
	if warning := zfs.VersionWarning(); warning != "" {
		plan.Warnings = append(plan.Warnings, warning)
	}
	if err := n.zfs().CheckMountPoints(); err != nil {
		refuse(planner.HostNotReady, err)
	}
	return nil
}

// readyZFS installs and loads ZFS, before any disk is touched.
func (n *Node) readyZFS(ctx context.Context, plan *planner.Plan) error {
	if !zfs.Installed() {
		n.notef("installing ZFS with apt")
		if err := n.zfs().Install(ctx); err != nil {
			return err
		}
	}
	err := n.zfs().Load(ctx)
	if warning := zfs.VersionWarning(); warning != "" && !slices.Contains(plan.Warnings, warning) {
		plan.Warnings = append(plan.Warnings, warning)
	}
	return err
}

// bringUpPool leaves the pool imported and mounted. Its GUID is recorded before it has any dataset, so a
// pool that can hold data is only ever imported.
func (c *execution) bringUpPool(ctx context.Context, o Options) error {
	pool, host, devices := c.plan.Pool, c.zfs(), poolDevices(c.machine, *c.plan)
	if zfs.State(pool.Name) == "" {
		if err := c.openPool(ctx, devices); err != nil {
			return err
		}
	}
	c.recorder.next.PoolGUID = pool.GUID
	c.recorder.setStage(disks.StageComplete)
	if err := c.recorder.write(ctx, c.session); err != nil {
		return err
	}
	if err := host.Mount(ctx, pool.Action == planner.Create); err != nil {
		return err
	}
	if err := c.joinPool(ctx); err != nil { // the node runs well on the pool as it is
		c.plan.Warnings = append(c.plan.Warnings, err.Error())
	}
	if err := host.FitVolumes(ctx, pool.Action == planner.Create); err != nil {
		return err
	}
	if err := c.keepMonitorStore(ctx); err != nil {
		return err
	}
	c.notef("the pool %q is %s and mounted", pool.Name, zfs.State(pool.Name))
	limit, err := host.CapARC(o.ARCMaxBytes)
	if limit > 0 {
		c.notef("ZFS caches at most %s; reserve as much in the kubelet's systemReserved", disks.FormatSize(limit))
	}
	hardDrives := !slices.ContainsFunc(devices, func(d poolDevice) bool { return d.disk.Type != disks.HDD })
	return errors.Join(err, host.Schedule(ctx, zfs.TrimJob(hardDrives)))
}

// keepMonitorStore only warns of a store that cannot be moved now, since the node runs well without that.
func (c *execution) keepMonitorStore(ctx context.Context) error {
	former, err := c.zfs().KeepMonitorStore(ctx, c.plan.Pool.Action == planner.Create)
	if fault.CodeOf(err) == fault.Refused {
		c.plan.Warnings = append(c.plan.Warnings, fmt.Sprintf("%v; %s", err, strings.Join(fault.HintsOf(err), "; ")))
		return nil
	}
	if former != "" {
		c.notef("%s is on the pool now; remove the old files in %s once Ceph is healthy", disks.MonitorStorePath, former)
	}
	return err
}

func (c *execution) openPool(ctx context.Context, devices []poolDevice) error {
	pool := c.plan.Pool
	paths, err := stablePaths(ctx, devices)
	if err != nil {
		return err
	}
	if pool.Action == planner.Import {
		if err := c.zfs().Import(ctx, pool.GUID, paths); err != nil {
			return fault.Failf("cannot import the pool %q (GUID %s): %w", pool.Name, pool.GUID, err).
				Hintf(`its data was not touched, and no new pool was made; "zpool import -d /dev/disk/by-id" shows more`)
		}
		return nil
	}
	if err := c.zfs().Create(ctx, paths, pool.Striped); err != nil {
		return fmt.Errorf("cannot create the pool: %w", err)
	}
	r, err := c.open(devices[0].disk, false)
	if err != nil {
		return err
	}
	defer r.Close()
	found, err := signature.Probe(r, devices[0].Extent)
	label, _ := disks.FirstOf(found, disks.ZFS)
	pool.GUID = label.UUID
	if err == nil && pool.GUID == "" {
		err = fmt.Errorf("%s has no label of the new pool", paths[0])
	}
	return err
}
