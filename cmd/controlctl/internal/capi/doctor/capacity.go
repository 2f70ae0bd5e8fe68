package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	surgeDeadlock = "surge-deadlock"
	tooFewHosts   = "too-few-hosts"
)

// pool is the hosts that one group selects.
type pool struct {
	*objects.Group
	selected []*objects.Host
	// held counts those that it has or, on its way to its replica count, will take.
	held int
}

func (e *examination) capacity() {
	var pools []*pool
	for _, g := range e.Groups {
		if g.BareMetal() && g.Replicas > 0 {
			pools = append(pools, e.pool(g))
		}
	}
	// Groups with the least choice take their hosts first.
	taken := map[*objects.Host]bool{}
	byChoice := func(a, b *pool) int { return len(a.selected) - len(b.selected) }
	for _, p := range slices.SortedStableFunc(slices.Values(pools), byChoice) {
		p.fill(taken)
	}
	for _, p := range pools {
		spare := slices.ContainsFunc(p.selected, func(h *objects.Host) bool { return p.free(h) && !taken[h] })
		switch waiting := p.waiting(); {
		case p.held < p.Replicas && (len(waiting) > 0 || e.hostsRead(p)):
			e.tooFew(p, waiting)
		case p.MaxSurge > 0 && p.held <= p.Replicas && !spare:
			e.surges(p, waiting)
		case len(waiting) > 0:
			e.waits(p, waiting)
		}
	}
	for _, m := range e.Machines {
		if m.Group != nil || !hostless(m) {
			continue
		}
		if p := e.pool(m.Alone()); len(p.waiting()) > 0 && !slices.ContainsFunc(p.selected, p.inRepair) {
			e.tooFew(p, p.Machines)
		}
	}
}

func (e *examination) pool(g *objects.Group) *pool {
	return &pool{Group: g, selected: slices.DeleteFunc(slices.Clone(e.Hosts), func(h *objects.Host) bool { return !g.Selects(h) })}
}

func (p *pool) free(h *objects.Host) bool { return h.Consumer == "" && p.Rejects(h) == "" }

// inRepair reports whether an unclaimed host is held back by an error, which has a finding and a fix of its own.
func (p *pool) inRepair(h *objects.Host) bool {
	return h.Consumer == "" && p.Rejects(h) == objects.InError
}

// arriving reports whether another group is giving the host up.
func (p *pool) arriving(h *objects.Host) bool {
	m := h.Machine
	return m != nil && m.Group != nil && m.Group != p.Group && !h.Maintenance && (m.Deleting() || !m.Group.Selects(h))
}

// hostsRead is false for a dump that has left the hosts out.
func (e *examination) hostsRead(p *pool) bool {
	return slices.ContainsFunc(e.Hosts, func(h *objects.Host) bool { return h.Namespace == p.Namespace })
}

func (p *pool) fill(taken map[*objects.Host]bool) {
	for _, m := range p.Machines {
		if m.Host != nil || m.BareMetal() && m.Joined() && !m.Deleting() {
			p.held++
		}
	}
	// A dump may lack the Machines, which leaves a claimed host's owner open.
	unowned := func(h *objects.Host) bool { return h.Consumer != "" && (h.Machine == nil || h.Machine.Group == nil) }
	for _, eligible := range []func(*objects.Host) bool{unowned, p.free, p.arriving, p.inRepair} {
		for _, h := range p.selected {
			if p.held < p.Replicas && !taken[h] && eligible(h) {
				taken[h] = true
				p.held++
			}
		}
	}
}

func hostless(m *objects.Machine) bool {
	return m.BareMetal() && m.Host == nil && m.ProviderID == "" && !m.Joined() && !m.Deleting()
}

func reportsNoHost(m *objects.Machine) bool {
	return slices.ContainsFunc(m.Conditions, func(c objects.Condition) bool {
		return c.Reason == "NoAvailableHost" || strings.Contains(strings.ToLower(c.Message), "no available host")
	})
}

// waiting returns the machines that have no host, and for which none is free or about to be.
func (p *pool) waiting() []*objects.Machine {
	waiting := slices.DeleteFunc(slices.Clone(p.Machines), func(m *objects.Machine) bool {
		return !hostless(m) || len(p.selected) == 0 && !reportsNoHost(m) // a dump may just lack the hosts
	})
	for _, h := range p.selected {
		leaving := h.State == "deprovisioning" || h.Machine != nil && h.Machine.Deleting() || p.arriving(h)
		if len(waiting) > 0 && (h.Consumer == "" || leaving) && cmp.Or(p.Rejects(h), objects.Provisioned) == objects.Provisioned {
			waiting = waiting[1:]
		}
	}
	return waiting
}

// shortage says why no host is free.
func (p *pool) shortage() string {
	if len(p.selected) == 0 {
		return "no host matches its hostSelector"
	}
	reasons := map[string]int{}
	for _, h := range p.selected {
		if reason := p.Rejects(h); h.Consumer == "" && reason != "" {
			reasons[reason]++
		}
	}
	s := fmt.Sprintf("no host is free for that (%s for %s",
		text.Count(len(p.selected), "matching host"), text.Count(p.Replicas, "replica"))
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		s += fmt.Sprintf(", %d %s", reasons[reason], reason)
	}
	return s + ")"
}

func (e *examination) surges(p *pool, waiting []*objects.Machine) {
	message := fmt.Sprintf("A rollout adds a machine before it removes one (maxSurge %d), and %s.", p.MaxSurge, p.shortage())
	if len(waiting) > 0 {
		message += fmt.Sprintf(" Machine %s already waits for one.", waiting[0].Name)
	}
	severity := Error
	switch {
	case !p.IsControlPlane() && p.MaxUnavailable > 0 && len(waiting) == 0:
		severity = Warning
		message += " maxUnavailable keeps it moving, but the extra Machine waits with no host, and its startup timeout runs meanwhile."
	case !e.hostsRead(p) && len(waiting) == 0:
		severity = Warning
		message += " No host was read at all; unless one is spare, the rollout waits forever."
	default:
		message += " Cluster API waits forever and reports no error."
	}
	if p.IsControlPlane() && p.Replicas < 3 {
		message += " maxSurge: 0 is not allowed with fewer than 3 replicas, so this control plane needs a spare host."
		advice, fix := e.addHosts(p, 1)
		e.add(surgeDeadlock, severity, p.Object, message+advice, fix)
		return
	}
	rolling := kube.Patch{"maxSurge": 0}
	if !p.IsControlPlane() && p.MaxUnavailable == 0 {
		rolling["maxUnavailable"] = 1
	}
	advice, fix := e.stopSurge(p.Group, kube.Patch{"type": "RollingUpdate", "rollingUpdate": rolling})
	e.add(surgeDeadlock, severity, p.Object,
		message+" With maxSurge: 0 it removes a machine first and reuses the host."+advice,
		and(append([]string{fix}, e.deleteSurplus(p, waiting)...)...))
}

// deleteSurplus removes waiting machines above the replica count. They have no host, so nothing is
// lost, and a control plane does not scale down while one of its machines lacks a node.
func (e *examination) deleteSurplus(p *pool, waiting []*objects.Machine) []string {
	surplus := -p.Replicas
	for _, m := range p.Machines {
		if !m.Deleting() {
			surplus++
		}
	}
	var commands []string
	for _, m := range waiting[:max(0, min(surplus, len(waiting)))] {
		commands = append(commands, e.kubectl("delete", m.Object, "--wait=false"))
	}
	return commands
}

// waits is for a group that has a host for each replica, and yet a machine without one.
func (e *examination) waits(p *pool, waiting []*objects.Machine) {
	deletions := e.deleteSurplus(p, waiting)
	// A surge that is larger than the spare hosts goes on with those that it has. A machine that is
	// no surplus waits for a host in repair.
	if p.MaxSurge > 0 || len(deletions) == 0 {
		return
	}
	message := fmt.Sprintf("Machine %s waits for a host, and %s. ", waiting[0].Name, p.shortage()) +
		"Cluster API waits forever and reports no error. " +
		"It is left over from a surge and has no host, so it is safe to delete."
	e.add(surgeDeadlock, Error, p.Object, message, and(deletions...))
}

func (e *examination) tooFew(p *pool, waiting []*objects.Machine) {
	lacks := max(1, p.Replicas-p.held)
	message := fmt.Sprintf("It lacks %s to reach its replicas, and %s.", text.Count(lacks, "host"), p.shortage())
	if len(waiting) > 0 {
		message += fmt.Sprintf(" Machine %s waits for one.", waiting[0].Name)
	}
	message += " Cluster API waits forever and reports no error, and no rollout strategy changes that."
	unusable := slices.DeleteFunc(slices.Clone(p.selected), func(h *objects.Host) bool {
		return h.Consumer != "" || p.Rejects(h) == ""
	})
	resting := slices.DeleteFunc(slices.Clone(unusable), func(h *objects.Host) bool {
		return p.Rejects(h) != objects.InMaintenance
	})

	advice, fix := e.addHosts(p, lacks)
	switch {
	case len(resting) >= lacks:
		var commands []string
		for _, h := range resting[:lacks] {
			commands = append(commands, e.patch(h.Object, kube.Patch{}.Set(false, "spec", "maintenanceMode")))
		}
		advice, fix = " The fix ends the maintenance, so run it once that work is done.", and(commands...)
	case p.Template != nil && p.Template.Selector.Labels[objects.OwnGroupLabel] != "":
		// A host that is added by hand would have no approval.
		advice = " In the cluster file, list only the servers that the group can use. Run the fix where that file is."
		fix = e.command("", "controlctl", "upgrade")
	default:
		advice = " Lower the replicas, or add hosts." + advice
	}
	e.add(tooFewHosts, Error, p.Object, message+advice, fix).curedByUpgrade(unusable...)
}

func (e *examination) addHosts(p *pool, n int) (advice, fix string) {
	var variables []string
	var hosts []kube.Patch
	for i := range n {
		variables = append(variables, numbered("SERVER_ID", i))
		meta := kube.Patch{"name": "bm-" + ask(variables[i])}
		if p.Template != nil {
			meta["labels"] = p.Template.ExampleLabels()
		}
		hosts = append(hosts, kube.Patch{
			"apiVersion": kube.Host.Group() + "/v1beta1", "kind": kube.Host.Name(),
			"metadata": meta, "spec": kube.Patch{"serverID": ask(variables[i])},
		})
	}
	advice = " Set SERVER_ID to the Robot number of a spare server to add it; CAPH then asks for its rootDeviceHints."
	if n > 1 {
		advice = fmt.Sprintf(" Set %s to the Robot numbers of spare servers to add them; CAPH then asks for their "+
			"rootDeviceHints.",
			strings.Join(variables, ", "))
	}
	list := kube.Patch{"apiVersion": "v1", "kind": "List", "items": hosts}
	return advice, "printf %s " + jsonWord(list) + " | " + e.command(p.Namespace, "kubectl", "create", "-f", "-")
}
