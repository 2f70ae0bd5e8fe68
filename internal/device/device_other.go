//go:build !linux

package device

import "errors"

const directIO = 0

// Discard works on Linux only.
func (*Device) Discard(_, _ int64) error { return errors.ErrUnsupported }

// Claimed reports whether something has the block device open exclusively, which only Linux tells.
func Claimed(string) bool { return false }
