package addons_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	repo "helm.sh/helm/v4/pkg/repo/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/tier"
)

// serveCharts serves the real chart of Ceph's drivers. Rook's has its real CRDs and its real subchart, and no
// operator; zfs-localpv's is empty.
func serveCharts(t *testing.T) string {
	named := func(name, version string) *chart.Chart {
		return &chart.Chart{Metadata: &chart.Metadata{APIVersion: "v2", Name: name, Version: version}}
	}
	crds, err := os.ReadFile(tier.Corpus(t, "addons", "rook-1.20.6.crds.yaml"))
	must(t, err)
	rook := named("rook-ceph", "v1.20.6")
	for i, crd := range strings.Split(string(crds), "\n---\n") {
		if strings.Contains(crd, "name: cephclusters.ceph.rook.io") || strings.Contains(crd, "name: cephblockpools.ceph.rook.io") {
			name := fmt.Sprintf("crd%d.yaml", i)
			rook.Files = append(rook.Files, &common.File{Name: name, Data: []byte(crd)})
			rook.Templates = append(rook.Templates, &common.File{Name: "templates/" + name, Data: fmt.Appendf(nil, "{{ .Files.Get %q }}", name)})
		}
	}
	operator, err := loader.Load(inModule(t, csiModule, "deploy/charts/ceph-csi-operator"))
	must(t, err)
	rook.AddDependency(operator)
	drivers, err := loader.Load(inModule(t, csiModule, "deploy/charts/ceph-csi-drivers"))
	must(t, err)
	drivers.Metadata.Version = "1.0.4" // which its release sets
	dir := t.TempDir()
	for _, c := range []*chart.Chart{rook, drivers, named("zfs-localpv", "2.6.2")} {
		_, err := chartutil.Save(c, dir)
		must(t, err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	index, err := repo.IndexDirectory(dir, server.URL)
	must(t, err)
	must(t, index.WriteFile(filepath.Join(dir, "index.yaml"), 0o600))
	return server.URL
}

// outcomes keeps how each add-on ended.
type outcomes map[string]string

func (outcomes) Update(string, string)      {}
func (o outcomes) Done(name, status string) { o[name] = status }
func (o outcomes) Fail(name, status string) { o[name] = status }

const prometheusKinds = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---`

func TestStorageOnARealAPIServer(t *testing.T) {
	lab := kubelab.Start(t)
	config, err := clientcmd.BuildConfigFromFlags("", lab.Kubeconfig)
	must(t, err)
	mirrors := fmt.Sprintf("addons: [{name: flannel, enabled: false}, {name: hcloud-ccm, enabled: false}, "+
		"{name: hcloud-csi, enabled: false}, {name: rook-ceph, repo: %q}, {name: ceph-csi-drivers, repo: %[1]q}, "+
		"{name: zfs-localpv, repo: %[1]q}]\n", serveCharts(t))
	const watched, cluster = "storage: {monitoring: true}\n", "/apis/ceph.rook.io/v1/namespaces/rook-ceph/cephclusters/rook-ceph"
	install := func(file string, plans map[int64]planner.Plan) string {
		t.Helper()
		set, ended := plan(t, file+mirrors, plans), outcomes{}
		must(t, set.Fetch(t.Context()))
		pending, err := set.InstallRest(t.Context(), config, ended)
		must(t, err)
		return fmt.Sprint(ended, pending)
	}
	// want takes a phrase that starts with ! for one that must be absent.
	want := func(got string, phrases ...string) {
		t.Helper()
		for _, phrase := range phrases {
			if phrase, absent := strings.CutPrefix(phrase, "!"); strings.Contains(got, phrase) == absent {
				t.Errorf("%s: present is %t in %s", phrase, absent, got)
			}
		}
	}
	get := func(path string) string { return string(lab.Do(t, http.MethodGet, path, nil)) }

	want(install(mixed+watched, nil), "!rook-ceph", "!zfs-localpv")
	want(install(mixed+watched, threePlans()), "rook-ceph:installed", "ceph-csi-drivers:installed", "without alert rules")
	want(get(cluster), "wwn-0x5201-part6", "nvme-eui.301-part6")
	want(get("/apis/csi.ceph.io/v1/namespaces/rook-ceph/drivers"), `"name":"rook-ceph.rbd.csi.ceph.com"`, "example.com/data", "!cephfs.csi")
	want(get("/apis/apps/v1/namespaces/rook-ceph/deployments"), "example.com/data")
	want(get("/apis/storage.k8s.io/v1/storageclasses"), `"provisioner":"rook-ceph.rbd.csi.ceph.com"`, "primary/volumes")

	// A second run writes nothing to the CephCluster, and finds the Prometheus operator.
	lab.Kubectl(t, fmt.Sprintf(prometheusKinds, "podmonitor", "PodMonitor")+fmt.Sprintf(prometheusKinds, "prometheusrule", "PrometheusRule"),
		"create", "-f", "-").Want(t, 0)
	kubelab.Eventually(t, "the CRDs", func() bool { return lab.Kubectl(t, "", "get", "podmonitors,prometheusrules").Code == 0 })
	before := get(cluster)
	want(install(mixed+watched, threePlans()), "already installed", "!without alert rules", "] []")
	want(get(cluster), before)
	want(get("/apis/monitoring.coreos.com/v1/namespaces/storagectl/prometheusrules"), "StoragectlDiskFailing")

	// The list follows a swap and a new tainted host. It keeps the user's edits, and a host that gave no plan.
	lab.Kubectl(t, "", "-n", "rook-ceph", "patch", "cephcluster", "rook-ceph", "--type=json", "-p", `[
		{"op": "add", "path": "/spec/cephVersion/image", "value": "example.com/ceph:v21"},
		{"op": "add", "path": "/spec/storage/nodes/1/config", "value": {"osdsPerDevice": "1"}},
		{"op": "add", "path": "/spec/storage/nodes/1/devices/-", "value": {"name": "sdz"}}]`).Want(t, 0)
	larger := mixed + "  - {name: more, servers: [4], taints: [{key: example.com/more}]}\n"
	want(install(larger, map[int64]planner.Plan{1: planOf(1), 2: planOf(2, 7), 4: planOf(4)}), "storage.monitoring is off")
	want(get(cluster), "wwn-0x5207-part6", "!wwn-0x5201", "nvme-eui.301-part6", "nvme-eui.400-part6", "example.com/more",
		"example.com/ceph:v21", "osdsPerDevice", "sdz")
	want(get("/apis/storage.k8s.io/v1/storageclasses/zfs-local"), `["bm-metal-1","bm-metal-2","bm-metal-3","bm-metal-4"]`)

	for _, wantChange := range []bool{true, false} {
		if changed, err := addons.FollowHost(t.Context(), config, "bm-metal-3", planOf(3, 5)); err != nil || changed != wantChange {
			t.Errorf("an added disk: changed is %t, with %v", changed, err)
		}
	}
	want(get(cluster), "wwn-0x5305-part6", "wwn-0x5207-part6")

	// With too few hosts left, the list still follows, and nobody is told to uninstall Rook.
	want(install(mixed+watched, map[int64]planner.Plan{1: planOf(1), 2: planOf(2), 3: {}}), "!uninstall")
	want(get(cluster), "!bm-metal-3", "!bm-metal-4", "!wwn-0x5207")

	for health, healthy := range map[string]bool{"HEALTH_WARN": false, "HEALTH_OK": true} {
		lab.Do(t, http.MethodPatch, cluster+"/status", fmt.Appendf(nil, `{"status": {"ceph": {"health": %q}}}`, health))
		lab.Do(t, http.MethodPatch, "/apis/apps/v1/namespaces/rook-ceph/deployments/rook-ceph-ceph-csi-operator-controller-manager/status",
			[]byte(`{"status": {"replicas": 1, "readyReplicas": 1}}`))
		status, err := plan(t, mixed+mirrors, nil).Status(t.Context(), config)
		if must(t, err); status[1].Name != "rook-ceph" || status[1].Healthy != healthy {
			t.Errorf("with %s: %+v", health, status)
		}
	}
}
