package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

// Theirs is a built-in add-on that is left out, because someone else has installed what does its job.
type Theirs struct {
	Name string
	// Found says what was seen.
	Found string
}

func (t Theirs) String() string {
	key := fmt.Sprintf("addons: [{name: %s, enabled: false}]", t.Name)
	switch t.Name {
	case config.Flannel:
		key = "kubernetes.podNetwork: none"
	case config.RookCeph, config.CephCSI:
		key = "storage.ceph: false"
	case config.ZFSLocalPV:
		key = "storage.zfsVolumes: false"
	}
	return fmt.Sprintf("add-on %s is left out, since the cluster has %s; %q in the cluster file turns the add-on off",
		t.Name, t.Found, key)
}

// Yield takes out of the set each built-in add-on that we have not installed and whose job the cluster does already.
// A second pod network or cloud controller would break the first, and a release that the user made keeps its values.
func (s *Set) Yield(ctx context.Context, cluster *rest.Config) error {
	var seen equipment
	err := retry(ctx, func() (err error) {
		seen, err = survey(ctx, cluster)
		return err
	})
	if err != nil {
		return fmt.Errorf("looking for the add-ons that the cluster has: %w", err)
	}
	yields := func(a *addon) bool {
		found := ""
		if a.BuiltIn() && !seen.ours[a.Name] {
			found = seen.inPlaceOf(a.Name)
		}
		if found != "" {
			s.theirs = append(s.theirs, Theirs{a.Name, found})
		}
		return found != ""
	}
	s.base, s.rest = slices.DeleteFunc(s.base, yields), slices.DeleteFunc(s.rest, yields)
	return nil
}

// Theirs returns what [Set.Yield] has taken out.
func (s *Set) Theirs() []Theirs { return s.theirs }

func (s *Set) isTheirs(name string) bool {
	return slices.ContainsFunc(s.theirs, func(t Theirs) bool { return t.Name == name })
}

// Lacks names what a node needs to turn Ready and no built-in add-on, nor what stands in its place, provides.
func (s *Set) Lacks() []string {
	var lacking []string
	if s.find(config.Flannel) == nil && !s.isTheirs(config.Flannel) {
		lacking = append(lacking, "a pod network")
	}
	if s.find(config.HCloudCCM) == nil && !s.isTheirs(config.HCloudCCM) {
		lacking = append(lacking, "a cloud controller")
	}
	return lacking
}

// equipment is what a cluster runs.
type equipment struct {
	// ours has the names of the releases that we made, and releases the namespace of each of the others.
	ours     map[string]bool
	releases map[string]string
	programs []program
	nodes    []corev1.Node
	drivers  []string
	ceph     []kube.Object
}

// program is a Deployment or a DaemonSet.
type program struct {
	kind string
	metav1.ObjectMeta
	pod corev1.PodSpec
}

func survey(ctx context.Context, cluster *rest.Config) (equipment, error) {
	e := equipment{ours: map[string]bool{}, releases: map[string]string{}}
	client, clientErr := clientFor(cluster)
	anyKind, err := kube.New(cluster)
	if err = cmp.Or(clientErr, err); err != nil {
		return e, err
	}
	names := strings.Join(config.BuiltInAddons(), ",")
	builtIn, all := metav1.ListOptions{LabelSelector: "owner=helm,name in (" + names + ")"}, metav1.ListOptions{}
	releases, releasesErr := client.CoreV1().Secrets("").List(ctx, builtIn)
	deployments, deploymentsErr := client.AppsV1().Deployments("").List(ctx, all)
	daemonSets, daemonSetsErr := client.AppsV1().DaemonSets("").List(ctx, all)
	nodes, nodesErr := client.CoreV1().Nodes().List(ctx, all)
	drivers, driversErr := client.StorageV1().CSIDrivers().List(ctx, all)
	e.ceph, err = anyKind.List(ctx, cephClusterKind, "")
	if errors.Is(err, kube.ErrNotInstalled) {
		err = nil
	}
	if err = cmp.Or(releasesErr, deploymentsErr, daemonSetsErr, nodesErr, driversErr, err); err != nil {
		return e, err
	}
	for _, r := range releases.Items {
		if name := r.Labels["name"]; r.Labels[ownLabel] != "" {
			e.ours[name] = true
		} else if r.Labels["status"] != "uninstalled" {
			e.releases[name] = r.Namespace
		}
	}
	for _, d := range deployments.Items {
		e.programs = append(e.programs, program{"Deployment", d.ObjectMeta, d.Spec.Template.Spec})
	}
	for _, d := range daemonSets.Items {
		e.programs = append(e.programs, program{"DaemonSet", d.ObjectMeta, d.Spec.Template.Spec})
	}
	for _, d := range drivers.Items {
		e.drivers = append(e.drivers, d.Name)
	}
	e.nodes = nodes.Items
	return e, nil
}

// These match a program's name or its image.
var (
	podNetworks = regexp.MustCompile(
		`(?:^|/)(?:cilium|calico|canal|(?:kube-)?flannel|weave-net|antrea|kube-router|kube-ovn|tigera)\b`)
	cloudControllers = regexp.MustCompile(`cloud-controller-manager|ccm-(?:hetzner|hcloud)`)
	rookOperators    = regexp.MustCompile(`rook-ceph-operator`)
)

// inPlaceOf says what does the job of a built-in add-on, or is empty.
func (e equipment) inPlaceOf(name string) string {
	found := ""
	switch name {
	case config.Flannel:
		// A Ready node shows that there is one, even if we do not know its name.
		found = as("a pod network", cmp.Or(e.program(podNetworks), e.node("is Ready", isReady)))
	case config.HCloudCCM:
		hasID := func(n corev1.Node) bool { return n.Spec.ProviderID != "" }
		found = as("a cloud controller", cmp.Or(e.program(cloudControllers), e.node("has a provider ID", hasID)))
	case config.HCloudCSI:
		found = e.driver("csi.hetzner.cloud")
	case config.ZFSLocalPV:
		found = e.driver("zfs.csi.openebs.io")
	case config.RookCeph, config.CephCSI:
		found = e.rook()
		if e.ours[config.RookCeph] { // an interrupted run has left the drivers out
			found = ""
		}
	}
	return cmp.Or(found, e.release(name))
}

func as(job, sign string) string {
	if sign == "" {
		return ""
	}
	return fmt.Sprintf("%s of its own (%s)", job, sign)
}

func (e equipment) program(known *regexp.Regexp) string {
	for _, p := range e.programs {
		runsIt := func(c corev1.Container) bool { return known.MatchString(c.Image) }
		if known.MatchString(p.Name) || slices.ContainsFunc(p.pod.Containers, runsIt) {
			return fmt.Sprintf("the %s %s/%s", p.kind, p.Namespace, p.Name)
		}
	}
	return ""
}

func (e equipment) node(fact string, holds func(corev1.Node) bool) string {
	if i := slices.IndexFunc(e.nodes, holds); i >= 0 {
		return fmt.Sprintf("the node %s %s", e.nodes[i].Name, fact)
	}
	return ""
}

func isReady(n corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (e equipment) driver(name string) string {
	if !slices.Contains(e.drivers, name) {
		return ""
	}
	return as("a volume driver", "the CSIDriver "+name)
}

func (e equipment) rook() string {
	if len(e.ceph) > 0 {
		return as("a Rook", e.ceph[0].String())
	}
	return cmp.Or(as("a Rook", e.program(rookOperators)), e.release(config.RookCeph))
}

func (e equipment) release(name string) string {
	if e.releases[name] == "" {
		return ""
	}
	return as("a release", e.releases[name]+"/"+name)
}
