package released

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/lab"
)

// On image files a record never gets as far as naming its pool. This node was carved in the VM, with real ZFS, so
// recording it needs STORAGECTL_TIERS=vm too.
func TestAFinishedRecordKeepsItsPool(t *testing.T) {
	t.Parallel()
	emulated := []lab.Disk{{Kind: lab.NVMe, Serial: "A", Bytes: image.Size512GB}, {Kind: lab.NVMe, Serial: "B", Bytes: image.Size512GB}}
	n := node{layout: image.UEFI}
	for i, d := range emulated {
		n.disks = append(n.disks, image.NVMe(i))
		n.disks[i].WWN, n.disks[i].Serial = d.WWN(), d.Serial
	}
	dir := golden(t, "nodes/real-pool", func(release programs, dir string) {
		l := lab.New(t)
		l.WriteFile("bin/storagectl", []byte(read(t, release.storagectl)))
		vm := l.Boot(lab.Config{ZFS: true, Disks: emulated})
		vm.Must(fmt.Sprint("install_os $(disk A) $(disk B) ", osGiB))
		carved := vm.Must("storagectl plan execute -o json --root /mnt " + strings.Join(n.policy(), " "))
		vm.Must("stop_os; sync")
		write(t, carved, dir, "carved-plan.json")
		for i, d := range emulated {
			write(t, metadataOnly(extents(t, l.Image(d.Serial)), decode[plan](t, carved)), dir, n.disks[i].Name+".extents")
		}
	})
	type pool struct{ Pool struct{ GUID, Action string } }
	p, m, released := today(t), n.carved(t, dir), read(t, dir, "carved-plan.json")
	wantPool := decode[pool](t, released)
	wantPool.Pool.Action = "import"

	p.on(t, m, "inventory", "-o=json").Want(t, 0, `"stage": "complete"`, `"poolGUID": "`+wantPool.Pool.GUID)
	before := contents(t, m)
	p.on(t, m, "plan", "execute").Want(t, 0)
	equal(t, "the disks after a run with nothing to do", contents(t, m), before)

	must(t, m.Install(n.layout, osGiB, 0, 1))
	restored := p.on(t, m, "plan", "execute", "-o=json").Want(t, 0).Stdout
	equal(t, "the run after a re-image", decode[plan](t, restored), decode[plan](t, released).with("restore"))
	equal(t, "the pool", decode[pool](t, restored), wantPool)
	p.on(t, m, "verify").Want(t, 0)
}

// metadataOnly keeps the lines of the tables, the record and the first label of the pool.
func metadataOnly(extents string, carved plan) string {
	pool := carved.Disks[0].Partitions[0].StartBytes
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(extents)), func(line string) bool {
		at, _, _ := strings.Cut(line, " ")
		offset, _ := strconv.ParseInt(at, 10, 64)
		return offset >= disks.MiB && offset < image.Size512GB-4*disks.MiB && (offset < pool || offset >= pool+256*disks.KiB)
	})
	return strings.Join(lines, "")
}
