package rollout

import (
	"context"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// planAddons puts the changes to the add-ons into p.
func (c *Cluster) planAddons(ctx context.Context, p *Plan, layout *placement.Layout, review *diskplan.Review) error {
	set, err := addons.Plan(addons.Input{Cluster: c.file, Layout: layout, Plans: review.Plans()})
	if err != nil {
		return err
	}
	changes, err := workload.PlanAddons(ctx, c.client, c.file, set)
	if err != nil {
		return err
	}
	p.Updates, p.Warnings = append(p.Updates, changes.Updates...), append(p.Warnings, changes.Pending...)
	p.addons = changes
	return nil
}
