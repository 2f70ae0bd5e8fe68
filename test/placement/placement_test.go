// Package placement_test runs init, placement and the HyperShift manifests as a user does.
package placement_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/tier"
)

func controlctl(t *testing.T) binary.Command {
	t.Helper()
	return binary.Command{Path: binary.Build(t, "controlctl"), Dir: t.TempDir(), Env: []string{"XDG_STATE_HOME=" + t.TempDir()}}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

type node struct {
	Name, Group, Domain string
	Labels              map[string]string
	Taints              []taint
}

func nodesOf(t *testing.T, ctl binary.Command) []node {
	t.Helper()
	var doc struct{ Nodes []node }
	if err := json.Unmarshal([]byte(ctl.Run(t, "placement", "-f", "-", "-o", "json").Want(t, 0).Stdout), &doc); err != nil {
		t.Fatal(err)
	}
	return doc.Nodes
}

func TestInitWritesAFileThatWorksAndNeverReplacesOne(t *testing.T) {
	ctl := controlctl(t)
	ctl.Run(t, "placement").Want(t, 2, "cannot read cluster.yaml", "controlctl init")
	ctl.Run(t, "init", "a b").Want(t, 2, "is not a valid cluster name")
	ctl.Run(t, "init", "--example", "aws").Want(t, 2, "choose one of hcloud")
	ctl.Run(t, "init", "shop").Want(t, 0, "Wrote cluster.yaml")
	ctl.Run(t, "placement").Want(t, 0, "shop-master-2")

	before := read(t, ctl.Dir, "cluster.yaml")
	ctl.Run(t, "init", "other").Want(t, 3, "already exists")
	if read(t, ctl.Dir, "cluster.yaml") != before {
		t.Error("init changed the file")
	}
	if ctl.Run(t, "init", "--schema").Want(t, 0).Stdout != read(t, tier.Root(t), "examples", "cluster.schema.json") {
		t.Error("--schema prints something else than the schema")
	}
	for example, want := range map[string]string{"bare-metal": "data centre unknown", "azure": "fault domain 2, update domain 2", "hypershift": "shared-nothing"} {
		ctl.Stdin = ctl.Run(t, "init", "--example", example, "-f", "-").Want(t, 0).Stdout
		ctl.Run(t, "placement", "-f", "-").Want(t, 0, want)
	}
}

func TestTheManualShowsWhatIsPrinted(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```\n\n```console\n\\$ controlctl placement\n(.*?)```").
		FindStringSubmatch(read(t, tier.Root(t), "docs", "placement.md"))
	ctl := controlctl(t)
	ctl.Stdin = blocks[1]
	if diff := cmp.Diff(blocks[2], ctl.Run(t, "placement", "-f", "-").Want(t, 0).Stdout); diff != "" {
		t.Error(diff)
	}
}

// hosting returns the HyperShift example with another manager.
func hosting(t *testing.T, manager string) string {
	return strings.Replace(read(t, tier.Root(t), "examples", "hypershift.yaml"), "managedBy: controlctl", "managedBy: "+manager, 1)
}

func TestBootstrapBuildsWhatPlacementShows(t *testing.T) {
	api := hcloud.Start(hcloud.Config{})
	defer api.Close()
	ctl := controlctl(t)
	ctl.Env = append(ctl.Env, api.Env()...)
	// The second file grows the first group, which without the state folder would renumber all others.
	for _, system := range []string{"count: 2", "count: 4"} {
		ctl.Stdin = strings.Replace(hosting(t, "user"), "count: 2", system, 1) +
			"  - {name: db, count: 2, serverType: cx43, availabilityGroup: shard0}\n"
		shown, built := map[string]string{}, map[string]string{}
		for _, n := range nodesOf(t, ctl) {
			shown[n.Name] = n.Group + " " + n.Domain + " " + n.Labels[zone]
		}
		ctl.Run(t, "bootstrap", "-f", "-").Want(t, 0)
		for _, s := range api.Project().Servers {
			built[s.Name] = s.Labels["group"] + " " + s.PlacementGroup.Name + " " + s.Location.Name
		}
		if diff := cmp.Diff(shown, built); diff != "" || built["hosting-node-11"] != "db hosting-shard0 fsn1" {
			t.Errorf("built %v\n%s", built, diff)
		}
	}
}

func TestClusterAPIGetsTheSameLabelsAndGroups(t *testing.T) {
	ctl := controlctl(t)
	ctl.Stdin = hosting(t, "clusterAPI") + "  - {name: db, count: 2, serverType: cx43, availabilityGroup: shard0}\n"
	manifests := ctl.Run(t, "render", "-f", "-")
	for _, n := range nodesOf(t, ctl)[3:] {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
			labels = append(labels, key+"="+n.Labels[key])
		}
		manifests.Want(t, 0, `"`+strings.Join(labels, ",")+`"`, `placementGroupName: "`+strings.TrimPrefix(n.Domain, "hosting-")+`"`)
		for _, taint := range n.Taints {
			manifests.Want(t, 0, `key: "`+taint.Key+`"`)
		}
	}
}

func TestLabelsAndTaintsOfEachTopology(t *testing.T) {
	ctl := controlctl(t)
	ctl.Stdin = read(t, tier.Root(t), "examples", "hypershift.yaml")
	plane := taint{h + "control-plane", "true", "NoSchedule"}
	want := map[string]node{
		"system": {"hosting-node-1", "system", "hosting", map[string]string{zone: "fsn1"}, []taint{}},
		"shared": {"hosting-node-4", "shared", "hosting", map[string]string{zone: "hel1", plane.Key: "true"}, []taint{plane}},
		"blue": {
			"hosting-node-7", "blue", "hosting-2", map[string]string{zone: "hel1", plane.Key: "true", h + "cluster": "clusters-blue"},
			[]taint{plane, {h + "cluster", "clusters-blue", "NoSchedule"}},
		},
		"serving": {
			"hosting-node-9", "serving", "hosting-2", map[string]string{zone: "nbg1", plane.Key: "true", servingKey: "true", pairKey: "serving"},
			[]taint{plane, {servingKey, "true", "NoSchedule"}},
		},
	}
	last := map[string]node{}
	for _, n := range nodesOf(t, ctl)[3:] {
		last[n.Group] = n
	}
	if diff := cmp.Diff(want, last); diff != "" {
		t.Error(diff)
	}
}
