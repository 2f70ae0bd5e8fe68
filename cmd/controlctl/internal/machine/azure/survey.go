package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

const (
	// readDeadline covers a look at the largest cluster under Azure's rate limit.
	readDeadline  = 15 * time.Minute
	parallelReads = 16
)

// survey is what the resource group holds, whoever made it.
type survey struct {
	group                                                           *resource // nil where there is none
	addresses, networks, firewalls, balancers, nics, sets, machines byName
}

func (p *Provider) survey(ctx context.Context) (s survey, err error) {
	ctx, cancel := context.WithTimeout(ctx, readDeadline)
	defer cancel()
	name := p.cluster.Azure.ResourceGroup
	if s.group, _, err = p.groups.find(ctx, name); err != nil {
		return s, fmt.Errorf("%s %s: %w", p.groups.name, name, err)
	}
	if s.group == nil {
		return s, nil
	}
	g, ctx := errgroup.WithContext(ctx)
	for into, list := range map[*byName]func(context.Context) (byName, error){
		&s.addresses: p.addresses.list, &s.networks: p.networks.list, &s.firewalls: p.firewalls.list,
		&s.balancers: p.balancers.list, &s.nics: p.nics.list, &s.sets: p.sets.list, &s.machines: p.machines.list,
	} {
		g.Go(func() (err error) { *into, err = list(ctx); return })
	}
	err = g.Wait()
	return s, err
}

// carrying returns those that have the cluster's id, by name.
func (b byName) carrying(id string) []*resource {
	var found []*resource
	for _, name := range slices.Sorted(maps.Keys(b)) {
		if b[name].carries(id) {
			found = append(found, b[name])
		}
	}
	return found
}

// surveyFor is survey for one cluster. It refuses what carries the id under another name or provisioner.
func (p *Provider) surveyFor(ctx context.Context, id string) (survey, error) {
	s, err := p.survey(ctx)
	if err != nil {
		return s, err
	}
	for _, r := range s.carrying(id) {
		if err := machine.CheckOwner(p.cluster, id, r.Name, r.Tags); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s survey) carrying(id string) []*resource {
	var found []*resource
	for _, list := range []byName{s.machines, s.nics, s.balancers, s.firewalls, s.sets, s.addresses, s.networks, {"": s.group}} {
		found = append(found, list.carrying(id)...)
	}
	return found
}

// IDs implements [machine.Provider]. The resource group's own id counts only when nothing else has one,
// since a group can outlive its cluster and take in another.
func (p *Provider) IDs(ctx context.Context) ([]string, error) {
	s, err := p.survey(ctx)
	if err != nil || s.group == nil {
		return nil, err
	}
	ids := func(lists ...byName) []string {
		found := map[string]bool{}
		for _, list := range lists {
			for _, r := range list {
				if id := r.Tags[machine.ClusterLabel]; id != "" &&
					r.Tags[machine.InstanceLabel] == p.cluster.Name && r.Tags[machine.ProvisionerLabel] == p.cluster.Provisioner {
					found[id] = true
				}
			}
		}
		return slices.Sorted(maps.Keys(found))
	}
	if found := ids(s.addresses, s.networks, s.firewalls, s.balancers, s.nics, s.sets, s.machines); len(found) > 0 {
		return found, nil
	}
	return ids(byName{"": s.group}), nil
}

// Nodes implements [machine.Provider].
func (p *Provider) Nodes(ctx context.Context, id string) ([]machine.Node, error) {
	s, err := p.surveyFor(ctx, id)
	if err != nil {
		return nil, err
	}
	nodes, err := p.nodes(ctx, s, id)
	if balancer := s.balancers.get(p.cluster.Name); err == nil && balancer.carries(id) {
		var public *resource
		public, err = p.publicIP(ctx, frontendOf(balancer))
		for i := 0; i < len(nodes) && err == nil; i++ {
			nodes[i].Via = public.address().String()
		}
	}
	return nodes, err
}

// Endpoint implements [machine.Provider].
func (p *Provider) Endpoint(ctx context.Context, _ string) (machine.Endpoint, error) {
	if named, ok := machine.NamedEndpoint(p.cluster); ok {
		return named, nil
	}
	public, err := p.publicIP(ctx, p.addressID())
	if err != nil {
		return machine.Endpoint{}, err
	}
	address := netip.AddrPortFrom(public.address(), uint16(p.cluster.Kubernetes.Port)).String()
	return machine.Endpoint{Internal: address, Public: address}, nil
}

func (p *Provider) nodes(ctx context.Context, s survey, id string) ([]machine.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, readDeadline)
	defer cancel()
	machines := s.machines.carrying(id)
	nodes := make([]machine.Node, len(machines))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelReads)
	for i, vm := range machines {
		nodes[i] = machine.Node{
			Existing: placement.Existing{Name: vm.Name, Group: vm.Tags[machine.GroupLabel], Domain: vm.Properties.AvailabilitySet.name()},
			ID:       vm.Properties.VMID, ServerType: vm.Properties.HardwareProfile.VMSize, State: strings.ToLower(vm.state()), User: adminUser,
			Record: vm.Tags,
		}
		if address := s.nics.get(vm.Name).address(); address.IsValid() {
			nodes[i].PrivateIP = address.String()
		}
		g.Go(func() error { return p.addInstanceView(ctx, &nodes[i]) })
	}
	return nodes, g.Wait()
}

// addInstanceView adds what no list of VMs has: the power state, and the fault and update domains.
func (p *Provider) addInstanceView(ctx context.Context, node *machine.Node) error {
	got, err := p.api.machines.InstanceView(ctx, p.cluster.Azure.ResourceGroup, node.Name, nil)
	err = explain(err)
	if absent(err) {
		node.State = "deleted"
		return nil
	} else if err != nil {
		return fmt.Errorf("%s %s: %w", p.machines.name, node.Name, err)
	}
	if got.PlatformFaultDomain != nil && got.PlatformUpdateDomain != nil && node.Domain != "" {
		node.Slot = &placement.Slot{FaultDomain: int(*got.PlatformFaultDomain), UpdateDomain: int(*got.PlatformUpdateDomain)}
	}
	view, err := convert[struct{ Statuses []struct{ Code string } }](got)
	power := ""
	for _, status := range view.Statuses {
		if state, found := strings.CutPrefix(status.Code, "PowerState/"); found {
			power = state
		}
	}
	if strings.EqualFold(node.State, succeeded) {
		node.State = cmp.Or(power, "unknown")
	}
	return err
}
