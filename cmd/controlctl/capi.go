package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/robot"
)

// capiFlags say how to reach a cluster that was handed to Cluster API.
type capiFlags struct {
	kube  *kube.Config
	fleet *fleetFlags
}

func newCAPIFlags(cmd *cobra.Command) capiFlags {
	return capiFlags{kube: kubeFlags(cmd), fleet: newFleetFlags(cmd.Flags())}
}

// openCAPI connects to the management cluster. The fleet has a Robot client only where there are credentials.
func (a *app) openCAPI(ctx context.Context, c *config.Cluster, flags capiFlags) (*rollout.Cluster, *dedicated.Fleet, error) {
	servers, err := a.fleet(c, flags.fleet)
	if err != nil {
		return nil, nil, err
	}
	if servers.Identity, err = remote.LoadIdentity(ctx, flags.fleet.key, servers.State, false); err != nil {
		return nil, nil, err
	}
	if _, missing := robot.CredentialsFromEnv(); missing == nil {
		if servers.Robot, err = robot.FromEnv(); err != nil {
			return nil, nil, err
		}
	}
	client, err := kube.Connect(*flags.kube)
	if err != nil {
		return nil, nil, err
	}
	live, err := rollout.Open(ctx, c, client, servers)
	return live, servers, err
}

// withProgress shows the progress of work while it runs.
func withProgress[T any](a *app, work func(machine.Progress) (T, error)) (T, error) {
	progress := a.console.Progress()
	defer progress.Close()
	return work(progress)
}
