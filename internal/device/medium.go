package device

import (
	"context"
	"io"
)

// Medium is an open disk: a [Device], or one in memory.
type Medium interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Sync() error
	Lock(context.Context) error
	Unlock() error
	NextData(offset int64) (int64, error)
	Discard(offset, size int64) error
}
