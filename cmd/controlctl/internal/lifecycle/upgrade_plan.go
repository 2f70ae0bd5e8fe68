package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// upgrade is one run of the command.
type upgrade struct {
	*operation
	UpgradeOptions
	plan *Plan
	// joins is set where nodes are missing, and agents has those whose storagectl is out of date.
	joins  bool
	agents []*kubeadm.Seen
	addons *addons.Set
}

// editsOf returns the keys whose edits a node does not have, by their last part.
func editsOf(pending []edits.Pending, node string) map[string]string {
	keys := map[string]string{}
	for _, p := range pending {
		if slices.Contains(p.Nodes, node) {
			keys[p.Key[strings.LastIndex(p.Key, ".")+1:]] = p.Key
		}
	}
	return keys
}

// staleKeys returns the edits that only a new cloud server can have.
func (o *operation) staleKeys(n *kubeadm.Seen) []string {
	var stale []string
	edited := editsOf(o.prepared.Pending, n.Name)
	for _, key := range []string{"serverType", "image", "availabilityGroup", "dataDisks"} {
		if edited[key] != "" {
			stale = append(stale, edited[key])
		}
	}
	// A further location in the list moves no server.
	if g, _ := o.Cluster.Group(n.Group); len(g.Locations) > 0 && !slices.Contains(g.Locations, o.node(n.Name).Location) {
		stale = append(stale, g.Field+".locations")
	}
	return stale
}

// surplus picks the nodes that go where a group has too many: first those that do not run, then those that
// would be replaced anyway, then the newest. So a replacement that was killed ends with the old server gone.
func (o *operation) surplus() (names []string) {
	excess := map[string]int{}
	var candidates []*kubeadm.Seen
	for _, n := range o.work.Nodes {
		switch {
		case n.Server != 0 && n.Surplus:
			names = append(names, n.Name)
		case n.Server == 0:
			candidates = append(candidates, n)
			if n.Surplus {
				excess[n.Group]++
			}
		}
	}
	rank := func(n *kubeadm.Seen) int {
		return slices.Index([]bool{!n.Ready(), len(o.staleKeys(n)) > 0, true}, true)
	}
	slices.SortFunc(candidates, func(a, b *kubeadm.Seen) int {
		return cmp.Or(rank(a)-rank(b), placement.Index(b.Name)-placement.Index(a.Name))
	})
	for _, n := range candidates {
		if excess[n.Group] > 0 {
			excess[n.Group]--
			names = append(names, n.Name)
		}
	}
	return names
}

func (u *upgrade) makePlan(ctx context.Context) (err error) {
	v := u.work.View
	if err := v.CheckVersion(); err != nil {
		u.plan.refuse(err)
		return nil
	}
	if err := u.planRemovals(ctx); err != nil {
		return err
	}
	u.plan.Resources = changed(u.prepared.Plan)
	u.plan.Warnings = slices.Concat(u.prepared.Layout.Warnings, u.prepared.Risks, u.plan.Warnings)
	u.joins = slices.ContainsFunc(u.prepared.Layout.Nodes, func(n placement.Node) bool { return !n.Exists })
	// The dead go first, which is also the order of the run.
	for _, dead := range []bool{true, false} {
		for _, n := range v.Nodes {
			if n.Dead() != dead {
				continue
			}
			if err := u.planNode(ctx, n); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(u.plan.changes, func(a, b *kubeadm.Change) int {
		return slices.Index([]bool{a.Unfinished(), true}, true) - slices.Index([]bool{b.Unfinished(), true}, true)
	})
	if i := slices.IndexFunc(u.plan.changes, func(c *kubeadm.Change) bool { return c.Upgrades(v.Cluster.Kubernetes.Version) }); i >= 0 {
		releases, err := v.Offered(ctx, u.plan.changes[i].Seen)
		if err != nil {
			return err
		}
		u.plan.refuse(v.CheckOffered(releases))
	}
	return u.planCluster(ctx)
}

func (u *upgrade) planRemovals(ctx context.Context) (err error) {
	u.leaving = u.surplus()
	if len(u.leaving) == 0 {
		return nil
	}
	if u.prepared, err = u.prepare(ctx, ""); err != nil {
		return err
	}
	for _, m := range u.logins.machines(u.prepared.Layout) {
		u.work.Node(m.Name).Machine = m
	}
	for _, name := range u.leaving {
		n := u.work.Node(name)
		g, listed := u.Cluster.Group(n.Group)
		reason := fmt.Sprintf("its group %s is no longer in the file", n.Group)
		if n.Server != 0 {
			reason = fmt.Sprintf("server %d is no longer in the file", n.Server)
		} else if listed {
			reason = fmt.Sprintf("%s.count is %d", g.Field, g.Count)
		}
		u.planRemove(ctx, u.plan, n, reason)
	}
	return nil
}

func (u *upgrade) planNode(ctx context.Context, n *kubeadm.Seen) (err error) {
	keys, agent := u.staleKeys(n), editsOf(u.prepared.Pending, n.Name)["agent"] != ""
	stale, reason := len(keys) > 0, strings.Join(keys, " and ")+" has changed"
	if n.Server != 0 && !n.Surplus {
		if stale, agent, err = u.Site.Stale(ctx, u.node(n.Name)); err != nil {
			return fmt.Errorf("node %s: %w", n.Name, err)
		}
		reason = "its OS image or size has changed, or its last re-image did not finish"
	}
	goes := n.Surplus || stale
	if !n.Surplus && goes {
		if err := u.planReplace(ctx, u.plan, n, reason); err != nil {
			return err
		}
	}
	switch {
	case n.Joined() && (n.Registered() || !goes):
		return u.planChange(n, goes, agent)
	case goes:
	case n.Registered() && n.Silent != nil:
		u.plan.refuse(u.work.CheckSilent(n))
		u.plan.warn("node %s is left as it is: %v", n.Name, n.Silent)
	default:
		u.joins, u.plan.Updates = true, append(u.plan.Updates, n.Name+": joins the cluster")
	}
	return nil
}

// planChange is for what is done in place. A node that goes gets only what keeps the control plane at one version.
func (u *upgrade) planChange(n *kubeadm.Seen, goes, agent bool) error {
	c, err := u.work.Compare(n, u.Renew, goes)
	if err != nil {
		return err
	}
	if c.Any() {
		u.plan.changes = append(u.plan.changes, c)
	}
	if c.ControlPlane || c.Renew {
		u.checkOutage(u.plan, n)
	}
	if c.Kubelet {
		u.checkDrain(u.plan, n)
	}
	if len(c.Disturbs) > 0 {
		action := machine.Restart
		if c.Upgrades(u.Cluster.Kubernetes.Version) {
			action = machine.Upgrade
		}
		u.plan.disturb(n, action, strings.Join(c.Disturbs, "; "))
	}
	if goes {
		return nil
	}
	updates := c.Updates
	if g, _ := u.Cluster.Group(n.Group); agent && (n.Server != 0 || len(g.DataDisks) > 0) {
		u.agents, updates = append(u.agents, n), append(updates, "storagectl")
		if n.Server == 0 && len(u.agents) == 1 { // a dedicated server gets it over SSH
			u.plan.refuse(u.Cluster.CheckAgentURL())
		}
	}
	if len(updates) > 0 {
		u.plan.Updates = append(u.plan.Updates, n.Name+": "+strings.Join(updates, ", "))
	}
	const onlyNew = `%s: node %s gets this only from "controlctl node replace %[2]s"`
	if c.Hook {
		u.plan.Pending = append(u.plan.Pending, fmt.Sprintf(onlyNew, "hooks.beforeJoin", n.Name))
	}
	if key := editsOf(u.prepared.Pending, n.Name)["storage"]; key != "" {
		u.plan.Pending = append(u.plan.Pending, fmt.Sprintf(onlyNew, key, n.Name))
	}
	return nil
}

// planCluster is for what belongs to no single node.
func (u *upgrade) planCluster(ctx context.Context) (err error) {
	if u.addons, err = u.fetchAddons(ctx, u.prepared.Layout); err != nil {
		return err
	}
	differing, surplus, err := u.addons.Outdated(ctx, u.work.ControlPlane.Config)
	if err != nil {
		return err
	}
	u.plan.Updates, u.plan.Pending = slices.Concat(u.plan.Updates, differing), append(u.plan.Pending, surplus...)
	for _, p := range u.prepared.Pending {
		if len(p.Nodes) == 0 && !p.InKubernetes {
			u.plan.Pending = append(u.plan.Pending, p.String())
		}
	}
	outdated, err := u.watchMaintenance(ctx, u.work.ControlPlane, u.staying(), kubeadm.OnlyLook)
	if err != nil {
		return err
	}
	for _, name := range outdated {
		u.plan.Updates = append(u.plan.Updates, name+": the service for scheduled events")
	}
	left, err := u.ceph.HasOurNoOut(ctx)
	if left {
		u.plan.Updates = append(u.plan.Updates, "Ceph: the flag noout, which an earlier run set, is cleared")
	}
	if len(u.plan.Disturbs) == 0 {
		return err
	}
	if problem := u.ceph.Healthy(ctx); problem != nil {
		u.plan.warn("%v; no node is restarted until Ceph is healthy", problem)
	}
	u.plan.Backup = u.Backup.Path
	return err
}

// staying returns the machines that answer, and are neither removed nor made anew.
func (u *upgrade) staying() (machines []kubeadm.Machine) {
	for _, n := range u.work.Nodes {
		if n.Joined() && !slices.Contains(slices.Concat(u.plan.remove, u.plan.replace, u.plan.reimage), n) {
			machines = append(machines, n.Machine)
		}
	}
	return machines
}
