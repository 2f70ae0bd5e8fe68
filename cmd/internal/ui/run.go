package ui

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// Run executes root, prints its error and returns the exit code. The first interrupt cancels the
// command's context, so that it can clean up; the second ends the process.
func (c *Console) Run(root *cobra.Command, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	c.running = ctx

	root.SetArgs(args)
	root.SetIn(c.In)
	root.SetOut(c.Out)
	root.SetErr(c.Err)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = buildinfo.Version()
	root.AddCommand(c.versionCommand(), manCommand())
	root.InitDefaultCompletionCmd(args...)
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = knownTopic
	}
	c.fitHelp(root)
	started := false
	watch(root, &started)

	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		if cmd.Name() == "help" {
			cmd = root
		}
		err = fault.Inputf("%w", err).Hintf("run %q for the usage", cmd.CommandPath()+" --help")
	}
	if err != nil {
		c.Error(err)
	}
	return int(fault.CodeOf(err))
}

// watch tells usage mistakes from failures: they are the errors that come before a command starts.
func watch(cmd *cobra.Command, started *bool) {
	if cmd.Args == nil {
		cmd.Args = noArguments
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	} else if cmd.Run == nil {
		// Without this, cobra answers a mistyped subcommand with the help and exit code 0.
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		watch(sub, started)
	}
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if !cmd.HasSubCommands() {
		return fault.Inputf("%q takes no argument, but got %q", cmd.CommandPath(), args[0])
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if near := text.Nearest(args[0], names); near != "" {
		return fault.Inputf("unknown command %q; did you mean %q?", args[0], near)
	}
	return fault.Inputf("unknown command %q", args[0])
}

// Error writes err and its hints to standard error. Errors joined with [errors.Join] get a line each.
func (c *Console) Error(err error) {
	for _, line := range lines(err) {
		c.tagged(Bad, "error", text.Clean(line))
	}
	for _, hint := range fault.HintsOf(err) {
		c.tagged(Accent, "hint", text.Clean(hint))
	}
}

// lines splits a message only where errors were joined, so that a line break in a name stays text.
func lines(err error) []string {
	message := err.Error()
	if !strings.Contains(message, "\n") {
		return []string{message}
	}
	inner := []error{errors.Unwrap(err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		inner = joined.Unwrap()
	}
	var parts []string
	for _, e := range inner {
		if e != nil {
			parts = append(parts, lines(e)...)
		}
	}
	before, after, found := strings.Cut(message, strings.Join(parts, "\n"))
	if len(parts) == 0 || !found {
		return []string{message}
	}
	parts[0] = before + parts[0]
	parts[len(parts)-1] += after
	return parts
}

func (c *Console) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version"}
	format := FormatFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		v := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{buildinfo.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return Emit(c, *format, v, func() { c.Printf("%s %s (%s, %s)\n", c.program, v.Version, v.Go, v.Platform) })
	}
	return cmd
}
