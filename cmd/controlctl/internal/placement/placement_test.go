package placement_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	hcloud  = "hcloud: {location: fsn1}\n"
	azure   = "azure: {region: westeurope}\n"
	masters = "controlPlane: {count: 3, serverType: a}\n"
	metal   = hcloud + "controlPlane: {servers: [1, 2, 3]}\n"
)

type failer interface{ Fatalf(string, ...any) }

func parse(t failer, body string) *config.Cluster {
	c, err := config.Parse("c.yaml", []byte("apiVersion: storagectl/v1\nkind: Cluster\nname: acme\nkubernetes: {version: v1.34.3}\n"+body))
	if err != nil {
		t.Fatalf("%v\n%s", err, body)
	}
	return c
}

func build(t failer, body string, facts placement.Facts) *placement.Layout {
	layout, err := placement.Build(parse(t, body), facts)
	if err != nil {
		t.Fatalf("%v\n%s", err, body)
	}
	return layout
}

// workers gives cloud groups g0, g1 and so on.
func workers(groups ...string) string {
	text := "workers:\n"
	for i, fields := range groups {
		text += fmt.Sprintf("  - {name: g%d, serverType: a, %s}\n", i, fields)
	}
	return text
}

func inDataCenters(names ...string) placement.Facts {
	facts := placement.Facts{DataCenters: map[int64]string{}}
	for i, name := range names {
		facts.DataCenters[int64(i+1)] = name
	}
	return facts
}

func TestNamesAndDomains(t *testing.T) {
	small := "controlPlane: {count: 1, serverType: a}\n"
	for name, c := range map[string]struct {
		body  string
		facts placement.Facts
		want  string
	}{
		"Hetzner Cloud": {
			hcloud + small + workers("count: 1, availabilityGroup: db", "count: 2, locations: [hel1, nbg1]", "count: 1, availabilityGroup: db"), placement.Facts{},
			"master-0 acme fsn1; node-0 acme-db fsn1; node-1 acme hel1; node-2 acme nbg1; node-3 acme-db fsn1",
		},
		"strangers take room": {
			hcloud + small + workers("count: 2"), placement.Facts{Strangers: map[string]int{"acme": 8}},
			"master-0 acme fsn1; node-0 acme fsn1; node-1 acme-2 fsn1",
		},
		"a deleted server's name is used again, a surplus one's is not": {
			hcloud + small + workers("count: 3"), placement.Facts{Existing: []placement.Existing{
				{Name: "acme-node-2", Group: "g0", Domain: "acme-2", Location: "hel1"}, {Name: "acme-node-1", Group: "gone", Domain: "acme"},
			}},
			"master-0 acme fsn1; node-0 acme fsn1; node-2 acme-2 hel1; node-3 acme fsn1",
		},
		"bare metal with a cloud group": {
			metal + workers("count: 1"), inDataCenters("FSN1-DC10", "nbg1-dc3"),
			"bm-acme-1 FSN1-DC10 fsn1; bm-acme-2 NBG1-DC3 nbg1; bm-acme-3 unknown; node-0 acme-g0-1 fsn1",
		},
		"Azure, in a region with two fault domains": {
			"azure: {region: uksouth}\n" + masters + workers("count: 1", "count: 1, availabilityGroup: db"), placement.Facts{},
			"master-0 acme-control-plane {0 0}; master-1 acme-control-plane {1 1}; master-2 acme-control-plane {0 2}; node-0 none; node-1 acme-db {0 0}",
		},
	} {
		var got []string
		for _, n := range build(t, c.body, c.facts).Nodes {
			line := strings.TrimPrefix(n.Name, "acme-") + " " + n.Domain + " " + n.Location
			if n.Slot != nil {
				line += fmt.Sprint(*n.Slot)
			}
			if _, zoned := n.Labels[config.ZoneLabel]; zoned && n.Server != 0 {
				t.Errorf("%s has a zone label, which is the cloud controller's to set", n.Name)
			}
			got = append(got, strings.TrimSpace(line))
		}
		if diff := cmp.Diff(c.want, strings.Join(got, "; ")); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

const (
	everything = "hypershift: {topology: shared-everything, highlyAvailable: true}"
	serving    = "hypershift: {topology: dedicated-request-serving, hostedCluster: clusters/red}"
	twoZones   = "locations: [fsn1, nbg1], "
	threeZones = "locations: [fsn1, nbg1, hel1], "
)

func TestRefusals(t *testing.T) {
	full := build(t, hcloud+masters+workers("count: 7"), placement.Facts{}).Facts()
	many := make([]string, 50)
	for i := range many {
		many[i] = fmt.Sprintf("count: 1, availabilityGroup: a%d", i)
	}
	for _, c := range []struct {
		body  string
		facts placement.Facts
		want  string
	}{
		{body: hcloud + masters + workers("count: 6, availabilityGroup: db", "count: 5, availabilityGroup: db"),
			want: "c.yaml:8: workers[0].availabilityGroup: availability group db has 11 servers, but a Hetzner spread placement group holds at most 10"},
		{body: hcloud + "controlPlane: {count: 11, serverType: a}", want: "the control plane has 11 servers"},
		{body: hcloud + "controlPlane: {count: 5, serverType: a}\n" + workers("count: 7"), facts: full, want: "would bring acme to 12 servers"},
		{body: hcloud + masters + workers(many...), want: "needs 51 placement groups"},
		{body: azure + masters + workers("count: 201, availabilityGroup: db"), want: "an Azure availability set holds at most 200"},
		{body: hcloud + masters + workers("count: 6, "+twoZones+everything), want: "three zones for etcd, but those for any cluster on g0 are in 2 zones"},
		{body: hcloud + masters + workers("count: 2, "+threeZones+everything), want: "are in 2 zones"},
		{body: azure + masters + workers("count: 3, "+everything), want: "are in 1 zone"},
		{body: metal + "workers: [{name: a, servers: [4, 5, 6], " + everything + "}]", facts: inDataCenters("A", "B", "C", "A", "B", "B"), want: "are in 2 zones"},
		{body: hcloud + masters + workers("count: 2, "+serving), want: "a request-serving pair needs two zones"},
		{body: hcloud + masters + workers("count: 3, "+twoZones+serving), want: "come in pairs"},
		{body: metal + "workers: [{name: a, servers: [4, 5, 6, 7], " + serving + "}]", facts: inDataCenters("A", "B", "C", "A", "B", "B", "B"), want: "more than half"},
		{body: hcloud + masters + workers("count: 2, "+twoZones+"hypershift: {topology: dedicated-request-serving, hostedClusters: [a/b, a/c]}"),
			want: "2 hosted clusters need a pair each, but group g0 has 1 pair"},
	} {
		_, err := placement.Build(parse(t, c.body), c.facts)
		if got := fmt.Sprint(err); fault.CodeOf(err) != fault.Refused || !strings.Contains(got, c.want) || strings.Contains(got, "\n") || len(fault.HintsOf(err)) == 0 {
			t.Errorf("%s\n got: %v\nwant one refusal with a hint and: %s", c.body, err, c.want)
		}
	}
}

func TestWarnings(t *testing.T) {
	two := build(t, hcloud+masters+workers("count: 2"), placement.Facts{}).Facts()
	for _, c := range []struct {
		body  string
		facts placement.Facts
		want  string
	}{
		{body: hcloud + masters + workers("count: 10, availabilityGroup: db")},
		{body: hcloud + masters + workers("count: 2, "+twoZones+everything, "count: 1, locations: [hel1], "+everything, "count: 2, "+twoZones+serving)},
		{body: metal, facts: inDataCenters("A", "B", "C")},
		{body: hcloud + "controlPlane: {servers: [1, 2, 3, 4, 5]}", facts: inDataCenters("A", "A", "B", "B", "C")},
		{body: azure + masters},
		{body: metal, facts: inDataCenters("A", "B", "A"), want: "2 of the 3 masters share data centre A, so etcd loses its quorum if that fails"},
		{body: metal, facts: inDataCenters("A"), want: "the data centre of 2 of the 3 masters is unknown"},
		{body: metal + "workers: [{name: a, servers: [4, 5], availabilityGroup: db}]", facts: inDataCenters("A", "B", "C", "A", "A"),
			want: "2 of the 2 members of availability group db share data centre A"},
		{body: azure + masters, facts: placement.Facts{FaultDomains: 2}, want: "2 of the 3 masters share fault domain acme-control-plane/0"},
		{body: hcloud + "controlPlane: {count: 2, serverType: a}", want: "use an odd number"},
		{body: hcloud + masters + workers("count: 1"), facts: two, want: "server acme-node-1 of group g0 is no longer in the file"},
		{body: hcloud + masters + workers("count: 2, availabilityGroup: db"), facts: two, want: "server acme-node-0 is not in acme-db"},
		{body: hcloud + masters + workers("count: 2, "+twoZones+serving), want: "clusters/red has no shared nodes"},
		{body: hcloud + masters + "clusterAPI: {}\n" + workers("count: 10, availabilityGroup: db"), want: "no room for the extra server of a rollout"},
	} {
		if got := strings.Join(build(t, c.body, c.facts).Warnings, "\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s\n got: %s\nwant: %s", c.body, got, c.want)
		}
	}
}

func TestLosses(t *testing.T) {
	layout := build(t, hcloud+"controlPlane: {count: 3, serverType: a, locations: [fsn1, nbg1]}\n"+workers(
		"count: 2, availabilityGroup: db, locations: [hel1]",
		"count: 2, availabilityGroup: spread, "+twoZones+serving,
		"count: 1, locations: [nbg1], hypershift: {topology: shared-nothing, hostedCluster: clusters/blue}",
		"count: 1, locations: [hel1], hypershift: {topology: shared-everything, hostedCluster: clusters/green}",
	), placement.Facts{})
	var got []string
	for _, d := range layout.Domains() {
		got = append(got, fmt.Sprint(d.Kind, " ", d.Name, " ", d.Loss, " ", d.HostLoss))
	}
	want := []string{
		"placement group acme {true [] [clusters/blue clusters/green]} &{false [] [clusters/blue clusters/green]}",
		"placement group acme-db {false [db] []} &{false [] []}",
		"placement group acme-spread {false [spread] [clusters/red]} &{false [] []}",
		"location fsn1 {true [] []} <nil>",
		"location nbg1 {false [] [clusters/blue]} <nil>",
		"location hel1 {false [db] [clusters/green]} <nil>",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkLayout(b *testing.B) {
	for _, count := range []int{97, 997} {
		b.Run(fmt.Sprint(count+3, " nodes"), func(b *testing.B) {
			for b.Loop() {
				build(b, azure+masters+workers(fmt.Sprint("count: ", count-50), "count: 50, availabilityGroup: db"), placement.Facts{}).Domains()
			}
		})
	}
}
