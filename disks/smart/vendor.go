package smart

import (
	"regexp"
	"slices"
	"strings"
)

// This file has what differs between the makers of ATA disks. A capture brings the names that smartctl's drive
// database gives the attributes. A live disk tells only its model.

var (
	namesFault   = regexp.MustCompile(`(?i)pending|unc|realloc|retired|bad|fail|err|ecc|_ue_`)
	namesTraffic = regexp.MustCompile(`(?i)read|writ|host|lba|erase|program|gi?b$|not_in_use|jmf`)
	namesLife    = regexp.MustCompile(`(?i)life.*(left|remain)|remain.*life`)
)

func hasPrefix(model string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(strings.ToUpper(model), p) })
}

// countsOther reports whether an attribute that usually counts faults counts something else on this disk.
func countsOther(id uint8, name, model string) bool {
	if !slices.Contains([]uint8{idReallocated, idMediaErrors, idPending, idUncorrectable}, id) {
		return false
	}
	if name != "" {
		return namesTraffic.MatchString(name) && !namesFault.MatchString(name)
	}
	// Indilinx's controllers count reads in 198.
	return id == idUncorrectable && hasPrefix(model, "OCZ", "RADEON R7", "TOSHIBA-VECTOR")
}

// wearPercent returns the rated endurance that is used, or nil if no attribute is known to tell it.
func wearPercent(table []Attribute, names map[uint8]string, model string) *int64 {
	i := slices.IndexFunc(table, func(a Attribute) bool { return namesLife.MatchString(names[a.ID]) })
	if i < 0 {
		i = slices.IndexFunc(table, func(a Attribute) bool { return a.ID == wearAttribute(model) })
	}
	if i < 0 || table[i].Value > 100 {
		return nil
	}
	switch a := table[i]; {
	case a.Value <= 1: // where most of them stop
		return new(int64(100))
	case a.ID == idLifeLeft && a.Raw > 1 && a.Raw <= 100: // Phison's controllers keep it in the raw value
		return new(100 - a.Raw)
	default:
		return new(100 - int64(a.Value))
	}
}

// wearAttribute returns the attribute whose value counts down from 100 with wear. Each vendor has its
// own, and uses the others' numbers for other things.
func wearAttribute(model string) uint8 {
	switch {
	case hasPrefix(model, "SAMSUNG", "MZ7", "MZ-7", "MZN"):
		return 177
	case hasPrefix(model, "MICRON", "MTFD", "CRUCIAL", "CT"):
		return 202
	case hasPrefix(model, "KINGSTON"):
		return idLifeLeft
	case hasPrefix(model, "INTEL", "SOLIDIGM"):
		return 233
	case hasPrefix(model, "SSDSC"): // Intel's drives with Dell's firmware
		return 245
	}
	return 0
}
