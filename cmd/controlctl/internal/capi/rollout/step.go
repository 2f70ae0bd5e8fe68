package rollout

import (
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// Step is a change to one group, or a host's move between groups.
type Step struct {
	Name    string   `json:"name"`
	Reasons []string `json:"reasons"`
	// Underway is set where an earlier run has started it.
	Underway bool `json:"underway"`
	// Ordered is set where Cluster API takes the machines in the order given.
	Ordered  bool          `json:"ordered"`
	Machines []Replacement `json:"machines"`

	// groups are those that must settle, or be gone.
	groups []kube.Object
	// draining are the machines that are being deleted already, and must be gone.
	draining []*objects.Machine
	// limit is checked before the step starts.
	limit *limit
	// regions are those that Cluster API must know of before the step starts.
	regions []string
	// leaving are the machines whose hosts leave their group.
	leaving []*objects.Machine
	// replacesMaster is set where another server takes the place of a leaving master.
	replacesMaster bool
	// onlyAdds is set where the step raises a count and does nothing else, which takes the time adding.
	onlyAdds bool
	adding   Span
	// deletes names what goes besides machines.
	deletes []string

	// The rest is what starts the step, in this order.
	unlabel []*objects.Host
	mark    []*objects.Machine
	// lower is set for a group whose count falls while its other changes wait.
	lower        *lowering
	objects      []kube.Object
	rolloutAfter time.Time
	remove       []kube.Object
}

// limit keeps a step from taking a machine that the plan does not name.
type limit struct {
	group kube.Object
	// known are the machines that the plan found to stay, and room is how many others would.
	known []*objects.Machine
	room  int
}

type lowering struct {
	group    kube.Object
	replicas int
}

// Replacement is one machine that goes.
type Replacement struct {
	Machine string `json:"machine"`
	// Server is 0 for a cloud machine.
	Server int64           `json:"server,omitempty"`
	Action machine.Measure `json:"action"`
	// Data says what becomes of the host's partitions.
	Data string `json:"data,omitempty"`
	// Minutes is when it is back, or gone, counted from the start.
	Minutes Span `json:"minutes"`

	machine *objects.Machine
}

func newStep(g *objects.Group, reasons ...string) *Step {
	return &Step{
		Name: g.Name, Reasons: slices.Clone(reasons), Ordered: g.IsControlPlane(), Machines: []Replacement{},
		groups: []kube.Object{g.Object},
	}
}

// Waits reports whether Cluster API has work to do once the step has started.
func (s *Step) Waits() bool { return len(s.groups)+len(s.draining) > 0 }

// installsMaster reports whether the step needs a server for a new master.
func (s *Step) installsMaster() bool {
	return s.replacesMaster || slices.ContainsFunc(s.Machines, func(r Replacement) bool {
		return r.machine.Group.IsControlPlane() && r.Action != machine.Retire
	})
}

// replace lists machines that get a successor.
func (s *Step) replace(machines ...*objects.Machine) {
	for _, m := range machines {
		if m.BareMetal() {
			s.list(m, machine.Reimage)
		} else {
			s.list(m, machine.Replace)
		}
	}
}

// retire lists machines that get none.
func (s *Step) retire(machines ...*objects.Machine) {
	for _, m := range machines {
		s.list(m, machine.Retire)
	}
}

func (s *Step) list(m *objects.Machine, action machine.Measure) {
	r := Replacement{Machine: m.Name, Action: action, machine: m}
	if m.Host != nil {
		r.Server = m.Host.ServerID
	}
	s.Machines = append(s.Machines, r)
}

func (s *Step) replaces(m *objects.Machine) bool {
	return slices.ContainsFunc(s.Machines, func(r Replacement) bool { return r.Machine == m.Name })
}
