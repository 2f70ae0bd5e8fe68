package addons

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	hookTimeout = 10 * time.Minute
	// ownLabel is on the releases that we installed, so that one that has left the file is noticed.
	ownLabel = "storagectl/addon"
)

// getter gives Helm a configuration that no kubeconfig file could hold, since it dials through SSH.
type getter struct {
	config    *rest.Config
	namespace string
	served    discovery.CachedDiscoveryInterface
}

func (g getter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g getter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) { return g.served, nil }

func (g getter) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(g.served), nil
}

func (g getter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{},
		&clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}})
}

func helmFor(config *rest.Config, namespace string) (*action.Configuration, error) {
	config = rest.CopyConfig(config)
	config.Timeout = hookTimeout // Helm watches hooks over this client
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	helm := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	return helm, helm.Init(getter{config, namespace, memory.NewMemCacheClient(served)}, namespace, "secret")
}

// releases returns a Helm client for an add-on, its deployed release and its latest one. Either release may be nil.
func (a *addon) releases(config *rest.Config) (helm *action.Configuration, deployed, last *release.Release, err error) {
	helm, err = helmFor(config, a.Namespace)
	if err != nil {
		return nil, nil, nil, err
	}
	history, err := helm.Releases.History(a.Name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil, nil, err
	}
	for _, entry := range history {
		r, ok := entry.(*release.Release)
		if !ok {
			return nil, nil, nil, errors.New("its release was stored by a newer Helm")
		}
		if last == nil || r.Version > last.Version {
			last = r
		}
		if r.Info.Status == common.StatusDeployed {
			deployed = r
		}
	}
	return helm, deployed, last, nil
}

// installChart returns the release that was deployed before, if there is one, and then changes nothing.
func (a *addon) installChart(ctx context.Context, config *rest.Config) (before *release.Release, err error) {
	helm, deployed, last, err := a.releases(config)
	if deployed != nil || err != nil {
		return deployed, err
	}
	// A run that was killed leaves the name locked. Helm installs again over a release that has failed.
	if last != nil && last.Info.Status == common.StatusPendingInstall {
		last.SetStatus(common.StatusFailed, "The install was interrupted")
		if err := helm.Releases.Update(last); err != nil {
			return nil, err
		}
	}
	install := action.NewInstall(helm)
	install.ReleaseName, install.Namespace, install.Labels = a.Name, a.Namespace, map[string]string{ownLabel: "true"}
	install.CreateNamespace, install.Replace = a.Namespace != system && a.Namespace != "default", last != nil
	install.WaitStrategy, install.Timeout = helmkube.HookOnlyStrategy, hookTimeout
	// The server validates each object as it is applied, which spares the download of its whole schema.
	install.DisableOpenAPIValidation = true
	_, err = install.RunWithContext(ctx, a.chart, a.values)
	return nil, err
}

// drift says how a deployed release differs from the file, or is empty.
func (a *addon) drift(deployed *release.Release) string {
	if has, want := deployed.Chart.Metadata, a.chart.Metadata; has.Name != want.Name || has.Version != want.Version {
		return fmt.Sprintf("add-on %s: %s %s is installed, and the file asks for %s %s", a.Name, has.Name, has.Version,
			want.Name, want.Version)
	}
	has, _ := json.Marshal(deployed.Config) // both came from JSON
	want, _ := json.Marshal(a.values)
	if len(deployed.Config)+len(a.values) > 0 && !bytes.Equal(has, want) {
		return fmt.Sprintf("add-on %s: it is installed with other values than the file's", a.Name)
	}
	return ""
}
