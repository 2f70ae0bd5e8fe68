package metal

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/test/image"
)

// The tests here are about what an install would destroy, and about views of the disks that are out of date.

const sinceThen = "would overwrite any data that was put there since"

func osSize(gib int) string { return fmt.Sprintf("%sstorage: {osSize: %d}", oneMaster, gib) }

// firstBoot installs server 1 on two of its disks, and carves it.
func (w *world) firstBoot(osGiB int64, flags string) {
	w.tb.Helper()
	s := w.Servers[1]
	must(w.tb, s.Install(image.UEFI, osGiB, 0, 1))
	w.storagectl.Run(w.tb, append([]string{"plan", "execute", "--cluster=metal", "--images", s.Dir}, strings.Fields(flags)...)...).Want(w.tb, 0)
}

func TestAReportOfBlankDisksVouchesOnlyForItsOwnOS(t *testing.T) {
	t.Parallel()
	w := newWorld(t, osSize(120), servers(1)...)
	w.bootstrap().Want(t, 0)
	w.write("reports/1.json", w.read(stateFolder+"reports/1.json"))
	w.firstBoot(80, "--os-size=80")
	for _, gib := range []int{80, 100} {
		w.cluster(osSize(gib))
		w.controlctl.Run(t, "render").Want(t, 3, "was taken for another OS (120 GiB", sinceThen, "--rescan 1")
		w.render().Want(t, 3, sinceThen, "storagectl report --reimage --os-size")
	}
	w.bootstrap().Want(t, 3, "keep storage.osSize at 80 or below")
}

func TestTheOSGrowsBeyondItsApprovalOnlyByANewReport(t *testing.T) {
	t.Parallel()
	w := newWorld(t, osSize(100), servers(1)...)
	w.saveReports(1)
	w.render().Want(t, 0, "if they have been partitioned since, take a new report")
	w.cluster(osSize(80))
	w.bootstrap().Want(t, 0)
	w.cluster(osSize(100))
	w.answer("n\n").Want(t, 3, "not confirmed") // which saves a report for 100, while 80 stays approved
	w.firstBoot(80, "--os-size=80")
	w.controlctl.Run(t, "render").Want(t, 3, "the OS grows from 80 GiB to 100 GiB", sinceThen)
	w.render().Want(t, 3, "the OS grows from 80 GiB to 100 GiB")

	approved := w.write("approved.yaml", w.read(savedManifests))
	w.render("--state-dir=elsewhere", "--from", approved).Want(t, 3, "the OS grows from 80 GiB to 100 GiB")
	w.bootstrap().Want(t, 3, "keep storage.osSize at 80 or below")
}

func TestRenderRefusesWhatAnInstallWouldDestroy(t *testing.T) {
	t.Parallel()
	specs := servers(1)
	specs[0].Disks = mixedDisks()
	w := newWorld(t, oneMaster+"storage: {osSize: 120, hosts: [{server: 1, exclude: [HD1-1, HD2-1]}]}", specs...)
	w.firstBoot(80, "--os-size=80")
	w.saveReports(1)
	if result := w.render().Want(t, 3, "it is excluded, but it is an OS disk", "Ceph partition 6"); result.Stdout != "" {
		t.Errorf("it printed %s", result.Stdout)
	}
	w.cluster(osSize(80))
	w.render().Want(t, 0)
	must(t, w.Servers[1].Edit(0, func(d image.Target) error { return d.PutLVM(82 * disks.GiB) }))
	w.saveReports(1)
	w.render().Want(t, 3, "installimage removes every volume group", "the LVM volumes in Ceph partition 6")
}

func TestARecordedExclusionOutlastsTheFiles(t *testing.T) {
	t.Parallel()
	specs := servers(1)
	specs[0].Disks = []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0)}
	w := newWorld(t, oneMaster, specs...)
	w.firstBoot(50, "--exclude=HD1-1")
	w.saveReports(1)
	if m := parse(t, w.render().Want(t, 0, "stays excluded", "--include").Stdout); strings.Contains(approvalsOf(t, m), w.Servers[1].Disks[2].WWN) {
		t.Error("the excluded disk is approved")
	}
}

// lsblkOfCarved is what lsblk shows of one OS disk that storagectl carved at the default sizes.
func lsblkOfCarved(n int, layout image.Layout, pool bool) string {
	const mib = disks.MiB
	var parts []string
	part := func(number int, start, end int64, kind, more string) {
		parts = append(parts, fmt.Sprintf(`{"name": "nvme%dn1p%d", "type": "part", "start": %d, "size": %d, "parttype": %q%s}`, n, number, start/512, end-start, kind, more))
	}
	table, raid, linux, zfsName, cephName := "gpt", "a19d880f-05fc-4d3b-a006-743f0f84911e", "0fc63daf-8483-4772-8e79-3d69d8477de4", `, "partlabel": "storagectl-zfs"`, `, "partlabel": "storagectl-osd"`
	start, end := 52*disks.GiB, int64(image.Size512GB)/mib*mib-4*mib
	if layout == image.MBR {
		table, raid, linux, zfsName, cephName = "dos", "0xfd", "0x83", "", ""
		part(4, start-3*mib, start-3*mib+disks.KiB, "0x5", "")
	}
	part(2, layout.OSEnd(0)-disks.GiB, layout.OSEnd(0), raid, `, "fstype": "linux_raid_member", "uuid": "a", "children": [{"name": "md0", "type": "raid1", "mountpoint": "/boot"}]`)
	part(3, layout.OSEnd(0), layout.OSEnd(50), raid, `, "fstype": "linux_raid_member", "uuid": "b", "children": [{"name": "md1", "type": "raid1", "mountpoint": "/"}]`)
	if pool {
		part(5, start, start+220*disks.GiB, linux, zfsName+`, "fstype": "zfs_member", "label": "primary", "uuid": "7"`)
		start += 220*disks.GiB + mib
	} else if layout == image.MBR {
		part(5, start-2*mib, start-mib, linux, "")
	}
	part(6, start, end, linux, cephName)
	return fmt.Sprintf(`{"name": "nvme%dn1", "type": "disk", "size": %d, "wwn": "eui.0%[1]d01", "serial": "S%[1]d", "pttype": %[3]q, "children": [%s]}`,
		n, image.Size512GB, table, strings.Join(parts, ", "))
}

func TestRenderReadsLsblkOfANodeThatWeCarved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	for _, layout := range []image.Layout{image.UEFI, image.MBR} {
		for pool, keeps := range map[int]string{220: "keeps ZFS (220 GiB) and Ceph", 0: "keeps Ceph (424.9 GiB)"} {
			w.write("reports/1.json", fmt.Sprintf(`{"blockdevices": [%s, %s]}`, lsblkOfCarved(0, layout, pool > 0), lsblkOfCarved(1, layout, pool > 0)))
			w.cluster(fmt.Sprintf("%sstorage: {zfsPoolSize: %d}", oneMaster, pool))
			w.render("--format=plan").Want(t, 0, keeps)
			w.cluster(osSize(80))
			w.render().Want(t, 3, "keep storage.osSize at 50 or below")
		}
	}
}

func TestAnImageWithAnOldZFSDrawsAWarning(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1)...)
	w.saveReports(1)
	for storage, warns := range map[string]bool{
		"imagePath: /images/Debian-1208-bookworm-amd64-base.tar.gz":                 true,
		"imagePath: /images/Ubuntu-2204-jammy-amd64-base.tar.gz":                    true,
		"imagePath: /images/Debian-1208-bookworm-amd64-base.tar.gz, zfsPoolSize: 0": false,
		"imagePath: /images/Debian-1300-trixie-amd64-base.tar.zst":                  false,
	} {
		w.cluster(oneMaster + "storage: {" + storage + "}")
		if got := w.render().Want(t, 0).Stderr; strings.Contains(got, "older than 2.2") != warns {
			t.Errorf("%s: %s", storage, got)
		}
	}
}

func TestARefusedConnectionIsALiveServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneMaster, servers(1)...)
	closed, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	must(t, closed.Close())
	bootstrap := []string{"bootstrap", "--yes", "--ssh-address=1=" + closed.Addr().String()}
	w.controlctl.Run(t, bootstrap...).Want(t, 3, "connection refused", "may be someone's live node", "--force-rescue 1")
	w.wantResets(0)
	w.controlctl.Run(t, append(bootstrap, "--force-rescue=1", "--rescue-timeout=1s")...).Want(t, 1)
	w.wantResets(1)
}
