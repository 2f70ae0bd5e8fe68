package metal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/image"
)

func (w *world) inventory(number int64) string {
	w.tb.Helper()
	return w.storagectl.Run(w.tb, "inventory", "-o=json", "--images", w.Servers[number].Dir).Want(w.tb, 0).Stdout
}

// watch returns a check that the servers' disks are as they are now.
func (w *world) watch(numbers ...int64) func() {
	before := map[int64]string{}
	for _, number := range numbers {
		before[number] = w.inventory(number)
	}
	return func() {
		w.tb.Helper()
		for _, number := range numbers {
			if w.inventory(number) != before[number] || strings.Contains(fmt.Sprint(w.Servers[number].Commands()), " wipe ") {
				w.tb.Errorf("server %d was wiped", number)
			}
		}
	}
}

func TestWipeDisks(t *testing.T) {
	t.Parallel()
	const groups = oneMaster + "workers: [{name: a, servers: [2, 3, 4]}]\n"
	w := newWorld(t, groups, servers(1, 2, 3, 4)...)
	w.carve(1, "--cluster=metal")
	w.carve(2, "--cluster=another")
	w.carve(4, "--cluster=another")
	w.Servers[4].RunOS(w.keyFile("key"))
	legacy := w.Servers[3]
	must(t, legacy.Install(image.UEFI, 50, 0, 1))
	for i := range 2 {
		must(t, legacy.Edit(i, func(disk image.Target) error {
			zfs, _, err := image.Legacy(disk, image.UEFI, 50, 220)
			must(t, err)
			return disk.PutZFS(zfs, image.Pool{Name: "primary", GUID: 7, Devices: []uint64{8, 9}}, i)
		}))
	}
	must(t, legacy.Rescue())
	all, guarded, ours := w.watch(1, 2, 3, 4), w.watch(3, 4), w.watch(1)

	w.bootstrap("--ssh-key=key").Want(t, 3, `belongs to the cluster "another"`, "set storage.wipeDisks")
	w.cluster(groups + "storage: {wipeDisks: true}")
	w.bootstrap("--ssh-key=key").Want(t, 3, `the layout of cluster "another"`, "--yes does not cover a wipe")
	w.answer("yes\n", "--ssh-key=key", "--yes").Want(t, 3, "the wipe was not confirmed")
	all()

	w.answer("metal\n", "--ssh-key=key", "--yes").Want(t, 3, "to wipe 2 disks", "Server 2  ready",
		"server 1 is not wiped: it holds this cluster's layout record",
		"server 3 is not wiped: it holds kubeaid-storagectl's layout",
		"server 4 is not wiped: it is not in the rescue system")
	guarded()

	w.answer("metal\n", "--ssh-key=key", "--yes", "--wipe-host=1,3", "--force-rescue=4").Want(t, 0, "to wipe 4 disks")
	ours()
	for _, number := range []int64{2, 3, 4} {
		if left := w.inventory(number); strings.Contains(left, "startBytes") {
			t.Errorf("server %d still holds something:\n%s", number, left)
		}
	}
	if strings.Contains(w.read(savedManifests), "wipe") {
		t.Error("the manifests speak of a wipe")
	}
	w.bootstrap("--ssh-key=key").Want(t, 0, "Using 4 saved reports")
}
