package smart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/internal/text"
)

// Ticket returns the lines of a request to Hetzner's support to swap each disk that shows a fault which
// is not waived, or nil if none does. It lists the other disks too, since a technician finds a disk
// that is too dead to show its serial by ruling out the rest.
func Ticket(health []Health) []string {
	var swap, keep []Health
	for _, h := range health {
		if len(h.complaints()) > 0 {
			swap = append(swap, h)
		} else {
			keep = append(keep, h)
		}
	}
	if len(swap) == 0 {
		return nil
	}
	lines := []string{"Hello,", "", fmt.Sprintf("please replace %s in this server.", text.Count(len(swap), "drive"))}
	if len(swap) > 1 {
		lines = append(lines, "They may mirror each other, so please replace one at a time, and wait for my go-ahead before the next.")
	}
	for _, h := range swap {
		lines = append(lines, "", "Drive to replace")
		lines = append(lines, h.evidence()...)
	}
	if len(keep) > 0 {
		lines = append(lines, "", "These drives must stay in the server:")
		for _, h := range keep {
			lines = append(lines, fmt.Sprintf("  %s (%s)", h.serial(), cmp.Or(h.Model, h.Name)))
		}
	}
	return append(lines, "", "Thank you.")
}

func (h Health) complaints() []Finding {
	return slices.DeleteFunc(slices.Clone(h.Findings), func(f Finding) bool {
		return f.Waived || f.Unasked || f.Severity == OK || f.Severity == Unknown && h.Virtual
	})
}

func (h Health) serial() string { return cmp.Or(h.Serial, "serial number unreadable") }

func (h Health) evidence() []string {
	var lines []string
	field := func(name, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf("  %-18s%s", name+":", value))
		}
	}
	number := func(name, format string, n *int64) {
		if n != nil {
			field(name, fmt.Sprintf(format, *n))
		}
	}
	r := h.Reading
	field("Serial number", h.serial())
	field("Model", h.Model)
	field("Firmware", r.Firmware)
	field("WWN", h.WWN)
	if !h.IsMissing() {
		field("Device", h.Name)
	}
	if r.Passed != nil {
		field("SMART status", map[bool]string{true: "PASSED", false: "FAILED"}[*r.Passed])
	}
	number("Critical warning", "0x%02x", r.CriticalWarning)
	number("Available spare", "%d%%", r.SparePercent)
	number("Percentage used", "%d%%", r.WearPercent)
	number("Power-on hours", "%d", r.PowerOnHours)
	number("Temperature", "%d °C", r.Celsius)
	number("Direct read", "%d KiB/s", h.ReadKiBps)
	for _, f := range h.complaints() {
		field("Fault", f.Message)
	}
	if len(r.Attributes) > 0 {
		lines = append(lines, "", "   ID VALUE WORST THRESH WHEN_FAILED RAW_VALUE")
	}
	for _, a := range r.Attributes {
		row := fmt.Sprintf("  %3d %5d %5d %6d %-11s %-15d %s", a.ID, a.Value,
			a.Worst, a.Threshold, cmp.Or(a.WhenFailed, "-"), a.Raw, a.name())
		lines = append(lines, strings.TrimRight(row, " "))
	}
	return lines
}
