package kubelab

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/tier"
)

const (
	clusterAPIModule = "sigs.k8s.io/cluster-api@v1.14.2"
	clusterAPISum    = "h1:o3GFNaeNFAOEEMpDPfhCK+2CjmV6gtQ8yLEcUwCg7bA="
	crdPath          = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// InstallCRDs installs CAPH's CRDs, and Cluster API's in one version: "v1beta2" or "v1beta1".
//
// With no webhook to convert them, objects can live in one version only. Call it again to change to
// the other, which deletes all of Cluster API's objects.
func (l *Lab) InstallCRDs(tb testing.TB, version string) {
	tb.Helper()
	caph, err := filepath.Glob(tier.Corpus(tb, "caph-crds", "v1.1.8", "*.yaml"))
	must(tb, err)
	var served []string
	for _, path := range caph {
		served = append(served, l.installCRD(tb, path, "v1beta1"))
	}
	module := clusterAPIDir(tb)
	for _, file := range []string{
		"core/config/crd/bases/cluster.x-k8s.io_clusters.yaml",
		"core/config/crd/bases/cluster.x-k8s.io_machines.yaml",
		"core/config/crd/bases/cluster.x-k8s.io_machinesets.yaml",
		"core/config/crd/bases/cluster.x-k8s.io_machinedeployments.yaml",
		"core/config/crd/bases/cluster.x-k8s.io_machinehealthchecks.yaml",
		"bootstrap/kubeadm/config/crd/bases/bootstrap.cluster.x-k8s.io_kubeadmconfigtemplates.yaml",
		"controlplane/kubeadm/config/crd/bases/controlplane.cluster.x-k8s.io_kubeadmcontrolplanes.yaml",
	} {
		served = append(served, l.installCRD(tb, filepath.Join(module, file), version))
	}
	for _, path := range served {
		Eventually(tb, path, func() bool { return l.serves(tb, path) })
	}
}

// installCRD serves one version of a CRD, and returns the path that lists its objects.
func (l *Lab) installCRD(tb testing.TB, file, version string) string {
	tb.Helper()
	data, err := os.ReadFile(file)
	must(tb, err)
	var crd struct {
		Spec struct {
			Group string `json:"group"`
			Scope string `json:"scope"`
			Names struct {
				Kind       string   `json:"kind"`
				Plural     string   `json:"plural"`
				ShortNames []string `json:"shortNames,omitempty"`
				Categories []string `json:"categories,omitempty"`
			} `json:"names"`
			Versions []crdVersion `json:"versions"`
		} `json:"spec"`
	}
	must(tb, yaml.Unmarshal(data, &crd))
	spec := &crd.Spec
	spec.Versions = slices.DeleteFunc(spec.Versions, func(v crdVersion) bool { return v.Name != version })
	if len(spec.Versions) == 0 {
		tb.Fatalf("%s has no version %s", file, version)
	}
	spec.Versions[0].Served, spec.Versions[0].Storage = true, true
	name, list := spec.Names.Plural+"."+spec.Group, "/apis/"+spec.Group+"/"+version+"/"+spec.Names.Plural
	if l.serves(tb, list) {
		return list
	}
	if l.serves(tb, crdPath+"/"+name) {
		l.Do(tb, http.MethodDelete, crdPath+"/"+name, nil)
		Eventually(tb, name+" to go", func() bool { return !l.serves(tb, crdPath+"/"+name) })
	}
	body, err := json.Marshal(map[string]any{"metadata": map[string]string{"name": name}, "spec": spec})
	must(tb, err)
	l.Do(tb, http.MethodPost, crdPath, body)
	return list
}

type crdVersion struct {
	Name         string          `json:"name"`
	Served       bool            `json:"served"`
	Storage      bool            `json:"storage"`
	Schema       json.RawMessage `json:"schema"`
	Subresources json.RawMessage `json:"subresources,omitempty"`
}

// clusterAPIDir fetches the module for its CRDs alone, which keeps its many requirements out of go.mod.
func clusterAPIDir(tb testing.TB) string {
	tb.Helper()
	result := binary.Command{Path: "go", Dir: tb.TempDir()}.Run(tb, "mod", "download", "-json", clusterAPIModule).Want(tb, 0)
	var module struct{ Dir, Sum string }
	must(tb, json.Unmarshal([]byte(result.Stdout), &module))
	if module.Sum != clusterAPISum {
		tb.Fatalf("%s has the checksum %s, want %s", clusterAPIModule, module.Sum, clusterAPISum)
	}
	return module.Dir
}
