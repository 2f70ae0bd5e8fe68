package device

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const directIO = unix.O_DIRECT

// Discard tells the disk that a range is unused, or makes a hole of it in an image file.
func (d *Device) Discard(offset, size int64) error {
	if d.sector == 0 {
		return unix.Fallocate(int(d.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
	}
	span := [2]uint64{uint64(offset), uint64(size)}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.Fd(), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 {
		return errno
	}
	return nil
}

// Claimed reports whether something has the block device open exclusively, as ZFS and Ceph do without
// showing in sysfs.
func Claimed(path string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_EXCL, 0)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, unix.EBUSY)
}
