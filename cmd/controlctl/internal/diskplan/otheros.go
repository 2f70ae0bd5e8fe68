package diskplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

// checkOtherOS predicts CAPH's search for another Linux, which ends in a permanent error. It looks at
// excluded disks too, since CAPH knows nothing of exclusions.
func (h *Host) checkOtherOS() {
	const wipe = "if none of the host's data is needed, set storage.wipeDisks and run bootstrap"
	arrays := map[string][]disks.Disk{}
	for _, d := range h.Source.Inventory.Disks {
		volumes := append([]disks.Partition{{Use: d.Use, Signatures: d.Signatures}}, d.Partitions...)
		for _, v := range volumes {
			if array := arrayOf(v); array != "" && !slices.ContainsFunc(arrays[array], func(o disks.Disk) bool { return o.Name == d.Name }) {
				arrays[array] = append(arrays[array], d)
			}
		}
		switch {
		case h.isOS(d) && slices.ContainsFunc(volumes, isBareLVM):
			h.stopInstall(fault.Refusef("OS %s holds LVM with no md array under it, and %s refuses to install over that", d, h.installer()).
				Hintf(wipe))
		case h.isOS(d):
		case d.Root || slices.ContainsFunc(volumes, isBootable):
			h.stopInstall(fault.Refusef("%s is not an OS disk but holds a system that can boot, and %s refuses to install beside one",
				d, h.installer()).
				Hintf("keep the OS there with storage.hosts[].osDisks; or, %s, with the disk not excluded", wipe))
		case h.byCAPH() && h.excluded(d) && slices.ContainsFunc(volumes, mayHoldLinux):
			h.Warnings = append(h.Warnings, fmt.Sprintf("CAPH will look into the file systems of the excluded %s, "+
				"and stop if one is a Linux root or /boot", d))
		}
	}
	for _, array := range slices.Sorted(maps.Keys(arrays)) {
		members, onOS := arrays[array], 0
		var names []string
		for _, d := range members {
			names = append(names, d.Name)
			if h.isOS(d) {
				onOS++
			}
		}
		if onOS > 0 && (onOS != len(members) || onOS != len(h.Plan.OSDisks)) {
			h.stopInstall(fault.Refusef("the members of an md array (%s) differ from the OS disks, "+
				"and %s refuses to install over such an array",
				strings.Join(names, ", "), h.installer()).
				Hintf(`repair a degraded mirror with "storagectl replace"; or, %s`, wipe))
			return
		}
	}
}

// byCAPH is false for our own install, which names disks by any ID and reads no file system.
func (h *Host) byCAPH() bool { return !h.policy.PreserveVGs }

func (h *Host) installer() string {
	if h.byCAPH() {
		return "CAPH"
	}
	return "controlctl"
}

// arrayOf identifies the md array that v is a member of, or returns "".
func arrayOf(v disks.Partition) string {
	md, member := disks.FirstOf(v.Signatures, disks.MD)
	running, place := "", ""
	if member { // the members of an array lie alike, which must do where the source tells no more
		place = fmt.Sprint(v.Number, v.Extent)
	}
	if i := slices.IndexFunc(v.Holders, func(name string) bool { return strings.HasPrefix(name, "md") }); i >= 0 {
		running = v.Holders[i]
	}
	return cmp.Or(md.UUID, running, md.Name, place)
}

func isBareLVM(v disks.Partition) bool {
	_, lvm := disks.FirstOf(v.Signatures, disks.LVM)
	_, md := disks.FirstOf(v.Signatures, disks.MD)
	return lvm && !md
}

func isBootable(v disks.Partition) bool {
	return v.System || v.Type.Purpose() == disks.ESP && len(v.Signatures) > 0
}

func mayHoldLinux(v disks.Partition) bool {
	return slices.ContainsFunc(v.Signatures, func(s disks.Signature) bool {
		return strings.HasPrefix(string(s.Kind), "ext") || s.Kind == "xfs" || s.Kind == "btrfs"
	})
}
