package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
)

const blockSize = 4096

// Memory is a sparse disk in memory. It is not safe for concurrent writes.
type Memory struct {
	size int64
	// blocks are never changed in place, so clones can share them.
	blocks map[int64][]byte
}

// NewMemory returns a blank disk.
func NewMemory(size int64) *Memory { return &Memory{size: size, blocks: map[int64][]byte{}} }

// Clone returns an independent copy.
func (m *Memory) Clone() *Memory { return &Memory{size: m.size, blocks: maps.Clone(m.blocks)} }

// Grown returns a copy that is larger.
func (m *Memory) Grown(size int64) *Memory { return &Memory{size: size, blocks: maps.Clone(m.blocks)} }

// Equal reports whether two disks hold the same bytes.
func (m *Memory) Equal(o *Memory) bool { return maps.EqualFunc(m.blocks, o.blocks, bytes.Equal) }

// Target returns the disk for laying out.
func (m *Memory) Target(sectorSize int64) Target {
	return Target{Medium: m, Bytes: m.size, SectorSize: sectorSize}
}

// ReadAt implements [io.ReaderAt].
func (m *Memory) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset+int64(len(p)) > m.size {
		return 0, io.EOF
	}
	clear(p)
	for at := offset; at < offset+int64(len(p)); at += blockSize - at%blockSize {
		if block := m.blocks[at/blockSize]; block != nil {
			copy(p[at-offset:], block[at%blockSize:])
		}
	}
	return len(p), nil
}

// WriteAt implements [io.WriterAt].
func (m *Memory) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset+int64(len(p)) > m.size {
		return 0, io.ErrShortWrite
	}
	var zeros [blockSize]byte
	for at := offset; at < offset+int64(len(p)); at += blockSize - at%blockSize {
		block := zeros
		copy(block[:], m.blocks[at/blockSize])
		if copy(block[at%blockSize:], p[at-offset:]); block == zeros {
			delete(m.blocks, at/blockSize)
		} else {
			m.blocks[at/blockSize] = bytes.Clone(block[:])
		}
	}
	return len(p), nil
}

func (m *Memory) isZero(offset, size int64) bool {
	for at := offset; at < offset+size; at += blockSize {
		if m.blocks[at/blockSize] != nil {
			return false
		}
	}
	return true
}

// NextData returns the first offset at or behind offset whose block is not all zero, or [io.EOF].
func (m *Memory) NextData(offset int64) (int64, error) {
	next := m.size
	for block := range m.blocks {
		if block >= offset/blockSize {
			next = min(next, max(block*blockSize, offset))
		}
	}
	if next == m.size {
		return 0, io.EOF
	}
	return next, nil
}

// Sync does nothing, since nothing is cached.
func (*Memory) Sync() error { return nil }

// Close does nothing.
func (*Memory) Close() error { return nil }

// Lock does nothing, since no other program can reach the disk.
func (*Memory) Lock(context.Context) error { return nil }

// Unlock does nothing.
func (*Memory) Unlock() error { return nil }

// Discard fails, as on a hard drive.
func (*Memory) Discard(_, _ int64) error { return errors.ErrUnsupported }
