package azure

import (
	"context"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// Removal implements [machine.Provider]. What the cluster uses and must not delete is listed as kept.
func (p *Provider) Removal(ctx context.Context, id string) (machine.Plan, error) {
	s, err := p.surveyFor(ctx, id)
	if err != nil || s.group == nil {
		return nil, err
	}
	// An address that we made and the file has since named is the user's.
	for name, address := range s.addresses {
		if p.isUsersAddress(address) {
			delete(s.addresses, name)
		}
	}
	machines, nics := removal(p, p.machines, s.machines, id), removal(p, p.nics, s.nics, id)
	for i := range machines {
		machines[i].IsMachine, machines[i].Node = true, machines[i].Name
	}
	for i := range nics {
		nics[i].Node = nics[i].Name
	}
	plan := machine.Plan{
		machines, nics,
		slices.Concat(removal(p, p.balancers, s.balancers, id), removal(p, p.firewalls, s.firewalls, id)),
		slices.Concat(removal(p, p.sets, s.sets, id), removal(p, p.addresses, s.addresses, id), removal(p, p.networks, s.networks, id)),
	}
	group := machine.Step{Resource: machine.Resource{Kind: p.groups.name, Name: p.cluster.Azure.ResourceGroup, Action: machine.Keep}}
	if s.group.carries(id) {
		foreign, err := p.foreign(ctx, id)
		if err != nil {
			return nil, err
		}
		if len(foreign) == 0 {
			group.Action = machine.Delete
			group.Do = p.work(func(ctx context.Context) error {
				return p.removeGroup(ctx, id, func(r *resource) bool { return r.carries(id) })
			})
		}
	}
	if group.Do == nil && len(plan.Resources()) == 0 {
		return nil, nil
	}
	if p.cluster.Azure.PublicIP != "" {
		plan = append(plan, machine.Stage{{Resource: p.frontend()}})
	}
	return append(plan, machine.Stage{group}), nil
}

func (p *Provider) isUsersAddress(r *resource) bool {
	return p.cluster.Azure.PublicIP != "" && strings.EqualFold(r.ID, p.addressID())
}

func removal[T any](p *Provider, k kind[T], found byName, id string) machine.Stage {
	var stage machine.Stage
	for _, r := range found.carrying(id) {
		stage = append(stage, machine.Step{
			Resource: machine.Resource{Kind: k.name, Name: r.Name, Action: machine.Delete},
			Do: p.work(func(ctx context.Context) error {
				return k.removeIf(ctx, r.Name, func(r *resource) bool { return r.carries(id) })
			}),
		})
	}
	return stage
}

// foreign names what is in the resource group and not the cluster's. A VM's disks have its tags.
func (p *Provider) foreign(ctx context.Context, id string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, readDeadline)
	defer cancel()
	all, err := listAll[*resource](ctx, "the resource group's resource",
		p.api.contents.NewListByResourceGroupPager(p.cluster.Azure.ResourceGroup, nil))
	var names []string
	for _, r := range all {
		if !r.carries(id) || p.isUsersAddress(r) {
			names = append(names, r.Name)
		}
	}
	return names, err
}

// removeGroup deletes the resource group, and with it all that it holds, only if both are ours.
func (p *Provider) removeGroup(ctx context.Context, id string, ours func(*resource) bool) error {
	name := p.cluster.Azure.ResourceGroup
	group, _, err := p.groups.settled(ctx, name)
	if err != nil {
		return err
	} else if !ours(group) {
		return machine.ErrAbsent
	}
	foreign, err := p.foreign(ctx, id)
	if err != nil {
		return err
	} else if len(foreign) > 0 {
		return fault.Failf("holds %s that the cluster did not create, such as %s", text.Count(len(foreign), "resource"), foreign[0]).
			Hintf("the resource group is left for you to delete")
	}
	return p.groups.remove(ctx, name)
}

// MadeByKubernetes implements [machine.Provider]. No built-in add-on makes anything on Azure.
func (*Provider) MadeByKubernetes(context.Context, string) (machine.Stage, error) { return nil, nil }
