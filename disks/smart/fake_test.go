package smart

import (
	"encoding/binary"
	"errors"
	"slices"
)

func refused() senseError { return senseError{0x72, 5, 0x20, 0, 0, 0, 0, 0} }

func inquiry(vendor string) []byte {
	return []byte("\x00\x00\x05\x02\x1f\x00\x00\x00" + (vendor + "        ")[:8] + "MODEL           FW01")
}

// fakeATA is a SATA disk behind a SCSI translation. Like a real one, it spins up for any SMART command.
type fakeATA struct {
	identity, data, thresholds, selfTests []byte
	status                                *bool // nil: the controller drops the registers
	fixedSense, asleep                    bool
	logs                                  map[[2]byte][]byte // by address and page
}

func (f *fakeATA) command(cdb []byte, _ int) ([]byte, error) {
	if cdb[0] == 0x12 {
		return inquiry("ATA"), nil
	}
	switch command, feature := cdb[14], cdb[4]; {
	case cdb[0] != 0x85:
	case command == 0xe5 && f.asleep:
		return nil, f.registers(0, 0, 0)
	case command == 0xe5:
		return nil, f.registers(0xff, 0, 0)
	case command == 0xec:
		return f.identity, nil
	case command == 0x2f && cdb[1]&1 != 0 && f.logs[[2]byte{cdb[8], cdb[10]}] != nil:
		return f.logs[[2]byte{cdb[8], cdb[10]}], nil
	case command == 0xb0 && cdb[10] == 0x4f && cdb[12] == 0xc2:
		f.asleep = false
		if feature != 0xda {
			return map[byte][]byte{0xd0: f.data, 0xd1: f.thresholds, 0xd5: f.selfTests}[feature], nil
		}
		if f.status == nil {
			return nil, nil
		}
		if *f.status {
			return nil, f.registers(0, 0x4f, 0xc2)
		}
		return nil, f.registers(0, 0xf4, 0x2c)
	}
	return nil, refused()
}

func (f *fakeATA) registers(count, mid, high byte) senseError {
	if f.fixedSense {
		return senseError{0x70, 0, 1, 0, 0x50, 0, count, 10, 0, 0, mid, high, 0, 0x1d, 0, 0, 0, 0}
	}
	return senseError{0x72, 1, 0, 0x1d, 0, 0, 0, 14, 9, 12, 0, 0, 0, count, 0, 0, 0, mid, 0, high, 0, 0x50}
}

func seal(page []byte) {
	page[511] = 0
	for _, b := range page[:511] {
		page[511] -= b
	}
}

func counter(id uint8, raw int64) Attribute {
	return Attribute{ID: id, Value: 100, Worst: 100, Raw: raw}
}

// newATA leaves an empty slot before each attribute, and lists the thresholds in another order.
func newATA(model string, rotationRate uint16, attributes ...Attribute) *fakeATA {
	f := &fakeATA{identity: make([]byte, 512), data: make([]byte, 512), thresholds: make([]byte, 512), status: new(true)}
	for i := range len(model) {
		f.identity[54+(i^1)] = model[i]
	}
	binary.LittleEndian.PutUint16(f.identity[2*217:], rotationRate)
	f.identity[2*85], f.identity[2*87+1], f.identity[510] = 1, 0x40, 0xa5
	for i, a := range append(attributes, counter(12, 7)) {
		copy(f.data[2+12*(2*i+1):], binary.LittleEndian.AppendUint64([]byte{a.ID, 1, 0, a.Value, a.Worst}, uint64(a.Raw))[:11])
		copy(f.thresholds[2+12*(29-i):], []byte{a.ID, a.Threshold})
	}
	f.data[367] = 0x10
	seal(f.identity)
	seal(f.data)
	seal(f.thresholds)
	return f
}

func hdd(attributes ...Attribute) *fakeATA { return newATA("ST4000", 7200, attributes...) }

// withSelfTests logs results, the newest first, so that they wrap around the end of the ring.
func (f *fakeATA) withSelfTests(results ...byte) *fakeATA {
	f.selfTests = make([]byte, 512)
	f.selfTests[508] = 1
	for i, result := range results {
		copy(f.selfTests[2+24*((21-i)%21):], []byte{1, result << 4})
	}
	seal(f.selfTests)
	return f
}

func (f *fakeATA) withEnduranceUsed(percent byte) *fakeATA {
	directory, page := make([]byte, 512), make([]byte, 512)
	directory[0], directory[8] = 1, 8
	copy(page, []byte{1, 0, 7, 0, 0, 0, 0, 0, percent, 0, 0, 0, 0, 0, 0, 0xc0})
	f.logs = map[[2]byte][]byte{{0, 0}: directory, {4, 7}: page}
	f.identity[2*87] |= 1 << 5
	seal(f.identity)
	return f
}

// fakeSAS holds whole log pages by their number.
type fakeSAS struct {
	logs    map[byte][]byte
	defects uint32
	asleep  bool
}

func newSAS() *fakeSAS { return (&fakeSAS{logs: map[byte][]byte{}}).with(0x2f, 0, 0, 0, 35) }

func (f *fakeSAS) with(page, parameter byte, value ...byte) *fakeSAS {
	f.logs[page] = append([]byte{page, 0, 0, byte(4 + len(value)), 0, parameter, 3, byte(len(value))}, value...)
	return f
}

func (f *fakeSAS) command(cdb []byte, _ int) ([]byte, error) {
	switch cdb[0] {
	case 0x12:
		return inquiry("SEAGATE"), nil
	case 0x03:
		sense := make([]byte, 18)
		if sense[0] = 0x70; f.asleep {
			sense[12], sense[13] = 0x5e, 0x04
		}
		return sense, nil
	case 0xb7:
		return binary.BigEndian.AppendUint32([]byte{0, 0x0c, 0, 0}, f.defects*8), nil
	case 0x4d:
		f.asleep = false
		if page := cdb[2] & 0x3f; page != 0 {
			return f.logs[page], nil
		}
		supported := []byte{0, 0, 0, byte(len(f.logs))}
		for page := range f.logs {
			supported = append(supported, page)
		}
		return supported, nil
	}
	return nil, refused()
}

// remarking ends the first commands after INQUIRY with a sense key. Only a recovered error has data.
type remarking struct {
	scsiDevice
	key   byte
	times int
}

func (f *remarking) command(cdb []byte, size int) ([]byte, error) {
	data, err := f.scsiDevice.command(cdb, size)
	if size == 0 || cdb[0] == 0x12 || f.times == 0 {
		return data, err
	}
	if f.times--; f.key != 1 {
		data = nil
	}
	return data, senseError{0x72, f.key, 0, 0, 0, 0, 0, 0}
}

type fakeNVMe struct{ health, selfTests []byte }

func newNVMe(warning, spare, wear, mediaErrors byte) fakeNVMe {
	page := make([]byte, 512)
	copy(page, []byte{warning, 0x37, 0x01, spare, 10, wear})
	page[160] = mediaErrors
	return fakeNVMe{health: page}
}

func (f fakeNVMe) withSelfTests(results ...byte) fakeNVMe {
	f.selfTests = slices.Repeat([]byte{0x0f}, 564)
	for i, result := range results {
		f.selfTests[4+28*i] = 0x10 | result
	}
	return f
}

// withNonsense sets the upper halves of the hours and the media errors.
func (f fakeNVMe) withNonsense() fakeNVMe {
	f.health[140], f.health[172] = 0x40, 0x40
	return f
}

func (f fakeNVMe) admin(opcode uint8, _, dword10 uint32, size int) ([]byte, error) {
	switch {
	case opcode == 6:
		id := make([]byte, size)
		id[256] = 0x10
		return id, nil
	case opcode == 2 && dword10 == 127<<16|2:
		return f.health, nil
	case opcode == 2 && dword10 == 140<<16|6:
		return f.selfTests, nil
	}
	return nil, errors.New("invalid field in command")
}
