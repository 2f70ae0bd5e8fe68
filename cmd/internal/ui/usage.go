package ui

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/internal/fault"
)

// OneArgument makes a command take exactly one argument. what names it, as in "a folder".
func OneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fault.Inputf("%q needs %s", cmd.CommandPath(), what)
		}
		return OptionalArgument(cmd, args)
	}
}

// OptionalArgument lets a command take one argument or none.
func OptionalArgument(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fault.Inputf("%q takes one argument, but also got %q", cmd.CommandPath(), args[1])
	}
	return nil
}

// Exclusive refuses two flags together, in plainer words than cobra's.
func Exclusive(cmd *cobra.Command, a, b string) {
	cmd.MarkFlagsMutuallyExclusive(a, b) // for completion
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.Flags().Changed(a) && cmd.Flags().Changed(b):
			return fault.Inputf("--%s and --%s cannot be used together; give one of them", a, b)
		case earlier != nil:
			return earlier(cmd, args)
		}
		return nil
	}
}

// knownTopic keeps "help" from answering a mistyped command with another's help.
func knownTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err != nil || !cmd.HasSubCommands() {
		return err
	}
	return noArguments(cmd, rest)
}
