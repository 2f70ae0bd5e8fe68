// Storagectl is the node agent: it lists disks, judges their health, plans and partitions them, and brings
// them back after a re-image.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func main() {
	console := ui.NewConsole("storagectl", os.Stdin, os.Stdout, os.Stderr)
	os.Exit(console.Run(rootCommand(console), os.Args[1:]))
}

func rootCommand(console *ui.Console) *cobra.Command {
	a := &app{console: console}
	root := &cobra.Command{
		Use:   "storagectl",
		Short: "Plan, partition and monitor the disks of a Kubernetes node",
		Long: `storagectl divides a node's disks among a RAID1 OS, a ZFS mirror and Ceph, and brings the data back after
the OS is installed again. Only "wipe" and "replace" write to space that is not storagectl's own.

Exit codes: 0 done, 1 failed, 2 bad flags or input, 3 refused or not healthy.`,
	}
	root.PersistentFlags().BoolVar(&a.debug, "debug", false, "print each write and each program that is run")
	root.AddCommand(
		inventoryCommand(a),
		preflightCommand(a),
		selfTestCommand(a),
		planCommand(a),
		reportCommand(a),
		verifyCommand(a),
		exporterCommand(a),
		recoverCommand(a),
		wipeCommand(a),
		replaceCommand(a),
		addCommand(a),
		growCommand(a),
		retireCommand(a),
		failoverCommand(a),
		maintenanceCommand(a),
	)
	return root
}
