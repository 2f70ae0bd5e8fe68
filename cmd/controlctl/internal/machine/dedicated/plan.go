package dedicated

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

// The kinds of resource. Deleting a node leaves the server in the account.
const (
	NodeKind    = "dedicated-node"
	vSwitchKind = "vswitch"
)

func (s *Site) nodeStep(server int64, action machine.Action) machine.Step {
	return machine.Step{Resource: machine.Resource{Kind: NodeKind, Name: s.name(server), Action: action}}
}

func (s *Site) vSwitchStep(action machine.Action) machine.Step {
	return machine.Step{Resource: machine.Resource{Kind: vSwitchKind, Name: s.Cluster.Name, Action: action}}
}

// Outline implements [machine.Provider].
func (s *Site) Outline(facts placement.Facts) (p *machine.Proposal, err error) {
	if err := s.checkFile(); err != nil {
		return nil, err
	}
	p = &machine.Proposal{}
	if s.Cloud != nil {
		p, err = s.Cloud.Outline(facts)
	} else {
		p.Layout, err = placement.Build(s.Cluster, facts)
	}
	if err != nil {
		return nil, err
	}
	if s.snapshot().ID == "" { // offline, for [Site.Plans]
		cached, _, err := state.Load[roster](s.Fleet.State, RosterFile)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		s.roster = cached
		s.mu.Unlock()
	}
	actions := map[bool]machine.Action{true: machine.Keep, false: machine.Create}
	var nodes machine.Stage
	for _, n := range p.Layout.Nodes {
		if n.Server != 0 {
			nodes = append(nodes, s.nodeStep(n.Server, actions[n.Exists]))
		}
	}
	p.Plan = slices.Concat(machine.Plan{{s.vSwitchStep(actions[len(facts.Existing) > 0])}}, p.Plan, machine.Plan{nodes})
	return p, nil
}

// Plan implements [machine.Provider]. The nodes' steps have no work: [Site.Admit] must come before the plan is
// applied, and then [Site.Align] and [Site.Dial] do theirs.
func (s *Site) Plan(ctx context.Context, run machine.Run) (*machine.Proposal, error) {
	c := s.Cluster
	if err := errors.Join(s.checkFile(), s.checkAccount(ctx)); err != nil {
		return nil, err
	}
	r, err := s.load(ctx, run.ClusterID)
	if err != nil {
		return nil, err
	}
	v, err := s.Fleet.Robot.FindVSwitch(ctx, c.Name, c.Network.VSwitch.VLAN, c.Servers())
	if err != nil {
		return nil, err
	}
	if err := s.checkRoster(r, v); err != nil {
		return nil, err
	}
	if s.proposed, err = s.propose(r, v, run.PublicKey); err != nil {
		return nil, err
	}
	p, err := s.planCloud(ctx, run, &v)
	if err != nil {
		return nil, err
	}
	s.noteCloud(p.Nodes)
	if r.live() {
		p.Risks = append(p.Risks, widenings(r.Firewall, c.Firewall)...)
	}
	p.Pending = append(p.Pending, s.pendingDisks(r)...)
	p.Nodes, p.Found = append(p.Nodes, s.nodes(r)...), p.Found || len(r.Members) > 0
	p.Plan = slices.Concat(machine.Plan{{s.joinVSwitch(&v)}}, p.Plan, machine.Plan{s.nodeSteps(p)})
	return p, nil
}

func (s *Site) planCloud(ctx context.Context, run machine.Run, v *robot.VSwitch) (*machine.Proposal, error) {
	run.Dedicated = machine.Dedicated{DataCenters: map[int64]string{}, VSwitchID: func() int64 { return v.ID }}
	for _, number := range s.Cluster.Servers() {
		server, _ := s.server(number)
		run.Dedicated.DataCenters[number] = server.DataCenter
		if s.proposed.find(number).master() {
			run.Dedicated.Masters = append(run.Dedicated.Masters, s.proposed.find(number).Address)
		}
	}
	if s.Cloud != nil {
		return s.Cloud.Plan(ctx, run)
	}
	layout, err := placement.Build(s.Cluster, placement.Facts{DataCenters: run.Dedicated.DataCenters})
	account := sha256.Sum256([]byte(run.ClusterID + s.Fleet.Robot.Credentials().User))
	return &machine.Proposal{Layout: layout, Project: fmt.Sprintf("robot user %x", account[:6])}, err
}

// nodeSteps also tells the proposal which dedicated servers exist.
func (s *Site) nodeSteps(p *machine.Proposal) machine.Stage {
	var stage machine.Stage
	r := s.proposed
	for _, m := range r.Members {
		i := slices.IndexFunc(p.Layout.Nodes, func(n placement.Node) bool { return n.Server == m.Server })
		if i < 0 {
			p.Layout.Surplus = append(p.Layout.Surplus, placement.Existing{Name: s.name(m.Server), Group: m.Group})
			continue
		}
		action, seen := machine.Keep, s.sight(m.Server).facts
		p.Layout.Nodes[i].Exists = m.installed()
		switch {
		case !m.installed():
			action = machine.Create
		case r.owns(m, seen) && (len(s.outdated(r, m, seen)) > 0 || !s.named(m.Server)):
			action = machine.Update
		}
		if server, _ := s.server(m.Server); server.Cancelled {
			p.Warnings = append(p.Warnings, fmt.Sprintf("server %d has been cancelled, and Hetzner will take it back", m.Server))
		}
		stage = append(stage, s.nodeStep(m.Server, action))
	}
	return stage
}

// joinVSwitch returns the step that makes v and puts the servers on it.
func (s *Site) joinVSwitch(v *robot.VSwitch) machine.Step {
	c, step := s.Cluster, s.vSwitchStep(machine.Update)
	switch {
	case v.ID == 0:
		step.Action = machine.Create
	case !slices.ContainsFunc(c.Servers(), func(number int64) bool { return !v.Ready(number) }):
		return s.vSwitchStep(machine.Keep)
	}
	step.Do = func(ctx context.Context, _ func(string)) (err error) {
		// A server that gave no report may be someone else's, and must stay out of the private network.
		approved := slices.DeleteFunc(c.Servers(), func(number int64) bool {
			m, _ := s.member(number)
			return m.current().ID == ""
		})
		wanted := slices.Compact(slices.Sorted(slices.Values(append(approved, v.Members(c.Servers())...))))
		if *v, err = s.Fleet.Robot.CreateVSwitch(ctx, c.Name, v.VLAN, c.Servers()); err != nil {
			return err
		}
		if err := s.edit(func(r *roster) { r.VSwitch = v.ID }); err != nil {
			return err
		}
		if *v, err = s.Fleet.Robot.EnsureVSwitch(ctx, c.Name, v.VLAN, wanted); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for number, obstacle := range s.tasks {
			if obstacle == nil && !v.Ready(number) {
				s.tasks[number] = fault.Failf("Robot could not add it to %s", v).Hintf("look at the vSwitch in Robot")
			}
		}
		return nil
	}
	return step
}

// propose returns r with the file's servers. A server keeps its address for as long as it is listed.
func (s *Site) propose(before roster, v robot.VSwitch, key string) (roster, error) {
	c, r := s.Cluster, before.clone()
	r.Members = slices.DeleteFunc(r.Members, func(m member) bool {
		unused := m.Next.ID == "" && !slices.Contains(c.Servers(), m.Server)
		return !m.installed() && (unused || r.Subnet != c.Network.VSwitch.Subnet.Prefix)
	})
	r.Subnet, r.UsesCloud, r.VSwitch = c.Network.VSwitch.Subnet.Prefix, s.Cloud != nil, v.ID
	r.Key, r.Firewall = cmp.Or(r.Key, key), c.Firewall
	var refusals []error
	for _, number := range c.Servers() {
		group := diskplan.GroupOf(c, number)
		if err := s.checkServer(before, number, group.IsControlPlane()); err != nil {
			refusals = append(refusals, fmt.Errorf("server %d: %w", number, err))
		}
		if r.find(number) == nil {
			address, found := r.freeAddress(c.Network.VSwitch)
			if !found {
				return r, fault.Refusef("%s: has no address left for server %d", c.Where("network.vswitch.subnet"), number).
					Hintf("first remove the servers that are no longer in the file, with upgrade")
			}
			own := v.Name != robot.VSwitchName(c.Name) && v.Ready(number)
			r.Members = append(r.Members, member{Server: number, Address: address, OwnVLAN: own})
		}
		server, _ := s.server(number)
		m := r.find(number)
		m.Group = group.Name
		m.PublicIP, _ = netip.ParseAddr(server.IP) // Robot's own spelling
	}
	if !r.equal(before) {
		r.Generation++
	}
	if err := errors.Join(refusals...); err != nil {
		return r, fault.Wrap(err).Hintf("no server was changed")
	}
	return r, nil
}

// checkServer refuses to install over what may be a live node.
func (s *Site) checkServer(r roster, number int64, master bool) error {
	m, seen, forced := r.find(number), s.sight(number), slices.Contains(s.ForceRescue, number)
	force := fmt.Sprintf("check the server number; if nobody uses the server, pass --force-rescue %d", number)
	switch {
	case m != nil && m.installed() && forced:
		return fault.Refusef("is an installed node of this cluster, which bootstrap never resets").
			Hintf(`"controlctl node replace %s" installs it again`, s.name(number))
	case m != nil && m.installed() && m.master() != master:
		return fault.Refusef("is in the group %s, and cannot change between master and worker in place", m.Group).
			Hintf("take it out of the file and run upgrade, then add it to its new group")
	case m != nil && (m.installed() || r.owns(*m, seen.facts)):
		return nil
	case s.named(number):
		return fault.Refusef("is called %s in Robot, so it belongs to a cluster of this name "+
			"that this state folder does not know", s.name(number)).
			Hintf("pass that cluster's --state-dir, or one of its keys with --ssh-key; if it no longer exists, rename the server in Robot")
	case forced:
		return nil
	case seen.marker.ID == r.ID:
		return fault.Refusef("was taken out of this cluster while it was down, and still runs its old OS").Hintf("%s", force)
	case seen.marker.ID != "":
		return fault.Refusef("is a node of the cluster %q (id %s)", seen.marker.Cluster, seen.marker.ID).Hintf("%s", force)
	case seen.kubelet:
		return fault.Refusef("runs a kubelet that is not this cluster's").Hintf("%s", force)
	}
	return nil
}

// checkRoster refuses the edits that a live cluster cannot take.
func (s *Site) checkRoster(r roster, v robot.VSwitch) error {
	c := s.Cluster
	switch {
	case !r.live():
		return nil
	case r.Subnet != c.Network.VSwitch.Subnet.Prefix:
		return fault.Refusef("%s: the cluster has %s, and its servers cannot move", c.Where("network.vswitch.subnet"), r.Subnet).
			Hintf("undo the edit")
	case r.UsesCloud && s.Cloud == nil:
		return errCloudDropped(c.Name)
	}
	return checkSameVSwitch(r, v)
}

func errCloudDropped(cluster string) error {
	return fault.Refusef("cluster %s: has a network in Hetzner Cloud, and the file has neither a cloud group nor a load balancer",
		cluster).
		Hintf("put back what was removed; a cloud group may have count: 0")
}

// checkSameVSwitch keeps an old state folder from acting on a later cluster of the same name.
func checkSameVSwitch(r roster, v robot.VSwitch) error {
	if r.VSwitch == 0 || v.ID == 0 || v.ID == r.VSwitch {
		return nil
	}
	return fault.Refusef("cluster %s (id %s): had the vSwitch %d, and its servers now have the vSwitch %d", r.Cluster, r.ID,
		r.VSwitch, v.ID).
		Hintf("if the cluster was destroyed and made again, use the new one's state folder, or an empty one with --ssh-key")
}

// checkFile refuses what only a cluster under Cluster API can have, and flags that name no server of the file.
func (s *Site) checkFile() error {
	c := s.Cluster
	var errs []error
	if c.Kubernetes.FailoverIP.IsValid() && c.Kubernetes.Port != cloudinit.APIPort {
		errs = append(errs, fault.Inputf("%s: a failover IP leads straight to a master, which listens on %d",
			c.Where("kubernetes.port"), cloudinit.APIPort).Hintf("remove the port"))
	}
	errs = append(errs, c.CheckImages())
	for _, number := range slices.Concat(s.ForceRescue, s.Rescan, s.WipeHost) {
		if !slices.Contains(c.Servers(), number) {
			errs = append(errs, fault.Inputf("a flag names server %d, which the cluster file does not have", number))
		}
	}
	return errors.Join(errs...)
}

// checkAccount refuses a server or a failover IP that Robot does not have.
func (s *Site) checkAccount(ctx context.Context) error {
	servers, err := s.Fleet.Robot.Servers(ctx, s.Cluster.Servers()...)
	if err != nil {
		return err
	}
	s.mu.Lock()
	maps.Copy(s.servers, servers)
	s.mu.Unlock()
	if ip := s.Cluster.Kubernetes.FailoverIP; ip.IsValid() {
		_, err = s.Fleet.Robot.FailoverTarget(ctx, ip.String())
	}
	return err
}
