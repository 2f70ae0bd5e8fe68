package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

// folder is a machine of image files: two NVMe disks with an 80 GiB OS, and two blank hard drives.
type folder struct {
	*image.Machine
	t      *testing.T
	layout image.Layout
	stdin  string
}

func newFolder(t *testing.T, layout image.Layout) *folder {
	t.Helper()
	f := &folder{t: t, layout: layout, Machine: &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0), image.HDD(1)}}}
	f.Disks[3].SectorSize = 4096
	f.reimage(80)
	return f
}

func (f *folder) reimage(osGiB int64) { must(f.t, f.Install(f.layout, osGiB, 0, 1)) }

func (f *folder) edit(i int, change func(image.Target) error) { must(f.t, f.Edit(i, change)) }

func (f *folder) run(line string) binary.Result {
	f.t.Helper()
	return binary.Command{Path: binary.Build(f.t, "storagectl"), Dir: f.Dir, Stdin: f.stdin}.Run(f.t, append(strings.Fields(line), "--images", ".")...)
}

func (f *folder) plan(line string) planner.Plan {
	f.t.Helper()
	return decode[planner.Plan](f.t, f.run(line+" -o json").Want(f.t, 0).Stdout)
}

func (f *folder) carve() planner.Plan { return f.plan("plan execute --cluster acme " + sizes) }

// fingerprint covers every byte of an extent of the ith image that is not in a hole or zero.
func (f *folder) fingerprint(i int, e disks.Extent) string {
	f.t.Helper()
	d, err := device.Open(f.Path(i), 512, false)
	if err != nil {
		return err.Error()
	}
	defer d.Close()
	sum := sha256.New()
	for at := e.StartBytes; ; {
		if at, err = d.NextData(at); errors.Is(err, io.EOF) || at >= e.End() {
			return fmt.Sprintf("%x", sum.Sum(nil))
		}
		block, err := device.Read(d, at, min(4096-at%4096, e.End()-at))
		if must(f.t, err); strings.Trim(string(block), "\x00") != "" {
			fmt.Fprint(sum, at, string(block))
		}
		at += int64(len(block))
	}
}

func (f *folder) fingerprints() (all []string) {
	for i, d := range f.Disks {
		all = append(all, f.fingerprint(i, disks.Extent{SizeBytes: d.Bytes}))
	}
	return all
}

// leaves runs a command, and checks its result and that these disks, by default all, stay as they are.
func (f *folder) leaves(indexes []int, line string, code int, phrases ...string) binary.Result {
	f.t.Helper()
	if indexes == nil {
		indexes = []int{0, 1, 2, 3}[:len(f.Disks)]
	}
	before := f.fingerprints()
	result := f.run(line).Want(f.t, code, phrases...)
	after := f.fingerprints()
	for _, i := range indexes {
		if before[i] != after[i] {
			f.t.Fatalf("%s changed %s", line, f.Disks[i].Name)
		}
	}
	return result
}

// refuses checks that both "plan show" and "plan execute" refuse, and write nothing.
func (f *folder) refuses(flags string, phrases ...string) {
	f.t.Helper()
	f.run("plan show "+flags).Want(f.t, 3, append(phrases, "Digest")...)
	f.leaves(nil, "plan execute "+flags, 3, append(phrases, "no disk was changed")...)
}

func actions(plan planner.Plan) string {
	var all []string
	for _, d := range plan.Disks {
		for _, p := range d.Partitions {
			all = append(all, fmt.Sprint(d.Serial, ":", p.Action, p.Number))
		}
	}
	return strings.ReplaceAll(strings.Join(all, " "), ":", " ")
}

func (f *folder) wantActions(plan planner.Plan, want string) {
	f.t.Helper()
	if got := actions(plan); got != want {
		f.t.Errorf("got %s\nwant %s", got, want)
	}
}

// sfdisk returns what sfdisk, which assumes 512-byte sectors in a file, reads from the ith image.
func (f *folder) sfdisk(i int) sfdiskTable {
	f.t.Helper()
	result := binary.Command{Path: tier.Program(f.t, tier.Tools, "sfdisk")}.Run(f.t, "-J", f.Path(i)).Want(f.t, 0)
	if result.Stderr != "" {
		f.t.Errorf("sfdisk complains: %s", result.Stderr)
	}
	return decode[sfdiskTable](f.t, result.Stdout)
}

func (f *folder) remove(i int) {
	must(f.t, os.Remove(f.Path(i)))
	f.Disks = append(f.Disks[:i], f.Disks[i+1:]...)
	must(f.t, f.Save())
}

// without runs step while the disks with these indexes are unplugged.
func (f *folder) without(step func(), indexes ...int) {
	all := f.Disks
	f.Disks = nil
	for i, d := range all {
		if !slices.Contains(indexes, i) {
			f.Disks = append(f.Disks, d)
		}
	}
	must(f.t, f.Save())
	step()
	f.Disks = all
	must(f.t, f.Save())
}

func eachLayout(t *testing.T, test func(*testing.T, *folder)) {
	t.Parallel()
	for _, layout := range image.Layouts() {
		t.Run(string(layout), func(t *testing.T) { test(t, newFolder(t, layout)) })
	}
}
