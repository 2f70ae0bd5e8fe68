package lifecycle

import (
	"context"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// opened is a running cluster and its machines.
type opened struct {
	*kubeadm.ControlPlane
	machines []kubeadm.Machine
	layout   *placement.Layout
	close    func()
}

// open connects to the API through a master, and changes nothing in the cluster.
func (c *Cloud) open(ctx context.Context, id string, nodes []machine.Node) (opened, error) {
	layout, err := placement.Build(c.Cluster, placement.Facts{Existing: existing(nodes)})
	if err != nil {
		return opened{}, err
	}
	logins, err := c.access(ctx, id, nodes)
	if err != nil {
		return opened{}, err
	}
	machines := logins.machines(layout)
	cp, err := kubeadm.Open(ctx, machines)
	if err != nil {
		logins.close()
		return opened{}, err
	}
	return opened{cp, machines, layout, func() { cp.Close(); logins.close() }}, nil
}

// Kubeconfig returns a kubeconfig from the first master that answers: an administrator's, unless user has a name.
func (c *Cloud) Kubeconfig(ctx context.Context, user kubeadm.User) ([]byte, error) {
	id, nodes, err := c.machines(ctx)
	if err != nil {
		return nil, err
	}
	endpoint, err := c.Provider.Endpoint(ctx, id)
	if err != nil {
		return nil, err
	}
	live, err := c.open(ctx, id, nodes)
	if err != nil {
		return nil, err
	}
	defer live.close()
	kubeconfig, err := live.Kubeconfig(c.Cluster.Name, endpoint, live.machines)
	if err != nil || user.Name == "" {
		return kubeconfig, err
	}
	return user.Kubeconfig(ctx, live.API, kubeconfig)
}
