package smart

import (
	"fmt"
	"math"
	"math/big"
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

// lastSelfTestFailed takes result codes, the newest first, and skips tests that were cut short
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

// wideCount is a counter of up to 128 bits, and stops at the largest value that fits.
type wideCount int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *wideCount) UnmarshalText(written []byte) error {
	n, _, err := big.ParseFloat(strings.TrimSpace(string(written)), 10, 64, big.ToZero)
	if err != nil || !n.IsInt() {
		return fmt.Errorf("want a whole number, found %q", written)
	}
	saturated, _ := n.Int64()
	*c = wideCount(saturated)
	return nil
}

// hours returns nil for a time that no disk has lasted.
func (c *wideCount) hours() *int64 {
	if c == nil || *c > 1_000_000 {
		return nil
	}
	return new(int64(*c))
}

// faults returns a count, or nil and a remark where firmware has filled the counter with nonsense.
func (r *Reading) faults(name string, c *wideCount) *int64 {
	switch {
	case c == nil:
		return nil
	case *c >= 1<<32:
		r.Obscure = append(r.Obscure, "the counter of "+name+" holds more than four billion")
		return nil
	}
	return new(int64(*c))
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

func saturatingAdd(a, b wideCount) wideCount { return a + min(max(b, 0), math.MaxInt64-a) }

func padded(b []byte) string { return strings.Trim(string(b), " \x00") }
