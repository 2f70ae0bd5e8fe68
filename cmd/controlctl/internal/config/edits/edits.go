// Package edits makes sure that no edit to the file of a live cluster is ignored.
//
// Each key has a class, in classes.go. A machine is created with the [Record] that [Stamp] returns, and
// [Compare] later compares the file with the records. It does no I/O.
package edits

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

// Machine is one that exists. ServerType and Location are empty where they are not known.
type Machine struct {
	Name, Group, ServerType, Location string
	Record                            Record
	// Surplus is set where the file no longer asks for it.
	Surplus bool
}

// Pending is an edit that has not taken effect.
type Pending struct {
	// Key is as in the file, such as workers[1].labels.
	Key    string
	Nodes  []string
	Reason string
	// InKubernetes is set where a run that reaches the cluster applies the edit, or knows better than the record.
	InKubernetes bool
}

func (p Pending) String() string {
	const most = 3
	switch {
	case len(p.Nodes) > most:
		return fmt.Sprintf("%s: %s and %d more: %s", p.Key, strings.Join(p.Nodes[:most], ", "), len(p.Nodes)-most, p.Reason)
	case len(p.Nodes) > 0:
		return fmt.Sprintf("%s: %s: %s", p.Key, strings.Join(p.Nodes, ", "), p.Reason)
	}
	return p.Key + ": " + p.Reason
}

// Compare returns the edits that the machines do not have yet, and refuses those that a live cluster cannot take.
func Compare(c *config.Cluster, machines []Machine) ([]Pending, error) {
	if len(machines) == 0 {
		return nil, nil
	}
	k := comparison{Cluster: c, refused: map[string]bool{}}
	stamps, table := map[string]Record{}, rows()
	for _, m := range machines {
		g, listed := c.Group(m.Group)
		if listed && stamps[g.Name] == nil {
			stamps[g.Name] = Stamp(c, g.Name)
		}
		for _, row := range table {
			was, recorded := m.Record[label(row.key)]
			now, wanted := stamps[g.Name][label(row.key)]
			if recorded && wanted && was != now && (!m.Surplus || row.class(c) == fixed) {
				k.changed(row, g, m, was)
			}
		}
		k.observe(g, m)
	}
	for _, row := range table {
		if row.class(c) == unused {
			k.listUnused(row)
		}
	}
	return k.pending, errors.Join(k.refusals...)
}

type comparison struct {
	*config.Cluster
	pending  []Pending
	refusals []error
	refused  map[string]bool
}

// add merges the machines that wait for the same thing.
func (k *comparison) add(p Pending) {
	i := slices.IndexFunc(k.pending, func(o Pending) bool { return o.Key == p.Key && o.Reason == p.Reason })
	if i < 0 {
		k.pending = append(k.pending, p)
	} else if had := k.pending[i].Nodes; len(had) > 0 && had[len(had)-1] != p.Nodes[0] {
		k.pending[i].Nodes = append(k.pending[i].Nodes, p.Nodes...)
	}
}

func keeps(key string, m Machine, was string) Pending {
	return Pending{Key: key, Nodes: []string{m.Name}, Reason: "created with " + was + ", and bootstrap changes no server that exists"}
}

func (k *comparison) changed(r row, g config.Group, m Machine, was string) {
	takenOver := r.key == managerKey && was == string(config.ByUser) && k.Kubernetes.ManagedBy == config.ByControlctl
	switch class := r.class(k.Cluster); {
	case takenOver || class == synced:
		k.add(Pending{Key: r.key, Reason: "the running cluster does not have this yet", InKubernetes: true})
	case class != fixed:
		p := keeps(fileKey(r.key, g), m, show(was))
		p.InKubernetes = class != perServer
		k.add(p)
	case k.refused[r.key]:
	case r.key == managerKey:
		k.refused[r.key], k.refusals = true, append(k.refusals, RefuseManager(k.Cluster, config.Manager(was)))
	default:
		k.refused[r.key] = true
		k.refusals = append(k.refusals, fault.Refusef("%s: cannot change, and the cluster has %s", k.Where(r.key), show(was)).
			Hintf("undo the edit, or create a new cluster under another name"))
	}
}

// observe covers what a machine shows without a record.
func (k *comparison) observe(g config.Group, m Machine) {
	if m.Surplus {
		key := "workers"
		if g.Field != "" {
			key = g.Field + ".count"
		}
		k.add(Pending{Key: key, Nodes: []string{m.Name}, Reason: "no longer in the file; bootstrap removes no server"})
		return
	}
	if m.ServerType != "" && !strings.EqualFold(m.ServerType, g.ServerType) {
		k.add(keeps(g.Field+".serverType", m, m.ServerType))
	}
	if m.Location != "" && len(g.Locations) > 0 && !slices.Contains(g.Locations, m.Location) {
		key := g.Field + ".locations"
		if !k.Has(key) {
			key = "hcloud.location"
		}
		k.add(keeps(key, m, m.Location))
	}
}

func (k *comparison) listUnused(r row) {
	for _, g := range k.Groups() {
		if key := fileKey(r.key, g); k.Has(key) {
			k.add(Pending{Key: key, Reason: "has no effect on this kind of cluster"})
		}
	}
}

func fileKey(key string, g config.Group) string {
	if rest, inGroup := strings.CutPrefix(key, groupPrefix); inGroup {
		return g.Field + "." + rest
	}
	return key
}

// RefuseManager is the refusal of a file that would give a live cluster to another manager.
func RefuseManager(c *config.Cluster, was config.Manager) *fault.Error {
	why := ""
	if c.ClusterAPI != nil && !c.Has(managerKey) {
		why = ", which follows from servers or clusterAPI in the file"
	}
	return fault.Refusef("%s: the cluster %s is managed by %s, and cannot change to %s%s",
		c.Where(managerKey), c.Name, was, c.Kubernetes.ManagedBy, why).
		Hintf("undo the edit, or create a new cluster under another name; the only change allowed is from user to controlctl")
}

// Differing returns the keys whose values in a master's record are not the file's.
func Differing(c *config.Cluster, r Record) []string {
	var keys []string
	for key, now := range Stamp(c, config.ControlPlaneName) {
		if was, recorded := r[key]; recorded && was != now {
			keys = append(keys, strings.TrimPrefix(key, labelPrefix))
		}
	}
	slices.Sort(keys)
	return keys
}
