package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// Comparison is what one cluster's manifests would do to its live objects.
type Comparison struct {
	// Next is the manifests, linked to each other.
	Next *Snapshot
	// Changes has an entry for each live group of the cluster, the control plane first.
	Changes []*Change
	PlacementGroups

	live      *Snapshot
	manifests kube.Dump
	// further holds the kinds that a [Snapshot] does not.
	further lists
}

// Change is what applying manifests would do to a group that exists.
type Change struct {
	Live *Group
	// Next is nil where the manifests do not have the group.
	Next *Group
	// Foreign is set where that is because someone else has made it.
	Foreign bool
	// Reasons say why machines would be replaced. There are none where they would stay.
	Reasons []string
	// Replaced are the machines that would then be outdated, or that are already.
	Replaced []*Machine
	// Surplus are the machines chosen for a lower count, or all those of a group that is removed.
	Surplus []*Machine
	// Leaving are the machines whose hosts the manifests give to another group, or to none. They are in neither
	// of the other lists.
	Leaving []*Machine
	// RolloutAfter is set where Cluster API replaces the masters only once it is told that those from before
	// this time are outdated.
	RolloutAfter time.Time
}

// Removed reports whether the group is ours, and no longer in the manifests.
func (c *Change) Removed() bool { return c.Next == nil && !c.Foreign }

// Shrinks reports whether the group stays, with a lower count.
func (c *Change) Shrinks() bool { return c.Next != nil && c.Next.Replicas < c.Live.Replicas }

// Compare compares manifests with the live objects of their namespace, and stores nothing.
func Compare(ctx context.Context, client *kube.Client, live *Snapshot, manifests kube.Dump) (*Comparison, error) {
	next, err := Read(ctx, manifests, "")
	if err != nil {
		return nil, err
	}
	c := &Comparison{Next: next, live: live, manifests: manifests, further: lists{}}
	if len(next.Clusters) == 0 {
		return c, nil
	}
	cluster := live.Cluster(next.Clusters[0].Namespace, next.Clusters[0].Name)
	if cluster == nil {
		return c, nil
	}
	for _, kind := range []kube.Kind{
		kube.HetznerCluster, kube.MachineSet, kube.ConfigTemplate, kube.CloudMachine, kube.CloudMachineTemplate,
		kube.BareMetalMachineTemplate, kube.CloudRemediation, kube.BareMetalRemediation,
	} {
		c.further[kind], err = client.List(ctx, kind, cluster.Namespace)
		if err != nil && !errors.Is(err, kube.ErrNotInstalled) {
			return nil, err
		}
	}
	for _, g := range cluster.Groups {
		change, err := c.change(ctx, client, g)
		if err != nil {
			return nil, err
		}
		c.Changes = append(c.Changes, change)
	}
	c.comparePlacementGroups(cluster.Name)
	return c, nil
}

// Of returns the change to the live copy of a group, or nil.
func (c *Comparison) Of(g *Group) *Change {
	return first(c.Changes, func(change *Change) bool { return change.Live == g || change.Next == g })
}

// Destination returns the group of the manifests that would get a leaving machine's host, or nil.
func (c *Comparison) Destination(m *Machine) *Group {
	h := c.Next.Host(m.Host.ServerID)
	return first(c.Next.Groups, func(g *Group) bool { return h != nil && g.Selects(h) })
}

func (c *Comparison) change(ctx context.Context, client *kube.Client, g *Group) (*Change, error) {
	change := &Change{Live: g, Next: c.Next.Group(g.Object)}
	change.Foreign = change.Next == nil && !madeByUs(g)
	var others []*Machine
	for _, m := range g.Remaining() {
		if c.leaves(change, m) {
			change.Leaving = append(change.Leaving, m)
		} else {
			others = append(others, m)
		}
	}
	if change.Removed() {
		change.Surplus = others
	}
	if change.Next == nil {
		return change, nil
	}
	kubeadmChanges := false
	if g.IsControlPlane() {
		differing, err := client.Differing(ctx, g.Namespace, []kube.Object{change.Next.Object})
		if err != nil {
			return nil, err
		}
		kubeadmChanges = len(differing) > 0 && differing[0].Changes("spec.kubeadmConfigSpec")
	}
	change.Reasons = c.reasons(g, change.Next, kubeadmChanges)
	for _, m := range others {
		outdated := m.Outdated()
		if len(change.Reasons) > 0 {
			outdated = kubeadmChanges || !c.madeLike(m, change.Next)
		}
		if outdated {
			change.Replaced = append(change.Replaced, m)
		}
	}
	regions := c.regions(g)
	change.chooseSurplus(others, regions)
	change.spread(others, regions)
	return change, nil
}

func (c *Comparison) leaves(change *Change, m *Machine) bool {
	if m.Host == nil {
		return false
	}
	to := c.Destination(m)
	if change.Foreign { // it keeps its hosts, unless the manifests want them
		return to != nil
	}
	return to == nil || to != change.Next
}

func (c *Comparison) reasons(live, next *Group, kubeadmChanges bool) []string {
	var reasons []string
	differ := func(what, from, to string) {
		if from != to {
			reasons = append(reasons, fmt.Sprintf("%s %s to %s", what, cmp.Or(from, "unset"), cmp.Or(to, "unset")))
		}
	}
	generation := c.generationChange(live, next)
	if generation != "" {
		reasons = append(reasons, generation)
	}
	differ("Kubernetes", live.Kubernetes, next.Kubernetes)
	differ("location", live.FailureDomain, next.FailureDomain)
	named := len(reasons)
	if live.Template != nil && next.Template != nil {
		differ("OS image", withoutSecrets(live.Template.Image), withoutSecrets(next.Template.Image))
	}
	from := c.templateSpec(kube.CloudMachineTemplate, live.Infrastructure.Name)
	to := c.nextTemplateSpec(kube.CloudMachineTemplate, next.Infrastructure.Name)
	if from != nil && to != nil {
		differ("server type", input.String(from, "type"), input.String(to, "type"))
		differ("OS image", input.String(from, "imageName"), input.String(to, "imageName"))
		differ("placement group", input.String(from, placementGroupKey), input.String(to, placementGroupKey))
	}
	if len(reasons) == named && generation == "" {
		differ("machine template", live.Infrastructure.Name, next.Infrastructure.Name)
	}
	if len(reasons) == 0 {
		differ("first-boot template", live.Bootstrap, next.Bootstrap)
	}
	if len(reasons) == 0 && kubeadmChanges {
		reasons = append(reasons, "a changed kubeadmConfigSpec")
	}
	return reasons
}

// withoutSecrets leaves out the parts of an image's URL that may hold a password or a token.
func withoutSecrets(image string) string {
	address, err := url.Parse(image)
	if err != nil {
		return "a malformed URL"
	}
	address.User, address.RawQuery = nil, ""
	return address.String()
}

// generationChange tells the values of clusterAPI.templates apart by where the scripts are: 2 has them in the Secret.
func (c *Comparison) generationChange(live, next *Group) string {
	inline := func(spec *yaml.Node) map[string]bool {
		paths := map[string]bool{}
		for _, file := range input.Items(input.Field(spec, "files")) {
			paths[input.String(file, "path")] = input.Field(file, "contentFrom") == nil
		}
		return paths
	}
	from := inline(cmp.Or(live.Kubeadm, c.templateSpec(kube.ConfigTemplate, live.Bootstrap)))
	for path, is := range inline(cmp.Or(next.Kubeadm, c.nextTemplateSpec(kube.ConfigTemplate, next.Bootstrap))) {
		switch was, found := from[path]; {
		case found && was && !is:
			return TemplatesUp
		case found && is && !was:
			return "clusterAPI.templates 2 to 1"
		}
	}
	return ""
}

// TemplatesUp is the reason of a group that moves to the second generation of templates.
const TemplatesUp = "clusterAPI.templates 1 to 2"

// madeLike reports whether next would have made m. That is so after an edit is taken back during its rollout.
func (c *Comparison) madeLike(m *Machine, next *Group) bool {
	if next.IsControlPlane() {
		cloud := named(c.further[kube.CloudMachine], kube.CloudMachine, m.Infrastructure.Name)
		template := cmp.Or(m.InfrastructureAnnotations[clonedFromAnnotation], cloud.Annotations[clonedFromAnnotation])
		return m.Kubernetes == next.Kubernetes && template == next.Infrastructure.Name &&
			!strings.Contains(m.Conditions.Find("UpToDate").Message, "KubeadmConfig")
	}
	o := named(c.further[kube.MachineSet], kube.MachineSet, owner(m.Object, kube.MachineSet))
	if o.Node == nil {
		return false
	}
	set, err := readGroup(o)
	return err == nil && set.Kubernetes == next.Kubernetes && set.FailureDomain == next.FailureDomain &&
		set.Bootstrap == next.Bootstrap && set.Infrastructure.Name == next.Infrastructure.Name
}

// regions returns where the manifests want cloud masters, and nil for any other group.
func (c *Comparison) regions(g *Group) []string {
	if !g.IsControlPlane() || g.BareMetal() {
		return nil
	}
	return regionsOf(named(c.manifests, kube.HetznerCluster, g.ClusterName))
}

// Regions returns where the manifests want cloud masters, sorted.
func (c *Comparison) Regions() []string { return c.regions(c.Next.Groups[0]) }

func regionsOf(hetznerCluster kube.Object) []string {
	var regions []string
	for _, region := range input.Items(input.Field(hetznerCluster.Node, "spec", "controlPlaneRegions")) {
		regions = append(regions, region.Value)
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

func (c *Comparison) templateSpec(kind kube.Kind, name string) *yaml.Node {
	return input.Field(named(c.further[kind], kind, name).Node, "spec", "template", "spec")
}

func (c *Comparison) nextTemplateSpec(kind kube.Kind, name string) *yaml.Node {
	return input.Field(named(c.manifests, kind, name).Node, "spec", "template", "spec")
}

// named returns the zero value where there is no such object.
func named(objects []kube.Object, kind kube.Kind, name string) kube.Object {
	if i := slices.IndexFunc(objects, func(o kube.Object) bool { return o.Name == name && o.Kind() == kind }); i >= 0 {
		return objects[i]
	}
	return kube.Object{}
}
