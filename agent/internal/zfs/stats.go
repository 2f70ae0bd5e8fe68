package zfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// Stats is what "zpool list" and "zpool status" show of a pool.
type Stats struct {
	SizeBytes, AllocatedBytes uint64
	// Fragmentation is that of the free space, from 0 to 1, or nil before ZFS knows it.
	Fragmentation *float64
	// The errors of all devices, since the import or "zpool clear".
	ReadErrors, WriteErrors, ChecksumErrors uint64
	// DataErrors counts the blocks of which there is no good copy.
	DataErrors uint64
	// Scanning is true during a scrub or a resilver.
	Scanning bool
	// ScrubbedUnix is when the last scan ended, if that was a whole scrub; ZFS remembers no earlier one. Else it is 0.
	ScrubbedUnix uint64
}

// ReadStats asks the kernel as zpool does, so that it works in a container without the ZFS tools and runs no program.
// It may block for as long as the pool does.
func ReadStats(pool string) (Stats, error) {
	config, err := poolConfig(pool)
	if err != nil {
		return Stats{}, fmt.Errorf("read the statistics of the pool %q: %w", pool, err)
	}
	stats, err := parseStats(config)
	if err != nil {
		return Stats{}, fmt.Errorf("the statistics of the pool %q: %w", pool, err)
	}
	return stats, nil
}

// command is the start of OpenZFS's zfs_cmd_t, and room for the rest, which grows between versions.
type command struct {
	name                  [4096]byte
	_                     [2]uint64
	answer, answerMaximum uint64
	_                     [32 << 10]byte
}

func poolConfig(pool string) ([]byte, error) {
	const poolStats, enough = 0x5a05, 1 << 20 // a device takes about 10 KiB
	control, err := os.Open("/dev/zfs")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	answer := make([]byte, enough)
	var pinner runtime.Pinner // the command holds the address as a mere number
	pinner.Pin(&answer[0])
	defer pinner.Unpin()
	c := &command{answer: uint64(uintptr(unsafe.Pointer(&answer[0]))), answerMaximum: enough}
	copy(c.name[:len(c.name)-1], pool)
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, control.Fd(), poolStats, uintptr(unsafe.Pointer(c))); errno != 0 {
		return nil, errno
	}
	return answer, nil
}

// Places in the arrays vdev_stat_t and pool_scan_stat_t, to which OpenZFS only ever appends.
const (
	vdevAllocated, vdevSize                                   = 3, 4
	vdevReadErrors, vdevWriteErrors, vdevChecksumErrors       = 20, 21, 22
	vdevFragmentation                                         = 27
	scanFunction, scanState, scanEnd                          = 0, 1, 3
	functionScrub, stateScanning, stateFinished, wholePercent = 1, 1, 2, 100
)

func parseStats(packed []byte) (Stats, error) {
	const header = 12 // the encoding, the byte order, and the list's version and flags
	if len(packed) < header || packed[0] != 0 {
		return Stats{}, errMalformed
	}
	config, _, err := parseList(packed[header:])
	if err != nil {
		return Stats{}, err
	}
	if len(config.lists["vdev_tree"]) != 1 {
		return Stats{}, errMalformed
	}
	root := config.lists["vdev_tree"][0]
	s := Stats{
		SizeBytes: root.number("vdev_stats", vdevSize), AllocatedBytes: root.number("vdev_stats", vdevAllocated),
		DataErrors: config.number("error_count", 0), Scanning: root.number("scan_stats", scanState) == stateScanning,
	}
	if s.SizeBytes == 0 {
		return Stats{}, errors.New("it has no size, as when it cannot be opened")
	}
	if root.number("scan_stats", scanFunction) == functionScrub && root.number("scan_stats", scanState) == stateFinished {
		s.ScrubbedUnix = root.number("scan_stats", scanEnd)
	}
	s.addErrors(root)
	var weighted, known float64
	for _, top := range root.lists["children"] {
		if percent := top.number("vdev_stats", vdevFragmentation); percent <= wholePercent {
			size := float64(top.number("vdev_stats", vdevSize))
			weighted, known = weighted+size*float64(percent)/wholePercent, known+size
		}
	}
	if known > 0 {
		s.Fragmentation = new(weighted / known)
	}
	return s, nil
}

// addErrors counts those of the disks; a mirror's own are the same errors again.
func (s *Stats) addErrors(vdev list) {
	if len(vdev.lists["children"]) == 0 {
		s.ReadErrors += vdev.number("vdev_stats", vdevReadErrors)
		s.WriteErrors += vdev.number("vdev_stats", vdevWriteErrors)
		s.ChecksumErrors += vdev.number("vdev_stats", vdevChecksumErrors)
	}
	for _, child := range vdev.lists["children"] {
		s.addErrors(child)
	}
}

// list is the numbers and the inner lists of an nvlist.
type list struct {
	numbers map[string][]byte
	lists   map[string][]list
}

// number returns 0 for one that is absent.
func (l list) number(name string, index int) uint64 {
	if values := l.numbers[name]; len(values) >= 8*(index+1) {
		return binary.NativeEndian.Uint64(values[8*index:])
	}
	return 0
}

var errMalformed = errors.New("the kernel's answer is not in the known format")

// parseList reads the native encoding, which differs from the XDR of the labels. An inner list follows its pair.
func parseList(data []byte) (l list, rest []byte, err error) {
	const pairHeader, typeNumber, typeNumbers, typeList, typeLists = 16, 8, 16, 19, 20
	l = list{numbers: map[string][]byte{}, lists: map[string][]list{}}
	for len(data) >= 4 {
		size := int(binary.NativeEndian.Uint32(data))
		if size == 0 {
			return l, data[4:], nil
		}
		if size < pairHeader || size > len(data) {
			break
		}
		nameSize, count := int(binary.NativeEndian.Uint16(data[4:])), binary.NativeEndian.Uint32(data[8:])
		kind, valueAt := binary.NativeEndian.Uint32(data[12:]), (pairHeader+nameSize+7)&^7
		if nameSize == 0 || valueAt > size {
			break
		}
		name, value := string(data[pairHeader:pairHeader+nameSize-1]), data[valueAt:size]
		data = data[size:]
		switch kind {
		case typeNumber, typeNumbers:
			l.numbers[name] = value
		case typeList, typeLists:
			for range count {
				var inner list
				if inner, data, err = parseList(data); err != nil {
					return l, nil, err
				}
				l.lists[name] = append(l.lists[name], inner)
			}
		}
	}
	return l, nil, errMalformed
}
