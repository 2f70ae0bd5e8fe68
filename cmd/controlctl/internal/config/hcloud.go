package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/internal/text"
)

type hcloudRules struct{ *checker }

func (k hcloudRules) section() Cloud {
	k.location("hcloud.location", &k.HCloud.Location)
	k.HCloud.Image = cmp.Or(strings.TrimSpace(k.HCloud.Image), "ubuntu-24.04")
	k.match("hcloud.image", k.HCloud.Image, word, "an image's name or ID, such as ubuntu-24.04")
	return Cloud{
		Provider: OnHCloud, DomainKind: "placement group", DomainTitle: "a Hetzner spread placement group",
		DomainSize: 10, MaxDomains: 50, SpreadsAll: true, HasLocations: true, HasRobot: true, HasController: true,
	}
}

func (k hcloudRules) cloudGroup(g *Group) {
	g.ServerType = fold(g.ServerType)
	k.match(g.Field+".serverType", g.ServerType, word, "a server type such as cx33")
	if k.source.has(g.Field + ".storage") {
		k.warn(g.Field+".storage", "has no effect on Hetzner Cloud servers")
	}
	home := k.HCloud.Location
	for i := range g.Locations {
		field := item(g.Field+".locations", i)
		k.location(field, &g.Locations[i])
		if zone, want := NetworkZone(g.Locations[i]), NetworkZone(home); zone != want && zone != "" && want != "" {
			k.problem(field, "%s is in the network zone %s, but the cluster's %s is in %s; one network cannot span both",
				g.Locations[i], zone, home, want)
		}
	}
	g.Locations = unique(g.Locations)
	if len(g.Locations) == 0 {
		g.Locations = []string{home}
	}
}

func (k hcloudRules) whole() {
	if r := k.Network.Range; r.Bits() > 24 {
		k.problem(k.rangeField(), "%s is too small; Hetzner wants at least a /24", r)
	}
	k.loadBalancer()
}

func (k hcloudRules) loadBalancer() {
	const field = "hcloud.loadBalancer"
	kind := &k.HCloud.LoadBalancer
	switch {
	case k.Kubernetes.ManagedBy != ByControlctl:
	case k.Kubernetes.Endpoint != "":
		k.forbid("", "no load balancer is made where kubernetes.endpoint or a failover IP is set; remove one of the two", field)
	case k.source.has(field):
		*kind = fold(*kind)
		k.match(field, *kind, word, "a load balancer type such as lb11")
	case k.ControlPlane.Count > 1:
		*kind = "lb11"
	}
}

var locationName = regexp.MustCompile(`^[a-z]{3}\d?$`)

// location lets a name through that has the right form and is not a likely typo, since Hetzner opens new ones.
func (k *checker) location(field string, name *string) {
	known := slices.Sorted(maps.Keys(networkZones()))
	*name = fold(*name)
	if locationName.MatchString(*name) && text.Nearest(*name, known) == "" {
		k.warn(field, "location %q is not one of %s", *name, strings.Join(known, ", "))
		return
	}
	written := *name
	oneOf(k, field, name, known...)
	*name = written
}

// NetworkZone returns the network zone of a Hetzner location, or "" for one that is not known here.
func NetworkZone(location string) string { return networkZones()[location] }

func networkZones() map[string]string {
	return map[string]string{
		"fsn1": "eu-central", "nbg1": "eu-central", "hel1": "eu-central",
		"ash": "us-east", "hil": "us-west", "sin": "ap-southeast",
	}
}
