package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// draft is a proposal in the making.
type draft struct {
	*Provider
	plan     machine.Plan
	layout   *placement.Layout
	warnings []string
	risks    []string
	pending  []edits.Pending
	existing []machine.Node
	offline  bool
	run      machine.Run
	found    survey
	sizes    catalog
	agent    cloudinit.Agent
	refusals []error

	mu sync.Mutex
	// learnt holds the addresses of the public IP and the interfaces, by the names of their steps.
	learnt map[string]netip.Addr
}

// Outline implements [machine.Provider].
func (p *Provider) Outline(facts placement.Facts) (*machine.Proposal, error) {
	layout, err := placement.Build(p.cluster, facts)
	if err != nil {
		return nil, err
	}
	o := &draft{Provider: p, offline: true, layout: layout, learnt: map[string]netip.Addr{}}
	o.checkFile()
	o.stages()
	for _, stage := range o.plan {
		for i, step := range stage {
			shared := !slices.Contains([]string{p.sets.name, p.nics.name, p.machines.name}, step.Kind)
			if slices.ContainsFunc(facts.Existing, func(e placement.Existing) bool {
				return shared || e.Name == step.Name ||
					e.Domain == step.Name
			}) {
				stage[i].Action = machine.Keep
			}
		}
	}
	return o.proposal()
}

// Plan implements [machine.Provider].
func (p *Provider) Plan(ctx context.Context, run machine.Run) (_ *machine.Proposal, err error) {
	ctx, cancel := context.WithTimeout(ctx, readDeadline)
	defer cancel()
	n := &draft{Provider: p, run: run, learnt: map[string]netip.Addr{}}
	if n.found, err = p.surveyFor(ctx, run.ClusterID); err != nil {
		return nil, err
	}
	for _, vm := range n.found.machines.carrying(run.ClusterID) {
		for _, key := range vm.Properties.OSProfile.LinuxConfiguration.SSH.PublicKeys {
			n.run.PublicKey = cmp.Or(n.run.PublicKey, key.KeyData)
		}
	}
	if keys := p.cluster.SSH.AuthorizedKeys; len(keys) > 0 { // Azure wants a key, also when no VM is left to copy it from
		n.run.PublicKey = cmp.Or(n.run.PublicKey, keys[0]+machine.KeyMark)
	}
	if err := n.place(ctx); err != nil {
		return nil, err
	}
	if err := n.checkOwnAddress(ctx); err != nil {
		return nil, err
	}
	n.checkFile()
	n.checkExisting()
	n.checkSources()
	if slices.ContainsFunc(n.layout.Nodes, func(node placement.Node) bool { return !node.Exists && len(n.groupOf(node).DataDisks) > 0 }) {
		var warnings []string
		n.agent, warnings = p.pinAgent(p.cluster)
		n.warnings, n.refusals = append(n.warnings, warnings...), append(n.refusals, p.cluster.CheckAgentURL())
	}
	n.stages()
	return n.proposal()
}

func (p *draft) proposal() (*machine.Proposal, error) {
	return &machine.Proposal{
		Plan: p.plan, Layout: p.layout, Warnings: p.warnings, Risks: p.risks, Pending: p.pending, Nodes: p.existing,
		Project: strings.ToLower("azure " + p.subscription + "/" + p.cluster.Azure.ResourceGroup),
		Found:   len(p.found.carrying(p.run.ClusterID)) > 0,
	}, errors.Join(p.refusals...)
}

// place lays the nodes out, and asks for Azure's large catalog only where one is to be created.
func (p *draft) place(ctx context.Context) error {
	nodes, err := p.nodes(ctx, p.found, p.run.ClusterID)
	if err != nil {
		return err
	}
	p.existing = nodes
	facts := placement.Facts{Leaving: p.run.Leaving}
	for _, node := range nodes {
		facts.Existing = append(facts.Existing, node.Existing)
	}
	for _, set := range p.found.sets.carrying(p.run.ClusterID) {
		facts.FaultDomains = max(facts.FaultDomains, set.Properties.PlatformFaultDomainCount)
	}
	if p.layout, err = placement.Build(p.cluster, facts); err != nil || !slices.ContainsFunc(p.layout.Nodes, isNew) {
		return err
	}
	if p.sizes, err = p.catalog(ctx); err != nil {
		return err
	}
	if err := p.checkCatalog(ctx); err != nil {
		return err
	}
	facts.FaultDomains = p.sizes.faultDomains()
	p.layout, err = placement.Build(p.cluster, facts)
	return err
}

func isNew(node placement.Node) bool { return !node.Exists }

func (p *draft) stages() {
	name, found := p.cluster.Name, p.found
	basics := machine.Stage{ensure(p, p.networks, name, found.networks.get(name), p.wantNetwork), p.addressStep()}
	for _, set := range p.layout.CloudDomains() {
		basics = append(basics, ensure(p, p.sets, set, found.sets.get(set), p.wantSet))
	}
	// Given addresses come first, or Azure could hand one to another interface.
	var given, automatic, machines machine.Stage
	for _, node := range p.layout.Nodes {
		have := found.nics.get(node.Name)
		nic := learning(p, p.nics, ensure(p, p.nics, node.Name, have,
			func() (armnetwork.Interface, error) { return p.wantNIC(node), nil }), have)
		if node.Address.IsValid() {
			given = append(given, nic)
		} else {
			automatic = append(automatic, nic)
		}
		vm := ensure(p, p.machines, node.Name, found.machines.get(node.Name),
			func() (armcompute.VirtualMachine, error) { return p.wantMachine(node) })
		vm.IsMachine = true
		machines = append(machines, vm)
	}
	p.plan = machine.Plan{{p.groupStep()}, basics, {
		ensure(p, p.firewalls, name, found.firewalls.get(name), p.wantFirewall),
		ensure(p, p.balancers, name, found.balancers.get(name), p.wantBalancer),
	}, given, automatic, machines}
}

// groupStep uses a resource group that exists as it is, whoever made it.
func (p *draft) groupStep() machine.Step {
	name := p.cluster.Azure.ResourceGroup
	step := machine.Step{Resource: machine.Resource{Kind: p.groups.name, Name: name, Action: machine.Create}}
	if p.found.group != nil {
		step.Action = machine.Keep
	} else if !p.offline {
		wrote := false
		step.Do = p.work(func(ctx context.Context) error {
			if have, _, err := p.groups.find(ctx, name); err != nil || have != nil {
				return err
			}
			wrote = true
			return p.groups.write(ctx, name, armresources.ResourceGroup{Location: p.region(), Tags: p.tags()}, nil)
		})
		step.Undo = p.work(func(ctx context.Context) error {
			if !wrote {
				return machine.ErrAbsent
			}
			return p.removeGroup(ctx, p.run.ClusterID, p.madeNow)
		})
	}
	return step
}

func (p *draft) addressStep() machine.Step {
	if p.cluster.Azure.PublicIP != "" {
		return machine.Step{Resource: p.frontend()}
	}
	have := p.found.addresses.get(p.cluster.Name)
	return learning(p, p.addresses, ensure(p, p.addresses, p.cluster.Name, have, p.wantAddress), have)
}

func (p *draft) note(step string, r *resource) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.learnt[step] = r.address()
}

func (p *draft) addressOf(kind, name string) netip.Addr {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.learnt[machine.Resource{Kind: kind, Name: name}.String()]
}

func (p *draft) publicAddress() netip.Addr { return p.addressOf(p.addresses.name, p.frontend().Name) }

func (p *draft) region() *string { return &p.cluster.Azure.Region }

func (p *draft) tags() map[string]*string {
	tags := map[string]*string{}
	for key, value := range p.run.Labels(p.cluster) {
		tags[key] = &value
	}
	return tags
}

func (p *draft) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}
