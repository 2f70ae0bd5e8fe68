package hcloud

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// planner turns the file and what exists into a proposal, and gathers every reason not to start.
type planner struct {
	*Provider
	machine.Proposal
	run      machine.Run
	found    project
	catalog  *catalog // nil offline
	refusals []error

	key      *want[sdk.SSHKey]
	group    map[string]*want[sdk.PlacementGroup]
	firewall map[placement.Role]*want[sdk.Firewall]
	network  *want[sdk.Network]
}

// Plan implements [machine.Provider].
func (p *Provider) Plan(ctx context.Context, run machine.Run) (*machine.Proposal, error) {
	// One call goes ahead of the rest, so that a wrong token is tried once.
	offers, err := p.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	b := &planner{Provider: p, run: run, catalog: offers}
	if b.found, err = p.survey(ctx, ""); err != nil {
		return nil, err
	}
	if err := b.takeStock(); err != nil {
		return nil, err
	}
	if b.Layout, err = placement.Build(p.cluster, b.facts()); err != nil {
		return nil, err
	}
	if err := offers.check(ctx, p, b.Layout); err != nil {
		return nil, err
	}
	if err := p.checkBalancerType(ctx); err != nil {
		return nil, err
	}
	return b.propose(b.takenAddresses())
}

// Outline implements [machine.Provider].
func (p *Provider) Outline(facts placement.Facts) (*machine.Proposal, error) {
	layout, err := placement.Build(p.cluster, facts)
	if err != nil {
		return nil, err
	}
	b := &planner{Provider: p, Proposal: machine.Proposal{Layout: layout}}
	proposal, err := b.propose(addresses{})
	if err != nil {
		return nil, err
	}
	exists := map[machine.Resource]bool{}
	for _, e := range facts.Existing {
		exists[p.servers.resource(e.Name, machine.Create)] = true
		exists[p.groups.resource(e.Domain, machine.Create)] = true
	}
	for _, stage := range proposal.Plan {
		for i, step := range stage {
			shared := step.Kind != p.servers.name && step.Kind != p.groups.name
			if exists[step.Resource] || shared && len(facts.Existing) > 0 {
				step.Action = machine.Keep
			}
			stage[i] = machine.Step{Resource: step.Resource}
		}
	}
	return proposal, nil
}

func (b *planner) propose(taken addresses) (*machine.Proposal, error) {
	b.Proposal.Plan = machine.Plan{{b.keyStep()}, b.groupSteps(), b.firewallSteps(), {b.networkStep()}}
	balancers := b.balancerSteps(taken)
	servers, err := b.serverSteps(taken)
	b.Proposal.Plan = append(b.Proposal.Plan, append(balancers, servers...))
	if err := errors.Join(append(b.refusals, err)...); err != nil {
		return nil, err
	}
	return &b.Proposal, nil
}

// takeStock notes what the cluster has, and refuses where that is another cluster's or Cluster API's.
func (b *planner) takeStock() error {
	c, all := b.cluster, b.objects(b.found)
	// The API does not name a project, but a token belongs to one.
	sum := sha256.Sum256([]byte(b.run.ClusterID + b.api.token))
	b.Project, b.Proposal.Nodes = fmt.Sprintf("hcloud token %x", sum[:6]), b.nodes(b.found.servers, b.run.ClusterID)
	b.Found = slices.ContainsFunc(all, func(o object) bool { return b.owns(o.labels) })
	handed := slices.IndexFunc(all, func(o object) bool { return o.labels["caph-cluster-"+c.Name] == "owned" })
	if handed >= 0 && !b.Found {
		return edits.RefuseManager(c, config.ByClusterAPI).Hintf("%s has Cluster API's label caph-cluster-%s", all[handed].name, c.Name)
	}
	return b.checkOwner(b.run.ClusterID, all)
}

func (b *planner) facts() placement.Facts {
	facts := placement.Facts{Strangers: map[string]int{}, DataCenters: b.run.Dedicated.DataCenters, Leaving: b.run.Leaving}
	for _, s := range b.found.servers {
		if e := existing(s); b.owns(s.Labels) {
			facts.Existing = append(facts.Existing, e)
		} else if e.Domain != "" {
			facts.Strangers[e.Domain]++
		}
	}
	return facts
}

func (b *planner) owns(labels map[string]string) bool {
	return labels[machine.ClusterLabel] == b.run.ClusterID
}

func (b *planner) refuse(err error) { b.refusals = append(b.refusals, err) }

func (b *planner) warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}

func (b *planner) labels(more map[string]string) map[string]string {
	labels := b.run.Labels(b.cluster)
	maps.Copy(labels, more)
	return labels
}

func (b *planner) keyStep() machine.Step {
	b.key = need(b, b.keys, b.found.keys, b.cluster.Name)
	if b.catalog != nil && b.run.PublicKey == "" {
		if b.key.value == nil {
			b.refuse(fault.Refusef("ssh-key %s: is missing from the project, and this state folder has no key of its own", b.cluster.Name).
				Hintf("run bootstrap once with the state folder that created the cluster"))
		}
		return machine.Step{Resource: b.keys.resource(b.cluster.Name, machine.Keep)}
	}
	same := func(k *sdk.SSHKey) bool { return strings.HasPrefix(k.PublicKey, b.run.PublicKey) }
	if b.key.value != nil && !same(b.key.value) {
		b.refuse(fault.Refusef("ssh-key %s: the state folder does not hold its private key", b.cluster.Name).
			Hintf("restore id_ed25519 from a backup; failing that, delete the SSH key in the Hetzner Console, and new servers get a new one"))
	}
	for _, k := range b.found.keys {
		if k.Name != b.cluster.Name && same(k) {
			b.refuse(fault.Refusef("ssh-key %s: the project already has this key as %q, and Hetzner accepts each key only once",
				b.cluster.Name, k.Name).
				Hintf("if that is this cluster's key, give it its name back; else use another --state-dir"))
		}
	}
	return b.key.step(func(ctx context.Context) (*sdk.SSHKey, []*sdk.Action, error) {
		key, _, err := b.api.SSHKey.Create(ctx, sdk.SSHKeyCreateOpts{Name: b.cluster.Name, PublicKey: b.run.PublicKey,
			Labels: b.labels(nil)})
		return key, nil, err
	}, nil)
}

func (b *planner) groupSteps() machine.Stage {
	var stage machine.Stage
	b.group = map[string]*want[sdk.PlacementGroup]{}
	for _, name := range b.Layout.CloudDomains() {
		b.group[name] = need(b, b.groups, b.found.groups, name)
		stage = append(stage, b.group[name].step(func(ctx context.Context) (*sdk.PlacementGroup, []*sdk.Action, error) {
			result, _, err := b.api.PlacementGroup.Create(ctx, sdk.PlacementGroupCreateOpts{
				Name: name, Type: sdk.PlacementGroupTypeSpread, Labels: b.labels(nil),
			})
			return result.PlacementGroup, []*sdk.Action{result.Action}, err
		}, nil))
	}
	return stage
}
