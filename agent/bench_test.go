package agent

import (
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// BenchmarkRestoreReads counts what a restore reads from the disk that it reads most from.
func BenchmarkRestoreReads(b *testing.B) {
	const size22TB = 22000969973760
	for _, c := range []struct {
		name         string
		size, sector int64
		legacy       bool
	}{
		{"512GB", image.Size512GB, 512, false}, {"22TB", size22TB, 512, false}, {"22TB-4Kn", size22TB, 4096, false},
		{"22TB-adopted", size22TB, 512, true}, {"22TB-4Kn-adopted", size22TB, 4096, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			start := &rig{}
			start.add(disks.HDD, c.size, c.sector)
			start.add(disks.HDD, c.size, c.sector)
			start.install(b, image.UEFI, 80)
			if c.legacy {
				start.carveAsLegacy(b, image.UEFI, 80, 220)
			} else {
				must(b, executing(sized(80, 220))(b.Context(), start.node(nil)))
				zfs := disks.Extent{StartBytes: 82 * disks.GiB, SizeBytes: 220 * disks.GiB}
				labelPool(b, start.disks, []disks.Extent{zfs, zfs})
			}
			start.install(b, image.UEFI, 80)
			var most int64
			for b.Loop() {
				r := start.clone()
				plan, err := r.node(nil).Execute(b.Context(), sized(80, 220))
				if must(b, err); !plan.Has(planner.Restore) || plan.Has(planner.Create) {
					b.Fatalf("no restore: %+v", plan)
				}
				most = max(r.disks[0].readBytes, r.disks[1].readBytes)
			}
			b.ReportMetric(float64(most)/float64(disks.MiB), "MiB-read/disk")
		})
	}
}
