package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/handover"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
	"github.com/storagectl/storagectl/internal/text"
)

func (a *app) upgradeCAPI(ctx context.Context, c *config.Cluster, flags *upgradeFlags) error {
	if err := (diskplan.Folders{Given: flags.reports}).Check(); err != nil {
		return err
	}
	live, servers, err := a.openCAPI(ctx, c, flags.capiFlags)
	if err != nil {
		return err
	}
	if err := handover.RefuseEdits(ctx, live.Management(), c); err != nil {
		return err
	}
	layout, err := a.layout(c)
	if err != nil {
		return err
	}
	agent, warnings := servers.Agents.Pin(c)
	options := rollout.PlanOptions{Layout: layout, Agent: agent, Config: *flags.kube, Reports: flags.reports}
	plan, err := withProgress(a, func(p machine.Progress) (*rollout.Plan, error) { return live.Plan(ctx, options, p) })
	if err != nil {
		return fault.Wrap(err).Hintf("nothing was changed")
	}
	a.warn(append(warnings, plan.Warnings...))
	err = ui.Emit(a.console, *flags.format, plan, func() { printRollout(a.console, plan) })
	if err != nil || flags.dryRun || plan.Empty() {
		return err
	}
	if rollout.HasFailoverIP(c) && len(plan.Steps) > 0 {
		if !flags.run.Watch {
			a.console.Warnf(`without --watch nothing moves the failover IP: before its master is replaced, ` +
				`run "controlctl host route ID"`)
		} else if _, err := robot.CredentialsFromEnv(); err != nil {
			return fault.Wrap(err).Hintf("they are needed to move the failover IP; --watch=false leaves that to you")
		}
	}
	if !flags.yes {
		if err := a.console.Confirm(ctx, "Go ahead?"); err != nil {
			return err
		}
	}
	left, err := withProgress(a, func(p machine.Progress) ([]*rollout.Step, error) {
		return live.Run(ctx, plan, flags.run, p)
	})
	switch {
	case err != nil:
	case len(plan.Steps) == 0 || flags.run.Watch || !plan.Steps[0].Waits():
		a.console.Notef("Cluster %s is up to date.", c.Name)
	case len(left) == 0:
		a.console.Notef(`Step 1 (%s) is in progress; follow it with "controlctl status".`, plan.Steps[0].Name)
	default:
		a.console.Notef("Step 1 (%s) is in progress, with %s left. Run this again once it is done, or now with --watch.",
			plan.Steps[0].Name, text.Count(len(left), "step"))
	}
	return err
}

func printRollout(c *ui.Console, p *rollout.Plan) {
	if p.Empty() {
		c.Printf("Cluster %s is up to date.\n", p.Cluster)
		return
	}
	printList(c, "To be deleted:", p.Deletes)
	var edits []string
	for _, edit := range p.HandEdits {
		edits = append(edits, describeHandEdit(edit))
	}
	printList(c, "Manual edits to be overwritten:", edits)
	printList(c, "Applied first, with no rollout:", p.Updates)
	for i, s := range p.Steps {
		printStep(c, i+1, s)
	}
	if len(p.Disturbs) == 0 {
		c.Printf("No machine is replaced.\n")
		return
	}
	c.Printf("Expected time: %s.\n", span(p.Minutes))
	if len(p.EtcdWindows) > 0 {
		c.Printf("\n%s\n", c.Paint(ui.Notice,
			"etcd has no fault tolerance in these windows: losing another master then stops the API."))
	}
	for _, w := range p.EtcdWindows {
		when := "from the start"
		if w.From.Most > 0 {
			when = "after " + span(w.From)
		}
		c.Printf("  %s, for 20m to 40m: server %d is down, which leaves %s\n", when, w.Server, text.Count(w.Members, "member"))
	}
}

func printList(c *ui.Console, title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	c.Printf("%s\n", c.Paint(ui.Strong, title))
	for _, line := range lines {
		c.Printf("  %s\n", text.Clean(line))
	}
	c.Printf("\n")
}

func describeHandEdit(edit kube.HandEdit) string {
	change := "its value is not shown"
	switch {
	case edit.New != nil:
		change = fmt.Sprintf("%s becomes %s", edit.Live, edit.New)
	case edit.Live != nil:
		change = fmt.Sprintf("%s is removed", edit.Live)
	}
	if edit.Manager != "" {
		change += " (set by " + edit.Manager + ")"
	}
	return fmt.Sprintf("%s: %s: %s", edit.Object, edit.Field, change)
}

func printStep(c *ui.Console, number int, s *rollout.Step) {
	c.Printf("%s: %s\n", c.Paint(ui.Strong, fmt.Sprintf("Step %d, %s", number, s.Name)), strings.Join(s.Reasons, ", "))
	replaced := 0
	table := c.Table("  SERVER", "MACHINE", "DATA", "BACK AFTER")
	for _, r := range s.Machines {
		server, back := "cloud", "removed"
		if r.Server != 0 {
			server = fmt.Sprint(r.Server)
		}
		if r.Action != machine.Retire {
			back = span(r.Minutes)
			replaced++
		}
		table.Row("  "+server, r.Machine, r.Data, back)
	}
	if !s.Ordered && replaced > 1 {
		c.Printf("  One at a time, in an order that Cluster API picks.\n")
	}
	if len(s.Machines) > 0 {
		table.Print()
	}
	c.Printf("\n")
}

func span(s rollout.Span) string {
	return age(time.Duration(s.Least)*time.Minute) + " to " + age(time.Duration(s.Most)*time.Minute)
}

// age spells a duration as kubectl does, in at most two units.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return strings.TrimSuffix(fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute), "00m")
}
