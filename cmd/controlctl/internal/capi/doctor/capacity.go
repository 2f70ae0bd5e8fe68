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

const surgeDeadlock = "surge-deadlock"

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
	for _, p := range slices.SortedStableFunc(slices.Values(pools), func(a, b *pool) int { return len(a.selected) - len(b.selected) }) {
		p.fill(taken)
	}
	for _, p := range pools {
		spare := slices.ContainsFunc(p.selected, func(h *objects.Host) bool { return p.free(h) && !taken[h] })
		switch waiting := p.waiting(); {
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
		if p := e.pool(m.Alone()); len(p.waiting()) > 0 {
			e.waits(p, p.Machines)
		}
	}
}

func (e *examination) pool(g *objects.Group) *pool {
	return &pool{Group: g, selected: slices.DeleteFunc(slices.Clone(e.Hosts), func(h *objects.Host) bool { return !g.Selects(h) })}
}

func (p *pool) free(h *objects.Host) bool { return h.Consumer == "" && p.Rejects(h) == "" }

func (p *pool) fill(taken map[*objects.Host]bool) {
	for _, m := range p.Machines {
		if m.Host != nil {
			p.held++
		}
	}
	// A dump may lack the Machines, which leaves a claimed host's owner open.
	unowned := func(h *objects.Host) bool { return h.Consumer != "" && (h.Machine == nil || h.Machine.Group == nil) }
	for _, eligible := range []func(*objects.Host) bool{unowned, p.free} {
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

func toldNoHost(m *objects.Machine) bool {
	return slices.ContainsFunc(m.Conditions, func(c objects.Condition) bool {
		return c.Reason == "NoAvailableHost" || strings.Contains(strings.ToLower(c.Message), "no available host")
	})
}

// waiting returns the machines that have no host, and for which none is free or about to be.
func (p *pool) waiting() []*objects.Machine {
	waiting := slices.DeleteFunc(slices.Clone(p.Machines), func(m *objects.Machine) bool {
		return !hostless(m) || len(p.selected) == 0 && !toldNoHost(m) // a dump may just lack the hosts
	})
	for _, h := range p.selected {
		leaving := h.State == "deprovisioning" || h.Machine != nil && h.Machine.Deleting()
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
	s := fmt.Sprintf("no host is free for that (%s for %s", text.Count(len(p.selected), "matching host"), text.Count(p.Replicas, "replica"))
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		s += fmt.Sprintf(", %d %s", reasons[reason], reason)
	}
	return s + ")"
}

const addHostAdvice = "Set SERVER_ID to the Robot number of a spare server to add it; CAPH then asks for its rootDeviceHints."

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
	case !slices.ContainsFunc(e.Hosts, func(h *objects.Host) bool { return h.Namespace == p.Namespace }) && len(waiting) == 0:
		severity = Warning
		message += " No host was read at all; unless one is spare, the rollout waits without end."
	default:
		message += " Cluster API waits without end and reports no error."
	}
	if p.IsControlPlane() && p.Replicas < 3 {
		message += " maxSurge: 0 is not allowed with fewer than 3 replicas, so this control plane needs a spare host. " + addHostAdvice
		e.add(surgeDeadlock, severity, p.Object, message, e.addHost(p))
		return
	}
	rolling := kube.Patch{"maxSurge": 0}
	if !p.IsControlPlane() && p.MaxUnavailable == 0 {
		rolling["maxUnavailable"] = 1
	}
	fix := e.patch(p.Object, kube.Patch{}.Set(kube.Patch{"type": "RollingUpdate", "rollingUpdate": rolling}, p.StrategyPath()...))
	e.add(surgeDeadlock, severity, p.Object, message+" With maxSurge: 0 it removes a machine first and reuses the host.",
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

func (e *examination) waits(p *pool, waiting []*objects.Machine) {
	message := fmt.Sprintf("Machine %s waits for a host, and %s. Cluster API waits without end and reports no error. ", waiting[0].Name, p.shortage())
	deletions := e.deleteSurplus(p, waiting)
	switch {
	case p.MaxSurge > 0 && p.held > p.Replicas:
		// The surge is larger than the spare hosts, and goes on with those that it has.
	case len(deletions) == len(waiting):
		e.add(surgeDeadlock, Error, p.Object, message+"It is left over from a surge and has no host, so deleting it loses nothing.", and(deletions...))
	default:
		e.add(surgeDeadlock, Error, p.Object, message+"Lower the replicas, or add a host. "+addHostAdvice, e.addHost(p))
	}
}

func (e *examination) addHost(p *pool) string {
	meta := kube.Patch{"name": "bm-" + ask("SERVER_ID")}
	if p.Template != nil {
		meta["labels"] = p.Template.Selector.Example()
	}
	host := kube.Patch{
		"apiVersion": kube.Host.Group() + "/v1beta1", "kind": kube.Host.Name(),
		"metadata": meta, "spec": kube.Patch{"serverID": ask("SERVER_ID")},
	}
	return "printf %s " + jsonWord(host) + " | " + e.command(p.Namespace, "kubectl", "create", "-f", "-")
}
