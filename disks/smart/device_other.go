//go:build !linux

package smart

import (
	"errors"
	"os"

	"github.com/storagectl/storagectl/disks"
)

var errNotLinux = errors.New("disks can be read on Linux only")

// Device returns the probe that asks this machine's disks, which only Linux has.
func Device(bool) Probe {
	return func(disks.Disk) (Reading, error) { return Reading{}, errNotLinux }
}

func openDirect(string) (*os.File, error) { return nil, errNotLinux }
