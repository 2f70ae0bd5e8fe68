//go:build !linux

package table

import (
	"errors"
	"os"

	"github.com/storagectl/storagectl/disks"
)

// Register works on Linux only.
func Register(*os.File, int, disks.Extent) error { return errors.ErrUnsupported }

// Resize works on Linux only.
func Resize(*os.File, int, disks.Extent) error { return errors.ErrUnsupported }

// Unregister works on Linux only.
func Unregister(*os.File, int) error { return errors.ErrUnsupported }
