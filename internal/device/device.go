// Package device reads and writes disks and image files alike.
//
// Block devices are opened for direct I/O: the kernel caches a disk and its partitions separately, so a
// cached read of the disk can miss what ZFS or Ceph wrote through a partition.
package device

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Device is an open disk.
type Device struct {
	*os.File
	sector int64 // 0 for an image file
}

// Open opens the disk or image file at path.
func Open(path string, sectorSize int64, write bool) (*Device, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	d, flags := &Device{}, os.O_RDONLY
	if write {
		flags = os.O_RDWR
	}
	switch {
	case info.Mode().Type() == os.ModeDevice:
		d.sector, flags = sectorSize, flags|directIO
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is neither a disk nor a file", path)
	}
	if d.File, err = os.OpenFile(path, flags, 0); err != nil {
		return nil, err
	}
	return d, nil
}

// ReadAt reads any range of bytes.
func (d *Device) ReadAt(p []byte, offset int64) (int, error) {
	if d.isAligned(p, offset) {
		return d.File.ReadAt(p, offset)
	}
	skip := offset % d.sector
	buf := d.buffer((skip + int64(len(p)) + d.sector - 1) / d.sector * d.sector)
	if _, err := d.File.ReadAt(buf, offset-skip); err != nil {
		return 0, err
	}
	return copy(p, buf[skip:]), nil
}

// WriteAt writes whole sectors.
func (d *Device) WriteAt(p []byte, offset int64) (int, error) {
	if d.isAligned(p, offset) {
		return d.File.WriteAt(p, offset)
	}
	buf := d.buffer(int64(len(p)))
	copy(buf, p)
	return d.File.WriteAt(buf, offset)
}

// isAligned reports whether direct I/O accepts p as it is. Go aligns most large allocations anyway.
func (d *Device) isAligned(p []byte, offset int64) bool {
	return d.sector == 0 || (address(p)|offset|int64(len(p)))%d.sector == 0
}

func address(p []byte) int64 { return int64(uintptr(unsafe.Pointer(unsafe.SliceData(p)))) }

// buffer returns memory that is aligned as direct I/O needs it.
func (d *Device) buffer(size int64) []byte {
	buf := make([]byte, size+d.sector)
	skip := -address(buf) & (d.sector - 1)
	return buf[skip : skip+size]
}

// NextData returns the first offset at or after offset that is not in a hole of an image file, or
// io.EOF. A real disk has no holes.
func (d *Device) NextData(offset int64) (int64, error) {
	if d.sector != 0 {
		return offset, nil
	}
	next, err := unix.Seek(int(d.Fd()), offset, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return 0, io.EOF
	case err != nil:
		return offset, nil //nolint:nilerr // a file system that cannot tell has no holes to skip
	}
	return next, nil
}

// Lock takes the advisory lock that udev, sfdisk and systemd respect.
func (d *Device) Lock(ctx context.Context) error { return Lock(ctx, d.File) }

// Unlock gives the lock back.
func (d *Device) Unlock() error { return unix.Flock(int(d.Fd()), unix.LOCK_UN) }

// Lock waits for an exclusive lock on f until ctx ends. Closing f releases it.
func Lock(ctx context.Context, f *os.File) error {
	for {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.EINTR) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Read returns size bytes from offset.
func Read(r io.ReaderAt, offset, size int64) ([]byte, error) {
	buf := make([]byte, size)
	if n, err := r.ReadAt(buf, offset); n < len(buf) {
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("read at byte %d: %w", offset, err)
	}
	return buf, nil
}
