package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

func planCommand(a *app) *cobra.Command {
	cmd := showCommand(a, "plan")
	cmd.Short = "Plan the OS mirror, the ZFS pool and Ceph; \"plan execute\" creates them"
	cmd.AddCommand(showCommand(a, "show"), executeCommand(a))
	return cmd
}

// reporter adds the flags of a command that plans without writing, and returns what runs it.
func (a *app) reporter(cmd *cobra.Command) func() (report.Report, error) {
	flags := addPlanFlags(cmd)
	flags.addReimage(cmd)
	machine := addMachineFlags(cmd, false)
	return func() (report.Report, error) {
		options, err := a.options(flags)
		if err != nil {
			return report.Report{}, err
		}
		node, err := a.node(machine)
		if err != nil {
			return report.Report{}, err
		}
		return node.Plan(cmd.Context(), options)
	}
}

func showCommand(a *app, name string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: "Show the plan, and write nothing",
		Long: `Show how the disks would be divided among the OS, ZFS and Ceph, and write nothing.

If no OS runs from the disks, as in rescue, it also shows what installing one of --os-size would keep
and destroy. It exits 3, after printing, if "plan execute" would refuse.`,
		Example: `  storagectl plan show --os-size 80 --zfs-pool-size 220
  lsblk -J -b -O | storagectl plan show --from -`,
	}
	plan, format := a.reporter(cmd), ui.FormatFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		r, err := plan()
		if err != nil {
			return err
		}
		if err := a.printPlan(*format, r.Plan); err != nil {
			return err
		}
		return r.Plan.Err()
	}
	return cmd
}

func executeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "execute",
		Short: "Create or restore the partitions, and create or import the pool",
		Long: `Divide the free space into a mounted ZFS pool and Ceph partitions, beside the running OS.

After a re-image it restores what was there, whatever the flags now say. It refuses before the first write
if a disk holds anything else. A run can be killed and run again; one with nothing to do writes nothing.`,
		Example: "  storagectl plan execute --os-size 80 --zfs-pool-size 220",
	}
	flags := addPlanFlags(cmd)
	var arcMax planner.Size
	cmd.Flags().BoolVar(&flags.options.NoInstall, "no-install", false, "refuse if ZFS is missing, instead of installing it with apt")
	sizeFlag(cmd.Flags(), &arcMax, "arc-max", "the most that ZFS may cache (default a 16th of the memory, from 256 MiB to 8 GiB)")
	machine, format := addMachineFlags(cmd, true), ui.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		flags.options.ARCMaxBytes = int64(arcMax)
		if arcMax != 0 && int64(arcMax) < 128*disks.MiB {
			return fault.Inputf("--arc-max must be at least 128 MiB")
		}
		options, err := a.options(flags)
		if err != nil {
			return err
		}
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		plan, err := node.Execute(cmd.Context(), options)
		if err != nil && (*format == ui.Text || len(plan.Refusals) == 0) {
			a.warn(plan.Warnings)
			return err
		}
		if printErr := a.printPlan(*format, plan); printErr != nil {
			return printErr
		}
		return err
	}
	return cmd
}

func (a *app) printPlan(format ui.Format, plan planner.Plan) error {
	defer a.warn(plan.Warnings)
	c := a.console
	return ui.Emit(c, format, plan, func() {
		c.Disks("", plan.Disks)
		if len(plan.OSDisks) > 0 {
			state := "running"
			if !plan.OSInstalled {
				state = "to be installed"
			}
			c.Printf("OS       %s (%s)\n", strings.Join(plan.OSDisks, ", "), state)
		}
		if pool := plan.Pool; pool != nil {
			shape := "mirror"
			if pool.Striped {
				shape = "no redundancy"
			}
			if pool.Degraded {
				shape += ", degraded"
			}
			c.Printf("Pool     %s (%s): %s\n", pool.Name, shape, strings.TrimSpace(string(pool.Action)+" "+pool.GUID))
		}
		a.printSkipped(plan.Skipped)
		for _, loss := range plan.Destroys { // a disk of the plan has shown its own
			if !slices.ContainsFunc(plan.Disks, func(d planner.Disk) bool { return d.Name == loss.Name }) {
				c.Printf("%s\n", c.Paint(ui.Bad, fmt.Sprintf("On %s, a re-image will destroy %s", loss.Name, loss.What)))
			}
		}
		c.Printf("Digest   %s\n", plan.Digest)
	})
}

// printSkipped gives each reason one line, since a node can have hundreds of loop or RBD devices.
func (a *app) printSkipped(skipped []disks.Skipped) {
	var reasons []string
	names := map[string][]string{}
	for _, s := range skipped {
		if names[s.Reason] == nil {
			reasons = append(reasons, s.Reason)
		}
		names[s.Reason] = append(names[s.Reason], s.Name)
	}
	for _, reason := range reasons {
		a.console.Printf("Skipped  %s: %s\n", strings.Join(names[reason], ", "), reason)
	}
}

func reportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Print the inventory, the disks' health and the plan as one document",
		Long: `Print the inventory, the disks' health and the plan as one versioned document, which --from and
controlctl read. It writes nothing, and exits 0 even if the plan has refusals.`,
		Example: "  storagectl report --os-size 80 > node.json",
	}
	plan, format := a.reporter(cmd), ui.DocumentFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		r, err := plan()
		if err != nil {
			return err
		}
		return ui.Emit(a.console, *format, r, nil)
	}
	return cmd
}
