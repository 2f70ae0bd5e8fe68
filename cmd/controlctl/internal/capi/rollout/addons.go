package rollout

import (
	"context"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
)

// PlanAddons lists the changes to the add-ons in p, and returns them for the caller to apply. It goes by the
// reports that [Cluster.Plan] has just saved.
func (c *Cluster) PlanAddons(ctx context.Context, p *Plan, options PlanOptions) (*workload.AddonChanges, error) {
	folders := diskplan.Folders{Given: options.Reports, Saved: c.fleet.State.Path(dedicated.ReportsFolder)}
	sources, err := objects.Gather(c.file, c.live, folders)
	if err != nil {
		return nil, err
	}
	plans := diskplan.Build(c.file, sources).Plans()
	set, err := addons.Plan(addons.Input{Cluster: c.file, Layout: options.Layout, Plans: plans})
	if err != nil {
		return nil, err
	}
	changes, err := workload.PlanAddons(ctx, c.client, c.file, set)
	if err != nil {
		return nil, err
	}
	p.Updates, p.Warnings = append(p.Updates, changes.Updates...), append(p.Warnings, changes.Pending...)
	return changes, nil
}
