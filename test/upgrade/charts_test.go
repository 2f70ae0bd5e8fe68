package upgrade_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	repo "helm.sh/helm/v4/pkg/repo/v1"

	"github.com/storagectl/storagectl/test/tier"
)

// daemonSet returns one that runs an image.
func daemonSet(name, image string) string {
	return `{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "` + name + `"}, "spec": {
		"selector": {"matchLabels": {"app": "a"} }, "template": {"metadata": {"labels": {"app": "a"} },
		"spec": {"containers": [{"name": "main", "image": "` + image + `"}]} } } }`
}

// serveCharts serves the cluster lab's stand-ins for Hetzner's charts, two pod networks that are a bare DaemonSet,
// and an empty zfs-localpv.
func serveCharts(t *testing.T) (url string) {
	made := func(name, version, objects string) *chart.Chart {
		return &chart.Chart{
			Metadata:  &chart.Metadata{APIVersion: "v2", Name: name, Version: version},
			Templates: []*common.File{{Name: "templates/all.yaml", Data: []byte(objects)}},
		}
	}
	charts := []*chart.Chart{
		made("flannel", "v0.28.11", daemonSet("kube-flannel-ds", "flannel")),
		made("cilium", "1.18.2", daemonSet("cilium", "cilium")),
	}
	for _, folder := range must(filepath.Glob(filepath.Join(tier.Root(t), "test/clusterlab/charts/*"))) {
		charts = append(charts, must(loader.Load(folder)))
	}
	dir := t.TempDir()
	for _, c := range charts {
		must(chartutil.Save(c, dir))
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	check(must(repo.IndexDirectory(dir, server.URL)).WriteFile(filepath.Join(dir, "index.yaml"), 0o600))
	return server.URL
}
