package signature

import "encoding/binary"

// nvlist is the part of a ZFS name/value list that labels are read for.
type nvlist struct {
	numbers map[string]uint64
	strings map[string]string
	lists   map[string][]nvlist
}

const (
	nvUint64    = 8
	nvString    = 9
	nvList      = 19
	nvListArray = 20

	maxNVDepth = 8
)

// xdr reads XDR. Past the end of its data, everything reads as zero, which ends every list.
type xdr struct{ data []byte }

func (x *xdr) take(n uint32) []byte {
	padded := (uint64(n) + 3) &^ 3
	if padded > uint64(len(x.data)) {
		x.data = nil
		return nil
	}
	taken := x.data[:n]
	x.data = x.data[padded:]
	return taken
}

func (x *xdr) uint32() uint32 {
	if b := x.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (x *xdr) string() string { return string(x.take(x.uint32())) }

// parseNVList returns the pairs that can be read from data, which may be cut short or garbled.
func parseNVList(data []byte) nvlist { return (&xdr{data}).list(0) }

func (x *xdr) list(depth int) nvlist {
	l := nvlist{numbers: map[string]uint64{}, strings: map[string]string{}, lists: map[string][]nvlist{}}
	x.take(8) // version and flags
	for {
		size, _ := x.uint32(), x.uint32()
		if size < 8 || depth > maxNVDepth {
			return l
		}
		// A pair's size covers the lists within it. Of one that is cut short, the start still counts.
		pair := xdr{x.data[:min(uint64(size-8), uint64(len(x.data)))]}
		x.take(size - 8)
		name, kind, count := pair.string(), pair.uint32(), pair.uint32()
		switch kind {
		case nvUint64:
			l.numbers[name] = uint64(pair.uint32())<<32 | uint64(pair.uint32())
		case nvString:
			l.strings[name] = pair.string()
		case nvList, nvListArray:
			for ; count > 0 && len(pair.data) > 0; count-- {
				l.lists[name] = append(l.lists[name], pair.list(depth+1))
			}
		}
	}
}
