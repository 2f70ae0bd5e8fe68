// Controlctl is the laptop's tool: it creates clusters on Hetzner Cloud and Azure, hands dedicated
// servers to Cluster API, and keeps their rollouts moving.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func main() {
	console := ui.NewConsole("controlctl", os.Stdin, os.Stdout, os.Stderr)
	os.Exit(console.Run(rootCommand(console), os.Args[1:]))
}

func rootCommand(console *ui.Console) *cobra.Command {
	root := &cobra.Command{Use: "controlctl", Short: "Create and look after Kubernetes clusters on Hetzner and Azure"}
	a := newApp(console, root)
	for _, command := range []func(*app) *cobra.Command{
		// One line for each command.
		initCommand,
		placementCommand,
	} {
		root.AddCommand(command(a))
	}
	return root
}
