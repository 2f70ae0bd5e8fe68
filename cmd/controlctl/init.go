package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/text"
)

func initCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [NAME]",
		Short: "Write a commented cluster file",
		Long: "Write a commented cluster file to the path of -f, or with -f - to standard output. " +
			"An existing file is never replaced.",
		Example: "  controlctl init acme\n  controlctl init --example bare-metal -f metal.yaml\n" +
			"  controlctl init --schema > cluster.schema.json",
		Args:              ui.OptionalArgument,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	example := cmd.Flags().String("example", config.Examples()[0], "what to start from: "+strings.Join(config.Examples(), ", "))
	ui.Choices(cmd, "example", config.Examples()...)
	schema := cmd.Flags().Bool("schema", false, "print the cluster file's JSON Schema instead, for editors")
	ui.Exclusive(cmd, "example", "schema")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		data, err := config.Example(*example, strings.Join(args, ""))
		if *schema {
			data, err = config.Schema()
		}
		if err != nil {
			return err
		}
		if *schema || a.file == "-" {
			_, err = a.console.Out.Write(data)
			return err
		}
		if err := config.Create(a.file, data); err != nil {
			return err
		}
		a.console.Notef("Wrote %s. Edit it, then run: controlctl bootstrap -f %s --dry-run", a.file, text.ShellQuote(a.file))
		return nil
	}
	return cmd
}
