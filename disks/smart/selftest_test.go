package smart

import (
	"errors"
	"fmt"
	"testing"
)

// commands keeps what a disk was sent that returns no data.
type commands struct {
	scsiDevice
	nvmeDevice
	sent []string
}

func (c *commands) command(cdb []byte, size int) ([]byte, error) {
	if size > 0 {
		return c.scsiDevice.command(cdb, size)
	}
	c.sent = append(c.sent, fmt.Sprintf("%x", cdb))
	return nil, nil
}

func (c *commands) admin(opcode uint8, namespace, dword10 uint32, size int) ([]byte, error) {
	if size > 0 {
		return c.nvmeDevice.admin(opcode, namespace, dword10, size)
	}
	c.sent = append(c.sent, fmt.Sprintf("%x/%x/%x", opcode, namespace, dword10))
	return nil, nil
}

func (c *commands) tester(t *testing.T) selfTester {
	t.Helper()
	if c.nvmeDevice != nil {
		return nvmeSelfTester{c}
	}
	tester, err := scsiSelfTester(c)
	if err != nil {
		t.Fatal(err)
	}
	return tester
}

// The bytes are those of the background tests; a captive one would block all I/O until it ends.
func TestSelfTestCommands(t *testing.T) {
	for dev, want := range map[*commands]string{
		{scsiDevice: hdd()}: "[85060000d400000001004f00c200b000 85060000d400000002004f00c200b000 85060000d40000007f004f00c200b000]",

		{scsiDevice: newSAS()}:              "[1d2000000000 1d4000000000 1d8000000000]",
		{nvmeDevice: newNVMe(0, 100, 0, 0)}: "[14/ffffffff/1 14/ffffffff/2 14/ffffffff/f]",
	} {
		tester := dev.tester(t)
		err := errors.Join(tester.sendSelfTest(ShortSelfTest), tester.sendSelfTest(LongSelfTest), tester.sendSelfTest(AbortSelfTest))
		if got := fmt.Sprint(dev.sent); err != nil || got != want {
			t.Errorf("sent %s (%v), want %s", got, err, want)
		}
	}
}

func TestARunningSelfTestIsSeen(t *testing.T) {
	ata := func(at int, value byte) *commands {
		return &commands{scsiDevice: changed(hdd(), func(f *fakeATA) { f.data[at] = value; seal(f.data) })}
	}
	nvme := func(operation byte) *commands {
		f := newNVMe(0, 100, 0, 0).withSelfTests(0)
		f.selfTests[0] = operation
		return &commands{nvmeDevice: f}
	}
	for dev, want := range map[*commands]string{
		ata(363, 0xf9): "true <nil>", ata(363, 0x79): "false <nil>", ata(367, 0): "false " + ErrNoSelfTest.Error(),
		nvme(2): "true <nil>", nvme(0): "false <nil>",
		{scsiDevice: newSAS().with(0x10, 1, 0x4f, 0)}: "true <nil>",
		{scsiDevice: newSAS().with(0x10, 1, 0x40, 0)}: "false <nil>",
		{scsiDevice: newSAS()}:                        "false " + ErrNoSelfTest.Error(),
	} {
		if got := fmt.Sprint(dev.tester(t).selfTestRuns()); got != want {
			t.Errorf("%T%T: got %s, want %s", dev.scsiDevice, dev.nvmeDevice, got, want)
		}
	}
}
