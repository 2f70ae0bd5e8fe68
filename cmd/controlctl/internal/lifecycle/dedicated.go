package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// admit has the new dedicated servers scanned and approved. It comes before the add-ons, which go by their plans.
func (c *Cloud) admit(ctx context.Context, r prepared, options *CreateOptions) error {
	if c.Site == nil {
		return nil
	}
	// The rescue system needs the key. Nothing is rolled back, since a reset cannot be.
	if err := c.begin(r); err != nil {
		return err
	}
	options.Keep, c.Site.Yes = true, options.Yes
	return c.Site.Admit(ctx)
}

// runWithSite brings the dedicated servers into line before the run, so that the masters let the new nodes in, and
// after it, for the masters that have joined.
func (c *Cloud) runWithSite(ctx context.Context, run *kubeadm.Bootstrap) (kubeadm.Result, error) {
	if c.Site == nil {
		return run.Run(ctx)
	}
	if err := c.Site.Align(ctx); err != nil {
		return kubeadm.Result{}, err
	}
	run.BeforeInit = c.Site.BeforeInit
	result, err := run.Run(ctx)
	if ctx.Err() != nil {
		return result, err
	}
	return result, errors.Join(err, c.Site.Align(ctx))
}

// refreshDedicated reads the nodes again where the run has installed some.
func (c *Cloud) refreshDedicated(ctx context.Context, id string, layout *placement.Layout, outcome *Outcome) {
	if slices.ContainsFunc(layout.Nodes, func(n placement.Node) bool { return n.Server != 0 && !n.Exists }) {
		if nodes, err := c.nodes(ctx, id); err == nil { // else the older list will do
			outcome.Nodes = nodes
		}
	}
}
