package health_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/test/lab"
)

// TestRealKernel asks emulated disks through the kernel's own drivers.
func TestRealKernel(t *testing.T) {
	vm := lab.New(t).Boot(lab.Config{Disks: []lab.Disk{
		{Kind: lab.HDD, Serial: "HDD"}, {Kind: lab.SSD, Serial: "SSD"}, {Kind: lab.NVMe, Serial: "NVME1"}, {Kind: lab.NVMe, Serial: "NVME2"},
		{Kind: lab.SAS, Serial: "NOLOGS"}, {Kind: lab.Virtio, Serial: "VIRTIO"},
	}})
	vm.Must(`modprobe scsi_debug; until [ "$(lsblk -dno SERIAL | grep -c .)" = 7 ]; do sleep 1; done; settle`)

	t.Run("readings equal smartctl's", func(t *testing.T) {
		ours := bySerial(t, vm.Must("storagectl preflight -o json"))
		debugSerial := vm.Must(`lsblk -dno MODEL,SERIAL | awk '$1 == "scsi_debug" {print $2}'`)
		for _, serial := range []string{"HDD", "SSD", "NVME1", debugSerial} {
			got := ours[serial]
			capture := vm.Must(fmt.Sprintf("smartctl --json --all /dev/%s || true", got.Name))
			want := bySerial(t, storagectl(t, "preflight", "-o", "json", "--from", write(t, filepath.Join(t.TempDir(), "smart.json"), capture)).Stdout)[serial]
			if diff := cmp.Diff(want.Reading, got.Reading); diff != "" || got.Verdict != smart.OK || got.Reading.Celsius == nil {
				t.Errorf("%s is %s %v (-smartctl +ours):\n%s", serial, got.Verdict, got.Findings, diff)
			}
		}
		for _, serial := range []string{"NOLOGS", "VIRTIO"} {
			if ours[serial].Verdict != smart.Unknown {
				t.Errorf("%s: %+v", serial, ours[serial])
			}
		}
	})

	t.Run("a slow disk fails when idle and is inconclusive when busy", func(t *testing.T) {
		vm.QMP(`{"execute": "block_set_io_throttle", "arguments": {"device": "drive-VIRTIO", "bps": 0, "bps_rd": 8000000, "bps_wr": 0, "iops": 0, "iops_rd": 0, "iops_wr": 0}}`)
		const test = "storagectl preflight --read-test --disk VIRTIO"
		vm.Run(test).Want(t, 3, "slow-read")
		vm.Run(`dd if=/dev/$(disk VIRTIO) of=/dev/null bs=1M iflag=direct & trap "kill $!" EXIT; `+test).Want(t, 0, "read-inconclusive")
	})

	t.Run("a warning, a broken mirror and a pulled disk are noticed", func(t *testing.T) {
		// The exporter gets no more than the shipped unit grants: a plain user, the group and the capabilities.
		unit := read(t, shipped(t, "packaging/systemd/storagectl-exporter.service")[0])
		setting := func(name string) string { return regexp.MustCompile(name + `=(.*)`).FindStringSubmatch(unit)[1] }
		caps := strings.NewReplacer("cap_", "+", " ", ",").Replace(strings.ToLower(setting("AmbientCapabilities")))
		vm.Must(fmt.Sprintf(`ip link set lo up; install "$(command -v storagectl)" /run/exporter
			setsid -f setpriv --reuid nobody --regid nogroup --groups %s --inh-caps %s --ambient-caps %[2]s \
				/run/exporter exporter --interval 2s >/run/log 2>&1 </dev/null`, setting("SupplementaryGroups"), caps))
		scrape := func() string {
			return vm.Run("sleep 1; busybox wget -qO- http://127.0.0.1:9732/metrics; cat /run/log").Stdout
		}
		await(t, scrape, series("disk_verdict", `serial="NVME1",verdict="ok"`, "1"), series("disk_verdict", `serial="HDD",verdict="ok"`, "1"), series("disk_info", `serial="NVME2"`, "1"))

		vm.QMP(`{"execute": "qom-set", "arguments": {"path": "/machine/peripheral/NVME1", "property": "smart_critical_warning", "value": 4}}`)
		vm.Run("storagectl preflight").Want(t, 3, "NVME1", "reliability-degraded")
		vm.Must(`echo 1 >/sys/block/$(disk NVME2)/device/device/remove
			mdadm -q -C /dev/md0 -R -l1 -n2 -e1.2 -b none /dev/$(disk SSD) missing`)
		seen := await(t, scrape, series("disk_verdict", `serial="NVME1",verdict="fail"`, "1"), series("md_degraded", `array="md0"`, "1"))
		if strings.Contains(seen, "NVME2") {
			t.Errorf("the pulled disk is still there:\n%s", seen)
		}
	})
}

func BenchmarkPreflightAgainstSmartctl(b *testing.B) {
	var all []lab.Disk
	for i, kind := range slices.Repeat([]lab.Kind{lab.HDD, lab.NVMe}, 4) {
		all = append(all, lab.Disk{Kind: kind, Serial: fmt.Sprint("D", i)})
	}
	vm := lab.New(b).Boot(lab.Config{Disks: all})
	// Medians of seven runs, timed inside the guest. The two take turns, so that a change of load hits both,
	// and run 0 only fills the page cache.
	const script = `names=$(lsblk -dno NAME,SERIAL | awk '$2 ~ /^D/ {print $1}')
		ours() { storagectl preflight; }
		theirs() { for name in $names; do smartctl -a /dev/$name || true; done; }
		for run in {0..7}; do for side in ours theirs; do
			start=${EPOCHREALTIME/./}; $side >/dev/null; echo $((${EPOCHREALTIME/./} - start)) >>/run/$side
		done; done
		for side in ours theirs; do tail -n 7 /run/$side | sort -n | sed -n 4p; done`
	if health := bySerial(b, vm.Must("storagectl preflight -o json")); len(health) != 8 || health["D0"].Verdict != smart.OK || health["D1"].Verdict != smart.OK {
		b.Fatalf("%+v", health)
	}
	for b.Loop() {
		var ours, theirs float64
		_, err := fmt.Sscan(vm.Must(script), &ours, &theirs)
		must(b, err)
		b.ReportMetric(ours/1000, "preflight-ms")
		b.ReportMetric(theirs/1000, "smartctl-ms")
		b.ReportMetric(theirs/ours, "times-faster")
	}
}
