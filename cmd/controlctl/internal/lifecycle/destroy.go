package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// DestroyOptions are the flags of destroy.
type DestroyOptions struct {
	DryRun, Yes bool
	// ClusterID, if set, overrides the state folder.
	ClusterID string
}

// Destroy removes all that carries the cluster's id, once the user has typed the cluster's name.
func (c *Cloud) Destroy(ctx context.Context, options DestroyOptions) (Outcome, error) {
	if !options.DryRun {
		unlock, err := c.State.Lock()
		if err != nil {
			return Outcome{}, err
		}
		defer unlock()
	}
	id, plan, err := c.removal(ctx, options.ClusterID)
	outcome := Outcome{Resources: plan.Resources()}
	if err != nil || options.DryRun || len(outcome.Deleted()) == 0 {
		return outcome, err
	}
	if !options.Yes {
		if err := c.confirmDestroy(ctx, id, outcome); err != nil {
			return Outcome{}, err
		}
	}
	progress := c.Console.Progress()
	err = machine.Remove(ctx, plan, progress)
	progress.Close()
	if err != nil {
		return Outcome{}, fault.Failf("%w", err).Hintf("run destroy again to remove the rest")
	}
	return outcome, c.forget(id)
}

func (c *Cloud) removal(ctx context.Context, id string) (_ string, plan machine.Plan, err error) {
	if id == "" {
		if id, err = c.findID(ctx); id == "" {
			return "", nil, err
		}
	} else if !validID.MatchString(id) {
		return "", nil, fault.Inputf("--cluster-id: want %d hex digits, found %q", idLength, id).
			Hintf("it is the label %s of the cluster's resources", machine.ClusterLabel)
	}
	if plan, err = c.Provider.Removal(ctx, id); err != nil {
		return "", nil, err
	}
	var refusals []error
	for _, step := range slices.Concat(plan...) {
		refusals = append(refusals, step.Refusal)
	}
	if len(Outcome{Resources: plan.Resources()}.Deleted()) == 0 {
		if others, _ := c.Provider.IDs(ctx); len(others) > 0 { // only for the warning
			c.Console.Warnf("another cluster called %s is left alone; if it is yours, pass its --state-dir or --cluster-id %s",
				c.Cluster.Name, strings.Join(others, " or "))
		}
	}
	return id, plan, errors.Join(refusals...)
}

func (c *Cloud) confirmDestroy(ctx context.Context, id string, outcome Outcome) error {
	c.Console.Notef("This deletes %s of the cluster %s (id %s), with all data on them:", text.Count(len(outcome.Deleted()), "resource"), c.Cluster.Name, id)
	for _, r := range outcome.Deleted() {
		c.Console.Notef("  %s", r)
	}
	for _, r := range outcome.Kept() {
		c.Console.Notef("It keeps %s.", r)
	}
	answer, err := c.Console.Ask(ctx, fmt.Sprintf("Type %q to go on:", c.Cluster.Name))
	if err == nil && answer != c.Cluster.Name {
		err = fault.Refusef("not confirmed: %q is not the cluster's name", answer).Hintf("nothing was removed; type the name, or pass --yes")
	}
	return err
}

// forget clears the state folder for a new cluster, if it was the destroyed one's.
func (c *Cloud) forget(id string) error {
	if stored, _ := storedID(c.State); stored != id {
		return nil
	}
	return errors.Join(
		c.State.Remove(placement.FactsFile), c.State.Remove(state.KnownHostsFile), c.State.RetireKey(id), c.State.Remove(recordFile),
	)
}
