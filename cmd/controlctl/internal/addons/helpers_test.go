package addons_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/binary"
)

const (
	header = "apiVersion: storagectl/v1\nkind: Cluster\nname: metal\nkubernetes: {version: v1.34.3, managedBy: controlctl}\n"
	// mixed has a tainted dedicated master, two dedicated workers and a cloud server.
	mixed = header + "hcloud: {location: fsn1}\ncontrolPlane: {servers: [1]}\nworkers:\n" +
		"  - {name: web, count: 1, serverType: cx43}\n  - {name: data, servers: [2, 3], taints: [{key: example.com/data}]}\n"
	azure = header + "azure: {region: westeurope}\nagent: {url: 'https://downloads.example.com', version: v0.1.0}\n" +
		"controlPlane: {count: 1, serverType: Standard_D2s_v5}\n" +
		"workers: [{name: data, count: 2, serverType: Standard_D2s_v5, dataDisks: [{size: 256}, {size: 256}]}]\n"

	csiModule     = "github.com/ceph/ceph-csi-operator@v1.0.4"
	flannelModule = "github.com/flannel-io/flannel@v0.28.11"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// planOf plans a server with two NVMe disks, and a hard drive for each number.
func planOf(server int64, hardDrives ...int) planner.Plan {
	m := disks.Machine{Firmware: disks.UEFI}
	for i := range 2 {
		m.Disks = append(m.Disks, disks.Disk{
			Name: fmt.Sprintf("nvme%dn1", i), WWN: fmt.Sprintf("eui.%d0%d", server, i),
			Type: disks.NVMe, SizeBytes: 480 * disks.GiB, SectorSize: 512, Table: disks.NoTable,
		})
	}
	for _, i := range hardDrives {
		m.Disks = append(m.Disks, disks.Disk{
			Name: fmt.Sprint("sd", i), WWN: fmt.Sprintf("0x5%d0%d", server, i),
			Type: disks.HDD, SizeBytes: 4000 * disks.GiB, SectorSize: 512, Table: disks.NoTable,
		})
	}
	policy := planner.DefaultPolicy()
	policy.OSOn = planner.Fastest
	return planner.Build(m, policy)
}

func threePlans() map[int64]planner.Plan {
	return map[int64]planner.Plan{1: planOf(1), 2: planOf(2, 1), 3: planOf(3)}
}

func plan(t *testing.T, file string, plans map[int64]planner.Plan) *addons.Set {
	t.Helper()
	c, err := config.Load("-", strings.NewReader(file))
	must(t, err)
	layout, err := placement.Build(c, placement.Facts{})
	must(t, err)
	set, err := addons.Plan(addons.Input{Cluster: c, Layout: layout, Plans: plans})
	must(t, err)
	return set
}

// documents returns what a set renders: add-ons by their names, and objects by KIND/NAME.
func documents(t *testing.T, set *addons.Set) map[string]*yaml.Node {
	t.Helper()
	rendered, err := set.Render()
	must(t, err)
	all := map[string]*yaml.Node{}
	if len(rendered) == 0 {
		return all
	}
	parsed, err := input.Parse("the add-ons", rendered)
	must(t, err)
	for _, d := range parsed {
		if kind := input.String(d, "kind"); kind != "" {
			all[kind+"/"+input.String(d, "metadata", "name")] = d
		} else {
			all[input.String(d, "name")] = d
		}
	}
	return all
}

// at returns the JSON at a path, which starts with a document's name and has spaces between its keys.
func at(t *testing.T, all map[string]*yaml.Node, path string) string {
	t.Helper()
	keys := strings.Fields(path)
	node := input.Field(all[keys[0]], keys[1:]...)
	if node == nil {
		return "absent"
	}
	var value any
	must(t, node.Decode(&value))
	encoded, err := json.Marshal(value)
	must(t, err)
	return string(encoded)
}

// inModule returns a path in a Go module that the project does not link. The checksum database vouches for it.
func inModule(t *testing.T, module, path string) string {
	t.Helper()
	result := binary.Command{Path: "go", Dir: t.TempDir()}.Run(t, "mod", "download", "-json", module).Want(t, 0)
	var downloaded struct{ Dir string }
	must(t, json.Unmarshal([]byte(result.Stdout), &downloaded))
	return filepath.Join(downloaded.Dir, path)
}
