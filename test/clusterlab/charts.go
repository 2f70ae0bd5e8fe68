//go:build linux

package clusterlab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/tier"
)

// Addons returns the lines of a cluster file that take the built-in add-ons of Hetzner Cloud from [Lab.Charts].
func (l *Lab) Addons() string {
	return fmt.Sprintf("addons:\n  - {name: flannel, repo: %q}\n  - {name: hcloud-ccm, repo: %[1]q}\n"+
		"  - {name: hcloud-csi, repo: %[1]q}\n", l.Charts)
}

// chartEntry is a chart in a repository's index.
type chartEntry struct {
	APIVersion string   `json:"apiVersion"`
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Digest     string   `json:"digest"`
	URLs       []string `json:"urls"`
}

// serveCharts serves flannel's own chart and the stand-ins for the others.
func (l *Lab) serveCharts() {
	folders, err := filepath.Glob(filepath.Join(tier.Root(l.tb), "test", "clusterlab", "charts", "*"))
	l.must(err)
	files := http.NewServeMux()
	serve := func(name string, content []byte) {
		files.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
		})
	}
	entries := map[string][]chartEntry{}
	for _, folder := range append(folders, cache("flannel-chart")) {
		description, err := os.ReadFile(filepath.Join(folder, "Chart.yaml"))
		l.must(err)
		var entry chartEntry
		l.must(yaml.Unmarshal(description, &entry))
		archive, err := packChart(entry.Name, os.DirFS(folder))
		l.must(err)
		entry.Digest = fmt.Sprintf("%x", sha256.Sum256(archive))
		entry.URLs = []string{entry.Name + "-" + entry.Version + ".tgz"}
		entries[entry.Name] = append(entries[entry.Name], entry)
		serve(entry.URLs[0], archive)
	}
	index, err := yaml.Marshal(struct {
		APIVersion string                  `json:"apiVersion"`
		Entries    map[string][]chartEntry `json:"entries"`
	}{"v1", entries})
	l.must(err)
	serve("index.yaml", index)
	server := httptest.NewServer(files)
	l.tb.Cleanup(server.Close)
	l.Charts = server.URL
}

func packChart(name string, chart fs.FS) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	err := fs.WalkDir(chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(chart, path)
		if err != nil {
			return err
		}
		header := &tar.Header{Name: name + "/" + path, Mode: 0o644, Size: int64(len(content))}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	err = errors.Join(err, archive.Close(), zipped.Close())
	return packed.Bytes(), err
}
