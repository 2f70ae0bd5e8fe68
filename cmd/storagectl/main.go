// Storagectl is the node agent: it lists disks, judges their health, plans and carves them, and brings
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

func rootCommand(*ui.Console) *cobra.Command {
	return &cobra.Command{Use: "storagectl", Short: "Plan, carve and watch the disks of a Kubernetes node"}
}
