package lifecycle

import (
	"context"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// watchMaintenance sets up the service for scheduled events where the provider has those. It returns the nodes that
// lacked it or had an older one. Without a local agent it only warns, since the cluster runs well without.
func (c *Cloud) watchMaintenance(ctx context.Context, cp *kubeadm.ControlPlane, machines []kubeadm.Machine,
	scope kubeadm.Scope,
) ([]string, error) {
	if !c.Cluster.Cloud.HasScheduledEvents {
		return nil, nil
	}
	service := kubeadm.Maintenance{Scope: scope, Program: c.Agents.Program}
	outdated, skipped, err := service.Apply(ctx, cp, machines)
	if skipped != nil && scope == kubeadm.AddMissing {
		c.Console.Warnf("some nodes are not drained before scheduled maintenance: %v", skipped)
	}
	return outdated, err
}

// addMaintenance is for bootstrap, which leaves a service that exists as it is.
func (c *Cloud) addMaintenance(ctx context.Context, id string, nodes []machine.Node, result kubeadm.Result) error {
	if !c.Cluster.Cloud.HasScheduledEvents {
		return nil
	}
	live, err := c.open(ctx, id, nodes)
	if err != nil {
		return err
	}
	defer live.close()
	ready := slices.DeleteFunc(live.machines, func(m kubeadm.Machine) bool {
		return !slices.ContainsFunc(result.Nodes, func(n kubeadm.NodeStatus) bool { return n.Name == m.Name && n.Ready })
	})
	_, err = c.watchMaintenance(ctx, live.ControlPlane, ready, kubeadm.AddMissing)
	return err
}
