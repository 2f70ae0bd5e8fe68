package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
)

func sshCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh {NODE [-- COMMAND...] | --config}",
		Short: "Log in to a node with the cluster's key",
		Long: `Log in to a node with the cluster's key, or run a command there.

NODE may leave out the cluster's name, or be a dedicated server's number.
The exit code is the command's, or 255 where the login fails.`,
		Example: "  controlctl ssh master-0\n  controlctl ssh node-1 -- uptime\n  controlctl ssh --config >~/.ssh/acme.conf",
	}
	config := cmd.Flags().Bool("config", false, "print an SSH configuration for all nodes")
	stdio := cmd.Flags().Bool("stdio", false, "connect standard input and output to the node's SSH port, for a ProxyCommand")
	access := newCAPIFlags(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case *config && (len(args) > 0 || *stdio):
			return errors.New("--config is for all nodes, and takes nothing else")
		case !*config && len(args) == 0:
			return errors.New("name a node, such as master-0")
		case *stdio && len(args) > 1:
			return errors.New("--stdio takes no command")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cloud, err := a.logins(cmd.Context(), access)
		switch {
		case err != nil:
		case *config:
			var blocks string
			blocks, err = cloud.SSHConfig(cmd.Context())
			fmt.Fprint(a.console.Out, blocks)
		case *stdio:
			err = cloud.Proxy(cmd.Context(), args[0])
		default:
			a.childCode, err = cloud.SSH(cmd.Context(), args[0], args[1:])
			if a.childCode == remote.ExitBroken && err != nil {
				a.console.Error(err)
				return nil
			}
		}
		return err
	}
	return cmd
}

func (a *app) logins(ctx context.Context, access capiFlags) (*lifecycle.Cloud, error) {
	c, err := a.cluster()
	if err != nil {
		return nil, err
	}
	if c.ClusterAPI != nil {
		return a.capiLogins(ctx, c, access)
	}
	return a.cloud(c, access.fleet, false)
}
