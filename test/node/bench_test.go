package node

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/lab"
)

func (g guest) number(script string) float64 {
	g.tb.Helper()
	n, err := strconv.ParseFloat(g.Must(script), 64)
	must(g.tb, err)
	return n
}

// seconds times a script by the guest's clock.
func (g guest) seconds(script string) float64 {
	return g.number("settle; began=${EPOCHREALTIME/.}\n{ "+script+"\n} >/run/out 2>&1\necho $((${EPOCHREALTIME/.} - began))") / 1e6
}

// BenchmarkPartition12Disks gives each of 12 blank disks one partition, by a script and by storagectl in
// turn. The step is storagectl's time from locking the disks to the kernel having the partitions. The
// command adds reading the disks and their health before that, and waiting for udev after it.
func BenchmarkPartition12Disks(b *testing.B) {
	const (
		script = `for d in /dev/sd?; do printf 'label: gpt\n1MiB,\n' | sfdisk -q $d; partprobe $d; udevadm settle; done`
		ours   = execute + "--debug --no-mirror --zfs-pool-size 0 --os-size 1"
		blank  = `clear() { wipefs -qaf $1; dd if=/dev/zero of=$1 bs=1M count=2 seek=$(($(blockdev --getsize64 $1) / 1048576 - 3)) conv=fsync status=none; blockdev --rereadpt $1; }
			on_each clear $(cd /dev; echo sd?)`
	)
	attached := []lab.Disk{{Kind: lab.Virtio, Serial: "os", Bytes: disks.GiB}}
	for i := range 12 {
		attached = append(attached, lab.Disk{Kind: lab.SASHDD, Serial: fmt.Sprint("d", i), Bytes: image.Size4TB})
	}
	g := bootWith(b, lab.New(b), lab.Config{Disks: attached})
	g.Must("mkfs.ext4 -q /dev/vda; mount /dev/vda /mnt")
	g.Must(ours + "; " + blank + "; sfdisk -v; partprobe -v") // so that neither side pays for loading its programs
	const rounds = 3
	var scripted, command, step float64
	for b.Loop() {
		for range rounds {
			scripted += g.seconds(script)
			g.Must("test $(ls /dev/sd?1 | wc -l) = 12; " + blank)
			command += g.seconds(ours)
			took, err := time.ParseDuration(regexp.MustCompile(`partitioned 12 disks in (\S+)`).FindStringSubmatch(g.Must("cat /run/out"))[1])
			must(b, err)
			step += took.Seconds()
			g.Must("test $(ls /dev/sd?6 | wc -l) = 12; " + blank)
		}
	}
	runs := float64(rounds * b.N)
	b.ReportMetric(scripted/runs, "script-s")
	b.ReportMetric(step/runs, "step-s")
	b.ReportMetric(command/runs, "command-s")
	b.ReportMetric(scripted/step, "step-speedup")
	b.ReportMetric(scripted/command, "command-speedup")
}

// manyDisks returns an image machine with an OS on two NVMe disks, and hard drives for the rest.
func manyDisks(tb testing.TB, count int) *image.Machine {
	tb.Helper()
	m := &image.Machine{Dir: tb.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1)}}
	for i := range count - len(m.Disks) {
		d := image.HDD(i)
		d.Name, d.WWN = fmt.Sprint("hdd", i), fmt.Sprintf("0x5000c500a%07x", i)
		m.Disks = append(m.Disks, d)
	}
	must(tb, m.Install(image.UEFI, 80, 0, 1))
	return m
}

// BenchmarkManyDisks runs each command on a machine of image files that "plan execute" has partitioned.
func BenchmarkManyDisks(b *testing.B) {
	storagectl := binary.Command{Path: binary.Build(b, "storagectl"), Timeout: 5 * time.Minute}
	for _, count := range []int{60, 200, 600} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			images := " --images " + manyDisks(b, count).Dir
			storagectl.Run(b, strings.Fields("plan execute "+sizes+images)...).Want(b, 0)
			for name, command := range map[string]string{
				"verify": "verify", "inventory": "inventory", "show": "plan show " + sizes, "execute-again": "plan execute " + sizes,
			} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						storagectl.Run(b, strings.Fields(command+images)...).Want(b, 0)
					}
				})
			}
		})
	}
}

// BenchmarkFirstRun is the main job on two NVMe disks and ten hard drives, with the ZFS module not yet loaded.
func BenchmarkFirstRun(b *testing.B) {
	a, other := nvmePair()
	attached := []lab.Disk{a, other}
	for i := range 10 {
		attached = append(attached, lab.Disk{Kind: lab.SASHDD, Serial: fmt.Sprint("d", i), Bytes: image.Size4TB})
	}
	for b.Loop() {
		g := bootWith(b, lab.New(b), lab.Config{Disks: attached})
		g.Must("install_os nvme0n1 nvme1n1")
		b.ReportMetric(g.seconds("traced sched_process_exec /usr/bin/time -f %M -o /run/memory "+execute+sizes), "run-s")
		b.ReportMetric(g.number("grep -cvE 'filename=[^ ]*/(time|storagectl) ' /run/trace"), "programs")
		b.ReportMetric(g.number("cat /run/memory")*1024/1e6, "peak-MB")
		g.PowerOff()
	}
	info, err := os.Stat(binary.Build(b, "storagectl"))
	must(b, err)
	b.ReportMetric(float64(info.Size())/1e6, "binary-MB")
}
