package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// Depart refuses unless the md arrays and the pool can do without a recorded disk right now. It writes nothing.
func (n *Node) Depart(ctx context.Context, id string) (planner.Departure, error) {
	m, err := n.Inventory(ctx)
	if err != nil {
		return planner.Departure{}, err
	}
	departure, err := planner.Depart(m, id)
	if err != nil || departure.Name == "" || !n.isLive() {
		return departure, err
	}
	d := m.Disks[slices.IndexFunc(m.Disks, func(d disks.Disk) bool { return d.Name == departure.Name })]
	for _, p := range d.Partitions {
		if array := arrayOf(d.Name, p.Number); array != "" && !inSyncBesides(array, partitionName(d.Name, p.Number)) {
			return departure, fault.Refusef("%s: no other member of %s is in sync", d, array).
				Hintf("wait until the array is in sync; /proc/mdstat shows the progress")
		}
	}
	part, inPool := departure.Member.Partition(disks.RoleZFS)
	if !inPool || zfs.State(disks.PoolName) == "" {
		return departure, nil
	}
	status, err := n.zfs().Status(ctx)
	delete(status.Devices, devicePath(partitionName(d.Name, part.Number)))
	whole := !status.Resilvering
	for _, state := range status.Devices {
		whole = whole && state == "ONLINE"
	}
	if err == nil && !whole {
		err = fault.Refusef("%s: another device of the pool is not online, or is resilvering", d).
			Hintf(`see "zpool status", and wait until the pool is healthy`)
	}
	return departure, err
}

func inSyncBesides(array, member string) bool {
	members, _ := filepath.Glob(filepath.Join("/sys/block", array, "md", "dev-*"))
	return slices.ContainsFunc(members, func(path string) bool {
		other := strings.TrimPrefix(filepath.Base(path), "dev-")
		state := memberState(array, other)
		return other != member && strings.Contains(state, "in_sync") && !strings.Contains(state, "faulty")
	})
}

func memberState(array, member string) string {
	state, _ := os.ReadFile(filepath.Join("/sys/block", array, "md", "dev-"+member, "state"))
	return strings.TrimSpace(string(state))
}
