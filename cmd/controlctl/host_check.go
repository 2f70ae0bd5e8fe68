package main

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/util/retry"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/doctor"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func hostUnblockCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unblock ID",
		Short: "Let CAPH install a host that its disk check rejected",
		Long: `Unblock sets ignore-check-disk and removes permanent-error in one patch.
It refuses for a disk that is FAILING_NOW. ID is a Robot server number or a host's name.`,
		Example: "  controlctl host unblock 1234567",
	}
	force := cmd.Flags().Bool("force", false,
		"also accept a slow read, a failed overall assessment or a disk of unknown health; never FAILING_NOW")
	return editHost(a, cmd, func(_ *kube.Client, h *objects.Host) (doctor.Edit, error) {
		return doctor.Unblock(h, *force)
	})
}

func hostRecheckCommand(a *app) *cobra.Command {
	return editHost(a, &cobra.Command{
		Use:   "recheck ID",
		Short: "Turn CAPH's disk check back on for a host",
		Long: `Recheck removes ignore-check-disk, so that the next install stops for a failing disk.
ID is a Robot server number or a host's name.`,
		Example: "  controlctl host recheck 1234567",
	}, func(_ *kube.Client, h *objects.Host) (doctor.Edit, error) { return doctor.Recheck(h), nil })
}

func hostRetryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Start a host's failed install again from a new Machine",
		Long: `Retry deletes the Machines that hold the host or wait for it, and then removes permanent-error.
Cluster API makes new ones, which get the host's current approved layout. It refuses a host that runs a node.
ID is a Robot server number or a host's name.`,
		Example: "  controlctl host retry 1234567",
	}
	return editHost(a, cmd, func(client *kube.Client, h *objects.Host) (doctor.Edit, error) {
		snapshot, err := objects.Read(cmd.Context(), doctor.Lenient(client), h.Namespace)
		if err != nil {
			return doctor.Edit{}, err
		}
		return doctor.Retry(h, snapshot)
	})
}

// editHost asks no question: the command names the host and the change, and touches no node that runs.
func editHost(a *app, cmd *cobra.Command,
	decide func(*kube.Client, *objects.Host) (doctor.Edit, error)) *cobra.Command {
	config, namespace, change := kubeFlags(cmd), namespaceFlag(cmd), changeFlags(cmd)
	cmd.Args = ui.OneArgument("a Robot server number or a host's name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, namespace, err := a.connect(cmd.Context(), *config, *namespace)
		if err != nil {
			return err
		}
		var edit doctor.Edit
		// CAPH writes to a host often. After a conflict the host is read and judged again.
		err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			host, err := objects.FindHost(cmd.Context(), client, namespace, args[0])
			if err != nil {
				return err
			}
			edit, err = decide(client, host)
			if err != nil || !edit.Needed() || change.dryRun {
				return err
			}
			return edit.Apply(cmd.Context(), client)
		})
		if err != nil {
			return err
		}
		if edit.Caution != "" {
			a.console.Warnf("%s", edit.Caution)
		}
		switch {
		case !edit.Needed():
			a.console.Printf("Nothing to do: %s.\n", edit.Summary)
		case change.dryRun:
			a.console.Printf("Would %s.\n", edit.Summary)
		default:
			a.console.Printf("Done: %s.\n", edit.Summary)
		}
		return nil
	}
	return cmd
}
