package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
)

// app is what every command shares: the console and the flags of the root.
type app struct {
	console  *ui.Console
	file     string
	stateDir string
	debug    bool
	// childCode is the exit code of a program that a command ran, such as over SSH.
	childCode int
}

func newApp(console *ui.Console, root *cobra.Command) *app {
	a := &app{console: console}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", "cluster.yaml", "the cluster file, or - for standard input")
	flags.StringVar(&a.stateDir, "state-dir", "",
		"the folder that holds each cluster's state folder (default $XDG_STATE_HOME/controlctl)")
	flags.BoolVar(&a.debug, "debug", false, "log each API call on standard error, without secrets")
	// These fail only for a flag that does not exist, which costs no more than the completion.
	_ = root.MarkPersistentFlagFilename("file", "yaml", "yml", "json")
	_ = root.MarkPersistentFlagDirname("state-dir")
	return a
}

// cluster reads the cluster file, and prints its warnings.
func (a *app) cluster() (*config.Cluster, error) {
	c, err := config.Load(a.file, a.console.Input())
	if err == nil {
		a.warn(c.Warnings)
	}
	return c, err
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.console.Warnf("%s", warning)
	}
}

// state returns the named cluster's state folder, and creates nothing.
func (a *app) state(clusterName string) (*state.Dir, error) {
	return state.Open(a.stateDir, clusterName)
}

// debugf writes a line under --debug.
func (a *app) debugf(format string, args ...any) {
	if a.debug {
		a.console.Notef("debug: "+format, args...)
	}
}

// change holds the flags of a command that changes things.
type change struct {
	dryRun, yes bool
}

func (a *app) checkCanAsk(c *change) error {
	if a.file == "-" && !c.yes && !c.dryRun {
		return fault.Inputf("cannot ask for confirmation while the cluster file is on standard input").
			Hintf("name the file with -f, or pass --yes")
	}
	return nil
}

func changeFlags(cmd *cobra.Command) *change {
	c := &change{}
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "show what would be done, and change nothing")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	return c
}
