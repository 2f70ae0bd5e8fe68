package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/planner"
)

// Plan is what an upgrade will do.
type Plan struct {
	Cluster string `json:"cluster"`
	// Updates are the objects that change without replacing a machine.
	Updates []string `json:"updates"`
	// Steps run one after another.
	Steps []*Step `json:"steps"`
	// Disturbs lists the machines of all the steps.
	Disturbs []machine.Disturbance `json:"disturbs"`
	Minutes  Span                  `json:"minutes"`
	// EtcdWindows are the times in which etcd has no fault tolerance.
	EtcdWindows []Window `json:"etcdWindows"`
	Warnings    []string `json:"warnings"`

	updates []kube.Object
	// retired are the hosts that the file no longer lists.
	retired []*objects.Host
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Updates)+len(p.Steps) == 0 }

// Step is the rollout of one group, or a host's move between groups.
type Step struct {
	Name    string   `json:"name"`
	Reasons []string `json:"reasons"`
	// Underway is set where an earlier run has started it.
	Underway bool `json:"underway"`
	// Ordered is set where Cluster API takes the machines in the order given.
	Ordered  bool          `json:"ordered"`
	Machines []Replacement `json:"machines"`

	// groups are those that must settle, and objects what is applied to start the step.
	groups, objects []kube.Object
	leaving         []*objects.Machine
}

// Replacement is one machine that goes.
type Replacement struct {
	Machine string `json:"machine"`
	// Server is 0 for a cloud machine.
	Server int64 `json:"server,omitempty"`
	// Data says what becomes of the host's partitions.
	Data string `json:"data,omitempty"`
	// Minutes is when it is back, counted from the start.
	Minutes Span `json:"minutes"`

	machine *objects.Machine
}

// Span is an estimate in minutes.
type Span struct {
	Least int `json:"least"`
	Most  int `json:"most"`
}

// Window is the time for which one master is away.
type Window struct {
	Server  int64 `json:"server"`
	Members int   `json:"members"`
	From    Span  `json:"fromMinute"`
	Until   Span  `json:"untilMinute"`
}

// PlanOptions is what a plan needs besides the cluster.
type PlanOptions struct {
	Layout *placement.Layout
	Agent  cloudinit.Agent
	// Config is repeated in doctor's fixes.
	Config kube.Config
	// Reports is a folder of reports that stand in for new ones, or "".
	Reports string
}

// Plan works out the rollout that brings the cluster to its file, or every reason why none is safe.
// It changes nothing in the cluster.
func (c *Cluster) Plan(ctx context.Context, options PlanOptions, observer Observer) (*Plan, error) {
	if err := c.checkLive(ctx, options.Config); err != nil {
		return nil, err
	}
	sources, scans, err := c.gather(ctx, options.Reports, observer)
	if err != nil {
		return nil, err
	}
	// Which hosts are re-imaged shows only in the manifests, so at first all count as staying.
	rendered, err := manifests.Approved(c.file, diskplan.Build(c.file, sources), options.Layout, options.Agent)
	if err != nil {
		return nil, err
	}
	wanted, err := kube.Parse("the manifests", rendered)
	if err != nil {
		return nil, err
	}
	changes, err := objects.Changes(ctx, c.client, c.live, wanted)
	if err != nil {
		return nil, err
	}
	differing, err := c.client.Differing(ctx, c.own.Namespace, wanted)
	if err != nil {
		return nil, err
	}
	p := &Plan{Cluster: c.file.Name, Updates: []string{}, Steps: c.steps(changes, differing), EtcdWindows: []Window{}, retired: c.retired()}
	review, err := c.checkDisks(sources, scans, p.reimaged())
	if err := errors.Join(c.checkMoves(changes), err); err != nil {
		return nil, err
	}
	p.addUpdates(differing)
	p.schedule(review)
	p.listDisturbed()
	p.Warnings = slices.Concat(c.warnings(p), review.Warnings(), manifests.Warnings(c.file, review))
	return p, nil
}

// gather takes a new report of each installed host that the folder has none for. A host that gives
// none keeps its last, which is good enough unless it is to be re-imaged.
func (c *Cluster) gather(ctx context.Context, folder string, observer Observer) (map[int64]diskplan.Source, map[int64]scan, error) {
	hosts := slices.DeleteFunc(c.installed(), func(h *objects.Host) bool {
		_, found, err := diskplan.Folders{Given: folder}.Find(h.ServerID)
		return found || err != nil // Gather says what is wrong with it
	})
	scans, err := c.scanAll(ctx, hosts, observer)
	if err != nil {
		return nil, nil, err
	}
	approved, err := objects.Approved(ctx, c.client, c.file)
	if err != nil {
		return nil, nil, err
	}
	sources, err := objects.Gather(c.file, c.live, diskplan.Folders{Given: folder, Saved: c.fleet.State.Path(dedicated.ReportsFolder)})
	for server, source := range sources {
		if s, asked := scans[server]; asked && s.err == nil {
			source.Earlier = false
		} else if source.Claimed {
			source.Approved = approved[server]
		}
		source.StaysInstalled = true
		sources[server] = source
	}
	return sources, scans, err
}

// steps puts what is under way first, then moves, then the control plane, then each deployment.
func (c *Cluster) steps(changes []objects.Change, differing []kube.Object) []*Step {
	var steps []*Step
	underway, move := []*Step{}, &Step{Name: "move"}
	for _, change := range changes {
		for _, h := range change.Leaving {
			to := cmp.Or(diskplan.GroupOf(c.file, h.ServerID).Name, "no group")
			move.Reasons = append(move.Reasons, fmt.Sprintf("server %d from %s to %s", h.ServerID, change.Live.Name, to))
			move.leaving = append(move.leaving, h.Machine)
			move.add(h.Machine)
		}
	}
	for _, g := range c.own.Groups {
		s := &Step{Name: g.Name, Ordered: g.IsControlPlane(), groups: []kube.Object{g.Object}}
		s.objects = slices.DeleteFunc(slices.Clone(differing), func(o kube.Object) bool { return c.live.Group(o) != g })
		if i := slices.IndexFunc(changes, func(change objects.Change) bool { return change.Live == g }); i >= 0 {
			s.Reasons = changes[i].Reasons
		}
		for _, m := range oldestFirst(g.Machines) {
			if (len(s.Reasons) > 0 || m.Outdated()) && !m.Deleting() && !slices.Contains(move.leaving, m) {
				s.add(m)
			}
		}
		switch {
		case c.takesPart(g, move.leaving):
			// Its new replica count cannot be applied apart from its new templates.
			move.Reasons, move.Machines = append(move.Reasons, s.Reasons...), append(move.Machines, s.Machines...)
			move.groups, move.objects = append(move.groups, s.groups...), append(move.objects, s.objects...)
		case len(s.Reasons) > 0:
			steps = append(steps, s)
		case len(s.Machines) > 0 || slices.ContainsFunc(g.Machines, func(m *objects.Machine) bool { return !m.Joined() || m.Deleting() }):
			s.Underway, s.Reasons, s.objects = true, []string{"already under way"}, nil
			underway = append(underway, s)
		}
	}
	if len(move.leaving) > 0 {
		steps = append([]*Step{move}, steps...)
	}
	return append(underway, steps...)
}

// takesPart reports whether the group loses or gains the host of a leaving machine.
func (c *Cluster) takesPart(g *objects.Group, leaving []*objects.Machine) bool {
	return slices.ContainsFunc(leaving, func(m *objects.Machine) bool {
		to := diskplan.GroupOf(c.file, m.Host.ServerID).Name
		return m.Group == g || to != "" && g.Template != nil && g.Template.Selector.Labels[objects.OwnGroupLabel] == to
	})
}

func (s *Step) add(m *objects.Machine) {
	r := Replacement{Machine: m.Name, machine: m}
	if m.Host != nil {
		r.Server = m.Host.ServerID
	}
	s.Machines = append(s.Machines, r)
}

func oldestFirst(machines []*objects.Machine) []*objects.Machine {
	return slices.SortedStableFunc(slices.Values(machines), func(a, b *objects.Machine) int { return a.Created.Compare(b.Created) })
}

// retired returns the hosts that a group of the file could still claim, though the file has dropped them.
func (c *Cluster) retired() []*objects.Host {
	return slices.DeleteFunc(slices.Clone(c.live.Hosts), func(h *objects.Host) bool {
		_, groupStays := c.file.Group(h.Labels[objects.OwnGroupLabel])
		return h.Labels[objects.OwnClusterLabel] != c.file.Name || !groupStays || diskplan.GroupOf(c.file, h.ServerID).Name != ""
	})
}

func (p *Plan) reimaged() []int64 {
	var servers []int64
	for _, s := range p.Steps {
		for _, r := range s.Machines {
			if r.Server != 0 {
				servers = append(servers, r.Server)
			}
		}
	}
	return servers
}

// addUpdates takes what no step holds back.
func (p *Plan) addUpdates(differing []kube.Object) {
	for _, o := range differing {
		held := func(s *Step) bool {
			return slices.ContainsFunc(s.objects, func(h kube.Object) bool { return h.Node == o.Node })
		}
		if !slices.ContainsFunc(p.Steps, held) {
			p.updates, p.Updates = append(p.updates, o), append(p.Updates, o.String())
		}
	}
	for _, h := range p.retired {
		p.Updates = append(p.Updates, h.String())
	}
}

func (p *Plan) schedule(review *diskplan.Review) {
	data := map[int64]string{}
	for _, h := range review.Hosts() {
		data[h.Server] = describeData(h.Plan)
	}
	for _, s := range p.Steps {
		if s.Machines == nil {
			s.Machines = []Replacement{}
		}
		for i := range s.Machines {
			r, from := &s.Machines[i], p.Minutes
			takes := Span{5, 10}
			if r.machine.BareMetal() {
				takes, r.Data = Span{20, 40}, cmp.Or(data[r.Server], "stays on its disks")
			}
			p.Minutes = Span{from.Least + takes.Least, from.Most + takes.Most}
			r.Minutes = p.Minutes
			// etcd bears a loss from three members up. A master that is deleted first leaves one fewer.
			if g := r.machine.Group; g.IsControlPlane() && g.BareMetal() {
				if members := g.Replicas - 1 + g.MaxSurge; members < 3 {
					p.EtcdWindows = append(p.EtcdWindows, Window{Server: r.Server, Members: members, From: from, Until: p.Minutes})
				}
			}
		}
	}
}

func (p *Plan) listDisturbed() {
	p.Disturbs = []machine.Disturbance{}
	for _, s := range p.Steps {
		for _, r := range s.Machines {
			action := machine.Replace
			if slices.Contains(p.retired, r.machine.Host) {
				action = machine.Retire
			} else if r.machine.BareMetal() {
				action = machine.Reimage
			}
			p.Disturbs = append(p.Disturbs, machine.Disturbance{
				Node: cmp.Or(r.machine.Node, r.Machine), Action: action, Reason: strings.Join(s.Reasons, ", "),
			})
		}
	}
}

func describeData(plan planner.Plan) string {
	var kept, created []string
	for _, d := range plan.Disks {
		for _, part := range d.Partitions {
			if part.Action == planner.Create {
				created = append(created, planner.RoleName(part.Role))
			} else {
				kept = append(kept, planner.RoleName(part.Role))
			}
		}
	}
	var parts []string
	for i, roles := range [][]string{kept, created} {
		if slices.Sort(roles); len(roles) > 0 {
			parts = append(parts, []string{"keeps ", "creates "}[i]+strings.Join(slices.Compact(roles), " and "))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "has none")
}

func (c *Cluster) warnings(p *Plan) []string {
	warnings := []string{}
	for _, s := range p.Steps {
		for _, r := range s.Machines {
			if m := r.machine; m.Group.IsControlPlane() && !m.Healthy() {
				warnings = append(warnings, fmt.Sprintf("the master %s is not healthy, and Cluster API replaces no other until it is", m.Name))
			}
		}
		for _, o := range s.groups {
			if g := c.live.Group(o); g.Paused || g.OnDelete {
				warnings = append(warnings, fmt.Sprintf("%s is paused or rolls only on delete, so its step waits for you", g))
			}
		}
	}
	for _, h := range p.retired {
		warnings = append(warnings, fmt.Sprintf("server %d is no longer in the file: it leaves the cluster, and its disks and %s stay", h.ServerID, h))
	}
	return warnings
}
