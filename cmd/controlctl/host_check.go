package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/doctor"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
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
	force := cmd.Flags().Bool("force", false, "also accept a slow read, a failed overall assessment or a missing message; never FAILING_NOW")
	return editHost(a, cmd, func(h *objects.Host) (doctor.Edit, error) { return doctor.Unblock(h, *force) })
}

func hostRecheckCommand(a *app) *cobra.Command {
	return editHost(a, &cobra.Command{
		Use:   "recheck ID",
		Short: "Make CAPH's disk check count again for a host",
		Long: `Recheck removes ignore-check-disk, so that the next install stops for a failing disk.
ID is a Robot server number or a host's name.`,
		Example: "  controlctl host recheck 1234567",
	}, func(h *objects.Host) (doctor.Edit, error) { return doctor.Recheck(h), nil })
}

// editHost asks no question: the command names the host and the change, and the other undoes it.
func editHost(a *app, cmd *cobra.Command, decide func(*objects.Host) (doctor.Edit, error)) *cobra.Command {
	config, namespace, change := kubeFlags(cmd), namespaceFlag(cmd), changeFlags(cmd)
	cmd.Args = ui.OneArgument("a Robot server number or a host's name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, namespace, err := a.connect(cmd.Context(), *config, *namespace)
		if err != nil {
			return err
		}
		host, err := objects.FindHost(cmd.Context(), client, namespace, args[0])
		if err != nil {
			return err
		}
		edit, err := decide(host)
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
			if err := edit.Apply(cmd.Context(), client); err != nil {
				return err
			}
			a.console.Printf("Done: %s.\n", edit.Summary)
		}
		return nil
	}
	return cmd
}
