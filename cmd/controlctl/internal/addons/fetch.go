package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const fetchTimeout = 5 * time.Minute

// Fetch downloads the charts and reads the manifests, all at once.
func (s *Set) Fetch(ctx context.Context) error { return fetch(ctx, s.all()) }

func fetch(ctx context.Context, all []*addon) error {
	cache, err := os.MkdirTemp("", "controlctl-charts-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(cache) //nolint:errcheck // it holds only public charts
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("timed out after %s", fetchTimeout))
	defer cancel()
	return errors.Join(machine.Each(all, func(a *addon) (err error) {
		if a.Manifests != "" {
			err = a.readManifests()
		} else if a.Chart != "" && a.chart == nil && !a.tentative {
			err = a.download(ctx, cache)
		}
		if err != nil {
			return fmt.Errorf("add-on %s: %w", a.Name, err)
		}
		return nil
	})...)
}

func (a *addon) download(ctx context.Context, cache string) error {
	settings := cli.New()
	settings.RepositoryCache, settings.ContentCache = cache, cache
	locator, name := action.NewInstall(action.NewConfiguration()), a.Chart
	locator.Version, locator.RepoURL = a.Version, a.Repo
	if registry.IsOCI(a.Repo) {
		client, err := registry.NewClient(registry.ClientOptCredentialsFile(settings.RegistryConfig))
		if err != nil {
			return err
		}
		locator.SetRegistryClient(client)
		locator.RepoURL, name = "", a.Repo+"/"+a.Chart
	}
	path, err := cancelable.Run(ctx, func() (string, error) { return locator.LocateChart(name, settings) })
	if err == nil {
		a.chart, err = loader.Load(path)
	}
	if err != nil {
		return fault.Failf("cannot fetch the chart %s %s: %w", a.Chart, a.Version, err).
			Hintf("check the add-on's repo, chart and version; a built-in add-on also accepts a mirror as its repo")
	}
	return nil
}

func (a *addon) readManifests() error {
	// The slash makes the walk follow a link to a folder.
	root := a.Manifests
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += "/"
	}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fault.Inputf("cannot read its manifests: %w", err).Hintf("the path starts at the cluster file's folder")
		}
		if entry.IsDir() || path != root && !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			return nil
		}
		data, err := input.Read(path, nil)
		if err != nil {
			return err
		}
		objects, err := kube.Parse(path, data)
		a.objects = append(a.objects, objects...)
		return err
	})
	if err == nil && len(a.objects) == 0 {
		err = fault.Inputf("%s holds no Kubernetes object", a.Manifests).
			Hintf("manifests are read from files that end in .yaml, .yml or .json")
	}
	for i := range a.objects {
		a.objects[i].Namespace = cmp.Or(a.objects[i].Namespace, a.Namespace)
	}
	// Namespaces and CRDs go first, since the other objects may need them.
	rank := func(o kube.Object) int {
		return -slices.Index([]string{"CustomResourceDefinition", "Namespace"}, o.KindName)
	}
	slices.SortStableFunc(a.objects, func(x, y kube.Object) int { return rank(x) - rank(y) })
	return err
}
