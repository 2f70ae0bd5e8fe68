package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

const (
	gib     = planner.Size(disks.GiB)
	size512 = 512110190592
	size4T  = 4000787030016
)

// blank returns a disk whose serial is the nth letter.
func blank(n int, kind disks.Type, size int64) disks.Disk {
	return disks.Disk{
		Name: fmt.Sprint("disk", n), WWN: fmt.Sprintf("0x5000c500a000%04x", n), Serial: string(rune('a'+n%26)) + strings.Repeat("+", n/26),
		Type: kind, SizeBytes: size, SectorSize: 512, Table: disks.NoTable,
	}
}

func installed(d disks.Disk, end int64) disks.Disk {
	d.Root, d.Table = true, disks.GPT
	d.Partitions = []disks.Partition{{Number: 1, Type: "0xfd", Extent: disks.Between(disks.MiB, disks.GiB)}, {Number: 2, Type: "0xfd", Extent: disks.Between(disks.GiB, end)}}
	return d
}

func with(plan planner.Plan, role disks.Role) (serials []string) {
	for _, d := range plan.Disks {
		if _, ok := d.Partition(role); ok {
			serials = append(serials, d.Serial)
		}
	}
	return serials
}

// machine takes a letter for each disk: a 512 GB NVMe or SSD, a 4 TB NVMe (N) or hard drive, or a tiny one.
func machine(kinds string) (m disks.Machine) {
	for i, kind := range kinds {
		shape := map[rune]disks.Disk{
			'n': blank(i, disks.NVMe, size512), 's': blank(i, disks.SSD, size512), 'N': blank(i, disks.NVMe, size4T),
			'h': blank(i, disks.HDD, size4T), 't': blank(i, disks.HDD, 40*disks.GiB),
		}
		m.Disks = append(m.Disks, shape[kind])
	}
	return m
}

func TestChoices(t *testing.T) {
	type change = func(*disks.Machine, *planner.Policy)
	for name, c := range map[string]struct {
		kinds   string
		change  change
		want    string // the serials with the OS, ZFS and Ceph
		message string
	}{
		"two alike":                  {kinds: "nn", want: "ab ab ab"},
		"OS slow, pool fast":         {kinds: "nnhh", want: "cd ab abcd"},
		"pool prefers the OS disks":  {"hhhh", func(_ *disks.Machine, p *planner.Policy) { p.OSDisks = []string{"C", "5000C500A0000003"} }, "cd cd abcd", ""},
		"a fast link spares NVMe":    {"nnhh", func(m *disks.Machine, _ *planner.Policy) { m.NICMbps = 5000 }, "cd cd abcd", ""},
		"OS on the fastest":          {"hhnn", func(_ *disks.Machine, p *planner.Policy) { p.OSOn = planner.Fastest }, "cd cd abcd", ""},
		"one type beats a mixed one": {kinds: "hssn", want: "bc bc abcd"},
		"smaller first":              {kinds: "NNnn", want: "cd cd abcd"},
		"mixed pair":                 {kinds: "nh", want: "ab ab ab", message: "mirrors an hdd with an nvme"},
		"tiny disks stay free":       {kinds: "ttnn", want: "cd cd cd"},
		"no pool":                    {"nn", func(_ *disks.Machine, p *planner.Policy) { p.PoolSize = 0 }, "ab  ab", "there is no pool, so a re-image erases"},
		"all for the pool":           {"nnh", func(_ *disks.Machine, p *planner.Policy) { p.PoolSize = planner.All }, "ab ab c", ""},
		"small remainder":            {"nn", func(_ *disks.Machine, p *planner.Policy) { p.PoolSize = 400 * gib }, "ab ab ", ""},
		"exclusion":                  {"nnn", func(_ *disks.Machine, p *planner.Policy) { p.Exclude = []string{"A"} }, "bc bc bc", ""},
		"one pin finds its partner":  {"hhnn", func(_ *disks.Machine, p *planner.Policy) { p.OSDisks = []string{"d"} }, "cd cd abcd", ""},
		"one disk by consent":        {"n", func(_ *disks.Machine, p *planner.Policy) { p.NoMirror = true }, "a a a", "is on a single disk"},
		"stripe":                     {"hhnnn", func(_ *disks.Machine, p *planner.Policy) { p.PoolLayout = planner.Stripe }, "ab cde abcde", "striped"},
		"Azure pairs its disks":      {"sssss", func(m *disks.Machine, p *planner.Policy) { m.Azure, p.PoolSize = true, planner.All }, " abcd e", ""},
		"MBR stops at 2 TiB":         {"nN", func(m *disks.Machine, _ *planner.Policy) { m.Firmware = disks.BIOS }, "ab ab ab", "an MBR cannot reach its last 1678 GiB"},
		"running OS wins": {"nnhh", func(m *disks.Machine, _ *planner.Policy) {
			m.Disks[0], m.Disks[1] = installed(m.Disks[0], 50*disks.GiB), installed(m.Disks[1], 50*disks.GiB)
		}, "ab ab abcd", ""},
	} {
		m, policy := machine(c.kinds), planner.DefaultPolicy()
		if c.change != nil {
			c.change(&m, &policy)
		}
		plan := planner.Build(m, policy)
		var os string
		for _, id := range plan.OSDisks {
			os += m.Find(id)[0].Serial
		}
		got := os + " " + strings.Join(with(plan, disks.RoleZFS), "") + " " + strings.Join(with(plan, disks.RoleCeph), "")
		if warnings := strings.Join(plan.Warnings, "\n"); got != c.want || plan.Err() != nil || !strings.Contains(warnings, c.message) || c.message == "" && warnings != "" {
			t.Errorf("%s: got %q, want %q; refusals %v; warnings %q", name, got, c.want, plan.Err(), warnings)
		}
	}
}

// TestTheContractsNumbers pins the extents and the digest, which approvals in clusters depend on.
func TestTheContractsNumbers(t *testing.T) {
	policy := planner.DefaultPolicy()
	policy.OSSize, policy.OSOn = 80*gib, planner.Fastest
	plan := planner.Build(machine("nnh"), policy)
	var got []string
	for _, d := range plan.Disks[1:] {
		for _, p := range d.Partitions {
			got = append(got, fmt.Sprint(p.Role, " ", p.Number, p.StartBytes, p.SizeBytes))
		}
	}
	want := []string{"zfs 5 88046829568 236223201280", "ceph 6 324271079424 187834564608", "ceph 6 1048576 4000780910592"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := "sha256:439c9f253dfd2dfc7506c166fb4cf96dca6af444262abf09e1f613963ac99d34"; plan.Digest != want {
		t.Errorf("digest %s, want %s", plan.Digest, want)
	}
}

func TestDataStartsBehindALargerRunningOS(t *testing.T) {
	for end, want := range map[int64]int64{30 * disks.GiB: 52, 100*disks.GiB - 4*disks.MiB: 100, 100*disks.GiB - 3*disks.MiB: 101} {
		m := machine("nn")
		m.Disks[0], m.Disks[1] = installed(m.Disks[0], end), installed(m.Disks[1], end)
		if got := planner.Build(m, planner.DefaultPolicy()).Disks[0].Partitions[0].StartBytes; got != want*disks.GiB {
			t.Errorf("behind an OS that ends at %d: starts at %d, want %d GiB", end, got, want)
		}
	}
}

func TestAnOSInRescueSetsNoOffsets(t *testing.T) {
	want := planner.Build(machine("nnNN"), planner.DefaultPolicy())
	for _, running := range []bool{false, true} {
		m, policy := machine("nnNN"), planner.DefaultPolicy()
		policy.Reimage = running
		for i := range 2 {
			m.Disks[i] = installed(m.Disks[i], size512)
			m.Disks[i].Root = running
		}
		if got := planner.Build(m, policy); got.Digest != want.Digest || got.Err() != nil || len(got.Disks[0].Destroys) != 1 {
			t.Errorf("on the OS disks: %+v", got)
		}
		m.Disks[2] = installed(m.Disks[2], size4T)
		m.Disks[2].Root = running
		if got := planner.Build(m, policy).Refusals; len(got) != 1 || got[0].Code != planner.Foreign || !strings.Contains(got[0].Hint, "wipe") {
			t.Errorf("on another disk: %+v", got)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*disks.Disk, *planner.Policy)
		code   planner.RefusalCode
		phrase string
	}{
		"unreadable":   {func(d *disks.Disk, _ *planner.Policy) { d.Unreadable = "input/output error" }, planner.Unreadable, "input/output error"},
		"in use":       {func(d *disks.Disk, _ *planner.Policy) { d.Holders = []string{"dm-3"} }, planner.InUse, "held by dm-3"},
		"read-only":    {func(d *disks.Disk, _ *planner.Policy) { d.ReadOnly = true }, planner.InUse, "read-only"},
		"no identity":  {func(d *disks.Disk, _ *planner.Policy) { d.WWN, d.Serial = "", "" }, planner.Identity, "neither a WWN nor a serial"},
		"failing":      {func(d *disks.Disk, _ *planner.Policy) { d.Failing = "529 pending sectors" }, planner.Unhealthy, "529 pending"},
		"stale":        {func(d *disks.Disk, _ *planner.Policy) { d.Stale = []disks.Partition{{Number: 1}} }, planner.InUse, "kernel still has"},
		"large OS":     {func(_ *disks.Disk, p *planner.Policy) { p.OSSize = 500 * gib }, planner.NoRoom, "is too small, with 476.9 GiB"},
		"large pool":   {func(_ *disks.Disk, p *planner.Policy) { p.PoolSize = 450 * gib }, planner.NoRoom, "is too small, with 424.9 GiB"},
		"unknown pin":  {func(_ *disks.Disk, p *planner.Policy) { p.OSDisks = []string{"disk0"} }, planner.UnknownDisk, "names no disk"},
		"unknown skip": {func(_ *disks.Disk, p *planner.Policy) { p.Exclude = []string{"typo"} }, planner.UnknownDisk, "names no disk"},
	} {
		m, policy := machine("nnh"), planner.DefaultPolicy()
		c.change(&m.Disks[2], &policy)
		if got := planner.Build(m, policy).Refusals; len(got) == 0 || got[0].Code != c.code || !strings.Contains(got[0].Message, c.phrase) || got[0].Hint == "" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestArgsCarryThePolicy(t *testing.T) {
	p := planner.DefaultPolicy()
	p.OSSize, p.PoolSize, p.Exclude = 1536*planner.Size(disks.MiB), planner.All, []string{"-x y"}
	want := []string{"--os-size=1536MiB", "--zfs-pool-size=all", "--ceph-min-size=50", "--os-on=slowest", "--zfs-on=slowest", "--exclude=-x y"}
	if got := p.Settled(disks.Machine{NICMbps: 10000}).Args(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
