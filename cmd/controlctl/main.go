// Controlctl is the laptop's tool: it creates clusters on Hetzner Cloud and Azure, hands dedicated
// servers to Cluster API, and keeps their rollouts moving.
package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func main() {
	console := ui.NewConsole("controlctl", os.Stdin, os.Stdout, os.Stderr)
	root, a := rootCommand(console)
	code := console.Run(root, os.Args[1:])
	os.Exit(cmp.Or(code, a.childCode))
}

func rootCommand(console *ui.Console) (*cobra.Command, *app) {
	root := &cobra.Command{Use: "controlctl", Short: "Create and look after Kubernetes clusters on Hetzner and Azure"}
	a := newApp(console, root)
	for _, command := range []func(*app) *cobra.Command{
		initCommand,
		bootstrapCommand,
		statusCommand,
		sshCommand,
		kubeconfigCommand,
		destroyCommand,
		placementCommand,
		renderCommand,
		doctorCommand,
		upgradeCommand,
		nodeCommand,
		backupCommand,
		restoreCommand,
		hostCommand,
	} {
		root.AddCommand(command(a))
	}
	return root, a
}
