package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

func inventoryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "List the disks and what they hold",
		Long: `List each disk with its identity, table, partitions, holders and signatures, and every device that was
skipped, with the reason. It writes nothing, runs no other program, and works without udev.`,
	}
	machine, format := addMachineFlags(cmd, false), ui.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		m, err := node.Inventory(cmd.Context())
		if err != nil {
			return err
		}
		defer a.warn(m.Notes)
		doc := report.Inventory{APIVersion: planner.APIVersion, Kind: report.KindInventory, Machine: m}
		return ui.Emit(a.console, *format, doc, func() { a.printInventory(m) })
	}
	return cmd
}

func (a *app) printInventory(m disks.Machine) {
	c := a.console
	table := c.Table("NAME", "WWN", "SERIAL", "MODEL", "TYPE", "TRANSPORT", "SIZE", "SECTOR", "TABLE")
	for _, d := range m.Disks {
		kind := string(d.Table)
		if d.Unreadable != "" {
			kind = "unknown"
		}
		table.Row(d.Name, d.WWN, d.Serial, d.Model, string(d.Type), string(d.Transport),
			disks.FormatSize(d.SizeBytes), fmt.Sprint(d.SectorSize), kind)
	}
	table.Print()
	for _, d := range m.Disks {
		c.Printf("\n%s\n", c.Paint(ui.Strong, d.Name))
		lines := describeDisk(m, d)
		if len(lines) == 0 && len(m.Notes) == 0 {
			lines = []string{"blank"}
		}
		for _, line := range lines {
			c.Printf("  %s\n", line)
		}
	}
	c.Printf("\nFirmware %s\n", cmp.Or(string(m.Firmware), "unknown"))
	if m.NICMbps > 0 {
		c.Printf("NIC      %d Mbit/s\n", m.NICMbps)
	}
	a.printSkipped(m.Skipped)
}

func describeDisk(m disks.Machine, d disks.Disk) []string {
	var lines []string
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	add(d.Unreadable != "", "cannot be read: %s", d.Unreadable)
	add(d.LUN != nil, "Azure data disk %s", d.ID())
	add(d.ID() == "", "has neither a WWN nor a serial")
	add(len(m.Find(d.ID())) > 1, "shares its ID with a different disk")
	add(len(d.OtherNames) > 0, "also reached as %s", strings.Join(d.OtherNames, ", "))
	add(d.Root, "holds the running root")
	add(len(d.UnknownData) > 0, "no table and no known signature, but bytes other than zero at its start or end")
	add(d.TableDamage != "", "%s", d.TableDamage)
	add(len(d.Signatures) > 0 || d.InUse(), "whole disk: %s", describeContents(d.Signatures, d.Use))
	for _, p := range d.Partitions {
		contents := describeContents(p.Signatures, p.Use)
		if p.IsExtended() {
			contents = "extended partition"
		}
		add(true, "%s", strings.TrimRight(fmt.Sprintf("partition %d  %-24s %s", p.Number, p.Extent.Describe(), contents), " "))
	}
	for _, s := range d.Remnants {
		add(s.OffsetBytes == s.StartBytes || s.Kind != disks.BlueStore,
			"without an entry, at %s: %s", disks.FormatSize(s.StartBytes), s)
	}
	if r := d.Record; r != nil {
		add(true, "layout record (%s): %s, cluster %q, stage %s", d.RecordState,
			text.Count(len(r.Members), "disk"), r.Cluster, r.Stage)
	} else {
		add(d.RecordState != "", "layout record (%s)", d.RecordState)
	}
	return lines
}

func describeContents(signatures []disks.Signature, use disks.Use) string {
	var parts []string
	for _, s := range signatures {
		parts = append(parts, s.String())
	}
	if use.InUse() {
		parts = append(parts, use.Describe())
	}
	return strings.Join(slices.Compact(parts), "; ")
}
