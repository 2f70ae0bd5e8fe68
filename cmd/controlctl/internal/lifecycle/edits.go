package lifecycle

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/text"
)

// assumedFile has the settings that machines lack in their own labels, by machine. They are taken from
// the file as it was when bootstrap first met the machine.
const assumedFile = "assumed.json"

// checkManager refuses to start a cluster beside one that this state folder has handed to Cluster API.
// Where the release has done so, servers exist and keep working.
func (c *Cloud) checkManager(servers int) error {
	if _, handed, err := c.State.Read(state.ManifestsFile); !handed || servers > 0 {
		return err
	}
	return edits.RefuseManager(c.Cluster, config.ByClusterAPI).
		Hintf("if no cluster runs from %s, delete that file", c.State.Path(state.ManifestsFile))
}

// compare checks the file against the machines that exist, and adds what is pending to r.
func (c *Cloud) compare(r *prepared) error {
	earlier, _, err := state.Load[map[string]edits.Record](c.State, assumedFile)
	if err != nil {
		return err
	}
	r.assumed = map[string]edits.Record{}
	stamps, unknown := map[string]edits.Record{}, 0
	var machines []edits.Machine
	for _, n := range r.Nodes {
		if _, listed := c.Cluster.Group(n.Group); listed && stamps[n.Group] == nil {
			stamps[n.Group] = edits.Assumed(c.Cluster, n.Group)
		}
		assumed, known := n.Record.Lacking(stamps[n.Group].With(earlier[hostAlias(n)])), earlier[hostAlias(n)] != nil
		if len(assumed) > 0 {
			r.assumed[hostAlias(n)] = assumed
		}
		if len(assumed) > 0 && !known {
			unknown++
		}
		machines = append(machines, edits.Machine{
			Name: n.Name, Group: n.Group, ServerType: n.ServerType, Location: n.Location, Record: assumed.With(n.Record),
			Surplus: slices.ContainsFunc(r.Layout.Surplus, func(e placement.Existing) bool { return e.Name == n.Name }),
		})
	}
	if maps.EqualFunc(earlier, r.assumed, maps.Equal) {
		r.assumed = nil
	}
	slices.SortFunc(machines, func(a, b edits.Machine) int { return strings.Compare(a.Name, b.Name) })
	pending, err := edits.Compare(c.Cluster, machines)
	r.Pending = append(pending, r.Pending...)
	if unknown > 0 && err == nil {
		c.Console.Notef("The labels of %s do not say what settings were used, so later edits are compared with the file as it is now.",
			text.Count(unknown, "server"))
	}
	return err
}

// begin notes in the state folder that the run is about to change the project.
func (c *Cloud) begin(r prepared) error {
	if r.assumed != nil {
		if err := state.Save(c.State, assumedFile, r.assumed); err != nil {
			return err
		}
	}
	return r.identity.save(c.State, c.Cluster.Name, r.Project)
}

// failed frees the state folder for another project where a first run has left nothing in this one.
func (c *Cloud) failed(r prepared, cause error) error {
	if !r.Found && machine.RolledBack(cause) {
		if err := r.identity.save(c.State, c.Cluster.Name, ""); err != nil {
			c.Console.Warnf("%v", err)
		}
	}
	return cause
}

// recordSynced notes in the masters' labels that the running cluster has been brought to the file.
func (c *Cloud) recordSynced(ctx context.Context, id string, nodes []machine.Node, synced edits.Record) {
	for _, n := range nodes {
		if n.Group == config.ControlPlaneName {
			c.recordApplied(ctx, id, n, synced)
		}
	}
}

// recordApplied notes in a node's labels that it now has these settings, so that they are no longer pending.
func (c *Cloud) recordApplied(ctx context.Context, id string, n machine.Node, applied edits.Record) {
	if n.Record.Has(applied) {
		return
	}
	if err := c.Provider.Record(ctx, id, n, applied); err != nil {
		c.Console.Warnf("server %s: its labels could not be updated, so edits that are done may be listed as pending: %v",
			n.Name, err)
	}
}

// pendingLines describes the edits. A run that has reached Kubernetes leaves out those that it applied or looked at there.
func pendingLines(pending []edits.Pending, reachedKubernetes bool) []string {
	var lines []string
	for _, p := range pending {
		if !reachedKubernetes || !p.InKubernetes {
			lines = append(lines, p.String())
		}
	}
	return lines
}
