package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

type lenient struct{ kube.Source }

// Lenient reads a management cluster that has another control-plane provider in place of kubeadm's.
func Lenient(source kube.Source) kube.Source { return lenient{source} }

func (l lenient) List(ctx context.Context, kind kube.Kind, namespace string) ([]kube.Object, error) {
	found, err := l.Source.List(ctx, kind, namespace)
	if kind == kube.ControlPlane && errors.Is(err, kube.ErrNotInstalled) {
		return nil, nil
	}
	return found, err
}

// gaps says what went unchecked, so that it does not pass for healthy.
func (e *examination) gaps(source kube.Source) {
	for _, g := range e.Groups {
		if g.BareMetal() && !slices.Contains(e.Clusters, g.Cluster) {
			e.notef("The Cluster of %s was not read, so its host names were not checked.", g)
		}
		if g.IsControlPlane() && g.Cluster == nil {
			e.notef("No endpoint of %s was read, so certSANs was not checked for one.", g)
		}
	}
	if len(e.Groups) == 0 && len(e.Clusters)+len(e.HealthChecks) > 0 {
		e.notef("No KubeadmControlPlane or MachineDeployment was read, so rollouts, startup timeouts, certSANs and host " +
			"names were not checked.")
	}
	owners := e.unreadOwners(source)
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		why := "Doctor does not know this kind"
		if owners[name] == kube.ControlPlane.Name() || owners[name] == kube.MachineDeployment.Name() {
			if len(e.Groups) == 0 {
				continue
			}
			why = "It was not read"
		}
		e.notef("%s was not checked. %s, so its rollouts, startup timeouts, certificates and host names may have problems.",
			name, why)
	}
}

// unreadOwners returns the kinds, by object, of what makes machines and is not among the groups.
func (e *examination) unreadOwners(source kube.Source) map[string]string {
	owners := map[string]string{}
	note := func(kind, namespace, name string) {
		o := kube.Object{KindName: kind, Meta: kube.Meta{Namespace: namespace, Name: name}}
		if kind != "" && e.Group(o) == nil {
			owners[o.String()] = kind
		}
	}
	for _, c := range e.Clusters {
		ref := input.Field(c.Node, "spec", "controlPlaneRef")
		note(input.String(ref, "kind"), c.Namespace, input.String(ref, "name"))
	}
	for _, m := range e.Machines {
		if m.Group != nil || !m.BareMetal() {
			continue
		}
		deployment := m.Labels["cluster.x-k8s.io/deployment-name"]
		if deployment != "" {
			note(kube.MachineDeployment.Name(), m.Namespace, deployment)
			continue
		}
		for _, owner := range m.Owners {
			if owner.Kind != kube.Cluster.Name() {
				note(owner.Kind, m.Namespace, owner.Name)
			}
		}
	}
	dump, _ := source.(kube.Dump)
	for _, o := range dump {
		makesMachines := strings.HasSuffix(o.KindName, "ControlPlane") || o.KindName == "MachinePool"
		if makesMachines && (e.Namespace == "" || e.Namespace == o.Namespace) {
			note(o.KindName, o.Namespace, o.Name)
		}
	}
	return owners
}
