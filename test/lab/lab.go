// Package lab boots a Debian guest under QEMU, with real md, LVM, OpenZFS, Ceph tools, udev, sshd and
// cloud-init, on emulated disks over sparse files.
//
// Start with [New], then [Lab.Boot] and [VM.Run]. The guest's own root is a read-only share, so it
// sees no disk but those under test, and a test's installed OS runs at /mnt. guest/lib.sh has the
// shell functions that every job can call.
package lab

import (
	"cmp"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/tier"
)

//go:embed guest
var guestFiles embed.FS

// Lab is one machine's disks and shared folder, which last from one boot to the next.
type Lab struct {
	// Share is the host's folder that the guest sees as /lab.
	Share string

	tb   testing.TB
	dir  string
	jobs int
}

// Cache returns the folder of the built guest, whose file tree is in rootfs below it.
func Cache() string { return cmp.Or(os.Getenv("STORAGECTL_LAB"), filepath.Join(tier.Cache(), "lab")) }

// New skips the test unless the VM tier is on, builds the guest if the cache lacks it, and puts
// storagectl on the guest's PATH.
func New(tb testing.TB) *Lab {
	tb.Helper()
	tier.Need(tb, tier.VM, "qemu-system-x86_64", "mmdebstrap")
	build := binary.Command{Path: filepath.Join(tier.Root(tb), "test", "lab", "build", "build.sh"), Timeout: 35 * time.Minute}
	build.Run(tb).Want(tb, 0)

	dir, err := os.MkdirTemp("", "lab") //nolint:usetesting // a socket's path must be short
	check(tb, err)
	tb.Cleanup(func() { check(tb, os.RemoveAll(dir)) })
	l := &Lab{Share: filepath.Join(dir, "share"), tb: tb, dir: dir}
	files, err := fs.Sub(guestFiles, "guest")
	check(tb, err)
	check(tb, os.CopyFS(l.Share, files))
	check(tb, os.Chmod(filepath.Join(l.Share, "systemd.sh"), 0o755))
	agent, err := os.ReadFile(binary.Build(tb, "storagectl"))
	check(tb, err)
	l.WriteFile("bin/storagectl", agent)
	return l
}

// WriteFile puts an executable file in the shared folder. Those under bin are on the PATH of later boots.
func (l *Lab) WriteFile(name string, data []byte) {
	l.tb.Helper()
	path := filepath.Join(l.Share, name)
	check(l.tb, os.MkdirAll(filepath.Dir(path), 0o755))
	check(l.tb, os.WriteFile(path, data, 0o755))
}

// Image returns the path of the image file of the disk with that serial.
func (l *Lab) Image(serial string) string { return filepath.Join(l.dir, serial+".img") }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
