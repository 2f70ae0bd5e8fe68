package smart

import (
	"errors"
	"fmt"
	"slices"
)

const (
	ataIdentify  = 0xec
	ataPowerMode = 0xe5
	ataSMART     = 0xb0

	smartReadData       = 0xd0
	smartReadThresholds = 0xd1
	smartReadLog        = 0xd5
	smartStatus         = 0xda

	ataSelfTestLog = 0x06
)

// ataDevice speaks ATA through SCSI's ATA PASS-THROUGH (16), as both libata and SAS controllers allow.
type ataDevice struct{ scsiDevice }

func ataCDB(command, feature, lbaLow byte) []byte {
	cdb := make([]byte, 16)
	cdb[0], cdb[4], cdb[8], cdb[14] = 0x85, feature, lbaLow, command
	if command == ataSMART {
		cdb[10], cdb[12] = 0x4f, 0xc2
	}
	return cdb
}

// page runs a command that returns one checksummed sector.
func (d ataDevice) page(what string, command, feature, lbaLow byte) ([]byte, error) {
	cdb := ataCDB(command, feature, lbaLow)
	cdb[1], cdb[2], cdb[6] = 4<<1, 0x0e, 1 // PIO data-in, one sector
	page, err := fetch(d, cdb, pageSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", what, err)
	}
	if err := checkFilled(what, page, pageSize); err != nil {
		return nil, err
	}
	var sum byte
	for _, b := range page {
		sum += b
	}
	// The identity has a checksum only where the byte before it says so.
	if sum != 0 && (command != ataIdentify || page[510] == 0xa5) {
		return nil, fmt.Errorf("%s is corrupt: its checksum is wrong", what)
	}
	return page, nil
}

// ataRegisters are the outputs of a command that returns no data.
type ataRegisters struct{ count, lbaMid, lbaHigh byte }

func (d ataDevice) registers(command, feature byte) (ataRegisters, bool) {
	cdb := ataCDB(command, feature, 0)
	cdb[1], cdb[2] = 3<<1, 0x2c // no data; return the registers as sense data
	_, err := d.command(cdb, 0)
	s, _ := errors.AsType[senseError](err)
	return s.ataRegisters()
}

func (s senseError) ataRegisters() (ataRegisters, bool) {
	const statusDescriptor, failed = 0x09, 0x01
	if !s.descriptors() {
		if _, asc, ascq := s.codes(); asc != 0 || ascq != 0x1d {
			return ataRegisters{}, false
		}
		return ataRegisters{count: s[6], lbaMid: s[10], lbaHigh: s[11]}, s[4]&failed == 0
	}
	for d := s[8:]; len(d) >= 14; d = d[min(2+int(d[1]), len(d)):] {
		if d[0] == statusDescriptor {
			return ataRegisters{count: d[5], lbaMid: d[9], lbaHigh: d[11]}, d[13]&failed == 0
		}
	}
	return ataRegisters{}, false
}

func (d ataDevice) asleep() bool {
	regs, ok := d.registers(ataPowerMode, 0)
	return ok && slices.Contains([]byte{0x00, 0x01, 0x40}, regs.count)
}

// status returns nil if the controller does not pass the answer on.
func (d ataDevice) status() *bool {
	switch regs, _ := d.registers(ataSMART, smartStatus); {
	case regs.lbaMid == 0xf4 && regs.lbaHigh == 0x2c:
		return new(false)
	case regs.lbaMid == 0x4f && regs.lbaHigh == 0xc2:
		return new(true)
	}
	return nil
}

func readATA(d ataDevice) (Reading, error) {
	r := Reading{Protocol: ATA}
	id, err := d.page("the disk's identity", ataIdentify, 0, 0)
	if err != nil {
		return r, err
	}
	word := func(i int) int64 { return littleEndian(id[2*i : 2*i+2]) }
	rotationRate := word(217)
	r.Firmware, r.SolidState = ataString(id[46:54]), rotationRate == 1
	if valid := word(87)>>14 == 1; valid && word(85)&1 == 0 {
		return r, errors.New(`SMART is absent or switched off; "smartctl --smart=on" switches it on`)
	}
	r.Passed = d.status()

	data, err := d.page("the SMART attribute page", ataSMART, smartReadData, 0)
	if err != nil {
		return r, err
	}
	thresholds, thresholdErr := d.page("the SMART threshold page", ataSMART, smartReadThresholds, 1)
	attributes, failing := parseAttributes(data, thresholds)
	if err := r.setAttributes(attributes, nil, ataString(id[54:94]), rotationRate != 0); err != nil {
		return r, err
	}
	if r.Passed == nil && thresholdErr == nil {
		r.Passed, r.FromAttributes = new(!failing), true
	}

	if hasLogs := word(87)>>14 == 1 && word(87)&(1<<5) != 0; hasLogs && r.SolidState {
		r.wornAtLeast(d.enduranceUsed())
	}

	var results []int64
	if canSelfTest(data) {
		log, _ := d.page("the self-test log", ataSMART, smartReadLog, ataSelfTestLog)
		results = parseATASelfTests(log)
	}
	r.SelfTestFailed = lastSelfTestFailed(ATA, append(results, int64(data[363]>>4)))
	return r, thresholdErr
}

func canSelfTest(data []byte) bool { return data[367]&0x10 != 0 }

// enduranceUsed reads the one figure of wear that the standard defines, and returns nil if the disk lacks it.
func (d ataDevice) enduranceUsed() *int64 {
	const readLogExt, directory, statistics, solidStatePage, supportedAndValid = 0x2f, 0, 4, 7, 0xc0
	logPage := func(log, number byte) []byte {
		cdb := ataCDB(readLogExt, 0, log)
		cdb[1], cdb[2], cdb[6], cdb[10] = 4<<1|1, 0x0e, 1, number // PIO data-in of 48 bits, one sector
		page, err := fetch(d, cdb, pageSize)
		if err != nil || len(page) < pageSize {
			return make([]byte, pageSize)
		}
		return page
	}
	// Some firmware takes badly to being asked for a page that it does not have.
	if littleEndian(logPage(directory, 0)[2*statistics:][:2]) <= solidStatePage {
		return nil
	}
	page := logPage(statistics, solidStatePage)
	if page[2] != solidStatePage || page[15]&supportedAndValid != supportedAndValid {
		return nil
	}
	return new(int64(page[8]))
}

// wornAtLeast believes the worse of two figures.
func (r *Reading) wornAtLeast(percent *int64) {
	if percent != nil && *percent >= orZero(r.WearPercent) {
		r.WearPercent = percent
	}
}

// parseAttributes also reports whether an attribute that predicts failure is failing now.
func parseAttributes(data, thresholds []byte) (attributes []Attribute, failing bool) {
	const first, size, slots = 2, 12, 30
	var limit [256]uint8
	for at := first; at < first+size*slots && at+size <= len(thresholds); at += size {
		limit[thresholds[at]] = thresholds[at+1]
	}
	for row := range slices.Chunk(data[first:first+size*slots], size) {
		if row[0] == 0 { // an empty slot is not the end
			continue
		}
		a := Attribute{ID: row[0], Value: row[3], Worst: row[4], Threshold: limit[row[0]], Raw: littleEndian(row[5:11])}
		a.WhenFailed = whenFailed(a.Value, a.Worst, a.Threshold)
		failing = failing || a.WhenFailed == FailingNow && row[1]&1 != 0
		attributes = append(attributes, a)
	}
	return attributes, failing
}

// parseATASelfTests unrolls the log's ring, the newest first.
func parseATASelfTests(log []byte) []int64 {
	const slots, size = 21, 24
	if len(log) < pageSize || log[508] == 0 || log[508] > slots {
		return nil
	}
	var results []int64
	for i := range slots {
		if entry := log[2+size*((int(log[508])-1-i+slots)%slots):]; entry[0] != 0 {
			results = append(results, int64(entry[1]>>4))
		}
	}
	return results
}

func ataString(b []byte) string {
	swapped := make([]byte, len(b))
	for i := range b {
		swapped[i] = b[i^1]
	}
	return padded(swapped)
}
