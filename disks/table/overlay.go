package table

import (
	"bytes"
	"io"

	"github.com/diskfs/go-diskfs/backend"

	"github.com/storagectl/storagectl/disks"
)

// overlay is a disk whose writes stay in memory. It is all that go-diskfs ever gets, so the library
// encodes and decodes GPTs, while the order of writes stays ours.
type overlay struct {
	backend.File             // nil: go-diskfs needs the rest only for a primary header that it rejects
	base         io.ReaderAt // zeros if nil
	writes       []disks.Write
}

func (o *overlay) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	if o.base != nil {
		if n, err := o.base.ReadAt(p, offset); n < len(p) {
			return n, err
		}
	}
	for _, w := range o.writes {
		if from := max(offset, w.Offset); from < min(offset+int64(len(p)), w.Offset+int64(len(w.Data))) {
			copy(p[from-offset:], w.Data[from-w.Offset:])
		}
	}
	return len(p), nil
}

func (o *overlay) WriteAt(p []byte, offset int64) (int, error) {
	o.writes = append(o.writes, disks.Write{Offset: offset, Data: bytes.Clone(p)})
	return len(p), nil
}

// Seek keeps go-diskfs from falling back on a backup header, which [Table.readGPT] has weighed already.
func (*overlay) Seek(int64, int) (int64, error) { return 0, io.ErrNoProgress }
