package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
)

const unstableHostname = "unstable-hostname"

func constant(annotations map[string]string) bool {
	return annotations[objects.ConstantHostnameAnnotation] == "true"
}

func (e *examination) hostnames() {
	for _, c := range e.Clusters {
		var groups []string
		var example string
		for _, g := range c.Groups {
			stable := constant(c.Annotations) || constant(g.MachineAnnotations) ||
				len(g.Machines) > 0 && !slices.ContainsFunc(g.Machines, func(m *objects.Machine) bool {
					return !constant(m.InfrastructureAnnotations)
				})
			if g.BareMetal() && !stable {
				groups = append(groups, g.Name)
			}
			for _, m := range g.Machines {
				switch name := constantName(c, m); {
				case name == "" || name == m.Node:
				case stable:
					e.add(unstableHostname, Warning, m.Object,
						fmt.Sprintf("Node %s predates the constant names, and comes back from its "+
							"next re-image as %s. Ceph would take that for a new host and move all its data. "+
							"Rename the CRUSH bucket while the node is down for that re-image, before its OSDs start again.",
							m.Node, name), renameBucket(m.Node, name))
				case example == "":
					example = " Running nodes change names once more; doctor then prints each one's command for Ceph, " +
						"such as: " + renameBucket(m.Node, name)
				}
			}
		}
		if len(groups) > 0 {
			e.add(unstableHostname, Warning, c.Object,
				fmt.Sprintf("The bare-metal nodes of %s are named after their Machines, so each "+
					"re-image renames them. Local volumes and Ceph's OSDs are tied to the node name, "+
					"and do not come back with it.%s", strings.Join(groups, ", "), example),
				e.kubectl("annotate", c.Object, objects.ConstantHostnameAnnotation+"=true", "--overwrite"))
		}
	}
}

// constantName returns the lasting name of a bare-metal machine's node, or "" while it has none.
func constantName(c *objects.Cluster, m *objects.Machine) string {
	if m.Host == nil || m.Node == "" {
		return ""
	}
	return fmt.Sprintf("bm-%s-%d", c.Name, m.Host.ServerID)
}

// Rook names a host's bucket after its node, with dashes for dots.
func renameBucket(from, to string) string {
	return line("ceph", "osd", "crush", "rename-bucket", strings.ReplaceAll(from, ".", "-"), strings.ReplaceAll(to, ".", "-"))
}
