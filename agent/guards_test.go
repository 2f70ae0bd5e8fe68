package agent

import (
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

func installedRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{}
	for range 3 {
		r.add(disks.SSD, 30*disks.GiB, 512)
	}
	r.install(t, image.UEFI, 4)
	return r
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error with %q", err, phrase)
	}
}

func TestDataThatAppearsAfterPlanningIsRefused(t *testing.T) {
	for phrase, offset := range map[string]int64{"changed after the plan": 0, "its free space holds": disks.MiB} {
		r := installedRig(t)
		want, n := r.clone(), r.node(nil)
		must(t, want.disks[2].target().PutExt4(offset))
		open := n.open
		n.open = func(d disks.Disk, write bool) (medium, error) {
			if write {
				must(t, r.disks[2].target().PutExt4(offset))
			}
			return open(d, write)
		}
		wantError(t, executing(sized(4, 8))(t.Context(), n), phrase)
		if !r.equal(want) {
			t.Errorf("%s: the refused run wrote to a disk", phrase)
		}
	}
}

// losesWrites is a disk that acknowledges every write and stores none.
type losesWrites struct{ medium }

func (losesWrites) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }

func TestALostWriteFailsTheRun(t *testing.T) {
	n := installedRig(t).node(nil)
	open := n.open
	n.open = func(d disks.Disk, write bool) (medium, error) {
		opened, err := open(d, write)
		return losesWrites{opened}, err
	}
	wantError(t, executing(sized(4, 8))(t.Context(), n), "reads back differently")
}

func TestTooManyDisksAreRefusedBeforeAnyIsOpened(t *testing.T) {
	r := &rig{}
	for range 1025 {
		r.add(disks.SSD, 30*disks.GiB, 512)
	}
	n := r.node(nil)
	n.open = nil
	wantError(t, executing(sized(4, 8))(t.Context(), n), "has 1025 disks, and storagectl supports at most 1024")
}

func TestADiskOfAStripedPoolIsNotReplaced(t *testing.T) {
	r := installedRig(t)
	o := sized(4, 8)
	o.Policy.PoolLayout = planner.Stripe
	must(t, executing(o)(t.Context(), r.node(nil)))
	r.add(disks.SSD, 30*disks.GiB, 512)
	m, err := r.node(nil).Inventory(t.Context())
	must(t, err)
	for _, d := range m.Disks[:3] {
		d.Record.PoolGUID = "77" // as after the pool was created, which requires a kernel
	}
	m.Disks[0].Partitions[3].Signatures = []disks.Signature{{Kind: disks.ZFS, UUID: "77"}}
	_, err = planner.Replace(m, "S2", "S3")
	wantError(t, err, "pool without redundancy")
}
