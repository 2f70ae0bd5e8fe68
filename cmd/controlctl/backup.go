package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/backup"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
)

func recipientFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("recipient", nil, "encrypt the backup to this age public `key`; repeatable")
}

func backupCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save etcd and the cluster's keys to one file",
		Long: `Save a verified snapshot of etcd and the cluster's keys to one file, with mode 0600.
Whoever can read it has every Secret and full control of the cluster. It does not hold the data of volumes.`,
		Example: "  controlctl backup acme.zip\n" +
			"  controlctl backup acme.zip.age --recipient age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p",
		Args: ui.OneArgument("the file to write"),
	}
	format, recipients, access := ui.FormatFlag(cmd), recipientFlag(cmd), newFleetFlags(cmd.Flags())
	overwrite := cmd.Flags().Bool("overwrite", false, "replace FILE if it exists")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := backup.NewTarget(args[0], *recipients, *overwrite)
		if err != nil {
			return err
		}
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		saved, err := cloud.Backup(cmd.Context(), target)
		if err != nil {
			return err
		}
		return ui.Emit(a.console, *format, saved, func() {
			a.console.Printf("Cluster %s: its keys and %s of etcd's data are in %s.\n",
				saved.Name, disks.FormatSize(saved.Bytes), target.Path)
		})
	}
	return cmd
}

func restoreCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring the cluster back from a backup, after its masters are lost",
		Long: `Restore starts a new control plane from a backup, and the workers return by themselves.
It refuses a damaged file, another cluster's, and a cluster whose API still answers, before anything changes.`,
		Example: "  controlctl restore acme.zip --dry-run\n  controlctl restore acme.zip.age --identity key.txt",
		Args:    ui.OneArgument("a file that backup wrote"),
	}
	flags, access := newNodeFlags(cmd), newFleetFlags(cmd.Flags())
	identity := cmd.Flags().String("identity", "", "the `file` with the age private key, for an encrypted backup")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := a.changeOptions(flags)
		if err != nil {
			return err
		}
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		err = cloud.Restore(cmd.Context(), args[0], *identity, options)
		if err == nil && !flags.dryRun {
			a.console.Notef("Cluster %s is restored.\n\n  export KUBECONFIG=%s",
				cloud.Cluster.Name, text.ShellQuote(cloud.State.Path(state.KubeconfigFile)))
		}
		return err
	}
	return cmd
}
