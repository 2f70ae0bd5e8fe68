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
	root := &cobra.Command{Use: "controlctl", Short: "Create and manage Kubernetes clusters on Hetzner and Azure"}
	a := newApp(console, root)
	root.AddCommand(
		initCommand(a), bootstrapCommand(a), statusCommand(a), sshCommand(a), kubeconfigCommand(a), destroyCommand(a),
		placementCommand(a), renderCommand(a), doctorCommand(a), upgradeCommand(a), nodeCommand(a), backupCommand(a),
		restoreCommand(a), hostCommand(a),
	)
	return root, a
}
