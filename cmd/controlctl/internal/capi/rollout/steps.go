package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/text"
)

// stepper puts the changes to a cluster in order.
type stepper struct {
	*objects.Comparison
	steps []*Step
	// replicas is each deployment's count after the steps so far, by its name.
	replicas map[string]int
	// rolled has the groups whose outdated machines are in a step.
	rolled map[*objects.Change]bool
}

// buildSteps adds before it removes. First comes what is under way, then the control plane, the deployments that
// roll or grow, the hosts that move, the groups that shrink, and the groups that are removed.
func buildSteps(comparison *objects.Comparison) []*Step {
	b := &stepper{
		Comparison: comparison, steps: []*Step{}, replicas: map[string]int{}, rolled: map[*objects.Change]bool{},
	}
	for _, change := range b.Changes {
		b.replicas[change.Live.Name] = change.Live.Replicas
		b.follow(change)
	}
	b.awaitDraining()
	masters, deployments := b.Of(b.Next.Groups[0]), b.Next.Groups[1:]
	mastersWait := masters != nil && masters.Shrinks() && len(masters.Reasons) == 0
	if masters != nil && !mastersWait {
		b.changeMasters(masters)
	}
	for _, next := range deployments {
		b.prepare(next)
	}
	for _, m := range leavingWorkers(comparison) {
		b.move(m)
	}
	for _, next := range deployments {
		if change := b.Of(next); change != nil {
			b.change(change, next.Replicas)
		}
	}
	for _, change := range b.Changes {
		if change.Removed() {
			b.remove(change)
		}
	}
	if mastersWait {
		b.changeMasters(masters)
	}
	// Where nothing goes, what is added need not wait for its turn.
	harmless := func(s *Step) bool { return s.onlyAdds || s.Underway && len(s.Machines) == 0 }
	if !slices.ContainsFunc(b.steps, func(s *Step) bool { return !harmless(s) }) {
		b.steps = slices.DeleteFunc(b.steps, func(s *Step) bool { return s.onlyAdds })
	}
	b.dropPlacementGroups()
	return b.steps
}

// follow adds a step for what Cluster API is doing already, unless the plan may be what gets it unstuck.
func (b *stepper) follow(change *objects.Change) {
	g := change.Live
	needsPlan := func(m *objects.Machine) bool { return g.IsControlPlane() || !m.Healthy() }
	if change.Next == nil || len(change.Reasons) > 0 || change.Shrinks() && len(change.Leaving) == 0 ||
		slices.ContainsFunc(change.Leaving, needsPlan) {
		return
	}
	s := newStep(g, "already under way")
	s.Underway, b.rolled[change] = true, true
	s.replace(change.Replaced...)
	excess := len(g.Remaining()) - len(change.Replaced) - g.Replicas
	for _, m := range g.Remaining() {
		if excess > 0 && m.Marked() && !s.replaces(m) && !slices.Contains(change.Leaving, m) {
			s.retire(m)
			excess--
		}
	}
	busy := slices.ContainsFunc(g.Machines, func(m *objects.Machine) bool { return !m.Joined() || m.Deleting() })
	if busy || len(s.Machines) > 0 || len(g.Machines) != g.Replicas {
		b.steps = append(b.steps, s)
	}
}

// awaitDraining keeps a second host from going while one that an earlier run took is still being drained.
func (b *stepper) awaitDraining() {
	s := &Step{Name: "drain", Underway: true, Machines: []Replacement{}}
	for _, change := range b.Changes {
		for _, m := range change.Live.Machines {
			if m.Deleting() && m.Host != nil && !b.rolled[change] {
				s.draining = append(s.draining, m)
				s.Reasons = append(s.Reasons, fmt.Sprintf("server %d is still leaving %s", m.Host.ServerID, m.Group.Name))
			}
		}
	}
	if len(s.draining) > 0 {
		b.steps = append(b.steps, s)
	}
}

// rolls reports whether the group has a rollout that no step has yet.
func (b *stepper) rolls(change *objects.Change) bool {
	return !b.rolled[change] && len(change.Reasons)+len(change.Replaced) > 0
}

// prepare brings a deployment to its new templates, and to all the machines that it can have before any goes.
func (b *stepper) prepare(next *objects.Group) {
	change := b.Of(next)
	replicas := next.Replicas - len(arrivals(b.Comparison, next))
	switch {
	case change == nil && replicas > 0:
		s := newStep(next, "a new deployment of "+text.Count(replicas, "machine"))
		s.onlyAdds, s.adding = true, installTime(next.BareMetal())
		s.objects = []kube.Object{withReplicas(next, replicas)}
		b.steps, b.replicas[next.Name] = append(b.steps, s), replicas
	case change == nil:
	case len(change.Leaving) == 0 && change.Shrinks():
	case len(change.Leaving) > 0 && b.rolls(change): // a rollout now would re-image the leaving hosts in vain
	default:
		b.change(change, max(replicas+len(change.Leaving), change.Live.Replicas))
	}
}

// change adds the step that gives a group its new templates and a count, and returns it. There is none where
// the group has both already.
func (b *stepper) change(change *objects.Change, replicas int) *Step {
	g, from, rolls := change.Live, b.replicas[change.Live.Name], b.rolls(change)
	if !rolls && replicas == from {
		return nil
	}
	s := newStep(g)
	s.objects = []kube.Object{withReplicas(change.Next, replicas)}
	if replicas < from {
		s.retire(change.Surplus...)
		s.mark, s.limit = slices.Clone(change.Surplus), &limit{group: g.Object, room: replicas}
	}
	if rolls {
		s.replace(change.Replaced...)
		s.Reasons = slices.Clone(change.Reasons)
	}
	if rolls && len(change.Reasons) > 0 {
		s.limit = &limit{group: g.Object, known: slices.DeleteFunc(g.Remaining(), s.replaces)}
	} else if rolls {
		s.Reasons = []string{"already under way"}
	}
	if replicas != from {
		s.Reasons = append(s.Reasons, fmt.Sprintf("count %d to %d", from, replicas))
	}
	if replicas > from {
		s.onlyAdds, s.adding = !rolls, installTime(g.BareMetal())
	}
	b.steps, b.replicas[g.Name], b.rolled[change] = append(b.steps, s), replicas, true
	return s
}

// changeMasters is one step, because a control plane cannot stop at an even count.
func (b *stepper) changeMasters(change *objects.Change) {
	g, replicas := change.Live, change.Next.Replicas
	s := b.change(change, replicas)
	if s == nil && len(change.Leaving) == 0 {
		return
	}
	if s == nil {
		s = newStep(g)
		s.objects = []kube.Object{change.Next.Object}
		b.steps = append(b.steps, s)
	}
	s.regions, s.rolloutAfter = b.Regions(), change.RolloutAfter
	if len(change.Leaving) == 0 {
		return
	}
	// Cluster API takes the marked masters first.
	others := s.Machines
	s.Machines, s.onlyAdds = []Replacement{}, false
	for _, m := range change.Leaving {
		b.takeOut(s, m)
	}
	s.Machines = append(s.Machines, others...)
	s.replacesMaster = replacesMaster(change)
	if s.limit == nil {
		s.limit = &limit{group: g.Object, room: replicas}
	}
	switch leaving := change.Leaving[0]; {
	case !s.replacesMaster || len(change.Reasons) > 0:
	case replicas == 1: // its successor must have joined etcd before it goes, which only a rollout sees to
		s.rolloutAfter, s.limit.room = leaving.Created.Add(time.Second), 0
	default:
		s.remove, s.limit.room = []kube.Object{leaving.Object}, replicas-1
	}
}

// replacesMaster reports whether the masters that stay are too few, so that another server must join them.
func replacesMaster(change *objects.Change) bool {
	return len(change.Leaving) > 0 && len(change.Live.Remaining())-len(change.Leaving) < change.Next.Replicas
}

// takeOut has the step take a machine's host out of its group. The host's labels change no earlier, or another
// group could claim it after a remediation.
func (b *stepper) takeOut(s *Step, m *objects.Machine) {
	to := "no group"
	if next := b.Destination(m); next != nil {
		host := b.Next.Host(m.Host.ServerID)
		to, s.objects = host.Labels[objects.OwnGroupLabel], append([]kube.Object{host.Object}, s.objects...)
		s.replace(m)
	} else {
		s.unlabel = append(s.unlabel, m.Host)
		s.retire(m)
	}
	s.Reasons = append(s.Reasons, fmt.Sprintf("server %d from %s to %s", m.Host.ServerID, m.Group.Name, to))
	s.leaving, s.mark = append(s.leaving, m), append(s.mark, m)
}

// move is one worker's host leaving its group. The step ends when it is a healthy node of the next, if it has one.
func (b *stepper) move(m *objects.Machine) {
	from, change := m.Group, b.Of(m.Group)
	s := newStep(from)
	s.Name = "move"
	b.replicas[from.Name] = max(b.replicas[from.Name]-1, 0)
	replicas := b.replicas[from.Name]
	if change.Next == nil || b.rolls(change) {
		s.lower = &lowering{from.Object, replicas}
	} else {
		s.objects = []kube.Object{withReplicas(change.Next, replicas)}
	}
	b.takeOut(s, m)
	// A mark counts only within one MachineSet, and a group in a rollout has several.
	s.limit, s.remove = &limit{group: from.Object, room: replicas}, []kube.Object{m.Object}
	if to := b.Destination(m); to != nil {
		b.replicas[to.Name]++
		s.groups, s.objects = append(s.groups, to.Object), append(s.objects, withReplicas(to, b.replicas[to.Name]))
	}
	b.steps = append(b.steps, s)
}

func (b *stepper) remove(change *objects.Change) {
	g := change.Live
	s := newStep(g, "no longer in the file")
	s.retire(change.Surplus...)
	s.limit, s.remove = &limit{group: g.Object}, b.Belongings(g)
	for _, o := range s.remove {
		s.deletes = append(s.deletes, o.String())
	}
	b.steps = append(b.steps, s)
}

func (b *stepper) dropPlacementGroups() {
	if len(b.Dropped) == 0 {
		return
	}
	s := &Step{
		Name: "placement groups", Reasons: []string{"no machine is left in " + strings.Join(b.Dropped, " and ")},
		Machines: []Replacement{},
		objects:  slices.DeleteFunc(b.Manifests(), func(o kube.Object) bool { return o.Kind() != kube.HetznerCluster }),
	}
	for _, name := range b.Dropped {
		s.deletes = append(s.deletes, "placement group "+name)
	}
	b.steps = append(b.steps, s)
}

// leavingWorkers has the unhealthy first, since they are away already.
func leavingWorkers(comparison *objects.Comparison) []*objects.Machine {
	var healthy, others []*objects.Machine
	for _, change := range comparison.Changes {
		for _, m := range change.Leaving {
			switch {
			case change.Live.IsControlPlane():
			case m.Healthy():
				healthy = append(healthy, m)
			default:
				others = append(others, m)
			}
		}
	}
	return append(others, healthy...)
}

// arrivals returns the workers whose hosts move to a group of the manifests.
func arrivals(comparison *objects.Comparison, next *objects.Group) []*objects.Machine {
	return slices.DeleteFunc(leavingWorkers(comparison), func(m *objects.Machine) bool {
		return comparison.Destination(m) != next
	})
}

func withReplicas(g *objects.Group, replicas int) kube.Object {
	return g.With(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: strconv.Itoa(replicas)}, "spec", "replicas")
}
