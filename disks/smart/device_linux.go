package smart

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/storagectl/storagectl/disks"
)

// Device returns the probe that asks this machine's disks by ioctl. Unless wake is set, it leaves a
// hard drive in standby and returns [ErrAsleep].
func Device(wake bool) Probe {
	return func(d disks.Disk) (Reading, error) {
		// Some SSDs claim standby all the time, and have no motor to spare.
		spareSleeper := !wake && d.Type == disks.HDD
		if spareSleeper && suspended(d) {
			return Reading{}, ErrAsleep
		}
		r, err := ask(d, spareSleeper)
		if r.Protocol == SCSI { // the kernel has read its rotation rate already
			r.SolidState = d.Type == disks.SSD
		}
		switch {
		case errors.Is(err, fs.ErrPermission):
			err = fmt.Errorf("%w; run as root", err)
		case errors.Is(err, unix.ENOTTY):
			err = errors.New("this kind of disk has no health data")
		}
		return r, err
	}
}

func open(d disks.Disk) (*os.File, error) {
	return os.OpenFile(filepath.Join("/dev", d.Name), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// SelfTestRuns reports whether a disk of this machine is testing itself. It may block for as long as the disk does.
func SelfTestRuns(d disks.Disk) (runs bool, err error) {
	err = withSelfTester(d, func(t selfTester) error {
		runs, err = t.selfTestRuns()
		return err
	})
	return runs, err
}

// SendSelfTest gives a disk of this machine the command, and does not wait for the test.
func SendSelfTest(d disks.Disk, c SelfTestCommand) error {
	return withSelfTester(d, func(t selfTester) error { return t.sendSelfTest(c) })
}

func withSelfTester(d disks.Disk, use func(selfTester) error) error {
	f, err := open(d)
	if err != nil {
		return err
	}
	defer f.Close()
	if strings.HasPrefix(d.Name, "nvme") {
		return use(nvmeSelfTester{node{f}})
	}
	tester, err := scsiSelfTester(node{f})
	if errors.Is(err, unix.ENOTTY) {
		return ErrNoSelfTest
	}
	if err != nil {
		return err
	}
	return use(tester)
}

func ask(d disks.Disk, spareSleeper bool) (Reading, error) {
	f, err := open(d)
	if err != nil {
		return Reading{}, err
	}
	defer f.Close()
	if strings.HasPrefix(d.Name, "nvme") {
		return readNVMe(node{f})
	}
	return readSCSI(node{f}, spareSleeper)
}

// suspended reports whether the kernel has powered the disk down, in which case opening it would wake it.
func suspended(d disks.Disk) bool {
	status, _ := os.ReadFile(filepath.Join("/sys/block", d.Name, "device/power/runtime_status"))
	return strings.TrimSpace(string(status)) == "suspended"
}

// node is an open device node.
type node struct{ file *os.File }

func (d node) ioctl(request uintptr, argument unsafe.Pointer) (uintptr, error) {
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), request, uintptr(argument))
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}

// kernelTimeoutMillis is far above any deadline of ours, because the kernel resets a disk that misses it.
const kernelTimeoutMillis = 60_000

// sgIOHeader is the kernel's struct sg_io_hdr.
type sgIOHeader struct {
	interfaceID, direction   int32
	cdbSize, senseCapacity   uint8
	_                        uint16
	dataSize                 uint32
	data, cdb, sense         *byte
	timeoutMillis            uint32
	_                        [2]uint32
	_                        uintptr
	status, _, _, senseSize  uint8
	hostStatus, driverStatus uint16
	residue                  int32
	_                        [2]uint32
}

func (d node) command(cdb []byte, size int) ([]byte, error) {
	const sgIO, noData, fromDevice, driverSense, timedOut = 0x2285, -1, -3, 0x08, 0x03
	data, sense := make([]byte, size), make([]byte, 64)
	h := sgIOHeader{
		interfaceID: 'S', direction: noData, timeoutMillis: kernelTimeoutMillis,
		cdb: &cdb[0], cdbSize: uint8(len(cdb)), sense: &sense[0], senseCapacity: uint8(len(sense)),
	}
	if size > 0 {
		h.direction, h.data, h.dataSize = fromDevice, &data[0], uint32(size)
	}
	if _, err := d.ioctl(sgIO, unsafe.Pointer(&h)); err != nil {
		return nil, err
	}
	data = data[:size-min(max(int(h.residue), 0), size)]
	switch {
	case h.senseSize > 0 && (h.status != 0 || size == 0):
		return data, senseError(sense[:min(int(h.senseSize), len(sense))])
	case h.status != 0 || h.hostStatus != 0 || h.driverStatus&^driverSense != 0:
		err := fmt.Errorf("the command failed (status 0x%02x, host 0x%02x, driver 0x%02x)", h.status, h.hostStatus, h.driverStatus)
		if h.hostStatus == timedOut {
			err = silentError{err}
		}
		return nil, err
	}
	return data, nil
}

// nvmeCommand is the kernel's struct nvme_passthru_cmd.
type nvmeCommand struct {
	opcode        uint8
	_             [3]uint8
	namespace     uint32
	_             [2]uint64
	data          uint64
	_, dataSize   uint32
	dword10       uint32
	_             [5]uint32
	timeoutMillis uint32
	_             uint32
}

func (d node) admin(opcode uint8, namespace, dword10 uint32, size int) ([]byte, error) {
	const adminCommand = 0xc0484e41
	data := make([]byte, size)
	c := nvmeCommand{opcode: opcode, namespace: namespace, dword10: dword10, timeoutMillis: kernelTimeoutMillis}
	if size > 0 {
		var pinner runtime.Pinner // the command holds the address as a mere number
		pinner.Pin(&data[0])
		defer pinner.Unpin()
		c.data, c.dataSize = uint64(uintptr(unsafe.Pointer(&data[0]))), uint32(size)
	}
	status, err := d.ioctl(adminCommand, unsafe.Pointer(&c))
	if err != nil {
		return nil, err
	}
	if status != 0 {
		return nil, fmt.Errorf("the controller refused the command (status 0x%04x)", status)
	}
	return data, nil
}
