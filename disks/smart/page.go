package smart

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	pageSize = 512
	// selfTestSlots is the length of NVMe's and SCSI's self-test logs.
	selfTestSlots = 20
)

// checkFilled rejects what a broken bridge or controller returns in place of a page, with good status.
func checkFilled(what string, page []byte, size int) error {
	if len(page) < size {
		return fmt.Errorf("%s is cut short: %d of %d bytes", what, len(page), size)
	}
	if !slices.ContainsFunc(page, func(b byte) bool { return b != page[0] }) {
		return fmt.Errorf("%s is blank: every byte is 0x%02x", what, page[0])
	}
	return nil
}

// lastSelfTestFailed takes result codes, the newest first, and passes over tests that were cut short
// or still run.
func lastSelfTestFailed(p Protocol, results []int64) bool {
	first, last := int64(3), int64(7)
	switch p {
	case ATA:
		last = 8
	case NVMe:
		first = 5
	}
	for _, result := range results {
		if failed := result >= first && result <= last; failed || result == 0 {
			return failed
		}
	}
	return false
}

// bigEndian reads a counter of any width, and stops at the largest that fits.
func bigEndian(b []byte) int64 {
	var n int64
	for _, digit := range b {
		if n > math.MaxInt64>>8 {
			return math.MaxInt64
		}
		n = n<<8 | int64(digit)
	}
	return n
}

func littleEndian(b []byte) int64 {
	b = slices.Clone(b)
	slices.Reverse(b)
	return bigEndian(b)
}

func saturatingAdd(a, b int64) int64 { return a + min(max(b, 0), math.MaxInt64-a) }

func padded(b []byte) string { return strings.Trim(string(b), " \x00") }
