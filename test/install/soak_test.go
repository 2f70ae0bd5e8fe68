//go:build soak

package install

import (
	"testing"

	"github.com/storagectl/storagectl/test/lab"
)

func TestSoakRebootsAndAPulledDisk(t *testing.T) {
	for firmware, uefi := range map[string]bool{"UEFI": true, "BIOS": false} {
		t.Run(firmware, func(t *testing.T) {
			t.Parallel()
			l, disks := lab.New(t), mirror()
			m := installVM(t, l, uefi, "", disks...)
			m.wantOrderlyBoot("ONLINE", [2]string{"storagectl-carve", "containerd"})
			mounted := m.ssh(`echo kept >/var/lib/containerd/data; sync
				[ -e /sys/firmware/efi ] && echo UEFI || echo BIOS; lsblk -dno SERIAL /dev/$(lsblk -no PKNAME $(findmnt -no SOURCE /boot/efi))`).
				Want(t, 0, firmware).Stdout

			m.Reset(nil)
			m.wantOrderlyBoot("ONLINE", [2]string{"zfs-mount", "containerd"})

			// The disk that goes is the one whose ESP is in fstab.
			if m.SetDisks(disks[1]); mounted[len(mounted)-2] == 'b' {
				m.SetDisks(disks[0])
			}
			m.Reset(nil)
			m.wantOrderlyBoot("DEGRADED", [2]string{"zfs-mount", "containerd"})
			m.ssh("cat /var/lib/containerd/data /proc/mdstat").Want(t, 0, "kept", "[2/1]")
		})
	}
}
