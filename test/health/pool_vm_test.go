package health_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/lab"
)

// TestRealPool compares the exporter with zpool, and runs what the timers run.
func TestRealPool(t *testing.T) {
	vm := lab.New(t).Boot(lab.Config{ZFS: true, Disks: []lab.Disk{
		{Kind: lab.HDD, Serial: "A"}, {Kind: lab.HDD, Serial: "B"}, {Kind: lab.NVMe, Serial: "C"},
	}})
	vm.Must(`install_os $(disk A) $(disk B) 4; storagectl plan execute --root /mnt --os-size 4 --zfs-pool-size 1 --zfs-on slowest --exclude C`)
	metrics := func() map[string]float64 {
		values := map[string]float64{}
		for line := range strings.Lines(vm.Must("storagectl exporter --root /mnt --textfile /run/m.prom; grep ^storagectl_pool_ /run/m.prom")) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			n, err := strconv.ParseFloat(value, 64)
			must(t, err)
			values[strings.NewReplacer("storagectl_pool_", "", `{pool="primary"}`, "", `pool="primary",`, "").Replace(name)] = n
		}
		return values
	}
	if scrubbed, ok := metrics()["last_scrub_timestamp_seconds"]; !ok || scrubbed != 0 {
		t.Errorf("a new pool was scrubbed at %v (%t)", scrubbed, ok)
	}

	t.Run("the scrub finds bad blocks, and the exporter tells what zpool tells", func(t *testing.T) {
		const units = "/mnt/etc/systemd/system/"
		out := vm.Must(`data=/mnt/var/lib/containerd; for i in $(seq 100); do head -c 100K /dev/urandom >$data/$i; done
			zpool sync; rm $data/*[02468]; zpool sync
			dd if=/dev/urandom of=$(part $(disk A) 5) bs=64K seek=64 count=64 oflag=direct status=none
			for timer in scrub self-test long-self-test; do
				systemd-analyze calendar "$(sed -n 's/^OnCalendar=//p' ` + units + `timers.target.wants/storagectl-$timer.timer)" >/dev/null
			done
			$(sed -n 's/^ExecStart=-//p' ` + units + `storagectl-scrub.service); zpool wait -t scrub primary; zpool sync
			zpool list -Hp -o size,alloc,frag primary; date +%s
			zpool status -p primary | awk '/part5/ {sum += $5} END {print sum}'`)
		var size, allocated, fragmentation, now, checksums float64
		_, err := fmt.Sscan(out, &size, &allocated, &fragmentation, &now, &checksums)
		must(t, err)
		got := metrics()
		for name, want := range map[string][2]float64{
			"size_bytes": {size, 0}, "allocated_bytes": {allocated, 1 << 20}, "fragmentation_ratio": {fragmentation / 100, 0.011},
			`device_errors_total{type="checksum"}`: {checksums, 0}, `device_errors_total{type="read"}`: {0, 0},
			"data_errors": {0, 0}, "scanning": {0, 0}, "last_scrub_timestamp_seconds": {now, 120},
		} {
			if value, ok := got[name]; !ok || value < want[0]-want[1] || value > want[0]+want[1] {
				t.Errorf("%s is %v (%t), and zpool says %v", name, value, ok, want[0])
			}
		}
		if checksums == 0 {
			t.Error("the scrub found none of the bad blocks")
		}
	})

	t.Run("each recorded disk tests itself, unless a mirror is degraded", func(t *testing.T) {
		logged := func() string {
			log := vm.Must(`for serial in A B; do smartctl -l selftest /dev/$(disk $serial) || true; done`)
			return fmt.Sprint(regexp.MustCompile(`(Short|Extended) offline`).FindAllString(log, -1))
		}
		vm.Run(`$(sed -n 's/^ExecStart=//p' /mnt/etc/systemd/system/storagectl-self-test.service)`).Want(t, 0, "is testing itself")
		const both = "[Short offline Short offline]"
		if got := logged(); got != both {
			t.Errorf("smartctl finds the tests %s", got)
		}
		vm.Run("storagectl self-test --disk C").Want(t, 0, "offers no self-test")
		vm.Must(`zpool offline primary $(zpool status -P primary | awk '/part5/ {print $1; exit}')`)
		vm.Run("storagectl self-test --long").Want(t, 3, "is postponed", "DEGRADED")
		if got := logged(); got != both {
			t.Errorf("beside a degraded pool, smartctl finds the tests %s", got)
		}
	})
}
