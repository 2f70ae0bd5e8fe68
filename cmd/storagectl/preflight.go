package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks/smart"
)

// waiverFlag is the repeatable --waive.
type waiverFlag struct{ waivers *[]smart.Waiver }

func (f waiverFlag) UnmarshalText(s []byte) error {
	w, err := smart.ParseWaiver(string(s))
	*f.waivers = append(*f.waivers, w)
	return err
}

func addWaiverFlag(cmd *cobra.Command, waivers *[]smart.Waiver) {
	cmd.Flags().Var(&textFlag{waiverFlag{waivers}, "", "waiver"}, "waive",
		"accept one finding on one disk until its value grows, as `ID:CODE[=VALUE]`; repeatable")
}

func addGateFlags(cmd *cobra.Command, gate *smart.Gate) {
	gate.Role = smart.Worker
	cmd.Flags().Var(&textFlag{&gate.Role, string(gate.Role), "role"}, "role",
		"worker, or control-plane, on which a warning also rejects a disk")
	ui.Choices(cmd, "role", string(smart.Worker), string(smart.ControlPlane))
	addWaiverFlag(cmd, &gate.Waivers)
}

func addHealthFlags(cmd *cobra.Command, o *agent.HealthOptions) {
	addGateFlags(cmd, &o.Gate)
	cmd.Flags().BoolVar(&o.Ignore, "ignore-health", false, "create partitions even on a disk that fails preflight")
}

// waitFlag is a duration that must be positive.
type waitFlag struct{ wait *time.Duration }

func (f waitFlag) UnmarshalText(s []byte) (err error) {
	*f.wait, err = time.ParseDuration(string(s))
	if err != nil || *f.wait <= 0 {
		return fmt.Errorf("%q is not a positive duration; write it as 30s or 5m", s)
	}
	return nil
}

func addWaitFlag(cmd *cobra.Command, wait *time.Duration, name string, standard time.Duration, usage string) {
	*wait = standard
	cmd.Flags().Var(&textFlag{waitFlag{wait}, standard.String(), "duration"}, name, usage)
}

func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	addWaitFlag(cmd, timeout, "timeout", smart.DefaultTimeout, "how long each disk has to answer")
}

func preflightCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight",
		Short: "Check the health of each disk",
		Long: `Ask every disk for its health, and give each a verdict: ok, warn, fail or unknown. It writes nothing.
A disk that the layout record names, and that the machine no longer has, fails.

It exits 3 for fail, for unknown unless the disk is virtual, and for warn on a control-plane node.
The column CAPH says whether Cluster API's Hetzner provider would accept the disk for the OS.`,
		Example: `  storagectl preflight --role control-plane --read-test
  storagectl preflight --waive S3Z8NB0K:pending-sectors=2
  smartctl --json --all /dev/sda | storagectl preflight --from -`,
	}
	var (
		gate    smart.Gate
		options agent.PreflightOptions
		from    []string
		ticket  bool
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	addGateFlags(cmd, &gate)
	flags.BoolVar(&options.ReadTest, "read-test", false, "also measure a short direct read of each disk")
	flags.BoolVar(&ticket, "ticket", false, "print the request to Hetzner's support for a swap")
	flags.StringArrayVar(&options.Selection.Only, "disk", nil, "check only the disk with this `ID` (WWN or serial); repeatable")
	flags.StringArrayVar(&options.Selection.Exclude, "exclude", nil, "leave out the disk with this `ID`; repeatable")
	addTimeoutFlag(cmd, &options.Timeout)
	flags.StringArrayVar(&from, "from", nil, "read \"smartctl --json\" output or a report from `FILE` (- for stdin); repeatable")
	machine, format := addPlaceFlags(cmd), ui.FormatFlag(cmd)
	ui.Exclusive(cmd, "from", "images")
	ui.Exclusive(cmd, "from", "read-test")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		health, err := a.health(cmd.Context(), machine, from, options)
		if err != nil {
			return err
		}
		doc, asText := report.NewHealth(gate, health), a.printHealth
		if ticket {
			doc.Ticket, asText = smart.Ticket(doc.Disks), a.printTicket
		}
		if err := ui.Emit(a.console, *format, doc, func() { asText(doc) }); err != nil {
			return err
		}
		a.warn(gate.Remarks(health))
		return doc.Err(gate)
	}
	return cmd
}

func (a *app) health(ctx context.Context, machine *machineFlags, from []string, o agent.PreflightOptions) ([]smart.Health, error) {
	if len(from) > 0 {
		health, err := report.LoadHealth(from, a.console.Input())
		if err != nil {
			return nil, err
		}
		return report.Select(o.Selection, health, smart.Health.Disk)
	}
	node, err := a.node(machine)
	if err != nil {
		return nil, err
	}
	return node.Preflight(ctx, o)
}

func (a *app) printTicket(doc report.Health) {
	if doc.Ticket == nil {
		a.console.Notef("no disk shows a fault, so there is nothing to ask for")
	}
	for _, h := range doc.Disks {
		if i := slices.IndexFunc(h.Findings, func(f smart.Finding) bool { return f.Unasked && !f.Waived }); i >= 0 && !h.Virtual {
			a.console.Warnf("%s could not be queried, which is no reason to swap it: %s", h.Disk(), h.Findings[i].Message)
		}
	}
	for _, line := range doc.Ticket {
		a.console.Printf("%s\n", line)
	}
}

func (a *app) printHealth(doc report.Health) {
	c := a.console
	tones := map[smart.Verdict]ui.Tone{smart.OK: ui.Good, smart.Warn: ui.Notice, smart.Unknown: ui.Vivid, smart.Fail: ui.Bad}
	plain := func(s string) ui.Styled { return c.Paint(ui.Plain, s) }
	number := func(n *int64, unit string) ui.Styled {
		if n == nil {
			return plain("-")
		}
		return plain(fmt.Sprint(*n, unit))
	}
	table := c.Table("NAME", "SERIAL", "MODEL", "VERDICT", "TEMP", "WEAR", "HOURS", "CAPH")
	for _, h := range doc.Disks {
		caph := map[bool]string{false: "accepts", true: "rejects"}[h.CAPHRejects]
		table.StyledRow(plain(h.Name), plain(cmp.Or(h.Serial, "-")),
			plain(cmp.Or(h.Model, "-")), c.Paint(tones[h.Verdict], string(h.Verdict)),
			number(h.Reading.Celsius, " °C"), number(h.Reading.WearPercent, "%"), number(h.Reading.PowerOnHours, ""), plain(caph))
	}
	table.Print()
	for _, h := range doc.Disks {
		if len(h.Findings) > 0 || h.ReadKiBps != nil {
			c.Printf("\n%s\n", c.Paint(ui.Strong, h.Disk().String()))
		}
		for _, f := range h.Findings {
			word, tone := string(f.Severity), tones[f.Severity]
			if f.Waived {
				word, tone = "waived", ui.Faint
			} else if f.Severity == smart.OK {
				word, tone = "note", ui.Faint
			}
			c.Printf("  %s %s %s\n", c.Paint(tone, fmt.Sprintf("%-7s", word)), f.Message, c.Paint(ui.Faint, "["+string(f.Code)+"]"))
		}
		if h.ReadKiBps != nil {
			c.Printf("  %-7s %.0f MiB/s\n", "read", float64(*h.ReadKiBps)/1024)
		}
	}
}
