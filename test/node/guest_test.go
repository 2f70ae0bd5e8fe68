package node

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/lab"
)

const (
	execute = "storagectl plan execute --root /mnt "
	sizes   = "--os-size 80 --zfs-pool-size 220 "
	verify  = "storagectl verify --root /mnt "
)

// guest is a VM with the checks that the tests share.
type guest struct {
	*lab.VM
	tb     testing.TB
	images []string
}

func boot(tb testing.TB, l *lab.Lab, attached ...lab.Disk) guest {
	tb.Helper()
	return bootWith(tb, l, lab.Config{ZFS: true, Disks: attached})
}

func bootWith(tb testing.TB, l *lab.Lab, config lab.Config) guest {
	tb.Helper()
	g := guest{VM: l.Boot(config), tb: tb}
	for _, d := range config.Disks {
		g.images = append(g.images, l.Image(d.Serial))
	}
	return g
}

func (g guest) wants(script string, code int, phrases ...string) string {
	g.tb.Helper()
	return g.Run(script).Want(g.tb, code, phrases...).Stdout
}

func (g guest) plan(script string) planner.Plan {
	g.tb.Helper()
	return decode[planner.Plan](g.tb, g.Must(script+" -o json"))
}

// unchanged runs a script and checks its result, and that state gives the same before and after it.
func (g guest) unchanged(state func() string, script string, code int, phrases ...string) {
	g.tb.Helper()
	before := state()
	g.wants(script, code, phrases...)
	if after := state(); after != before {
		g.tb.Fatalf("%s changed\n%s\ninto\n%s", script, before, after)
	}
}

// ends returns checksums of the first and last MiBs of every disk, which hold the tables and records.
func (g guest) ends() (sums string) {
	for _, path := range g.images {
		f, err := os.Open(path)
		must(g.tb, err)
		info, err := f.Stat()
		must(g.tb, err)
		for _, e := range []disks.Extent{{SizeBytes: 2 * disks.MiB}, disks.Between(info.Size()-4*disks.MiB, info.Size())} {
			data, err := device.Read(f, e.StartBytes, e.SizeBytes)
			must(g.tb, err)
			sums += fmt.Sprintln(path, e.StartBytes, crc32.ChecksumIEEE(data))
		}
		must(g.tb, f.Close())
	}
	return sums
}

// checkTables compares the plan with what sfdisk, sgdisk and the kernel see.
func (g guest) checkTables(plan planner.Plan) {
	g.tb.Helper()
	for _, d := range plan.Disks {
		out := g.Run("sfdisk -J /dev/"+d.Name).Want(g.tb, 0)
		if out.Stderr != "" {
			g.tb.Errorf("sfdisk complains of %s: %s", d.Name, out.Stderr)
		}
		table := decode[sfdiskTable](g.tb, out.Stdout).Table
		if table.Label == "gpt" {
			g.wants("sgdisk -v /dev/"+d.Name, 0, "No problems found")
		} else {
			g.wants("sfdisk -V /dev/"+d.Name, 0, "No errors detected")
		}
		kernel := g.Must("lsblk -bnro PATH,START,SIZE /dev/" + d.Name)
		for _, p := range d.Partitions {
			node := partitionPath(d.Name, p.Number)
			found := false
			for _, e := range table.Partitions {
				found = found || e.Node == node && e.Start*table.SectorSize == p.StartBytes && e.Size*table.SectorSize == p.SizeBytes &&
					(table.Label == "dos" || strings.EqualFold(e.UUID, p.GUID))
			}
			if line := fmt.Sprintf("%s %d %d", node, p.StartBytes/512, p.SizeBytes); !found || !slices.Contains(strings.Split(kernel, "\n"), line) {
				g.tb.Errorf("want %s, got from sfdisk %+v\nand from the kernel\n%s", line, table, kernel)
			}
		}
	}
}

func partitionPath(disk string, number int) string {
	if strings.HasPrefix(disk, "nvme") {
		disk += "p"
	}
	return fmt.Sprint("/dev/", disk, number)
}

// checkPool checks that the pool is a mirror on stable paths, with its datasets mounted.
func (g guest) checkPool() {
	g.tb.Helper()
	g.wants("zpool status -P primary; findmnt -rno SOURCE,TARGET -t zfs; "+verify, 0, "state: ONLINE", "mirror-0", "/dev/disk/by-id/",
		"primary/containerd /mnt/var/lib/containerd", "primary/pod-logs /mnt/var/log/pods",
		"primary/pod-ephemeral-volumes /mnt/var/lib/kubelet/pods")
}

// checkCephCanUse asks ceph-volume about each Ceph partition of the plan.
func (g guest) checkCephCanUse(plan planner.Plan) {
	g.tb.Helper()
	type answer struct {
		Path      string
		Available bool
		Rejected  []string `json:"rejected_reasons"`
	}
	for _, d := range plan.Disks {
		if p, ok := d.Partition(disks.RoleCeph); ok {
			if got := decode[answer](g.tb, g.Must("ceph-volume inventory --format json "+partitionPath(d.Name, p.Number))); !got.Available || p.Number != 6 {
				g.tb.Errorf("ceph-volume on partition %d of %s: %+v", p.Number, d.Name, got)
			}
		}
	}
}

// checkInventory compares storagectl's inventory with lsblk's.
func (g guest) checkInventory() disks.Machine {
	g.tb.Helper()
	type row struct {
		Name, Type, WWN, Serial, Model, Tran, FSType string
		Size, Start                                  int64
		Rota                                         bool
		Sector                                       int64 `json:"log-sec"`
		Children                                     []row
	}
	listed := decode[struct{ BlockDevices []row }](g.tb, g.Must("settle; lsblk -J -b -O")).BlockDevices
	m := decode[report.Inventory](g.tb, g.Must("storagectl inventory --root /mnt -o json")).Machine
	if len(m.Disks) != len(listed) {
		g.tb.Fatalf("%d disks, and lsblk has %d", len(m.Disks), len(listed))
	}
	kind := func(signatures []disks.Signature) string {
		if len(signatures) == 0 {
			return ""
		}
		return string(signatures[0].Kind)
	}
	for _, d := range m.Disks {
		l := listed[slices.IndexFunc(listed, func(l row) bool { return l.Name == d.Name })]
		got := fmt.Sprint(d.WWN, d.Serial, d.Model, d.SizeBytes, d.SectorSize, d.Type == disks.HDD, kind(d.Signatures))
		if want := fmt.Sprint(l.WWN, l.Serial, l.Model, l.Size, l.Sector, l.Rota, l.FSType); got != want || l.Tran != "" && l.Tran != string(d.Transport) {
			g.tb.Errorf("%s: got %s on %s, and lsblk has %s on %s", d.Name, got, d.Transport, want, l.Tran)
		}
		for _, p := range d.Partitions {
			if !p.IsExtended() && !slices.ContainsFunc(l.Children, func(c row) bool {
				return "/dev/"+c.Name == partitionPath(d.Name, p.Number) && c.Start*512 == p.StartBytes && c.Size == p.SizeBytes &&
					c.FSType == kind(p.Signatures) && (len(c.Children) > 0) == (len(p.Holders) > 0)
			}) {
				g.tb.Errorf("%s: lsblk has %+v, and no %+v", d.Name, l.Children, p)
			}
		}
	}
	return m
}
