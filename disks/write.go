package disks

// Write is whole sectors to be put on a disk.
type Write struct {
	Offset int64
	Data   []byte
}

// Change is an ordered list of steps. Each step must be on the medium before the next one begins, and
// the disk is valid wherever the list is cut, even between two sectors of one write.
type Change [][]Write
