package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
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
	// Kubernetes deletes the load balancers and volumes that Kubernetes made too.
	Kubernetes bool
	// EraseDisks wipes the disks of the dedicated servers.
	EraseDisks bool
}

// Destroyed is what destroy did, or would do.
type Destroyed struct {
	Outcome
	// StillBilled are those of the kept resources that Kubernetes made.
	StillBilled []machine.Resource `json:"stillBilled,omitempty"`
}

// removal is a destroy that has passed every check.
type removal struct {
	id     string
	plan   machine.Plan
	billed []machine.Resource
	// partial is set where something that carries the id has to stay.
	partial bool
}

// Destroy removes all that carries the cluster's id, once the user has typed the cluster's name.
func (c *Cloud) Destroy(ctx context.Context, options DestroyOptions) (Destroyed, error) {
	if c.Site != nil {
		c.Site.EraseDisks = options.EraseDisks
	} else if options.EraseDisks {
		return Destroyed{}, fault.Inputf("--erase-disks is for a cluster with dedicated servers")
	}
	if !options.DryRun {
		unlock, err := c.State.Lock()
		if err != nil {
			return Destroyed{}, err
		}
		defer unlock()
	}
	r, err := c.planRemoval(ctx, options)
	done := Destroyed{Outcome: Outcome{Resources: r.plan.Resources()}, StillBilled: r.billed}
	if err != nil || options.DryRun || len(done.Deleted()) == 0 {
		return done, err
	}
	// Erasing disks requires the typed name, even with --yes.
	if !options.Yes || options.EraseDisks {
		if err := c.confirmDestroy(ctx, r.id, done.Outcome); err != nil {
			return Destroyed{}, err
		}
	}
	progress := c.Console.Progress()
	err = machine.Remove(ctx, r.plan, progress)
	progress.Close()
	if err != nil {
		return Destroyed{}, fault.Failf("%w", err).Hintf("run destroy again to remove the rest")
	}
	return done, c.forget(r)
}

func (c *Cloud) planRemoval(ctx context.Context, options DestroyOptions) (r removal, err error) {
	r.id = options.ClusterID
	if r.id == "" {
		r.id, err = c.findID(ctx)
	} else if !validID.MatchString(r.id) {
		err = fault.Inputf("--cluster-id: want %d hex digits, found %q", idLength, r.id).
			Hintf("it is the label %s of the cluster's resources", machine.ClusterLabel)
	}
	if err == nil && r.id != "" {
		r.plan, err = c.Provider.Removal(ctx, r.id)
	}
	if err != nil {
		return removal{}, err
	}
	if r.id != "" && len(Outcome{Resources: r.plan.Resources()}.Deleted()) == 0 {
		if others, _ := c.Provider.IDs(ctx); len(others) > 0 { // only for the warning
			c.Console.Warnf("another cluster called %s is left alone; if it is yours, pass its --state-dir or --cluster-id %s",
				c.Cluster.Name, strings.Join(others, " or "))
		}
	}
	made, err := c.Provider.MadeByKubernetes(ctx, r.id)
	if err != nil {
		return removal{}, err
	}
	// They follow the machines, which would else make them again or hold them.
	r.plan = slices.Insert(r.plan, min(1, len(r.plan)), made)
	if !options.Kubernetes {
		r.spare(made)
	}
	var refusals []error
	for _, step := range slices.Concat(r.plan...) {
		refusals = append(refusals, step.Refusal)
	}
	return r, errors.Join(refusals...)
}

// spare keeps what Kubernetes made, and what that uses.
func (r *removal) spare(made machine.Stage) {
	keep := func(step *machine.Step) {
		*step = machine.Step{Resource: machine.Resource{Kind: step.Kind, Name: step.Name, Action: machine.Keep}}
	}
	var used []machine.Resource
	for i := range made {
		used = append(used, made[i].Uses...)
		keep(&made[i])
		r.billed = append(r.billed, made[i].Resource)
	}
	for _, stage := range r.plan {
		for i := range stage {
			if slices.Contains(used, stage[i].Resource) {
				keep(&stage[i])
				r.partial = true
			}
		}
	}
}

func (c *Cloud) confirmDestroy(ctx context.Context, id string, outcome Outcome) error {
	data, fate, hint := ", with all data on them", "", "type the name, or pass --yes"
	if c.Site != nil {
		data, fate = "", ": the server is not cancelled, and keeps its ZFS and Ceph data"
	}
	if c.Site != nil && c.Site.EraseDisks {
		fate, hint = ": the server is not cancelled, and ALL DATA ON ITS DISKS IS ERASED", "--yes does not cover --erase-disks"
	}
	c.Console.Notef("This deletes %s of the cluster %s (id %s)%s:",
		text.Count(len(outcome.Deleted()), "resource"), c.Cluster.Name, cmp.Or(id, "no longer known"), data)
	for _, r := range outcome.Deleted() {
		switch {
		case r.Kind == dedicated.NodeKind:
			c.Console.Notef("  %s%s", r, fate)
		case c.Site != nil && (r.Kind == "server" || r.Kind == "volume"):
			c.Console.Notef("  %s, with all data on it", r)
		default:
			c.Console.Notef("  %s", r)
		}
	}
	for _, r := range outcome.Kept() {
		c.Console.Notef("It keeps %s.", r)
	}
	answer, err := c.Console.Ask(ctx, fmt.Sprintf("Type %q to go on:", c.Cluster.Name))
	if err != nil && c.Site != nil && c.Site.EraseDisks {
		return fault.Refusef("not confirmed").Hintf("nothing was removed; %s", hint)
	}
	if err == nil && answer != c.Cluster.Name {
		err = fault.Refusef("not confirmed: %q is not the cluster's name", answer).Hintf("nothing was removed; %s", hint)
	}
	return err
}

// forget clears the state folder for a new cluster, if it was the destroyed one's. The id stays while
// anything carries it.
func (c *Cloud) forget(r removal) error {
	var errs []error
	if c.Site != nil {
		errs = append(errs, c.State.Remove(dedicated.RosterFile))
	}
	if own, _ := c.ownRecord(); own.ID == "" || own.ID != r.id {
		return errors.Join(errs...)
	}
	for _, name := range []string{placement.FactsFile, state.KnownHostsFile, state.KubeconfigFile, assumedFile} {
		errs = append(errs, c.State.Remove(name))
	}
	if !r.partial {
		errs = append(errs, c.State.RetireKey(r.id), c.State.Remove(state.IdentityFile))
	}
	return errors.Join(errs...)
}
