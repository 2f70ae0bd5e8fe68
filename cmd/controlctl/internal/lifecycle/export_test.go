package lifecycle

import (
	"context"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// CreateMachines is [Cloud.Create] as if Kubernetes came up by itself, for tests that have no real nodes.
func (c *Cloud) CreateMachines(ctx context.Context, keep bool) error {
	r, err := c.prepare(ctx, "")
	if err != nil {
		return err
	}
	if err := c.begin(r); err != nil {
		return err
	}
	progress := c.Console.Progress()
	defer progress.Close()
	if err := machine.Apply(ctx, r.Plan, progress, keep); err != nil {
		return c.failed(r, err)
	}
	if c.Cluster.Kubernetes.ManagedBy == "controlctl" {
		c.recordSynced(ctx, r.identity.id, r.Nodes, edits.Synced(c.Cluster))
	}
	return nil
}
