package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

// segment is one stretch of a disk's bar.
type segment struct {
	name, fill, detail string
	tone               Tone
	disks.Extent
}

func segments(d planner.Disk) []segment {
	var all []segment
	if d.OSBytes > 0 {
		all = append(all, segment{name: "OS", fill: "█", tone: Calm, Extent: disks.Extent{SizeBytes: min(d.OSBytes, d.SizeBytes)}})
	}
	for _, p := range d.Partitions {
		s := segment{name: planner.RoleName(p.Role), fill: "▓", tone: Good, Extent: p.Extent}
		if p.Role == disks.RoleCeph {
			s.fill, s.tone = "▒", Vivid
		}
		s.detail = fmt.Sprintf("%s partition %d at %s", p.Action, p.Number, disks.FormatSize(p.StartBytes))
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b segment) int { return cmp.Compare(a.StartBytes, b.StartBytes) })
	var withGaps []segment
	end := int64(0)
	for _, s := range append(all, segment{Extent: disks.Extent{StartBytes: d.SizeBytes}}) {
		if s.StartBytes-end >= disks.GiB {
			withGaps = append(withGaps, segment{name: "free", fill: "░", tone: Faint, Extent: disks.Between(end, s.StartBytes)})
		}
		end = s.End()
		if s.SizeBytes > 0 {
			withGaps = append(withGaps, s)
		}
	}
	return withGaps
}

// bar draws each segment with at least one cell, in exactly width cells.
func (c *Console) bar(parts []segment, width int) Styled {
	var total, done int64
	for _, s := range parts {
		total += s.SizeBytes
	}
	var b strings.Builder
	drawn := 0
	for i, s := range parts {
		done += s.SizeBytes
		upTo := int(float64(done)/float64(total)*float64(width) + 0.5)
		cells := max(min(upTo, width-(len(parts)-1-i))-drawn, 1)
		b.WriteString(paint(c.outColour, s.tone, strings.Repeat(s.fill, cells)))
		drawn += cells
	}
	return Styled{b.String()}
}

// Disks writes each disk's layout with the reason for each choice, indented. On a terminal each
// disk has a proportional bar.
func (c *Console) Disks(indent string, planned []planner.Disk) {
	for _, d := range planned {
		facts := []string{d.ID, string(d.Type), disks.FormatSize(d.SizeBytes), d.Model}
		title := strings.Join(slices.DeleteFunc(facts, func(s string) bool { return s == "" }), "  ")
		c.Printf("%s%s  %s\n", indent, c.Paint(Strong, d.Name), title)
		parts := segments(d)
		if width := c.Width(); width > 0 {
			c.Printf("%s  %s\n", indent, c.bar(parts, max(min(width-len(indent)-4, 96), 8)))
		}
		reasons := slices.Clone(d.Reasons)
		for _, s := range parts {
			key := Styled{}
			if c.Width() > 0 {
				key = c.Paint(s.tone, s.fill+" ")
			}
			if i := slices.IndexFunc(reasons, func(r string) bool { return strings.HasPrefix(r, s.name+": ") }); i >= 0 {
				s.detail = strings.TrimPrefix(s.detail+": "+strings.TrimPrefix(reasons[i], s.name+": "), ": ")
				reasons = slices.Delete(reasons, i, i+1)
			}
			row := fmt.Sprintf("%-4s %11s  %s", s.name, disks.FormatSize(s.SizeBytes), s.detail)
			c.Printf("%s  %s%s\n", indent, key, strings.TrimRight(row, " "))
		}
		for _, what := range d.Destroys {
			c.Printf("%s  %s\n", indent, c.Paint(Bad, "a re-image will destroy "+what))
		}
		c.Printf("%s\n", strings.TrimRight(indent, " "))
	}
}
