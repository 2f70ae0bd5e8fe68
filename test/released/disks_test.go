package released

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
)

const osGiB = 80

// node is a machine that the release carved. Its first two disks hold the OS.
type node struct {
	layout image.Layout
	disks  []image.Disk
	flags  []string
}

func nodes() map[string]node {
	native := func(d image.Disk) image.Disk {
		d.SectorSize = 4096
		return d
	}
	pair := []image.Disk{image.NVMe(0), image.NVMe(1)}
	return map[string]node{
		"gpt":         {layout: image.UEFI, disks: []image.Disk{image.HDD(0), image.HDD(1), image.NVMe(0), image.NVMe(1)}},
		"gpt-4kn":     {layout: image.BIOSGPT, disks: []image.Disk{native(image.HDD(0)), native(image.HDD(1))}},
		"mbr":         {layout: image.MBR, disks: pair},
		"mbr-no-pool": {layout: image.MBR, disks: pair, flags: []string{"--zfs-pool-size=0"}},
	}
}

func (n node) installed(t *testing.T) *image.Machine {
	t.Helper()
	m := &image.Machine{Dir: t.TempDir(), NICMbps: 1000, Disks: slices.Clone(n.disks)}
	must(t, m.Install(n.layout, osGiB, 0, 1))
	return m
}

func (n node) policy() []string {
	return append([]string{fmt.Sprint("--os-size=", osGiB), "--cluster=metal"}, n.flags...)
}

func (p programs) on(t *testing.T, m *image.Machine, args ...string) binary.Result {
	t.Helper()
	return binary.Command{Path: p.storagectl, Dir: m.Dir}.Run(t, append(args, "--images=.")...)
}

// recorded returns the folder with what the release printed before and after it carved the node, and its disks.
func (n node) recorded(t *testing.T, name string) string {
	t.Helper()
	return golden(t, filepath.Join("nodes", name), func(release programs, dir string) {
		m := n.installed(t)
		save := func(file string, args ...string) string {
			return write(t, release.on(t, m, append(args, n.policy()...)...).Want(t, 0).Stdout, dir, file)
		}
		save("approved-plan.json", "plan", "show", "-o=json")
		save("blank-report.yaml", "report", "-o=yaml")
		fill(t, m, decode[plan](t, read(t, save("carved-plan.json", "plan", "execute", "-o=json"))))
		save("carved-report.json", "report", "-o=json")
		for i, d := range m.Disks {
			write(t, extents(t, m.Path(i)), dir, d.Name+".extents")
		}
	})
}

// fill writes the labels of a pool and of OSDs, which image files otherwise never get.
func fill(t *testing.T, m *image.Machine, carved plan) {
	t.Helper()
	pool, member := image.Pool{Name: "primary", GUID: 77, Devices: []uint64{11, 12}, Written: 1700000000}, 0
	for _, d := range carved.Disks {
		i := slices.IndexFunc(m.Disks, func(o image.Disk) bool { return o.Serial == d.Serial })
		for _, p := range d.Partitions {
			e := disks.Extent{StartBytes: p.StartBytes, SizeBytes: p.SizeBytes}
			must(t, m.Edit(i, func(disk image.Target) error {
				if p.Role == "ceph" {
					return disk.PutBlueStore(e, fmt.Sprintf("00000000-0000-4000-8000-%012d", i+1))
				}
				member++
				return disk.PutZFS(e, pool, member-1)
			}))
		}
	}
}

// nonZero matches hexadecimal text up to the next run of zeros that is worth leaving out.
var nonZero = regexp.MustCompile(`[^0](?:0{0,64}[^0])*`)

// extents returns what is not zero in an image, as lines of an offset and hexadecimal bytes.
func extents(t *testing.T, path string) string {
	t.Helper()
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	var lines strings.Builder
	for end := int64(0); ; {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return lines.String()
		}
		must(t, err)
		end, err = f.Seek(start, unix.SEEK_HOLE)
		must(t, err)
		data := make([]byte, end-start)
		_, err = f.ReadAt(data, start)
		must(t, err)
		for _, run := range nonZero.FindAllStringIndex(hex.EncodeToString(data), -1) {
			fmt.Fprintf(&lines, "%d %x\n", start+int64(run[0]/2), data[run[0]/2:(run[1]+1)/2])
		}
	}
}

// carved returns the node with the bytes that the release left on its disks.
func (n node) carved(t *testing.T, dir string) *image.Machine {
	t.Helper()
	m := &image.Machine{Dir: t.TempDir(), Firmware: n.layout.Firmware(), NICMbps: 1000, Disks: slices.Clone(n.disks)}
	m.Disks[0].Root, m.Disks[1].Root = true, true
	must(t, m.Save())
	for i, d := range m.Disks {
		for line := range strings.Lines(read(t, dir, d.Name+".extents")) {
			at, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
			offset, offsetErr := strconv.ParseInt(at, 10, 64)
			data, dataErr := hex.DecodeString(digits)
			must(t, errors.Join(offsetErr, dataErr))
			must(t, m.Edit(i, func(disk image.Target) error { return disk.Put(offset, data) }))
		}
	}
	return m
}

func contents(t *testing.T, m *image.Machine) []string {
	t.Helper()
	var all []string
	for i := range m.Disks {
		all = append(all, extents(t, m.Path(i)))
	}
	return all
}

func TestCarvedDisksAreKeptAndRestored(t *testing.T) {
	t.Parallel()
	p := today(t)
	for name, n := range nodes() {
		t.Run(name, func(t *testing.T) {
			dir := n.recorded(t, name)
			m, want := n.carved(t, dir), decode[plan](t, read(t, dir, "carved-plan.json"))
			before := contents(t, m)
			// Other sizes than the node was carved with: only the record can give the right ones.
			execute := []string{"plan", "execute", "-o=json", "--cluster=metal", "--os-size=80", "--zfs-pool-size=100"}

			equal(t, "a second run", decode[plan](t, p.on(t, m, execute...).Want(t, 0).Stdout), want.with("keep"))
			p.on(t, m, "verify").Want(t, 0)
			p.on(t, m, "plan", "execute", "--cluster=other").Want(t, 3, `"metal"`)
			equal(t, "the disks after runs with nothing to do", contents(t, m), before)

			for i := range m.Disks {
				must(t, m.Edit(i, image.Erase))
			}
			must(t, m.Install(n.layout, osGiB, 0, 1))
			restored := decode[plan](t, p.on(t, m, execute...).Want(t, 0).Stdout)
			equal(t, "the run after a re-image", restored, want.with("restore"))
			p.on(t, m, "verify").Want(t, 0)
		})
	}
}

func TestSavedReportsGiveTheSamePlan(t *testing.T) {
	t.Parallel()
	storagectl := binary.Command{Path: today(t).storagectl}
	for name, n := range nodes() {
		t.Run(name, func(t *testing.T) {
			dir := n.recorded(t, name)
			from := func(report string) plan {
				args := append([]string{"plan", "show", "-o=json", "--from", filepath.Join(dir, report)}, n.policy()...)
				return decode[plan](t, storagectl.Run(t, args...).Want(t, 0).Stdout)
			}
			equal(t, "before carving", from("blank-report.yaml"), decode[plan](t, read(t, dir, "approved-plan.json")))
			equal(t, "after carving", from("carved-report.json"), decode[plan](t, read(t, dir, "carved-plan.json")).with("keep"))
		})
	}
}

func TestASavedPlanOrReportStillApproves(t *testing.T) {
	t.Parallel()
	p := today(t)
	for name, n := range nodes() {
		for _, file := range []string{"approved-plan.json", "blank-report.yaml"} {
			t.Run(name+"/"+file, func(t *testing.T) {
				dir := n.recorded(t, name)
				args := append([]string{"plan", "execute", "-o=json", "--approved", filepath.Join(dir, file)}, n.policy()...)
				got := decode[plan](t, p.on(t, n.installed(t), args...).Want(t, 0).Stdout)
				equal(t, "the digest", got.Digest, decode[plan](t, read(t, dir, "carved-plan.json")).Digest)
			})
		}
	}
}
