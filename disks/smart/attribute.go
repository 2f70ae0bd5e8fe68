package smart

import (
	"errors"
	"fmt"
	"slices"
)

// Attribute is one row of an ATA disk's SMART table.
type Attribute struct {
	ID         uint8      `json:"id"`
	Value      uint8      `json:"value"`
	Worst      uint8      `json:"worst"`
	Threshold  uint8      `json:"threshold"`
	Raw        int64      `json:"raw"`
	WhenFailed WhenFailed `json:"whenFailed,omitempty"`
	// CountsOther marks a number that usually counts faults, and on this disk does not.
	CountsOther bool `json:"countsOther,omitempty"`
}

// WhenFailed is smartctl's column of that name. It is empty if smartctl prints a dash.
type WhenFailed string

// The ways in which an attribute can have crossed its threshold.
const (
	FailingNow WhenFailed = "FAILING_NOW"
	InThePast  WhenFailed = "In_the_past"
)

const (
	idSpinUp        = 3
	idReallocated   = 5
	idPowerOnHours  = 9
	idMediaErrors   = 187
	idTimeouts      = 188
	idAirflow       = 190
	idTemperature   = 194
	idPending       = 197
	idUncorrectable = 198
	idLinkErrors    = 199
	idLifeLeft      = 231
	idFlashReserve  = 232
)

// String names the attribute, in words too where vendors agree on its meaning.
func (a Attribute) String() string {
	if name := a.name(); name != "" {
		return fmt.Sprintf("attribute %d (%s)", a.ID, name)
	}
	return fmt.Sprintf("attribute %d", a.ID)
}

func (a Attribute) name() string {
	if a.CountsOther {
		return ""
	}
	return map[uint8]string{
		1: "read error rate", 2: "throughput", idSpinUp: "spin-up time", 4: "start/stop count", 7: "seek error rate",
		10: "spin retries", 12: "power cycles", 184: "end-to-end errors", 193: "load cycles", 196: "reallocation events",
		idReallocated: "reallocated sectors", idPowerOnHours: "power-on time", idMediaErrors: "uncorrectable errors",
		idTimeouts: "command timeouts", idAirflow: "airflow temperature", idTemperature: "temperature",
		idPending: "pending sectors", idUncorrectable: "uncorrectable sectors", idLinkErrors: "link errors",
	}[a.ID]
}

func whenFailed(value, worst, threshold uint8) WhenFailed {
	switch {
	case threshold == 0:
		return ""
	case value <= threshold:
		return FailingNow
	case worst <= threshold:
		return InThePast
	}
	return ""
}

// lowWord is the count in a raw value whose upper words Seagate, Fujitsu and others use for further fields.
func lowWord(raw int64) int64 { return raw & 0xffff }

// sectorCount decodes attributes 197 and 198, where a dying disk's true count can outgrow the low word.
// A 32-bit value of many millions is neither a count nor a known packing.
func sectorCount(raw int64) (count int64, ok bool) {
	if raw < 1<<24 {
		return raw, true
	}
	return lowWord(raw), raw >= 1<<32 || lowWord(raw) < failingSectors
}

// wholeCount decodes attributes 5 and 187. Their second word is part of the count only where the normalised
// value has fallen to match.
func wholeCount(a Attribute) int64 {
	if a.Raw < 1<<24 && a.Value <= 50 {
		return a.Raw
	}
	return lowWord(a.Raw)
}

// setAttributes checks an ATA disk's table, and fills in the counters that it keeps in raw values. names are
// smartctl's, and nil for a live disk.
func (r *Reading) setAttributes(table []Attribute, names map[uint8]string, model string, tellsRotation bool) error {
	if !slices.ContainsFunc(table, func(a Attribute) bool { return a.Value != 0 || a.Raw != 0 }) {
		return errors.New("the SMART attribute table is blank")
	}
	if slices.ContainsFunc(table, func(a Attribute) bool { return a.Raw < 0 }) {
		return errors.New("the SMART attribute table is corrupt: it holds impossible values")
	}
	r.Attributes = table
	if !tellsRotation { // an early SSD shows itself only by its attributes
		has := func(id uint8) bool { return slices.ContainsFunc(table, func(a Attribute) bool { return a.ID == id }) }
		r.SolidState = has(idFlashReserve) && !has(idSpinUp)
	}
	for i, a := range table {
		table[i].CountsOther = countsOther(a.ID, names[a.ID], model)
		if !table[i].CountsOther {
			r.take(a)
		}
	}
	if r.SolidState {
		r.WearPercent = wearPercent(table, names, model)
		r.doubtUncorrectable(names[idUncorrectable])
	}
	return nil
}

func (r *Reading) take(a Attribute) {
	switch a.ID {
	case idReallocated:
		r.ReallocatedSectors = new(wholeCount(a))
	case idMediaErrors:
		r.MediaErrors = new(wholeCount(a))
	case idTimeouts:
		r.CommandTimeouts = new(lowWord(a.Raw))
	case idLinkErrors:
		r.LinkErrors = new(lowWord(a.Raw))
	case idPowerOnHours:
		r.PowerOnHours = new(a.Raw & 0xffffff)
	case idPending:
		r.PendingSectors = r.sectors(a)
	case idUncorrectable:
		r.UncorrectableSectors = r.sectors(a)
	case idTemperature, idAirflow:
		if c := a.Raw & 0xff; c > 0 && c < 128 && (a.ID == idTemperature || r.Celsius == nil) {
			r.Celsius = &c
		}
	}
}

func (r *Reading) sectors(a Attribute) *int64 {
	n, ok := sectorCount(a.Raw)
	if !ok {
		r.Obscure = append(r.Obscure, fmt.Sprintf("%s holds %d", a, a.Raw))
		return nil
	}
	return &n
}

// doubtUncorrectable is for an SSD whose attribute 198 has no name. One that had lost thousands of sectors would
// show it in the normalised value or in another counter.
func (r *Reading) doubtUncorrectable(name string) {
	i := slices.IndexFunc(r.Attributes, func(a Attribute) bool { return a.ID == idUncorrectable && a.Value >= 100 })
	others := max(orZero(r.PendingSectors), orZero(r.MediaErrors), orZero(r.ReallocatedSectors))
	if name == "" && i >= 0 && orZero(r.UncorrectableSectors) >= failingRepairs && others == 0 {
		r.UncorrectableSectors = nil
		r.Obscure = append(r.Obscure, fmt.Sprintf("%s holds %d", r.Attributes[i], r.Attributes[i].Raw))
	}
}
