package kubeadm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// Drift is how a running cluster differs from its file, in what bootstrap does not change.
type Drift struct{ Pending, Warnings []string }

// Compare checks the file against kubeadm's configuration in the cluster. It refuses what can never change.
func (cp *ControlPlane) Compare(c *config.Cluster, endpoint machine.Endpoint, machines []Machine) (Drift, error) {
	var d Drift
	var refusals []error
	k, live := c.Kubernetes, cp.live
	fixed := func(field, has, want string) {
		if has != want {
			refusals = append(refusals, fault.Refusef("%s: the cluster has %s, and the file now gives %s; kubeadm cannot change this",
				c.Where(field), has, want).Hintf("undo the edit, or make a new cluster"))
		}
	}
	fixed("kubernetes.podRange", live.Networking.Pods, k.PodRange.String())
	fixed("kubernetes.serviceRange", live.Networking.Services, k.ServiceRange.String())
	single := slices.IndexFunc(machines, func(m Machine) bool { return m.apiAddress() == live.Endpoint })
	if single < 0 || k.Endpoint != "" {
		fixed("kubernetes.endpoint", live.Endpoint, endpoint.Internal)
	} else if live.Endpoint != endpoint.Internal {
		d.Warnings = append(d.Warnings, fmt.Sprintf("the nodes reach the API at %s, "+
			"which the cluster was started with and kubeadm cannot change; "+
			"so they depend on %s, and only kubectl goes through the load balancer", live.Endpoint, machines[single].Name))
	}

	if live.Version != k.Version {
		d.Pending = append(d.Pending, fmt.Sprintf("kubernetes.version: the cluster runs %s, and new nodes join with that, not %s",
			live.Version, k.Version))
	}
	if !maps.Equal(live.APIServer.ExtraArgs, k.APIServerArgs) {
		d.Pending = append(d.Pending, "kubernetes.apiServerArgs: the API servers run with other arguments")
	}
	for _, name := range k.CertSANs {
		if !slices.Contains(live.APIServer.CertSANs, name) {
			d.Pending = append(d.Pending, "kubernetes.certSANs: the API's certificates lack "+name)
		}
	}
	return d, errors.Join(refusals...)
}

// registration is what a node joins with.
type registration struct {
	Args   arguments         `json:"kubeletExtraArgs"`
	Taints []cloudinit.Taint `json:"taints"`

	labels string
}

func readRegistration(joinConfig []byte) (registration, bool) {
	var file struct {
		Registration registration `json:"nodeRegistration"`
	}
	err := yaml.Unmarshal(joinConfig, &file)
	r := file.Registration
	r.labels = r.Args["node-labels"]
	// A node that was taken over does without the cloud controller's argument.
	delete(r.Args, "cloud-provider")
	delete(r.Args, "node-labels")
	return r, err == nil && len(r.Args) > 0
}

// nodeDrift compares the nodes that had joined before this run with what they would be given now.
func (b *Bootstrap) nodeDrift() []string {
	differing := map[string][]string{}
	for _, n := range b.where(func(n *node) bool { return n.facts.member() && !n.Surplus }) {
		note := func(differs bool, key string) {
			if differs {
				differing[key] = append(differing[key], n.Name)
			}
		}
		hook := hookSum(n.group().Hooks.BeforeJoin)
		note(hook != "" && hook != n.facts.hook, "hooks.beforeJoin")
		now, err := cloudinit.JoinConfig(b.shared, n.own(b.Cluster))
		want, _ := readRegistration(now)
		if has, known := readRegistration(n.facts.joinConfig); known && err == nil {
			note(!maps.Equal(has.Args, want.Args), "kubeletArgs")
			note(has.labels != want.labels, "labels")
			note(!slices.Equal(has.Taints, want.Taints), "taints")
		}
	}
	var pending []string
	for _, key := range slices.Sorted(maps.Keys(differing)) {
		pending = append(pending, fmt.Sprintf("%s: %s joined with other settings", key, strings.Join(differing[key], ", ")))
	}
	return pending
}
