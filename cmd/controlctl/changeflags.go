package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
)

// nodeFlags are those of the commands that restart or replace the nodes of a cluster that controlctl manages.
type nodeFlags struct {
	*change
	format  *ui.Format
	options lifecycle.ChangeOptions
}

func newNodeFlags(cmd *cobra.Command) *nodeFlags {
	f := &nodeFlags{change: changeFlags(cmd), format: ui.FormatFlag(cmd)}
	flags, o := cmd.Flags(), &f.options
	flags.DurationVar(&o.SSHTimeout, "ssh-timeout", 5*time.Minute, "how long a new server may take to accept a login")
	flags.DurationVar(&o.ReadyTimeout, "ready-timeout", 10*time.Minute, "how long a node or etcd may take to be healthy again")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", 10*time.Minute, "how long the drain of one node may take")
	flags.DurationVar(&o.CephTimeout, "ceph-timeout", time.Hour, "how long Ceph may take to be healthy before the next node")
	flags.BoolVar(&o.DeleteUnmanaged, "delete-unmanaged-pods", false,
		"let a drain delete pods that have no controller to recreate them")
	return f
}

// changeOptions returns the flags' values.
func (a *app) changeOptions(f *nodeFlags) (lifecycle.ChangeOptions, error) {
	o := f.options
	if min(o.SSHTimeout, o.ReadyTimeout, o.DrainTimeout, o.CephTimeout) <= 0 {
		return o, fault.Inputf("--ssh-timeout, --ready-timeout, --drain-timeout and --ceph-timeout must be above 0")
	}
	o.DryRun, o.Yes = f.dryRun, f.yes
	o.Show = func(p *lifecycle.Plan) error { return ui.Emit(a.console, *f.format, p, func() { a.printChange(p) }) }
	return o, a.checkCanAsk(f.change)
}

func (a *app) printChange(p *lifecycle.Plan) {
	c := a.console
	if p.Empty() {
		c.Printf("Cluster %s is up to date.\n", p.Cluster)
	}
	if len(p.Resources) > 0 {
		a.printPlan(p.Resources)
		c.Printf("\n")
	}
	if len(p.Disturbs) > 0 {
		table := c.Table("NODE", "ACTION", "REASON")
		for _, d := range p.Disturbs {
			tone := ui.Bad
			if d.Action == machine.Restart || d.Action == machine.Upgrade {
				tone = ui.Notice
			}
			table.StyledRow(c.Paint(ui.Plain, d.Node), c.Paint(tone, string(d.Action)), c.Paint(ui.Plain, d.Reason))
		}
		table.Print()
		c.Printf("\n")
	}
	printList(c, "To be updated:", p.Updates)
	printList(c, "Still pending afterwards:", p.Pending)
	if p.Backup != "" {
		c.Printf("A backup is written to %s first.\n", p.Backup)
	}
}
