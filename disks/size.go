package disks

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Binary units.
const (
	KiB int64 = 1 << 10
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
	TiB int64 = 1 << 40
)

// MaxSize is the largest size of anything, which keeps sums of sizes from overflowing.
const MaxSize = 1 << 20 * TiB

var sizePattern = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgtp])(?:i?b|i)?|(b))?$`)

// ParseSize reads a size such as 80, 80G, 80GB or 1.5TiB into bytes. Units are binary in every
// spelling, as installimage's are, and a bare number counts in bare.
func ParseSize(s string, bare int64) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write it as 80, 80G or 1.5TiB", s)
	}
	unit := bare
	if letter := match[2] + match[3]; letter != "" {
		unit = 1 << (10 * strings.Index("bkmgtp", letter))
	}
	r, _ := new(big.Rat).SetString(match[1])
	bytes := new(big.Int).Quo(new(big.Int).Mul(r.Num(), big.NewInt(unit)), r.Denom())
	if !bytes.IsInt64() || bytes.Int64() > MaxSize {
		return 0, fmt.Errorf("%q is larger than any disk", s)
	}
	return bytes.Int64(), nil
}

// FormatSize gives a size in GiB with at most one decimal, or in a smaller unit below 1 GiB.
func FormatSize(bytes int64) string {
	unit, name := GiB, "GiB"
	switch {
	case bytes > 0 && bytes < MiB:
		unit, name = KiB, "KiB"
	case bytes > 0 && bytes < GiB:
		unit, name = MiB, "MiB"
	}
	return strings.TrimSuffix(strconv.FormatFloat(float64(bytes)/float64(unit), 'f', 1, 64), ".0") + " " + name
}
