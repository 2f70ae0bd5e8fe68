package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/internal/ui"
)

// errPreviewed ends a dry run after its preview.
var errPreviewed = errors.New("dry run")

// previewFlags are those of a command that shows what it will do, and asks.
type previewFlags struct {
	yes, dryRun bool
	format      *ui.Format
}

func addPreviewFlags(cmd *cobra.Command) *previewFlags {
	f := &previewFlags{format: ui.FormatFlag(cmd)}
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would be done, and stop")
	return f
}

// preview prints doc, and returns nil if the command may go on.
func preview[T any](a *app, f *previewFlags, doc T, asText func(), ask func() error) error {
	switch err := ui.Emit(a.console, *f.format, doc, asText); {
	case err != nil:
		return err
	case f.dryRun:
		return errPreviewed
	case f.yes:
		return nil
	}
	return ask()
}

func unlessPreviewed(err error) error {
	if errors.Is(err, errPreviewed) {
		return nil
	}
	return err
}
