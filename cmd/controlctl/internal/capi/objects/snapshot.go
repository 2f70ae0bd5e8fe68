// Package objects is what a management cluster holds: Cluster API's and CAPH's objects, linked to each
// other, and the same whether they are v1beta1 or v1beta2.
//
// Start with [Read], which lists each kind once however many objects there are. Links are nil where
// the other object is absent, as it may be from a dump.
package objects

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// Snapshot is the objects at one time. Each list is sorted by namespace and name.
type Snapshot struct {
	Clusters []*Cluster
	// Groups has the control planes first.
	Groups       []*Group
	Machines     []*Machine
	Hosts        []*Host
	HealthChecks []*HealthCheck
	// Infrastructure is the HetznerClusters.
	Infrastructure []Infrastructure
}

// Infrastructure is a HetznerCluster. Its Cluster is nil where that was not read.
type Infrastructure struct {
	kube.Object
	Cluster *Cluster
}

type key struct{ namespace, name string }

func keyOf(o kube.Object) key { return key{o.Namespace, o.Name} }

type lists map[kube.Kind][]kube.Object

// Read takes a snapshot of a namespace, or of all for "".
func Read(ctx context.Context, source kube.Source, namespace string) (*Snapshot, error) {
	l, err := list(ctx, source, namespace, kube.Cluster, kube.HetznerCluster, kube.ControlPlane, kube.MachineDeployment,
		kube.Machine, kube.MachineHealthCheck, kube.BareMetalMachineTemplate, kube.BareMetalMachine, kube.Host)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{}
	var errs [5]error
	s.Hosts, errs[0] = each(l[kube.Host], ReadHost)
	s.Clusters, errs[1] = each(l[kube.Cluster], readCluster)
	s.Groups, errs[2] = each(slices.Concat(l[kube.ControlPlane], l[kube.MachineDeployment]), readGroup)
	s.Machines, errs[3] = each(l[kube.Machine], readMachine)
	s.HealthChecks, errs[4] = each(l[kube.MachineHealthCheck], readHealthCheck)
	templates, err := each(l[kube.BareMetalMachineTemplate], readTemplate)
	if err := errors.Join(append(errs[:], err)...); err != nil {
		return nil, err
	}
	s.linkGroups(slices.Concat(s.Clusters, s.linkClusters(l[kube.HetznerCluster])), templates)
	return s, s.linkMachines(l[kube.BareMetalMachine])
}

func list(ctx context.Context, source kube.Source, namespace string, kinds ...kube.Kind) (lists, error) {
	found, errs := make([][]kube.Object, len(kinds)), make([]error, len(kinds))
	var wg sync.WaitGroup
	for i, kind := range kinds {
		wg.Go(func() { found[i], errs[i] = source.List(ctx, kind, namespace) })
	}
	wg.Wait()
	l := lists{}
	for i, kind := range kinds {
		if errs[i] != nil {
			return nil, errs[i]
		}
		slices.SortFunc(found[i], func(a, b kube.Object) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		l[kind] = found[i]
	}
	return l, nil
}

func each[T any](objects []kube.Object, read func(kube.Object) (*T, error)) ([]*T, error) {
	items := make([]*T, len(objects))
	for i, o := range objects {
		var err error
		if items[i], err = read(o); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Empty reports whether the snapshot holds nothing.
func (s *Snapshot) Empty() bool {
	return len(s.Clusters)+len(s.Groups)+len(s.Machines)+len(s.Hosts)+len(s.HealthChecks)+len(s.Infrastructure) == 0
}

// Host returns the host of a Robot server, or nil.
func (s *Snapshot) Host(server int64) *Host {
	return first(s.Hosts, func(h *Host) bool { return h.ServerID == server })
}

// Cluster returns the named cluster, or nil.
func (s *Snapshot) Cluster(namespace, name string) *Cluster {
	return first(s.Clusters, func(c *Cluster) bool { return keyOf(c.Object) == key{namespace, name} })
}

// Group returns the group that o is another copy of, or nil.
func (s *Snapshot) Group(o kube.Object) *Group {
	return first(s.Groups, func(g *Group) bool { return keyOf(g.Object) == keyOf(o) && g.KindName == o.KindName })
}

func first[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// linkClusters returns the HetznerClusters whose Cluster is absent, which still tell the endpoint.
func (s *Snapshot) linkClusters(infrastructure []kube.Object) (alone []*Cluster) {
	for _, o := range infrastructure {
		c := first(s.Clusters, func(c *Cluster) bool {
			return c.Namespace == o.Namespace && cmp.Or(c.infrastructure, c.Name) == o.Name
		})
		s.Infrastructure = append(s.Infrastructure, Infrastructure{Object: o, Cluster: c})
		if c == nil {
			c = &Cluster{Object: o}
			alone = append(alone, c)
		}
		c.Endpoint = cmp.Or(input.String(o.Node, "spec", "controlPlaneEndpoint", "host"), c.Endpoint)
		c.NoBalancer = input.String(o.Node, "spec", "controlPlaneLoadBalancer", "enabled") == "false"
		c.BalancerIP = input.String(o.Node, "status", "controlPlaneLoadBalancer", "ipv4")
	}
	return alone
}

func (s *Snapshot) linkGroups(clusters []*Cluster, templates []*Template) {
	for _, g := range s.Groups {
		g.Cluster = clusterOf(g, clusters)
		if g.Cluster != nil && g.Cluster.Kind() == kube.Cluster {
			g.ClusterName, g.Cluster.Groups = g.Cluster.Name, append(g.Cluster.Groups, g)
		}
		g.Template = first(templates, func(t *Template) bool {
			return g.BareMetal() && keyOf(t.Object) == key{g.Namespace, g.Infrastructure.Name}
		})
	}
}

func clusterOf(g *Group, clusters []*Cluster) *Cluster {
	near := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool { return c.Namespace != g.Namespace })
	// A control plane names no cluster until a controller has labelled it.
	if len(near) == 1 && g.ClusterName == "" && near[0].controlPlane == "" {
		return near[0]
	}
	return first(near, func(c *Cluster) bool {
		name := c.Name
		if c.Kind() == kube.HetznerCluster {
			name = cmp.Or(owner(c.Object, kube.Cluster), name)
		}
		return name == g.ClusterName || g.IsControlPlane() && cmp.Or(c.controlPlane, name) == g.Name
	})
}

func (s *Snapshot) linkMachines(bareMetal []kube.Object) error {
	byInfrastructure := map[key]*Machine{}
	for _, m := range s.Machines {
		if m.BareMetal() {
			byInfrastructure[key{m.Namespace, m.Infrastructure.Name}] = m
		}
		m.Group = first(s.Groups, m.belongsTo)
		if m.Group != nil {
			m.Group.Machines = append(m.Group.Machines, m)
		}
	}
	for _, o := range bareMetal {
		if m := byInfrastructure[keyOf(o)]; m != nil {
			if err := m.addInfrastructure(o); err != nil {
				return err
			}
		}
	}
	for _, h := range s.Hosts {
		if m := byInfrastructure[key{h.Namespace, h.Consumer}]; m != nil && h.Consumer != "" {
			h.Machine, m.Host = m, h
		}
	}
	return nil
}

// Only returns the part of the snapshot that concerns one cluster.
func (s *Snapshot) Only(c *Cluster) *Snapshot {
	anyGroup := func(match func(*Group) bool) bool { return slices.ContainsFunc(c.Groups, match) }
	return &Snapshot{
		Clusters: []*Cluster{c}, Groups: c.Groups,
		Infrastructure: slices.DeleteFunc(slices.Clone(s.Infrastructure), func(i Infrastructure) bool {
			return i.Cluster != c
		}),
		Machines: slices.DeleteFunc(slices.Clone(s.Machines), func(m *Machine) bool {
			return !slices.Contains(c.Groups, m.Group)
		}),
		HealthChecks: slices.DeleteFunc(slices.Clone(s.HealthChecks), func(h *HealthCheck) bool {
			return !anyGroup(h.Covers)
		}),
		Hosts: slices.DeleteFunc(slices.Clone(s.Hosts), func(h *Host) bool {
			return !anyGroup(func(g *Group) bool { return g.Selects(h) || h.Machine != nil && h.Machine.Group == g })
		}),
	}
}
