package objects

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// madeByUs tells a deployment from our manifests from one that somebody added. Where kubectl applied the manifests,
// only the names of its templates tell.
func madeByUs(g *Group) bool {
	return !g.IsControlPlane() && (g.AppliedByUs() || !g.Cluster.AppliedByUs() && g.LooksRendered())
}

// LooksRendered reports whether a deployment's templates are named as in our manifests.
func (g *Group) LooksRendered() bool {
	return g.namesTemplate(g.Bootstrap) && g.namesTemplate(g.Infrastructure.Name)
}

func (g *Group) namesTemplate(name string) bool {
	return regexp.MustCompile("^" + regexp.QuoteMeta(g.Name) + "-[0-9a-f]{8}$").MatchString(name)
}

// Belongings returns what goes with a removed deployment, in the order of deletion: its health check, its templates
// of all ages, and itself. That comes last, because a later run finds the rest by it.
func (c *Comparison) Belongings(g *Group) []kube.Object {
	var found []kube.Object
	remediates := false
	for _, check := range c.live.HealthChecks {
		if keyOf(check.Object) == keyOf(g.Object) {
			found = append(found, check.Object)
		} else if check.Namespace == g.Namespace && remediationOf(check) == g.Name {
			remediates = true
		}
	}
	for _, o := range slices.Concat(c.further[kube.CloudRemediation], c.further[kube.BareMetalRemediation]) {
		if o.Name == g.Name && !remediates {
			found = append(found, o)
		}
	}
	for _, kind := range []kube.Kind{kube.ConfigTemplate, kube.CloudMachineTemplate, kube.BareMetalMachineTemplate} {
		for _, o := range c.further[kind] {
			shared := slices.ContainsFunc(c.live.Groups, func(other *Group) bool {
				uses := other.Bootstrap == o.Name || other.Infrastructure.Name == o.Name
				return uses && other != g && other.Namespace == g.Namespace
			})
			if g.namesTemplate(o.Name) && !shared {
				found = append(found, o)
			}
		}
	}
	return append(found, g.Object)
}

func remediationOf(check *HealthCheck) string {
	spec := input.Field(check.Node, "spec")
	return cmp.Or(input.String(spec, "remediation", "templateRef", "name"),
		input.String(spec, "remediationTemplate", "name"))
}
