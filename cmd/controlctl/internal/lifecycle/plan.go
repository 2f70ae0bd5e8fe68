package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// Plan is all that a command will do to a running cluster. What it leaves out does not happen.
type Plan struct {
	Cluster string `json:"cluster"`
	// Resources are those that are created or updated, apart from the servers that replace others.
	Resources []machine.Resource    `json:"resources"`
	Disturbs  []machine.Disturbance `json:"disturbs"`
	// Updates restart nothing on a node.
	Updates []string `json:"updates"`
	// Pending says what the file asks for and this command does not do.
	Pending  []string `json:"pending,omitempty"`
	Warnings []string `json:"warnings"`
	// Backup is the file that is written first.
	Backup string `json:"backup,omitempty"`

	remove, replace, reimage []*kubeadm.Seen
	changes                  []*kubeadm.Change
	refusals                 []error
}

func (o *operation) newPlan() *Plan {
	return &Plan{
		Cluster: o.Cluster.Name, Resources: []machine.Resource{}, Disturbs: []machine.Disturbance{},
		Updates: []string{}, Warnings: []string{},
	}
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Resources)+len(p.Disturbs)+len(p.Updates) == 0 }

func (p *Plan) disturb(n *kubeadm.Seen, action machine.Measure, reason string) {
	p.Disturbs = append(p.Disturbs, machine.Disturbance{Node: n.Name, Action: action, Reason: reason})
}

func (p *Plan) refuse(errs ...error) { p.refusals = append(p.refusals, errs...) }

func (p *Plan) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.Warnings, warning) {
		p.Warnings = append(p.Warnings, warning)
	}
}

// agree shows the plan, or every reason against it, and asks. run is false where nothing is to be done now.
func (o *operation) agree(ctx context.Context, p *Plan) (run bool, err error) {
	if err := errors.Join(p.refusals...); err != nil {
		return false, fault.Wrap(err).Hintf("nothing was changed")
	}
	o.warn(p.Warnings)
	if err := o.Show(p); err != nil || o.DryRun {
		return false, err
	}
	if !o.Yes && !p.Empty() {
		if err := o.Console.Confirm(ctx, "Go ahead?"); err != nil {
			return false, err
		}
	}
	return true, o.begin(o.prepared)
}

// gone returns the nodes that have left by the time that the plan's next one is reached.
func (p *Plan) gone() []*kubeadm.Seen {
	return slices.Concat(p.remove, slices.DeleteFunc(slices.Clone(p.replace), func(n *kubeadm.Seen) bool { return !n.Dead() }))
}

func (o *operation) checkDrain(p *Plan, n *kubeadm.Seen) {
	if !o.DeleteUnmanaged {
		p.refuse(o.work.CheckDrain(n))
	}
}

// checkOutage is for a node that goes down and comes back.
func (o *operation) checkOutage(p *Plan, n *kubeadm.Seen) {
	if n.Role != placement.Master {
		return
	}
	p.refuse(o.work.CheckOutage(n, p.gone()))
	if o.work.StopsAPI() {
		p.warn("with fewer than three masters, the API stops while one restarts; pods keep running")
	}
}

// checkDeparture is for a node whose disks leave the cluster.
func (o *operation) checkDeparture(ctx context.Context, p *Plan, n *kubeadm.Seen, replaced bool) {
	p.refuse(o.work.CheckRemoval(n, p.gone(), replaced), o.ceph.CheckRemoval(ctx, n.Name), o.discard(ctx, n.Name, true))
	o.checkDrain(p, n)
	if n.Server != 0 && len(n.Volumes) > 0 {
		p.warn("node %s leaves with the only copy of these volumes on its disks, which no pod can use then: %s",
			n.Name, strings.Join(n.Volumes, ", "))
	}
	if osds := o.ceph.IDs("osd", n.Name); len(osds) > 0 {
		p.warn("Ceph loses the OSDs %s with node %s, and copies their data to other hosts", strings.Join(osds, ", "), n.Name)
	}
}

func (o *operation) planRemove(ctx context.Context, p *Plan, n *kubeadm.Seen, reason string) {
	o.checkDeparture(ctx, p, n, false)
	if n.Server != 0 {
		reason += "; its disks stay as they are"
	}
	p.remove = append(p.remove, n)
	p.disturb(n, machine.Retire, reason)
}

// oldFirst is true where the new server could not join beside the old one: etcd takes no member while it lacks one,
// and a given address has one holder.
func (o *operation) oldFirst(n *kubeadm.Seen) bool {
	g, _ := o.Cluster.Group(n.Group)
	return n.Dead() || len(g.Addresses) > 0
}

func (o *operation) planReplace(ctx context.Context, p *Plan, n *kubeadm.Seen, reason string) error {
	if n.Server != 0 {
		o.planReimage(ctx, p, n, reason)
		return nil
	}
	if g, _ := o.Cluster.Group(n.Group); len(g.DataDisks) > 0 && o.oldFirst(n) { // else the provider's plan below says it
		p.refuse(o.Cluster.CheckAgentURL())
	}
	o.checkDeparture(ctx, p, n, !o.oldFirst(n))
	if o.oldFirst(n) {
		reason += "; it is deleted first"
	} else {
		p.refuse(o.work.CheckOutage(n, p.gone()))
	}
	first := !slices.ContainsFunc(p.replace, func(other *kubeadm.Seen) bool { return other.Group == n.Group })
	p.replace = append(p.replace, n)
	p.disturb(n, machine.Replace, reason)
	if !first || o.oldFirst(n) {
		return nil
	}
	// Whether the provider has such a server shows only in a plan that creates one.
	defer func(before []string) { o.leaving = before }(o.leaving)
	o.leaving = append(slices.Clone(o.leaving), n.Name)
	_, err := o.prepare(ctx, "")
	return err
}

func (o *operation) planReimage(ctx context.Context, p *Plan, n *kubeadm.Seen, reason string) {
	keeps, err := o.Site.CheckReimage(ctx, o.node(n.Name))
	// Its etcd member and its Node are made anew.
	p.refuse(err, o.work.CheckRemoval(n, p.gone(), false), o.ceph.CheckRemoval(ctx, n.Name))
	o.checkDrain(p, n)
	if len(n.Volumes) > 0 {
		p.warn("these volumes are on node %s alone; they are unavailable during the re-image, "+
			"and lost unless they are on a partition that it keeps: %s",
			n.Name, strings.Join(n.Volumes, ", "))
	}
	p.reimage = append(p.reimage, n)
	p.disturb(n, machine.Reimage, reason+"; it keeps "+keeps)
}

// forgetNode keeps the commands that work offline from showing a machine that is gone.
func (c *Cloud) forgetNode(name string) error {
	facts, found, err := state.Load[placement.Facts](c.State, placement.FactsFile)
	if !found {
		return err
	}
	facts.Existing = slices.DeleteFunc(facts.Existing, func(e placement.Existing) bool { return e.Name == name })
	return state.Save(c.State, placement.FactsFile, facts)
}
