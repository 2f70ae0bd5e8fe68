package smart

import (
	"errors"
	"fmt"
	"slices"
)

// scsiDevice sends commands that return at most size bytes. CHECK CONDITION is a [senseError].
type scsiDevice interface {
	command(cdb []byte, size int) ([]byte, error)
}

// senseError is SCSI sense data, in either of its formats.
type senseError []byte

func (s senseError) descriptors() bool { return len(s) >= 8 && s[0]&0x7e == 0x72 }

func (s senseError) codes() (key, asc, ascq byte) {
	switch {
	case s.descriptors():
		return s[1] & 0x0f, s[2], s[3]
	case len(s) >= 14:
		return s[2] & 0x0f, s[12], s[13]
	}
	return 0, 0, 0
}

func (s senseError) Error() string {
	key, asc, ascq := s.codes()
	return fmt.Sprintf("the disk refused the command (sense %x/%02x/%02x)", key, asc, ascq)
}

// Sense keys.
const (
	recoveredError = 1
	mediumError    = 3
	hardwareError  = 4
	illegalRequest = 5
	unitAttention  = 6
)

func senseKey(err error) byte {
	s, _ := errors.AsType[senseError](err)
	key, _, _ := s.codes()
	return key
}

// fetch runs a command for its data. A disk answers the first commands after a reset with notices, which
// the kernel leaves to us to retry. A recovered error comes with good data: it is how a disk says that
// it prefers another format, or that it predicts its own failure.
func fetch(dev scsiDevice, cdb []byte, size int) ([]byte, error) {
	const retries = 3
	data, err := dev.command(cdb, size)
	for i := 0; i < retries && senseKey(err) == unitAttention; i++ {
		data, err = dev.command(cdb, size)
	}
	if senseKey(err) == recoveredError {
		err = nil
	}
	return data, err
}

func inquire(dev scsiDevice) ([]byte, error) {
	const size = 36
	inquiry, err := fetch(dev, []byte{0x12, 0, 0, 0, size, 0}, size)
	if err != nil {
		return nil, fmt.Errorf("the disk does not support health commands: %w", err)
	}
	return inquiry, checkFilled("the disk's identity", inquiry, size)
}

func isATA(inquiry []byte) bool { return padded(inquiry[8:16]) == "ATA" }

// readSCSI reads a SATA or SAS disk, both of which Linux presents as SCSI.
func readSCSI(dev scsiDevice, spareSleeper bool) (Reading, error) {
	inquiry, err := inquire(dev)
	if err != nil {
		return Reading{}, err
	}
	if isATA(inquiry) {
		if spareSleeper && (ataDevice{dev}).asleep() {
			return Reading{}, ErrAsleep
		}
		return readATA(ataDevice{dev})
	}
	if spareSleeper && (sasDevice{dev}).asleep() {
		return Reading{}, ErrAsleep
	}
	r, err := readSAS(sasDevice{dev})
	r.Firmware = padded(inquiry[32:36])
	return r, err
}

type sasDevice struct{ scsiDevice }

const (
	logSupported    = 0x00
	logWriteErrors  = 0x02
	logReadErrors   = 0x03
	logVerifyErrors = 0x05
	logTemperature  = 0x0d
	logSelfTests    = 0x10
	logSolidState   = 0x11
	logScans        = 0x15
	logExceptions   = 0x2f
)

func (d sasDevice) asleep() bool {
	const size = 32
	data, _ := d.command([]byte{0x03, 0, 0, 0, size, 0}, size) // REQUEST SENSE
	_, asc, ascq := senseError(data).codes()
	standby := asc == 0x5e && slices.Contains([]byte{0x02, 0x04, 0x09, 0x0a, 0x43}, ascq)
	stopped := asc == 0x04 && (ascq == 0x02 || ascq == 0x11)
	return standby || stopped
}

// log returns the body of a log page. Only the scan results, of which the start is enough, are longer
// than what it asks for.
func (d sasDevice) log(page byte) ([]byte, error) {
	const size, cumulative = 1024, 0x40
	data, err := fetch(d, []byte{0x4d, 0, cumulative | page, 0, 0, 0, 0, size >> 8, size & 0xff, 0}, size)
	if err != nil {
		return nil, err
	}
	if len(data) < 4 || data[0]&0x3f != page {
		return nil, fmt.Errorf("log page 0x%02x is blank or corrupt", page)
	}
	end := min(4+int(bigEndian(data[2:4])), size)
	if len(data) < end {
		return nil, fmt.Errorf("log page 0x%02x is cut short: %d of %d bytes", page, len(data), end)
	}
	return data[4:end], nil
}

// logParameters splits the body of a log page by parameter code.
func logParameters(body []byte) map[int64][]byte {
	parameters := map[int64][]byte{}
	for len(body) >= 4 && len(body) >= 4+int(body[3]) {
		end := 4 + int(body[3])
		parameters[bigEndian(body[:2])], body = body[4:end], body[end:]
	}
	return parameters
}

func readSAS(d sasDevice) (Reading, error) {
	r := Reading{Protocol: SCSI}
	supported, err := d.log(logSupported)
	var firstErr error
	if senseKey(err) == illegalRequest || err == nil && !slices.Contains(supported, logExceptions) {
		firstErr = errors.New("the disk, or its RAID controller, offers no health logs")
	} else if err != nil {
		return r, fmt.Errorf("cannot list the health logs: %w", err)
	}
	logs := map[byte]map[int64][]byte{}
	for _, page := range []byte{logExceptions, logWriteErrors, logReadErrors,
		logVerifyErrors, logTemperature, logSelfTests, logSolidState, logScans} {
		if slices.Contains(supported, page) {
			body, err := d.log(page)
			logs[page] = logParameters(body)
			if err != nil && firstErr == nil && page != logScans {
				firstErr = fmt.Errorf("cannot read a health log: %w", err)
			}
		}
	}
	r.decodeLogs(logs)
	r.GrownDefects = d.grownDefects()
	return r, firstErr
}

func (r *Reading) decodeLogs(logs map[byte]map[int64][]byte) {
	if p := logs[logExceptions][0]; len(p) >= 2 {
		r.Passed = new(p[0] == 0)
	}
	var uncorrected *wideCount
	for _, page := range []byte{logWriteErrors, logReadErrors, logVerifyErrors} {
		if count, ok := logs[page][6]; ok {
			uncorrected = new(saturatingAdd(orZero(uncorrected), wideCount(bigEndian(count))))
		}
	}
	r.MediaErrors = r.faults("media errors", uncorrected)
	if p := logs[logTemperature][0]; len(p) >= 2 && p[1] != 0 && p[1] != 0xff {
		r.Celsius = new(int64(p[1]))
	}
	if p := logs[logSolidState][1]; len(p) >= 4 {
		r.WearPercent = new(int64(p[3]))
	}
	if p := logs[logScans][0]; len(p) >= 4 {
		r.PowerOnHours = new(bigEndian(p[:4]) / 60)
	}
	var results []int64
	for slot := range int64(selfTestSlots) {
		if p := logs[logSelfTests][slot+1]; len(p) > 0 {
			results = append(results, int64(p[0]&0x0f))
		}
	}
	r.SelfTestFailed = lastSelfTestFailed(SCSI, results)
}

// grownDefects asks for the header of the grown list, whose length gives the count.
func (d sasDevice) grownDefects() *int64 {
	const size, grownList, bytesFromIndex = 8, 0x08, 0x04
	header, err := fetch(d, []byte{0xb7, grownList | bytesFromIndex, 0, 0, 0, 0, 0, 0, 0, size, 0, 0}, size)
	if err != nil || len(header) < size || header[1]&grownList == 0 {
		return nil
	}
	entry := int64(8)
	if shortBlocks := header[1]&0x07 == 0; shortBlocks {
		entry = 4
	}
	return new(bigEndian(header[4:8]) / entry)
}
