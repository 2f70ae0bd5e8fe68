package objects

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	placementGroupKey  = "placementGroupName"
	placementGroupsKey = "hcloudPlacementGroups"
)

// PlacementGroups is what becomes of HetznerCluster's list. CAPH deletes a placement group that leaves it.
type PlacementGroups struct {
	// Dropped are those that neither the manifests nor anybody else's machines need.
	Dropped []string

	live   []*yaml.Node
	theirs []string
}

func (c *Comparison) comparePlacementGroups(cluster string) {
	listed := func(objects []kube.Object) []*yaml.Node {
		return input.Items(input.Field(named(objects, kube.HetznerCluster, cluster).Node, "spec", placementGroupsKey))
	}
	p, wanted := &c.PlacementGroups, listed(c.manifests)
	p.live = listed(c.further[kube.HetznerCluster])
	var used []string
	for _, change := range c.Changes {
		if change.Foreign {
			spec := c.templateSpec(kube.CloudMachineTemplate, change.Live.Infrastructure.Name)
			used = append(used, input.String(spec, placementGroupKey))
		}
	}
	for _, m := range c.live.Machines {
		if m.ClusterName == cluster && (m.Group == nil || c.Of(m.Group) == nil || c.Of(m.Group).Foreign) {
			cloud := named(c.further[kube.CloudMachine], kube.CloudMachine, m.Infrastructure.Name)
			used = append(used, input.String(cloud.Node, "spec", placementGroupKey))
		}
	}
	for _, entry := range p.live {
		switch name := input.String(entry, "name"); {
		case hasEntry(wanted, name):
		case slices.Contains(used, name):
			p.theirs = append(p.theirs, name)
		default:
			p.Dropped = append(p.Dropped, name)
		}
	}
}

// Manifests returns the manifests with other people's placement groups added to HetznerCluster, and with keep.
func (c *Comparison) Manifests(keep ...string) kube.Dump {
	p, all := c.PlacementGroups, slices.Clone(c.manifests)
	keep = slices.Concat(keep, p.theirs)
	i := slices.IndexFunc(all, func(o kube.Object) bool { return o.Kind() == kube.HetznerCluster })
	if i < 0 || len(keep) == 0 {
		return all
	}
	// The live order stays, so that the same entries are no change.
	wanted := input.Items(input.Field(all[i].Node, "spec", placementGroupsKey))
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, entry := range slices.Concat(p.live, wanted) {
		name := input.String(entry, "name")
		if (hasEntry(wanted, name) || slices.Contains(keep, name)) && !hasEntry(list.Content, name) {
			list.Content = append(list.Content, entry)
		}
	}
	all[i] = all[i].With(list, "spec", placementGroupsKey)
	return all
}

func hasEntry(entries []*yaml.Node, name string) bool {
	return slices.ContainsFunc(entries, func(entry *yaml.Node) bool { return input.String(entry, "name") == name })
}
