package config

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/storagectl/storagectl/internal/input"
)

// maxNodes is as many as Kubernetes supports.
const maxNodes = 5000

var groupName = regexp.MustCompile(`^[a-z](?:[a-z0-9-]{0,28}[a-z0-9])?$`)

const groupRule = "at most 30 letters, digits and inner dashes, starting with a letter"

func (g Group) sizeField() string {
	if g.BareMetal() {
		return g.Field + ".servers"
	}
	return g.Field + ".count"
}

func (k *checker) groups() {
	cp := &k.ControlPlane
	cp.Field, cp.Name = controlPlaneField, cmp.Or(cp.Name, ControlPlaneName)
	oneOf(k, cp.Field+".name", &cp.Name, ControlPlaneName)
	if !k.source.has(cp.Field) {
		k.problem(cp.Field, "missing; give it a count and a serverType, or servers")
	}
	k.forbid(cp.Field+".", "is for worker groups; masters are always spread, and run no hosted control planes",
		"availabilityGroup", "hypershift")
	k.group(cp)

	names := map[string]string{cp.Name: cp.Field}
	for i := range k.Workers {
		g := &k.Workers[i]
		g.Field, g.Name = item("workers", i), fold(g.Name)
		k.match(g.Field+".name", g.Name, groupName, groupRule)
		if other, taken := names[g.Name]; taken {
			k.problem(g.Field+".name", "%s is already called %q; rename one", other, g.Name)
		}
		names[g.Name] = g.Field
		k.group(g)
	}
	k.distinctNodes()
	k.hostedClusterKeys()
}

func (k *checker) group(g *Group) {
	if k.source.has(g.Field + ".servers") {
		k.metalGroup(g)
	} else {
		k.cloudGroup(g)
	}
	g.AvailabilityGroup = fold(g.AvailabilityGroup)
	if g.AvailabilityGroup != "" {
		k.match(g.Field+".availabilityGroup", g.AvailabilityGroup, groupName, groupRule)
		if g.AvailabilityGroup == ControlPlaneName {
			k.problem(g.Field+".availabilityGroup", "%q is reserved for the masters; choose another name", ControlPlaneName)
		}
	}
	if !k.Cloud.HasDataDisks {
		k.forbid(g.Field+".", "is for Azure only; remove it", "addresses", "dataDisks")
	}
	k.labels(g)
	k.taints(g)
	k.groupStorage(g)
	if g.HyperShift != nil {
		k.hyperShift(g)
	}
}

func (k *checker) metalGroup(g *Group) {
	field := g.Field + ".servers"
	k.forbid(g.Field+".", "is for cloud servers, and this group has Robot servers; remove one of the two", "serverType", "locations")
	switch {
	case !k.Cloud.HasRobot:
		k.problem(field, "Robot servers cannot join a cluster on Azure; use count and serverType")
	case len(g.Servers) == 0:
		k.problem(field, "is empty; list Robot's server numbers, or remove the group")
	case k.source.has(g.Field+".count") && g.Count != len(g.Servers):
		k.problem(g.Field+".count", "is %d, but the group lists %d servers; remove it", g.Count, len(g.Servers))
	}
	g.Count = len(g.Servers)
}

func (k *checker) cloudGroup(g *Group) {
	least := 0
	if g.IsControlPlane() {
		least = 1
	}
	if field := g.Field + ".count"; !k.source.has(field) {
		k.problem(field, "missing; give a count and a serverType, or Robot's server numbers as servers")
	} else if g.Count < least || g.Count > maxNodes {
		k.problem(field, "want %d to %d nodes, found %d", least, maxNodes, g.Count)
		g.Count = 0
	}
	g.ServerType = strings.TrimSpace(g.ServerType)
	k.rules.cloudGroup(g)
}

func (k *checker) distinctNodes() {
	owners, total := map[int64]string{}, 0
	for _, g := range k.Groups() {
		for i, server := range g.Servers {
			field := item(g.Field+".servers", i)
			if server <= 0 {
				k.problem(field, "want a server number from Robot, found %d", server)
			} else if owner, taken := owners[server]; taken {
				k.problem(field, "server %d is already in %s; keep one", server, owner)
			}
			owners[server] = g.Field
		}
		total += g.Count
		if total > maxNodes && total-g.Count <= maxNodes {
			k.problem(g.sizeField(), "brings the cluster above the %d nodes that Kubernetes supports", maxNodes)
		}
	}
}

// noBlanks reports the empty entries of a list, which decoding skips.
func (k *checker) noBlanks(field string) {
	for i := 0; k.source.node(item(field, i)) != nil; i++ {
		if input.IsNull(k.source.node(item(field, i))) {
			k.problem(item(field, i), "is empty; fill it in or remove it")
		}
	}
}
