//go:build !linux

package smart

import (
	"errors"

	"github.com/storagectl/storagectl/disks"
)

// Device returns the probe that asks this machine's disks, which only Linux has.
func Device(bool) Probe {
	return func(disks.Disk) (Reading, error) { return Reading{}, errors.New("disks can be asked on Linux only") }
}

// SelfTestRuns reports whether a disk of this machine is testing itself, which only Linux can tell.
func SelfTestRuns(disks.Disk) (bool, error) { return false, ErrNoSelfTest }

// SendSelfTest gives a disk of this machine the command, which only Linux can do.
func SendSelfTest(disks.Disk, SelfTestCommand) error { return ErrNoSelfTest }
