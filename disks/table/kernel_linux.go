package table

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/storagectl/storagectl/disks"
)

// Register tells the kernel of one partition. Unlike rereading the table, this works on a busy disk and
// disturbs no other partition.
func Register(disk *os.File, number int, e disks.Extent) error {
	return blkpg(disk, unix.BLKPG_ADD_PARTITION, &unix.BlkpgPartition{Start: e.StartBytes, Length: e.SizeBytes, Pno: int32(number)})
}

// Resize moves the end of a partition that the kernel has, also while it is in use.
func Resize(disk *os.File, number int, e disks.Extent) error {
	return blkpg(disk, unix.BLKPG_RESIZE_PARTITION, &unix.BlkpgPartition{Start: e.StartBytes, Length: e.SizeBytes, Pno: int32(number)})
}

// Unregister makes the kernel forget one idle partition.
func Unregister(disk *os.File, number int) error {
	return blkpg(disk, unix.BLKPG_DEL_PARTITION, &unix.BlkpgPartition{Pno: int32(number)})
}

func blkpg(disk *os.File, op int32, p *unix.BlkpgPartition) error {
	arg := unix.BlkpgIoctlArg{Op: op, Datalen: int32(unsafe.Sizeof(*p)), Data: (*byte)(unsafe.Pointer(p))}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, disk.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&arg)))
	runtime.KeepAlive(disk)
	if errno != 0 {
		return errno
	}
	return nil
}
