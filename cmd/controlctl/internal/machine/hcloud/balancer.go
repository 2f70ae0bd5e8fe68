package hcloud

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

func (p *Provider) balancerName() string { return p.cluster.Name + "-api" }

// balancerAddress is the subnet's last usable one. Servers get theirs from the other end.
func (p *Provider) balancerAddress() netip.Addr {
	subnet := ipNet(p.cluster.Network.Subnet.Prefix)
	for i := range subnet.IP {
		subnet.IP[i] |= ^subnet.Mask[i]
	}
	return address(subnet.IP).Prev()
}

// Endpoint implements [machine.Provider]. It goes by the balancer that exists, which stays the API's
// address even where the file no longer asks for one.
func (p *Provider) Endpoint(ctx context.Context, id string) (machine.Endpoint, error) {
	if named, ok := machine.NamedEndpoint(p.cluster); ok {
		return named, nil
	}
	lb, err := p.balancers.lookUp(ctx, p.api, p.balancerName())
	if err != nil {
		return machine.Endpoint{}, fmt.Errorf("looking up the load balancer %s: %w", p.balancerName(), err)
	}
	ours := lb != nil && lb.Labels[machine.ClusterLabel] == id
	if !ours && p.cluster.HCloud.LoadBalancer == "" {
		return machine.Endpoint{Internal: netip.AddrPortFrom(p.firstMasterAddress(), cloudinit.APIPort).String()}, nil
	}
	if !ours || len(lb.PrivateNet) == 0 {
		return machine.Endpoint{}, fault.Failf("load-balancer %s: is missing, or not in the network", p.balancerName()).
			Hintf("run bootstrap to complete it")
	}
	port := uint16(p.cluster.Kubernetes.Port)
	endpoint := machine.Endpoint{Internal: netip.AddrPortFrom(address(lb.PrivateNet[0].IP), port).String()}
	if lb.PublicNet.Enabled {
		endpoint.Public = netip.AddrPortFrom(address(lb.PublicNet.IPv4.IP), port).String()
	}
	return endpoint, nil
}

// balancerSteps has the API's balancer where the file asks for one. It also has one that the file
// no longer asks for, since firewall.api must hold for that too.
func (b *planner) balancerSteps(taken addresses) machine.Stage {
	c, name := b.cluster, b.balancerName()
	found := b.balancers.named(b.found.balancers, name)
	if c.HCloud.LoadBalancer == "" && (found == nil || !b.owns(found.Labels)) {
		if c.Kubernetes.Endpoint == "" && !c.ControlPlane.BareMetal() {
			b.warn("kubernetes.endpoint is not set, so the API's address is the first master's, %s; this is not highly available",
				b.firstMasterAddress())
		}
		return nil
	}
	if c.HCloud.LoadBalancer == "" {
		b.Pending = append(b.Pending, edits.Pending{
			Key: "hcloud.loadBalancer", Reason: "the file asks for none, but " + name + " stays, since it may be the API's address",
		})
	}
	ip := b.balancerAddress()
	if (found == nil || len(found.PrivateNet) == 0) && taken[ip] != "" {
		b.refuse(fault.Refusef("load-balancer %s: its address %s is held by %s", name, ip, taken[ip]).
			Hintf("move the holder to another address"))
	}
	taken[ip] = "load balancer " + name
	public := config.OpenToAll(c.Firewall.API)
	if !public {
		b.warn("Hetzner's firewalls do not apply to load balancers, so with a restricted firewall.api "+
			"the load balancer %s has no public interface; from outside, the API is reached at the masters' own addresses", name)
	}

	w := need(b, b.balancers, b.found.balancers, name)
	complete := func(ctx context.Context, status func(string)) error {
		for _, change := range b.balancerChanges(w.value, public) {
			if err := change(ctx, status); err != nil {
				return err
			}
		}
		return nil
	}
	step := w.step(func(ctx context.Context) (*sdk.LoadBalancer, []*sdk.Action, error) {
		result, _, err := b.api.LoadBalancer.Create(ctx, sdk.LoadBalancerCreateOpts{
			Name: name, Labels: b.labels(nil), PublicInterface: &public,
			LoadBalancerType: &sdk.LoadBalancerType{Name: c.HCloud.LoadBalancer},
			Location:         &sdk.Location{Name: c.HCloud.Location},
		})
		return result.LoadBalancer, []*sdk.Action{result.Action}, err
	}, complete)
	if w.value == nil || len(b.balancerChanges(w.value, public)) == 0 {
		return machine.Stage{step}
	}
	step.Action, step.Do = machine.Update, complete
	if public && !w.value.PublicNet.Enabled {
		b.Risks = append(b.Risks, fmt.Sprintf("load balancer %s has no public interface, and the file opens it to all", name))
		step.Undo = b.setPublic(w.value, false)
	}
	return machine.Stage{step}
}

// balancerChanges returns what lb lacks. The public interface is settled before anything leads to the masters.
func (b *planner) balancerChanges(lb *sdk.LoadBalancer, public bool) []machine.Work {
	api, kind, port := b.api.LoadBalancer, b.cluster.HCloud.LoadBalancer, b.cluster.Kubernetes.Port
	var changes []machine.Work
	add := func(doing string, call func(context.Context) (*sdk.Action, *sdk.Response, error), done ...sdk.ErrorCode) {
		changes = append(changes, func(ctx context.Context, status func(string)) error {
			status(doing)
			return b.api.act(ctx, func() ([]*sdk.Action, error) { return one(call(ctx)) }, done...)
		})
	}
	if ip := b.balancerAddress(); len(lb.PrivateNet) == 0 {
		// A create cannot name the address, and Hetzner would pick one that is meant for a server.
		add("joining the network as "+ip.String(), func(ctx context.Context) (*sdk.Action, *sdk.Response, error) {
			return api.AttachToNetwork(ctx, lb, sdk.LoadBalancerAttachToNetworkOpts{Network: b.network.value, IP: ip.AsSlice()})
		}, sdk.ErrorCodeLoadBalancerAlreadyAttached)
	}
	if lb.PublicNet.Enabled != public {
		changes = append(changes, b.setPublic(lb, public))
	}
	if kind != "" && lb.LoadBalancerType.Name != kind {
		add("changing its type to "+kind, func(ctx context.Context) (*sdk.Action, *sdk.Response, error) {
			return api.ChangeType(ctx, lb, sdk.LoadBalancerChangeTypeOpts{LoadBalancerType: &sdk.LoadBalancerType{Name: kind}})
		})
	}
	if !slices.ContainsFunc(lb.Services, func(s sdk.LoadBalancerService) bool { return s.ListenPort == port }) {
		add("adding the API's service", func(ctx context.Context) (*sdk.Action, *sdk.Response, error) {
			return api.AddService(ctx, lb, apiService(port))
		}, sdk.ErrorCodeSourcePortAlreadyUsed)
	}
	b.addDedicatedMasters(lb, add)
	// A selector needs no server to exist yet, and follows the masters as they come and go.
	masters := fmt.Sprintf("%s=%s,%s=%s", machine.ClusterLabel, b.run.ClusterID, machine.RoleLabel, placement.Master)
	if !slices.ContainsFunc(lb.Targets, func(t sdk.LoadBalancerTarget) bool {
		return t.LabelSelector != nil && t.LabelSelector.Selector == masters
	}) {
		add("adding the masters", func(ctx context.Context) (*sdk.Action, *sdk.Response, error) {
			opts := sdk.LoadBalancerAddLabelSelectorTargetOpts{Selector: masters, UsePrivateIP: new(true)}
			return api.AddLabelSelectorTarget(ctx, lb, opts)
		}, sdk.ErrorCodeTargetAlreadyDefined)
	}
	return changes
}

// apiService passes TLS through. Its check is quick, since kubeadm waits for the balancer to notice a master.
func apiService(port int) sdk.LoadBalancerAddServiceOpts {
	return sdk.LoadBalancerAddServiceOpts{
		Protocol: sdk.LoadBalancerServiceProtocolTCP, Proxyprotocol: new(false),
		ListenPort: &port, DestinationPort: new(cloudinit.APIPort),
		HealthCheck: &sdk.LoadBalancerAddServiceOptsHealthCheck{
			Protocol: sdk.LoadBalancerServiceProtocolHTTP, Port: new(cloudinit.APIPort),
			Interval: new(3 * time.Second), Timeout: new(2 * time.Second), Retries: new(2),
			HTTP: &sdk.LoadBalancerAddServiceOptsHealthCheckHTTP{Path: new("/readyz"), TLS: new(true), StatusCodes: []string{"2??"}},
		},
	}
}

func (b *planner) setPublic(lb *sdk.LoadBalancer, public bool) machine.Work {
	call := b.api.LoadBalancer.DisablePublicInterface
	if public {
		call = b.api.LoadBalancer.EnablePublicInterface
	}
	return func(ctx context.Context, _ func(string)) error {
		return b.api.act(ctx, func() ([]*sdk.Action, error) { return one(call(ctx, lb)) })
	}
}

func (p *Provider) deleteBalancer(ctx context.Context, lb *sdk.LoadBalancer) error {
	err := p.api.act(ctx, func() ([]*sdk.Action, error) {
		result, _, err := p.api.LoadBalancer.DeleteWithResult(ctx, lb)
		return []*sdk.Action{result.Action}, err
	}, sdk.ErrorCodeNotFound)
	if errors.Is(err, errResultUnknown) && p.balancers.gone(ctx, p.api, lb.Name) {
		return nil
	}
	return err
}

// checkBalancerType asks for the types only where the file names one.
func (p *Provider) checkBalancerType(ctx context.Context) error {
	kind := p.cluster.HCloud.LoadBalancer
	if kind == "" {
		return nil
	}
	types, err := read(ctx, p.api, func() ([]*sdk.LoadBalancerType, error) { return p.api.LoadBalancerType.All(ctx) })
	if err != nil {
		return fmt.Errorf("listing Hetzner Cloud's load balancer types: %w", err)
	}
	var known []string
	for _, t := range types {
		known = append(known, t.Name)
	}
	if !slices.Contains(known, kind) {
		return fault.Inputf("%s: %w", p.cluster.Where("hcloud.loadBalancer"), unknown("load balancer type", kind, known))
	}
	return nil
}
