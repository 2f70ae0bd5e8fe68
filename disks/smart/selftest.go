package smart

import (
	"errors"
	"fmt"
	"slices"
)

// SelfTestCommand starts or stops a disk's own test, which runs in the background and leaves the data alone.
type SelfTestCommand int

// The commands.
const (
	ShortSelfTest SelfTestCommand = iota + 1 // a minute or two
	LongSelfTest                             // reads the whole medium
	AbortSelfTest
)

// ErrNoSelfTest is the answer of a disk that cannot test itself, or whose controller hides that.
var ErrNoSelfTest = errors.New("the disk offers no self-test")

// selfTester is an open disk of any protocol.
type selfTester interface {
	selfTestRuns() (bool, error)
	sendSelfTest(SelfTestCommand) error
}

func scsiSelfTester(dev scsiDevice) (selfTester, error) {
	inquiry, err := inquire(dev)
	if err != nil {
		return nil, err
	}
	if isATA(inquiry) {
		return ataDevice{dev}, nil
	}
	return sasDevice{dev}, nil
}

const selfTestInProgress = 0x0f // in ATA's status and in SCSI's log

func (d ataDevice) selfTestRuns() (bool, error) {
	data, err := d.page("the SMART attribute page", ataSMART, smartReadData, 0)
	if err != nil {
		return false, err
	}
	if !canSelfTest(data) {
		return false, ErrNoSelfTest
	}
	return data[363]>>4 == selfTestInProgress, nil
}

func (d ataDevice) sendSelfTest(c SelfTestCommand) error {
	const executeOffline, noData = 0xd4, 3 << 1
	cdb := ataCDB(ataSMART, executeOffline, map[SelfTestCommand]byte{ShortSelfTest: 1, LongSelfTest: 2, AbortSelfTest: 0x7f}[c])
	cdb[1] = noData
	_, err := fetch(d, cdb, 0)
	return err
}

func (d sasDevice) selfTestRuns() (bool, error) {
	supported, err := d.log(logSupported)
	if senseKey(err) == illegalRequest || err == nil && !slices.Contains(supported, logSelfTests) {
		return false, ErrNoSelfTest
	}
	body, err := d.log(logSelfTests)
	newest := logParameters(body)[1]
	return len(newest) > 0 && newest[0]&0x0f == selfTestInProgress, err
}

func (d sasDevice) sendSelfTest(c SelfTestCommand) error {
	const sendDiagnostic = 0x1d
	code := map[SelfTestCommand]byte{ShortSelfTest: 1, LongSelfTest: 2, AbortSelfTest: 4}[c]
	_, err := fetch(d, []byte{sendDiagnostic, code << 5, 0, 0, 0, 0}, 0)
	return err
}

type nvmeSelfTester struct{ nvmeDevice }

func (d nvmeSelfTester) selfTestRuns() (bool, error) {
	id, err := identifyNVMe(d)
	if err != nil {
		return false, err
	}
	if !nvmeCanSelfTest(id) {
		return false, ErrNoSelfTest
	}
	log, err := nvmeLog(d, nvmeSelfTestLog, nvmeSelfTestLogSize)
	if err == nil && len(log) < nvmeSelfTestLogSize {
		err = fmt.Errorf("the self-test log is cut short: %d of %d bytes", len(log), nvmeSelfTestLogSize)
	}
	return err == nil && log[0]&0x0f != 0, err
}

func (d nvmeSelfTester) sendSelfTest(c SelfTestCommand) error {
	const deviceSelfTest = 0x14
	code := map[SelfTestCommand]uint32{ShortSelfTest: 1, LongSelfTest: 2, AbortSelfTest: 0xf}[c]
	_, err := d.admin(deviceSelfTest, wholeController, code, 0)
	return err
}
