// Package foreign checks storagectl against wipefs: a disk on which wipefs names anything is never blank, and after
// "storagectl wipe" wipefs names nothing.
package foreign

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func samples() []sample { return slices.Concat(raids(), volumes(), fileSystems(), tables()) }

// words runs a program of util-linux, and returns what it prints.
func words(t *testing.T, program string, args ...string) []string {
	t.Helper()
	return strings.Fields(binary.Command{Path: tier.Program(t, tier.Tools, program)}.Run(t, args...).Want(t, 0).Stdout)
}

func wipefs(t *testing.T, path string) []string {
	t.Helper()
	return words(t, "wipefs", "--no-act", "--noheadings", "--output=TYPE", path)
}

// needSampledVersion skips where wipefs may check more than the samples hold, such as checksums.
func needSampledVersion(t *testing.T) {
	t.Helper()
	if !strings.Contains(strings.Join(words(t, "wipefs", "--version"), " "), " 2.38") {
		t.Skip("tier tools: the samples are made for the wipefs of Debian 12 (util-linux 2.38)")
	}
}

func (m marks) put(disk image.Target) error {
	for offset, data := range m {
		if offset < 0 {
			offset += disk.Bytes
		}
		if err := disk.Put(offset, []byte(data)); err != nil {
			return err
		}
	}
	return nil
}

// machine has an installed OS on its first two disks, and a third that is blank.
func machine(t *testing.T) *image.Machine {
	t.Helper()
	m := &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.HDD(0), image.HDD(1), image.NVMe(0)}}
	m.Disks[2].Bytes = 100 * disks.GiB
	must(t, m.Install(image.UEFI, 50, 0, 1))
	return m
}

func TestEveryKindOfLibblkidHasASample(t *testing.T) {
	needSampledVersion(t)
	// The first three are ours to read. wipefs names the others only as a file system, or inside an MBR's partition.
	covered := []string{"dos", "gpt", "PMBR", "bsd", "minix"}
	for _, s := range samples() {
		covered = append(covered, s.kind)
	}
	for _, kind := range append(words(t, "blkid", "-k"), words(t, "partx", "--list-types")...) {
		if !slices.Contains(covered, kind) {
			t.Errorf("there is no sample of %s", kind)
		}
	}
}

func TestWhatWipefsNamesIsFoundAndWiped(t *testing.T) {
	needSampledVersion(t)
	storagectl := binary.Build(t, "storagectl")
	for _, s := range samples() {
		t.Run(s.kind, func(t *testing.T) {
			t.Parallel()
			m := &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0)}}
			m.Disks[0].Bytes = 4 * disks.GiB
			run := binary.Command{Path: storagectl, Dir: m.Dir}.Run
			must(t, errors.Join(m.Save(), m.Edit(0, s.marks.put)))
			if named := wipefs(t, m.Path(0)); !slices.Contains(named, s.kind) {
				t.Fatalf("wipefs takes the sample for %q", named)
			}
			var wiped struct {
				Disk struct{ Signatures []struct{ Kind string } }
			}
			out := run(t, "wipe", "--images=.", "--yes", "-o=json", "--disk", m.Disks[0].WWN).Want(t, 0).Stdout
			must(t, json.Unmarshal([]byte(out), &wiped))
			want := s.kind
			if s.as != "" {
				want = s.as
			}
			if got := fmt.Sprint(wiped.Disk.Signatures); got != "[{"+want+"}]" {
				t.Errorf("wipe found %s, want %s", got, want)
			}
			if named := wipefs(t, m.Path(0)); len(named) > 0 {
				t.Errorf("after the wipe, wipefs names %q", named)
			}
		})
	}
}

func TestWhatWipefsNamesIsRefused(t *testing.T) {
	m := machine(t)
	for i, s := range samples() {
		m.Disks = append(m.Disks, image.Disk{
			Name: fmt.Sprint("vd", i), File: fmt.Sprint(i, ".img"), Type: disks.SSD, Serial: fmt.Sprintf("%s-%d.", s.kind, i),
			Bytes: 60 * disks.GiB,
		})
	}
	must(t, m.Save())
	var hints []string
	for i, s := range samples() {
		must(t, m.Edit(3+i, s.marks.put))
		hints = append(hints, "storagectl wipe --disk "+m.Disks[3+i].Serial)
	}
	changed := func() (times []time.Time) {
		for i := range m.Disks {
			info, err := os.Stat(m.Path(i))
			must(t, err)
			times = append(times, info.ModTime())
		}
		return times
	}
	before := changed()
	binary.Command{Path: binary.Build(t, "storagectl"), Dir: m.Dir}.Run(t, "plan", "execute", "--images=.").Want(t, 3, hints...)
	if !slices.EqualFunc(changed(), before, time.Time.Equal) {
		t.Error("a disk was written to")
	}
}

func TestAVolumeWhereANewPartitionWouldLieIsRefused(t *testing.T) {
	m := machine(t)
	const poolStart = 52 * disks.GiB
	must(t, m.Edit(0, marks{poolStart: "dmvdo001"}.put))
	binary.Command{Path: binary.Build(t, "storagectl"), Dir: m.Dir}.Run(t, "plan", "execute", "--images=.").Want(t, 3, "vdo")
}

// A release that took such a disk for blank left the start of its first sector, as it does with boot code.
func TestWhatACarvedDiskHeldBeforeDoesNotTakeItOutOfService(t *testing.T) {
	m := machine(t)
	run := binary.Command{Path: binary.Build(t, "storagectl"), Dir: m.Dir}.Run
	run(t, "plan", "execute", "--images=.").Want(t, 0)
	before := run(t, "plan", "show", "--images=.", "-o=json").Want(t, 0).Stdout
	must(t, m.Edit(2, marks{0: "dmvdo001", -63 * 512: "Promise Technology, Inc."}.put))
	if after := run(t, "plan", "show", "--images=.", "-o=json").Want(t, 0).Stdout; after != before {
		t.Errorf("the plan was\n%s\nand is now\n%s", before, after)
	}
	run(t, "verify", "--images=.").Want(t, 0)
}
