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
	"github.com/storagectl/storagectl/internal/fault"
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

// capiCluster reads the cluster file for a command that needs Cluster API.
func (a *app) capiCluster(cmd *cobra.Command) (*config.Cluster, error) {
	c, err := a.cluster()
	if err == nil && c.ClusterAPI == nil {
		return nil, fault.Inputf("%q is for a cluster with Robot servers or a clusterAPI section, and %s has neither",
			cmd.CommandPath(), c.Name)
	}
	return c, err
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
