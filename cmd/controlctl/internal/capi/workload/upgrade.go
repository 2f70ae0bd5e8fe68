package workload

import (
	"context"
	"fmt"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// AddonChanges is how the installed add-ons differ from the file.
type AddonChanges struct {
	// Updates are what [AddonChanges.Apply] does, and Pending is what it leaves.
	Updates, Pending []string

	cluster *Cluster
	set     *addons.Set
}

// PlanAddons changes nothing, and fetches only the charts that are installed. An API that does not answer is no
// error, since the upgrade may be what fixes it.
func PlanAddons(
	ctx context.Context, management *kube.Client, c *config.Cluster, set *addons.Set,
) (*AddonChanges, error) {
	w, unreachable := Reach(ctx, management, c)
	if unreachable != nil {
		skipped := "the add-ons were not compared with the file: " + oneLine(unreachable)
		return &AddonChanges{Pending: []string{skipped}}, ctx.Err()
	}
	if err := set.Yield(ctx, w.Config); err != nil {
		return nil, err
	}
	missing, err := set.FetchDeployed(ctx, w.Config)
	if err != nil {
		return nil, err
	}
	changes := &AddonChanges{cluster: w, set: set}
	if changes.Updates, changes.Pending, err = set.Outdated(ctx, w.Config); err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		changes.Pending = append(changes.Pending, fmt.Sprintf(
			`add-ons that are not installed: %s; "controlctl bootstrap --apply" installs them`,
			strings.Join(missing, ", ")))
	}
	for _, t := range set.Theirs() {
		if c.Addon(t.Name).Field != "" { // what the file says of it has no effect
			changes.Pending = append(changes.Pending, t.String())
		}
	}
	return changes, nil
}

// Apply gives each release the file's chart and values.
func (a *AddonChanges) Apply(ctx context.Context, progress machine.Progress) error {
	if len(a.Updates) == 0 {
		return nil
	}
	return a.set.Upgrade(ctx, a.cluster.Config, progress)
}
