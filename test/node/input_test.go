package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

func from(t *testing.T, document string, args ...string) binary.Result {
	t.Helper()
	return binary.Command{Path: binary.Build(t, "storagectl"), Stdin: document}.Run(t, append(args, "--from", "-")...)
}

func TestEveryFormOfAMachineGivesOnePlan(t *testing.T) {
	f := &folder{t: t, Machine: &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0)}}}
	must(t, f.Save())
	want := f.plan("plan " + sizes).Digest
	for name, document := range map[string]string{
		"report":         f.run("report").Want(t, 0).Stdout,
		"report in YAML": f.run("report -o yaml").Want(t, 0).Stdout,
		"inventory":      f.run("inventory -o json").Want(t, 0).Stdout,
		"old lsblk": `{"blockdevices": [{"name": "loop0", "type": "loop", "size": "4096", "rota": "0"},
 {"name": "/dev/sdz", "type": "disk", "size": "4000787030016", "rota": "1", "wwn": "0x5000C500A0000001", "serial": "HD1   "},
 {"name": "nvme0n1", "type": "disk", "size": 512110190592, "rota": false, "wwn": "eui.0025388b11000002"},
 {"name": "nvme1n1", "type": "disk", "size": 512110190592, "rota": false, "wwn": "eui.0025388b11000001"}]}`,
		"host among others": `kind: Secret
---
kind: HetznerBareMetalHost # from kubectl
spec:
  status:
    hardwareDetails:
      storage:
        - {name: sda, sizeBytes: "4000787030016", wwn: 0x5000c500a0000001, rota: true}
        - {name: nvme0n1, sizeBytes: 512110190592, wwn: eui.0025388b11000001}
        - {name: nvme1n1, sizeBytes: 512110190592, wwn: eui.0025388b11000002}
`,
	} {
		windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll("PS C:\\> type saved\n"+document, "\n", "\r\n"))
		must(t, err)
		for _, saved := range []string{document, windows} {
			if got := decode[planner.Plan](t, from(t, saved, "plan", "--os-size=80gib", "--zfs-pool-size=220GB", "-o", "json").Want(t, 0).Stdout).Digest; got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestEachPublicFileGivesAPlanOrSaysWhatItLacks(t *testing.T) {
	listings, _ := filepath.Glob(tier.Corpus(t, "lsblk", "*.json"))
	hosts, _ := filepath.Glob(tier.Corpus(t, "hosts", "*.yaml"))
	plans := 0
	for _, path := range append(listings, hosts...) {
		document, err := os.ReadFile(path)
		must(t, err)
		result := from(t, string(document), "plan", "show", "-o", "json")
		if result.Code == 2 && strings.Contains(result.Stderr, "hint:") && (strings.Contains(result.Stderr, "lacks") || strings.Contains(result.Stderr, "machines, from lines")) {
			continue
		}
		plan := decode[planner.Plan](t, result.Stdout)
		if plans++; result.Code != 3*min(len(plan.Refusals), 1) || len(plan.Disks)+len(plan.Skipped) == 0 {
			t.Errorf("%s: exit %d with %+v", path, result.Code, plan)
		}
	}
	if plans < 20 {
		t.Errorf("only %d files gave a plan", plans)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	f := newFolder(t, image.UEFI)
	for line, want := range map[string]string{
		"plan --os-size 80X":          `"80X" is not a size`,
		"plan --os-size 0":            "--os-size must be a size above 0",
		"plan --os-size -1":           "is not a size",
		"plan execute --os-on auto":   "--os-on must be slowest or fastest",
		"plan execute --exclude sda":  "--exclude sda names no disk",
		"plan execute --approved no":  "cannot read no",
		"plan execute --from x":       "unknown flag: --from",
		"plan exceute":                `did you mean "execute"?`,
		"wipe --disk HD1 --disk HD2 ": "exactly one --disk",
	} {
		f.leaves(nil, line, 2, want)
	}
	from(t, `{"apiVersion": "storagectl/v2", "kind": "Report"}`, "plan").Want(t, 2, `apiVersion "storagectl/v2"`)
	from(t, f.run("report").Stdout[:900], "plan").Want(t, 2, "cut short")
	must(t, os.WriteFile(filepath.Join(f.Dir, "machine.yaml"), []byte("firmware: efi\ndisks:\n  - {name: a, file: hdd0.img, typ: hdd}\n"), 0o644))
	f.run("plan").Want(t, 2, "machine.yaml:1: firmware: want uefi or bios", `machine.yaml:3: disks[0].typ: unknown key; did you mean "type"?`)
}

func TestKubeaidsCommandLinesWork(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.leaves(nil, "--debug plan --os-size 80 --zfs-pool-size 220", 0, "create partition 5 at 82 GiB")
	f.run("plan execute --os-size 80 --zfs-pool-size 220 --debug").Want(t, 0, "writing")
	binary.Command{Path: binary.Build(t, "storagectl")}.Run(t, "version").Want(t, 0, "storagectl ")
}

func TestADisksTextStaysText(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.Disks[2].WWN, f.Disks[2].Serial, f.Disks[2].Model = "", "$(reboot)'", "a\x1b[2J\nDigest \u202e"
	must(t, f.Save())
	f.edit(2, func(d image.Target) error { return d.PutExt4(0) })
	for _, line := range []string{"inventory", "plan", "report", "report -o yaml"} {
		result := f.run(line)
		if all := result.Stdout + result.Stderr; !strings.Contains(all, "2J") || strings.ContainsAny(all, "\x1b\u202e") || strings.Contains(all, "\nDigest \\") {
			t.Errorf("%s printed %q", line, all)
		}
	}
	f.run("plan").Want(t, 3, `--exclude '$(reboot)'\'''`, `storagectl wipe --disk '$(reboot)'\'''`)
}
