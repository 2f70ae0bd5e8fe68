// Package record stores the layout record on a disk, twice.
//
// Start with [Read]. A copy is a frame of 64 bytes followed by JSON. The frame is the same in every format
// version, so that a later release's record is recognised and left alone:
//
//	 0  16  "storagectl-disks"
//	16   4  format version, little-endian
//	20   4  length of the JSON, little-endian
//	24   1  1 in the first record that a disk gets, before its table is written
//	32  32  SHA-256 of bytes 0 to 31 and the JSON
package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 1

const (
	magic     = "storagectl-disks"
	versionAt = 16
	lengthAt  = 20
	firstAt   = 24
	sumAt     = 32
	frameSize = 64
	blockSize = 4096 // whole sectors of either size
)

// Stored is both copies of a disk's record.
type Stored struct {
	// Record is the newest good copy, or nil.
	Record *disks.Record
	State  disks.RecordState

	copies [2]stored
}

type stored struct {
	offset         int64
	present, first bool
	decoded
}

// decoded is empty for a damaged copy.
type decoded struct {
	newer   bool
	record  *disks.Record
	payload []byte
}

// Read reads both copies. It fails only where it has no good copy and could not read one of them.
func Read(disk io.ReaderAt, size int64) (*Stored, error) { return new(Cache).Read(disk, size) }

// Cache decodes each distinct record once. Every disk of a machine carries the same one, which lists them all.
// The zero value is ready, and safe for concurrent use.
type Cache struct {
	mu      sync.Mutex
	byFrame map[[frameSize]byte]decoded
}

// Read is [Read]. Disks with equal records share one [disks.Record], which callers must not change.
func (cache *Cache) Read(disk io.ReaderAt, sizeBytes int64) (*Stored, error) {
	s := &Stored{}
	area := disks.RecordArea(sizeBytes)
	if area.StartBytes < disks.MiB {
		return s, nil
	}
	var errs [2]error
	for i := range s.copies {
		c := &s.copies[i]
		c.offset = area.StartBytes + int64(i)*disks.MiB
		errs[i] = c.read(disk, cache)
		if c.record != nil && (s.Record == nil || c.record.Generation > s.Record.Generation) {
			s.Record = c.record
		}
	}
	a, b := s.copies[0], s.copies[1]
	switch {
	case a.newer || b.newer:
		s.Record, s.State = nil, disks.RecordNewer
	case s.Record != nil && bytes.Equal(a.payload, b.payload):
		s.State = disks.RecordIntact
	case s.Record != nil:
		s.State = disks.RecordOneCopy
	case errs[0] != nil || errs[1] != nil:
		return nil, errors.Join(errs[:]...)
	case b.present || a.present && !a.first: // a torn first write protects nothing yet
		s.State = disks.RecordDamaged
	}
	return s, nil
}

func (c *stored) read(disk io.ReaderAt, cache *Cache) error {
	data, err := device.Read(disk, c.offset, blockSize)
	if err != nil || !bytes.HasPrefix(data, []byte(magic)) {
		return err
	}
	c.present, c.first = true, data[firstAt] == 1
	end := frameSize + int64(binary.LittleEndian.Uint32(data[lengthAt:]))
	if end > disks.MiB {
		return nil
	}
	if end > blockSize {
		if data, err = device.Read(disk, c.offset, end); err != nil {
			return err
		}
	}
	c.decoded = cache.decode([frameSize]byte(data), data[frameSize:end])
	return nil
}

func (cache *Cache) decode(frame [frameSize]byte, payload []byte) decoded {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if known, ok := cache.byFrame[frame]; ok && bytes.Equal(known.payload, payload) {
		return known
	}
	var r disks.Record
	switch {
	case !bytes.Equal(frame[sumAt:], checksum(frame[:], payload)):
		return decoded{}
	case binary.LittleEndian.Uint32(frame[versionAt:]) > Version:
		return decoded{newer: true}
	case json.Unmarshal(payload, &r) != nil || r.Validate() != nil:
		return decoded{}
	case cache.byFrame == nil:
		cache.byFrame = map[[frameSize]byte]decoded{}
	}
	cache.byFrame[frame] = decoded{record: &r, payload: payload}
	return cache.byFrame[frame]
}

func checksum(frame, payload []byte) []byte {
	sum := sha256.New()
	sum.Write(frame[:sumAt])
	sum.Write(payload)
	return sum.Sum(nil)
}

// Update returns the change that makes both copies hold r; it is empty if they do. The worse copy
// goes first, so that a good one exists throughout.
func (s *Stored) Update(r disks.Record) (disks.Change, error) {
	if s.State == disks.RecordNewer {
		return nil, errors.New("its layout record was written by a newer storagectl")
	}
	if err := r.Validate(); err != nil {
		return nil, err
	}
	payload, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if frameSize+int64(len(payload)) > disks.MiB {
		return nil, errors.New("the layout record does not fit in its 1 MiB")
	}
	data := make([]byte, (frameSize+len(payload)+blockSize-1)/blockSize*blockSize)
	copy(data, magic)
	binary.LittleEndian.PutUint32(data[versionAt:], Version)
	binary.LittleEndian.PutUint32(data[lengthAt:], uint32(len(payload)))
	if s.State == "" {
		data[firstAt] = 1
	}
	copy(data[sumAt:], checksum(data, payload))
	copy(data[frameSize:], payload)

	order := s.copies
	if s.Record != nil && order[0].record == s.Record && s.State != disks.RecordIntact {
		order[0], order[1] = order[1], order[0]
	}
	var change disks.Change
	for _, c := range order {
		if !bytes.Equal(c.payload, payload) {
			change = append(change, []disks.Write{{Offset: c.offset, Data: data}})
		}
	}
	return change, nil
}
