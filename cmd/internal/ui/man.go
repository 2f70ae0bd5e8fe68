package ui

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/storagectl/storagectl/internal/fault"
)

// manCommand is hidden, as it serves those who build packages.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use: "man DIR", Short: "Write the man pages into a folder", Hidden: true, Args: OneArgument("a folder"),
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			root.DisableAutoGenTag = true
			header := &doc.GenManHeader{Section: "1", Source: "storagectl " + root.Version, Manual: "storagectl manual"}
			if err := doc.GenManTree(root, header, args[0]); err != nil {
				return fault.Failf("cannot write the man pages: %w", err).Hintf("name a folder that exists")
			}
			return nil
		},
	}
}
