// Package lifecycle holds the verbs of a cluster whose machines controlctl makes: bootstrap, status, ssh and destroy.
//
// Start with [Cloud]. Each verb works in the same way on every provider.
package lifecycle

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// Cloud is a cluster whose machines controlctl makes or installs.
type Cloud struct {
	Cluster  *config.Cluster
	Provider machine.Provider
	// Site is the provider too where the cluster has dedicated servers, and else nil.
	Site *dedicated.Site
	// Handed are the machines where Cluster API makes them. There is no provider then, and only the logins work.
	Handed  []machine.Node
	State   *state.Dir
	Console machine.Console
	// Flags make another run of controlctl use the same file and state folder.
	Flags []string

	KnownHosts *remote.KnownHosts
	// SSHKey names a key to log in with besides the state folder's.
	SSHKey string
	// Addresses gives the HOST:PORT of the nodes that are reached through a tunnel, by their names.
	Addresses map[string]string
	// Agents are the local copies of storagectl, where cloud servers need one.
	Agents dedicated.Agents

	// leaving names the machines that this run is about to remove or replace.
	leaving []string
}

// CreateOptions are the flags of bootstrap.
type CreateOptions struct {
	Yes  bool // agree to every risk
	Keep bool // do not roll back
	// SSHTimeout is how long a server may take to let us in, and ReadyTimeout how long the nodes to turn Ready.
	SSHTimeout, ReadyTimeout time.Duration

	// leased is set where the caller holds the cluster's Lease.
	leased bool
	// restore, unless it is nil, is what the first master starts from.
	restore *kubeadm.Snapshot
}

// Outcome is what a run did, or would do.
type Outcome struct {
	Resources  []machine.Resource `json:"resources"`
	Nodes      []machine.Node     `json:"nodes,omitempty"`
	NextSteps  []NextStep         `json:"nextSteps,omitempty"`
	Addons     []addons.Summary   `json:"addons,omitempty"`
	Kubernetes *Running           `json:"kubernetes,omitempty"`
	// Pending says what the file asks for and bootstrap does not do to a running cluster.
	Pending []string `json:"pending,omitempty"`
}

// Deleted returns the resources that go.
func (o Outcome) Deleted() []machine.Resource { return o.with(machine.Delete) }

// Kept returns the resources that are left as they are.
func (o Outcome) Kept() []machine.Resource { return o.with(machine.Keep) }

func (o Outcome) with(action machine.Action) []machine.Resource {
	return slices.DeleteFunc(slices.Clone(o.Resources), func(r machine.Resource) bool { return r.Action != action })
}

// Outline is [Cloud.Preview] from the state folder alone.
func (c *Cloud) Outline() (Outcome, error) {
	facts, _, err := state.Load[placement.Facts](c.State, placement.FactsFile)
	if err != nil {
		return Outcome{}, err
	}
	if _, err := c.ownRecord(); err != nil {
		return Outcome{}, err
	}
	if err := c.checkManager(len(facts.Existing)); err != nil {
		return Outcome{}, err
	}
	proposal, err := c.Provider.Outline(facts)
	if err != nil {
		return Outcome{}, err
	}
	c.warnOf(proposal)
	return c.planned(proposal)
}

// Preview returns what [Cloud.Create] would do, and changes nothing, not even the state folder.
func (c *Cloud) Preview(ctx context.Context) (Outcome, error) {
	r, err := c.prepare(ctx, "")
	if err != nil {
		return Outcome{}, err
	}
	c.warnOf(r.Proposal)
	return c.planned(r.Proposal)
}

// Create makes whatever the file asks for and is missing.
func (c *Cloud) Create(ctx context.Context, options CreateOptions) (Outcome, error) {
	unlock, err := c.State.Lock()
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	return c.create(ctx, options)
}

// create is Create for a caller that has locked the state folder.
func (c *Cloud) create(ctx context.Context, options CreateOptions) (Outcome, error) {
	r, err := c.prepare(ctx, options.restore.ClusterID())
	if err != nil {
		return Outcome{}, err
	}
	c.warnOf(r.Proposal)
	ctx, release, err := c.leaseIfRunning(ctx, r, options)
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	if len(r.Risks) > 0 && !options.Yes {
		if err := c.Console.Confirm(ctx, "Continue despite these warnings?"); err != nil {
			return Outcome{}, err
		}
	}
	if err := c.admit(ctx, r, &options); err != nil {
		return Outcome{}, err
	}
	var set *addons.Set
	if c.managed() {
		if set, err = c.fetchAddons(ctx, r.Layout); err != nil {
			return Outcome{}, err
		}
		options.Keep = options.Keep || mayHoldData(r.Layout)
	}
	// Not before now: a refused run must not leave an id that hides the real cluster from destroy.
	if err := c.begin(r); err != nil {
		return Outcome{}, err
	}
	progress := c.Console.Progress()
	err = machine.Apply(ctx, r.Plan, progress, options.Keep)
	progress.Close()
	if err != nil {
		return Outcome{}, c.failed(r, err)
	}

	// The servers are complete, so nothing below rolls them back.
	facts := r.Layout.Facts()
	nodes, err := c.nodes(ctx, r.identity.ID)
	switch {
	case err != nil && c.managed():
		return Outcome{}, fault.Wrap(err).Hintf("the servers are kept; run bootstrap again to go on from here")
	case err != nil:
		c.Console.Warnf("the cluster is complete, but its addresses could not be read: %v", err)
	default:
		facts.Existing = existing(nodes) // a provider may pick fault domains itself
	}
	if err := state.Save(c.State, placement.FactsFile, facts); err != nil {
		c.Console.Warnf("%v", err)
	}
	outcome := Outcome{Resources: r.Plan.Resources(), Nodes: nodes}
	if c.managed() {
		outcome.Pending = pendingLines(r.Pending, true)
		err = c.runKubernetes(ctx, r.identity.ID, r.Layout, set, options, &outcome)
		return outcome, err
	}
	outcome.NextSteps, outcome.Pending = c.nextSteps(r.Layout, r.before, nodes), pendingLines(r.Pending, false)
	return outcome, nil
}

// prepared is a run that has passed every check.
type prepared struct {
	*machine.Proposal
	identity identity
	// before is the cluster as the last complete run left it.
	before placement.Facts
	// assumed is for [assumedFile], and nil where that is up to date.
	assumed map[string]edits.Record
}

// prepare takes backupID as the cluster's id where the state folder has none.
func (c *Cloud) prepare(ctx context.Context, backupID string) (r prepared, err error) {
	if r.identity, err = c.loadIdentity(ctx, backupID); err != nil {
		return r, err
	}
	if r.before, _, err = state.Load[placement.Facts](c.State, placement.FactsFile); err != nil {
		return r, err
	}
	run := machine.Run{
		ClusterID: r.identity.ID, ID: strings.ToLower(rand.Text()[:idLength]), PublicKey: r.identity.publicKey(), Leaving: c.leaving,
	}
	r.Proposal, err = c.Provider.Plan(ctx, run)
	if ctx.Err() != nil {
		return r, fault.Failf("interrupted").Hintf("nothing was changed")
	}
	if err != nil {
		return r, err
	}
	if err := c.checkManager(len(r.Nodes)); err != nil {
		return r, err
	}
	if err := c.checkProject(&r); err != nil {
		return r, err
	}
	if err := c.checkGuestKey(ctx, r); err != nil {
		return r, err
	}
	err = c.compare(&r)
	return r, err
}

func (c *Cloud) warnOf(p *machine.Proposal) {
	c.Console.Warn(slices.Concat(p.Layout.Warnings, p.Warnings, p.Risks))
}
