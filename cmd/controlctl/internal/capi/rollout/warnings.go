package rollout

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

func (c *Cluster) warnings(comparison *objects.Comparison, p *Plan) []string {
	warnings := []string{}
	warn := func(format string, args ...any) {
		if warning := fmt.Sprintf(format, args...); !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	retired := slices.Clone(p.retired)
	for _, r := range p.machines() {
		m := r.machine
		if m.Group.IsControlPlane() && !m.Healthy() && r.Action != machine.Retire {
			warn("the master %s is not healthy, and Cluster API replaces no other until it is", m.Name)
		}
		if m.Host != nil && c.dropped(m.Host) {
			retired = append(retired, m.Host)
		}
	}
	for _, s := range p.Steps {
		for _, o := range s.groups {
			if g := c.live.Group(o); g != nil && (g.Paused || g.OnDelete) {
				warn("%s is paused or has the OnDelete strategy, so its step waits until you resume it or delete its machines", g)
			}
		}
	}
	for _, h := range retired {
		warn("server %d is no longer in the file: it leaves the cluster, and its disks and %s stay", h.ServerID, h)
	}
	for _, change := range comparison.Changes {
		g := change.Live
		if slices.Contains(change.Reasons, objects.TemplatesUp) {
			warn("moving to clusterAPI.templates: 2 is one rollout, which replaces every machine once")
		}
		if change.Foreign && g.LooksRendered() {
			warn("%s is not in the file, and is left alone because controlctl did not apply it", g)
		}
		if g.IsControlPlane() && change.Shrinks() && change.Next.Replicas == 1 {
			warn("with one master, etcd has no fault tolerance; take a snapshot first")
		}
		if g.IsControlPlane() && len(change.Leaving) > 0 && c.own.NoBalancer && !HasFailoverIP(c.file) {
			warn("make sure that %s points to a remaining master before server %d is removed", c.own.Endpoint, serverOf(change))
		}
	}
	return warnings
}
