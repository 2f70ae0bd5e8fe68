package addons_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/tier"
)

func TestWhichStorageAddonsAClusterGets(t *testing.T) {
	const base = "flannel hcloud-ccm hcloud-csi"
	const all = base + " zfs-localpv rook-ceph ceph-csi-drivers"
	two := threePlans()
	two[3] = planner.Plan{}
	for name, c := range map[string]struct {
		file          string
		plans         map[int64]planner.Plan
		want, warning string
	}{
		"three hosts":   {mixed, threePlans(), all, ""},
		"no plans yet":  {mixed, nil, all, ""},
		"two hosts":     {mixed, two, base + " zfs-localpv", "Ceph partitions on 2 hosts"},
		"switched off":  {mixed + "storage: {ceph: false, zfsVolumes: false}", threePlans(), base, ""},
		"Rook disabled": {mixed + "addons: [{name: rook-ceph, enabled: false}]", threePlans(), base + " zfs-localpv", ""},
		"monitoring":    {mixed + "storage: {monitoring: true}", threePlans(), all + " storagectl-exporter", ""},
		"Azure":         {azure, nil, "flannel zfs-localpv", ""},
		"Azure no pool": {azure + "storage: {zfsPoolSize: 0, zfsVolumes: true}", nil, "flannel", "no node has a pool"},
		"Azure's Ceph":  {azure + "storage: {ceph: true}", nil, "flannel zfs-localpv", "Ceph partitions on 0 hosts"},
	} {
		t.Run(name, func(t *testing.T) {
			set := plan(t, c.file, c.plans)
			var got []string
			for _, a := range set.List() {
				got = append(got, a.Name)
			}
			warnings := strings.Join(set.Warnings, "\n")
			if strings.Join(got, " ") != c.want || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
				t.Errorf("got %s and %q, want %s and %q", got, warnings, c.want, c.warning)
			}
		})
	}
}

func TestTheStorageObjects(t *testing.T) {
	plans := threePlans()
	withoutPool := plans[3]
	withoutPool.Pool = nil
	plans[3] = withoutPool
	all := documents(t, plan(t, mixed+"storage: {monitoring: true}", plans))
	device := func(class, name string) string {
		return fmt.Sprintf(`{"config":{"deviceClass":%q},"name":"/dev/disk/by-id/%s-part6"}`, class, name)
	}
	second := `{"devices":[` + device("nvme", "nvme-eui.200") + "," + device("nvme", "nvme-eui.201") + "," +
		device("hdd", "wwn-0x5201") + `],"name":"bm-metal-2"}`
	const tolerations = `[{"effect":"NoSchedule","key":"node-role.kubernetes.io/control-plane","operator":"Exists"},` +
		`{"effect":"NoSchedule","key":"example.com/data","operator":"Exists"}]`
	for path, want := range map[string]string{
		"CephCluster/rook-ceph spec storage nodes":                  second,
		"CephCluster/rook-ceph spec storage":                        `"useAllDevices":false,"useAllNodes":false`,
		"CephCluster/rook-ceph spec placement all tolerations":      tolerations,
		"CephCluster/rook-ceph spec placement mon":                  "is-root-server",
		"CephCluster/rook-ceph spec dataDirHostPath":                `"/var/lib/rook"`,
		"rook-ceph values tolerations":                              tolerations,
		"CephBlockPool/replicated spec":                             `{"failureDomain":"host","replicated":{"size":3}}`,
		"StorageClass/ceph-block metadata annotations":              `is-default-class":"true"`,
		"hcloud-csi values storageClasses":                          `"defaultStorageClass":false`,
		"StorageClass/zfs-local parameters poolname":                `"primary/volumes"`,
		"StorageClass/zfs-local allowedTopologies":                  `["bm-metal-1","bm-metal-2"]`,
		"DaemonSet/storagectl-exporter spec template spec affinity": `["bm-metal-1","bm-metal-2","bm-metal-3"]`,
		"PrometheusRule/storagectl-disks spec groups":               "StoragectlDiskFailing",
	} {
		if got := at(t, all, path); !strings.Contains(got, want) {
			t.Errorf("%s is %s, want %s in it", path, got, want)
		}
	}
	if got := at(t, documents(t, plan(t, mixed+"storage: {ceph: false}", plans)), "hcloud-csi values storageClasses"); got != "absent" {
		t.Errorf("without Ceph, Hetzner's class is changed to %s", got)
	}
	if got := at(t, documents(t, plan(t, azure, nil)), "StorageClass/zfs-local allowedTopologies"); !strings.Contains(got, `["metal-node-0","metal-node-1"]`) {
		t.Errorf("on Azure the class is for %s", got)
	}
}

// unknownKeys returns the paths in ours that the chart's values lack. An empty mapping or list there takes anything.
func unknownKeys(ours, chart *yaml.Node, path string) (unknown []string) {
	// The charts pass these on as they are, and only give examples of their contents.
	if path == "hcloud-ccm.env" || strings.HasSuffix(path, ".affinity") {
		return nil
	}
	if len(chart.Content) == 0 {
		if chart.Kind != ours.Kind && !input.IsNull(chart) {
			return []string{path + " (another type)"}
		}
		return nil
	}
	if ours.Kind == yaml.SequenceNode {
		for _, item := range ours.Content {
			unknown = append(unknown, unknownKeys(item, chart.Content[0], path+"[]")...)
		}
	}
	for key, value := range input.Entries(ours) {
		if theirs := input.Field(chart, key.Value); theirs != nil {
			unknown = append(unknown, unknownKeys(value, theirs, path+"."+key.Value)...)
		} else {
			unknown = append(unknown, path+"."+key.Value)
		}
	}
	return unknown
}

func TestOurValuesHoldOnlyKeysThatTheChartsHave(t *testing.T) {
	tier.Need(t, tier.Kube) // for the downloads
	read := func(path string) *yaml.Node {
		data, err := os.ReadFile(path)
		must(t, err)
		data = bytes.Replace(data, []byte("# mtu:"), []byte("mtu:"), 1) // flannel's is there, with no default
		var document yaml.Node
		must(t, yaml.Unmarshal(data, &document))
		return document.Content[0]
	}
	// The corpus is asked by the version that we pin, so a new version needs its values there.
	corpus := func(a *yaml.Node) *yaml.Node {
		version := strings.TrimPrefix(input.String(a, "version"), "v")
		return read(tier.Corpus(t, "addons", input.String(a, "chart")+"-"+version+".values.yaml"))
	}
	module := func(module, path string) func(*yaml.Node) *yaml.Node {
		return func(a *yaml.Node) *yaml.Node {
			if !strings.HasSuffix(module, input.String(a, "version")) {
				t.Errorf("%s is not at the pinned version, %s", module, input.String(a, "version"))
			}
			return read(inModule(t, module, path))
		}
	}
	charts := map[string]func(*yaml.Node) *yaml.Node{
		"flannel": module(flannelModule, "chart/kube-flannel/values.yaml"), "hcloud-ccm": corpus, "hcloud-csi": corpus,
		"zfs-localpv": corpus, "ceph-csi-drivers": module(csiModule, "deploy/charts/ceph-csi-drivers/values.yaml"),
		"rook-ceph": func(a *yaml.Node) *yaml.Node {
			chart := corpus(a)
			*input.Field(chart, "ceph-csi-operator") = *read(inModule(t, csiModule, "deploy/charts/ceph-csi-operator/values.yaml"))
			return chart
		},
	}
	all := documents(t, plan(t, mixed, threePlans()))
	// The drivers' chart reads a few keys that only Rook's values for it have.
	rooks := read(tier.Corpus(t, "addons", "rook-1.20.6.ceph-csi-drivers.values.yaml"))
	for name, a := range all {
		if input.String(a, "chart") == "" {
			continue
		}
		if charts[name] == nil {
			t.Fatalf("the values of %s are held against no chart", name)
		}
		for _, key := range unknownKeys(input.Field(a, "values"), charts[name](a), name) {
			if name != "ceph-csi-drivers" || input.Field(rooks, strings.Split(key, ".")[1:]...) == nil {
				t.Errorf("the chart has no key %s", key)
			}
		}
	}
	mistyped := documents(t, plan(t, mixed+"addons: [{name: rook-ceph, values: {csi: {tolerations: []}}}]", threePlans()))["rook-ceph"]
	if got := unknownKeys(input.Field(mistyped, "values"), charts["rook-ceph"](mistyped), ""); fmt.Sprint(got) != "[.csi.tolerations]" {
		t.Errorf("a wrong key is reported as %s", got)
	}
}
