package caph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

const (
	finalizer = "machine." + group
	remediate = "cluster.x-k8s.io/remediate-machine"

	constantHostname = "capi.syself.com/constant-bare-metal-hostname"
)

func (p *Provider) reconcileMachines(ctx context.Context) error {
	owners := map[string]*object{}
	for _, m := range p.api.list(machines) {
		owners[m.Spec.InfrastructureRef.Name] = m
	}
	var errs []error
	for _, o := range append(p.api.list(cloudMachines), p.api.list(metalMachines)...) {
		errs = append(errs, p.reconcileMachine(ctx, o, owners[o.Name]))
	}
	return errors.Join(errs...)
}

// reconcileMachine takes one step with an HCloudMachine or a HetznerBareMetalMachine.
func (p *Provider) reconcileMachine(ctx context.Context, o, owner *object) error {
	all := p.Machines()
	i := slices.IndexFunc(all, func(m Machine) bool { return m.infrastructure == o.Name })
	switch {
	case o.DeletionTimestamp != nil && i >= 0:
		return p.release(ctx, all[i])
	case o.DeletionTimestamp != nil:
		return p.api.patch(ctx, o, `{"metadata": {"finalizers": null}}`)
	case p.cluster == nil || owner == nil || owner.Spec.Bootstrap.DataSecretName == "":
		return nil
	case len(o.Finalizers) == 0:
		return p.api.patch(ctx, o, `{"metadata": {"finalizers": [%q]}}`, finalizer)
	case i < 0:
		return p.create(ctx, o, owner)
	case p.unfit(all[i]):
		if _, marked := owner.Annotations[remediate]; marked {
			return nil
		}
		return p.api.patch(ctx, owner, `{"metadata": {"annotations": {%q: ""}}}`, remediate)
	case !all[i].Running:
		return p.install(ctx, all[i])
	case !o.Status.Ready:
		return errors.Join(p.api.patch(ctx, o, `{"spec": {"providerID": %q}}`, all[i].providerID),
			p.api.patch(ctx, o, `{"status": {"ready": true, "addresses": [{"type": "ExternalIP", "address": %q}],
				"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": %q}]}}`, all[i].Address, now()))
	}
	return nil
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func (p *Provider) create(ctx context.Context, o, owner *object) error {
	data, err := p.api.get(ctx, secrets, owner.Spec.Bootstrap.DataSecretName)
	if err != nil {
		return err
	}
	_, master := owner.Labels["cluster.x-k8s.io/control-plane"]
	m := Machine{
		Name: owner.Name, Group: groupOf(owner), Master: master, Version: owner.Spec.Version, UserData: data.Data["value"],
		Node: o.Name, Address: Address(), infrastructure: o.Name,
	}
	if o.resource == metalMachines {
		if err := p.claim(ctx, o, &m); err != nil {
			return err
		}
	} else {
		m.Type, m.PlacementGroup = o.Spec.Type, o.Spec.PlacementGroupName
		m.Location = cmp.Or(owner.Spec.FailureDomain, p.cluster.Spec.ControlPlaneRegions[0])
		m.providerID = fmt.Sprint("hcloud://", rand.Int32())
		if m.PlacementGroup != "" && !slices.Contains(p.PlacementGroups(), m.PlacementGroup) {
			return fmt.Errorf("%s: the placement group %s does not exist", o.Name, m.PlacementGroup)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.machines = append(p.machines, m)
	return nil
}

// claim takes the first free host that fits, where CAPH takes any. Labels count only now: a host that loses
// them later keeps its machine.
func (p *Provider) claim(ctx context.Context, o *object, m *Machine) error {
	selector, _ := hostSelector(o.Spec.machineSpec) // the webhook has refused a bad one
	all := p.api.list(hosts)
	i := slices.IndexFunc(all, func(h *object) bool {
		spec, hints := h.Spec, h.hints()
		return selector.Matches(labels.Set(h.Labels)) && h.DeletionTimestamp == nil && !spec.MaintenanceMode &&
			spec.ConsumerRef.Name == "" && spec.Status.ErrorMessage == "" && spec.Status.ProvisioningState == "" &&
			(len(hints) == 0 || (len(hints) > 1) == (o.Spec.InstallImage.Swraid == 1))
	})
	if i < 0 {
		err := fmt.Errorf("%s: no host is available", o.Name)
		if len(o.Status.Conditions) > 0 {
			return err
		}
		return errors.Join(err, p.api.patch(ctx, o, `{"status": {"conditions": [{"type": "HostAssociateSucceeded",
			"status": "False", "severity": "Warning", "reason": "NoAvailableHost", "lastTransitionTime": %q}]}}`, now()))
	}
	host := all[i]
	m.Server, m.Host, m.Hints = host.Spec.ServerID, host.Name, host.hints()
	m.Node, m.providerID = "bm-"+o.Name, fmt.Sprint("hrobot://", m.Server)
	cluster, err := p.api.in(clusters).Get(ctx, clusterName(p.cluster), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if cluster.GetAnnotations()[constantHostname] == "true" || o.Annotations[constantHostname] == "true" {
		m.Node = fmt.Sprintf("bm-%s-%d", cluster.GetName(), m.Server)
	}
	for _, partition := range o.Spec.InstallImage.Partitions {
		m.Sizes = append(m.Sizes, partition.Size)
	}
	if p.ServerAddress != nil {
		m.Address = p.ServerAddress(m.Server)
	}
	// With the resourceVersion, a host that the cache still shows as free is not claimed twice.
	return p.api.patch(ctx, host, `{"metadata": {"resourceVersion": %q}, "spec": {
		"consumerRef": {"apiVersion": "%s/v1beta1", "kind": %q, "name": %q, "namespace": %q},
		"status": {"hetznerClusterRef": %q, "provisioningState": "image-installing", "ipv4": %q,
			"conditions": [{"type": "ProvisionSucceeded", "status": "False", "lastTransitionTime": %q}]}}}`,
		host.ResourceVersion, group, o.Kind, o.Name, o.Namespace, p.cluster.Name, m.Address, now())
}

func (o *object) hints() []string {
	if hints := o.Spec.RootDeviceHints; hints.WWN != "" {
		return []string{hints.WWN}
	}
	return o.Spec.RootDeviceHints.Raid.WWN
}

// hostSelector lowers the operators' case, as CAPH does.
func hostSelector(spec machineSpec) (labels.Selector, error) {
	selector, err := labels.ValidatedSelectorFromSet(spec.HostSelector.MatchLabels)
	if err != nil {
		return labels.Nothing(), err
	}
	for _, e := range spec.HostSelector.MatchExpressions {
		requirement, err := labels.NewRequirement(e.Key, selection.Operator(strings.ToLower(e.Operator)), e.Values)
		if err != nil {
			return labels.Nothing(), err
		}
		selector = selector.Add(*requirement)
	}
	return selector, nil
}

// unfit reports whether the machine's host has a state for which CAPH has the machine deleted.
func (p *Provider) unfit(m Machine) bool {
	return slices.ContainsFunc(p.api.list(hosts), func(h *object) bool {
		fatal := h.Spec.Status.ErrorType == "fatal error" || h.Spec.Status.ErrorType == "permanent error"
		return h.Name == m.Host && (h.Spec.MaintenanceMode || fatal)
	})
}

func (p *Provider) install(ctx context.Context, m Machine) error {
	p.mu.Lock()
	hold := p.hold
	p.mu.Unlock()
	if hold != nil && hold(m) {
		return nil
	}
	if err := p.examine(ctx, m); err != nil {
		return err
	}
	if p.Install != nil {
		if err := p.Install(m); err != nil {
			p.tb.Errorf("the install of %s: %v", m.Node, err)
		}
	}
	if m.Master {
		if err := errors.Join(p.workload.kubeadmInit(ctx, m.Version), p.copyCredentials(ctx)); err != nil {
			return err
		}
	}
	if m.Host != "" {
		err := p.patchHost(ctx, m, `{"spec": {"status": {"provisioningState": "provisioned",
			"conditions": [{"type": "ProvisionSucceeded", "status": "True", "lastTransitionTime": %q}]}}}`, now())
		if err != nil {
			return err
		}
	}
	if err := p.workload.join(ctx, m); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.machines[slices.IndexFunc(p.machines, m.is)].Running = true
	return nil
}

func (m Machine) is(other Machine) bool { return m.Name == other.Name }

func (p *Provider) patchHost(ctx context.Context, m Machine, format string, args ...any) error {
	return p.api.patch(ctx, &object{resource: hosts, ObjectMeta: named("", m.Host)}, format, args...)
}

func (p *Provider) release(ctx context.Context, m Machine) error {
	if p.Release != nil {
		p.Release(m)
	}
	if err := p.workload.leave(ctx, m); err != nil {
		return err
	}
	if m.Host != "" {
		if err := p.forgetError(ctx, m); err != nil {
			return err
		}
		if err := p.patchHost(ctx, m, `{"spec": {"consumerRef": null, "status": {"provisioningState": ""}}}`); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.machines, p.gone = slices.DeleteFunc(p.machines, m.is), append(p.gone, m)
	return nil
}
