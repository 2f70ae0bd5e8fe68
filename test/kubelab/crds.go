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
	// The release that CAPH v1.1.8 is built on. test/deps.sh builds its controllers.
	clusterAPIVersion = "v1.13.4"
	clusterAPISum     = "h1:27PPEKSqESKeUIf475Ga6hSW1+gKxd5V5sCmMDgeBDo="
	crdPath           = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// crd is a CustomResourceDefinition.
type crd struct {
	Metadata struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Group string `json:"group"`
		Scope string `json:"scope"`
		Names struct {
			Kind       string   `json:"kind"`
			Plural     string   `json:"plural"`
			ShortNames []string `json:"shortNames,omitempty"`
			Categories []string `json:"categories,omitempty"`
		} `json:"names"`
		Versions   []crdVersion    `json:"versions"`
		Conversion json.RawMessage `json:"conversion,omitempty"`
	} `json:"spec"`
}

type crdVersion struct {
	Name         string          `json:"name"`
	Served       bool            `json:"served"`
	Storage      bool            `json:"storage"`
	Schema       json.RawMessage `json:"schema"`
	Subresources json.RawMessage `json:"subresources,omitempty"`
}

// InstallCRDs installs CAPH's CRDs, and Cluster API's in one version: "v1beta2" or "v1beta1". It is for tests
// whose objects must stay as they were made; all others use [Lab.StartClusterAPI].
//
// With no webhook to convert them, objects can live in one version only. Call it again to change to
// the other, which deletes all of Cluster API's objects.
func (l *Lab) InstallCRDs(tb testing.TB, version string) {
	tb.Helper()
	all, module := caphCRDs(tb), clusterAPIDir(tb)
	for _, pattern := range []string{
		"config/crd/bases/cluster.x-k8s.io_clusters.yaml", "config/crd/bases/cluster.x-k8s.io_machine*.yaml",
		"bootstrap/kubeadm/config/crd/bases/*templates.yaml", "controlplane/kubeadm/config/crd/bases/*planes.yaml",
	} {
		for _, c := range readCRDs(tb, filepath.Join(module, pattern)) {
			c.Spec.Versions = slices.DeleteFunc(c.Spec.Versions, func(v crdVersion) bool { return v.Name != version })
			c.Spec.Versions[0].Served, c.Spec.Versions[0].Storage = true, true
			all = append(all, c)
		}
	}
	l.install(tb, all)
}

func caphCRDs(tb testing.TB) []crd {
	all := readCRDs(tb, tier.Corpus(tb, "caph-crds", "v1.1.8", "*.yaml"))
	for i := range all {
		all[i].Metadata.Labels = map[string]string{"cluster.x-k8s.io/v1beta1": "v1beta1"} // the contract that they keep
	}
	return all
}

func readCRDs(tb testing.TB, pattern string) []crd {
	tb.Helper()
	files, err := filepath.Glob(pattern)
	must(tb, err)
	if len(files) == 0 {
		tb.Fatalf("no file matches %s", pattern)
	}
	all := make([]crd, len(files))
	for i, file := range files {
		data, err := os.ReadFile(file)
		must(tb, err)
		must(tb, yaml.Unmarshal(data, &all[i]))
	}
	return all
}

// list is the path of its objects, in the stored version.
func (c crd) list() string {
	stored := c.Spec.Versions[slices.IndexFunc(c.Spec.Versions, func(v crdVersion) bool { return v.Storage })]
	return "/apis/" + c.Spec.Group + "/" + stored.Name + "/" + c.Spec.Names.Plural
}

// install replaces CRDs that are there in another version.
func (l *Lab) install(tb testing.TB, all []crd) {
	tb.Helper()
	for _, c := range all {
		if l.serves(tb, c.list()) {
			continue
		}
		if path := crdPath + "/" + c.Metadata.Name; l.serves(tb, path) {
			l.Do(tb, http.MethodDelete, path, nil)
			Eventually(tb, c.Metadata.Name+" to go", func() bool { return !l.serves(tb, path) })
		}
		body, err := json.Marshal(c)
		must(tb, err)
		l.Do(tb, http.MethodPost, crdPath, body)
	}
	for _, c := range all {
		Eventually(tb, c.list(), func() bool { return l.serves(tb, c.list()) })
	}
}

// clusterAPIDir fetches the module for its manifests alone, which keeps its many requirements out of go.mod.
func clusterAPIDir(tb testing.TB) string {
	tb.Helper()
	const name = "sigs.k8s.io/cluster-api@" + clusterAPIVersion
	result := binary.Command{Path: "go", Dir: tb.TempDir()}.Run(tb, "mod", "download", "-json", name).Want(tb, 0)
	var module struct{ Dir, Sum string }
	must(tb, json.Unmarshal([]byte(result.Stdout), &module))
	if module.Sum != clusterAPISum {
		tb.Fatalf("%s has the checksum %s, want %s", name, module.Sum, clusterAPISum)
	}
	return module.Dir
}
