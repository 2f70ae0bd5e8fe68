package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
)

func selfTestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "self-test",
		Short: "Run a SMART self-test on each disk, one disk at a time",
		Long: `Have each disk of the layout record run its own SMART self-test, and print its health afterwards. The data is
not changed. Only one disk is tested at a time, so that the other half of its mirror stays free.

It exits 3 if a disk fails its test, and if it postpones the tests because a mirror is degraded, is being
rebuilt or is being scrubbed. "storagectl plan execute" sets up timers that run it.`,
		Example: `  storagectl self-test
  storagectl self-test --long --disk S3Z8NB0K`,
	}
	var options agent.SelfTestOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&options.Long, "long", false, "read the whole medium, which takes many hours on a hard drive")
	flags.StringArrayVar(&options.Selection.Only, "disk", nil, "test only the disk with this `ID` (WWN or serial); repeatable")
	flags.StringArrayVar(&options.Selection.Exclude, "exclude", nil, "leave out the disk with this `ID`; repeatable")
	machine, format := addPlaceFlags(cmd), ui.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		machine.lockTimeout = agent.DefaultLockTimeout
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		health, testErr := node.SelfTest(cmd.Context(), options)
		if len(health) == 0 && testErr != nil {
			return testErr
		}
		doc := report.NewHealth(smart.Gate{Role: smart.Worker}, health)
		if err := ui.Emit(a.console, *format, doc, func() { a.printHealth(doc) }); err != nil {
			return err
		}
		for _, h := range health {
			if h.Reading.SelfTestFailed && testErr == nil {
				return fault.Refusef("%s failed its self-test", h.Disk()).
					Hintf(`"storagectl preflight --ticket" prints a request to replace the disk`)
			}
		}
		return testErr
	}
	return cmd
}
