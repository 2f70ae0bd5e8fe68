package node

import (
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/lab"
)

// cephFunctions run a monitor whose store is where Rook keeps it, and an OSD on the second partition of ours.
// Like Rook's, the OSD's directory is made anew from the partition's label at each start.
const cephFunctions = `
fsid=11111111-2222-3333-4444-555555555555 store=/mnt/var/lib/rook/mon-a/data osd=$(part $(disk a) 6)
ip link set lo up
cat >/etc/ceph/ceph.conf <<CONF
[global]
fsid = $fsid
mon host = v2:127.0.0.1:3300
public addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
osd pool default size = 1
osd crush chooseleaf type = 0
crush location = root=default host=${host:-bm-data-x7k2p}
osd objectstore = bluestore
osd op num shards = 1
osd class update on start = false
osd class load list = none
# The erasure codes use instructions that the emulated CPU lacks.
osd erasure code plugins =
osd open classes on start = false
ms async op threads = 1
log file = /run/ceph-\$name.log
admin socket =
[mon]
mon data = $store
[osd]
osd data = /run/osd
CONF
start_osd() {
  mkdir -p /run/osd; ceph-bluestore-tool prime-osd-dir --dev $osd --path /run/osd --no-mon-config; ln -sfn $osd /run/osd/block
  ceph-osd -i 0
}
stop_ceph() { for daemon in ceph-osd ceph-mon; do for id in $(pidof $daemon); do kill $id; while [ -e /proc/$id/fd/0 ]; do sleep .2; done; done; done; }
`

// TestVMCephAndAGrownPoolOutliveAReimage begins as a node does that has its monitor on the OS.
func TestVMCephAndAGrownPoolOutliveAReimage(t *testing.T) {
	t.Parallel()
	const small = "--os-size 1 --zfs-pool-size 2 "
	l := lab.New(t)
	a, b := nvmePair()
	c, d := lab.Disk{Kind: lab.NVMe, Serial: "c", Bytes: 8 * disks.GiB}, lab.Disk{Kind: lab.NVMe, Serial: "d", Bytes: 8 * disks.GiB}
	g := boot(t, l, a, b, c, d)
	g.Must(cephFunctions + `install_os $(disk a) $(disk b) 1
		mkdir -p $store; monmaptool --create --addv a '[v2:127.0.0.1:3300]' --fsid $fsid /run/monmap
		ceph-mon --mkfs -i a --monmap /run/monmap; ceph-mon -i a`)
	g.wants(execute+small+"--exclude c --exclude d", 0, "stays on the OS", "ceph-mon (process")
	g.wants(verify+"--allow-degraded", 0, "monitor-store-on-os")
	g.wants(cephFunctions+"stop_ceph; "+execute+small, 0, "/var/lib/rook is on the pool now")
	object := g.Must(cephFunctions + `ceph-mon -i a; uuid=$(cat /proc/sys/kernel/random/uuid); ceph osd new $uuid >/dev/null
		mkdir /run/osd; ln -s $osd /run/osd/block; ceph-osd --mkfs -i 0 --osd-uuid $uuid 2>/run/osd.log; ceph-osd -i 0
		ceph osd pool create p 1 1; head -c 1M /dev/urandom >/run/object; timeout 200 rados -p p put o /run/object; cksum </run/object`)
	g.unchanged(func() string { return g.Must("storagectl inventory --root /mnt -o json | grep generation") },
		"storagectl retire --root /mnt --disk a --yes", 3, "half of the OS mirror")

	// The first run dies where it would tell ZFS, and the second mirror later takes up the rest of its disks.
	const grow, quota = "storagectl grow --root /mnt --yes ", "zfs get -Hpo value quota primary/volumes"
	before := g.Must(quota)
	g.Must(`printf '#!/bin/sh\n[ $1 != add ] || kill -9 $PPID\n[ $1 = add ] || exec /sbin/zpool "$@"\n' >/run/lab-bin/zpool; chmod +x /run/lab-bin/zpool`)
	g.wants(grow+"--disk c --disk d --zfs-pool-size 2 || echo killed; rm /run/lab-bin/zpool; "+verify+"--allow-degraded", 0, "killed", "not been added")
	g.wants(grow+"--disk c --disk d --zfs-pool-size 2; "+grow, 0, "has 2 more devices", "extend the ZFS partition")
	const state = `cksum </mnt/var/lib/containerd/data; zpool list -Hpo guid,size,health primary; ` + quota
	grown := g.Must("head -c 16M /dev/urandom >/mnt/var/lib/containerd/data; zpool sync; " + state)
	if size := decode[int64](t, strings.Fields(grown)[3]); size < 9*disks.GiB || strings.HasSuffix(grown, before) {
		t.Errorf("the quota was %s, and now there is\n%s", before, grown)
	}

	plan := g.plan(cephFunctions + "stop_ceph; rm -r /run/osd; stop_os; install_os $(disk a) $(disk b) 1; " + execute + small)
	if got := g.Must(state); got != grown || plan.Has(planner.Create) {
		t.Errorf("before the re-image:\n%s\nafter it:\n%s", grown, got)
	}
	g.checkTables(plan)
	g.checkPool()

	// The node comes back under its constant name. Without doctor's fix, Ceph would then know two hosts.
	start := "host=bm-shop-1003" + cephFunctions + "ceph-mon -i a; " + renameBucket(t) + "; start_osd; "
	if got := g.Must(start + "timeout 200 rados -p p get o - | cksum"); got != object {
		t.Errorf("the object has the checksum %s, and had %s", got, object)
	}
	if hosts := g.Must("ceph osd crush ls default"); strings.TrimSpace(hosts) != "bm-shop-1003" {
		t.Errorf("Ceph's hosts are %q", hosts)
	}
}

// renameBucket returns doctor's fix for a node whose name is about to change.
func renameBucket(t *testing.T) string {
	controlctl := binary.Command{Path: binary.Build(t, "controlctl")}
	found := controlctl.Run(t, "doctor", "--from", "testdata/renamed-node.yaml", "-o", "json").Want(t, 0, "rename-bucket")
	return decode[struct{ Findings []struct{ Fix string } }](t, found.Stdout).Findings[0].Fix
}
