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
