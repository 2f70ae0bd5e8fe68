package addons

import (
	"context"
	"fmt"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// keptRevisions is how far back "helm rollback" can go.
const keptRevisions = 10

// Outdated says which charts are missing from the cluster or differ from the file, and which releases have left it.
// It needs [Set.Fetch].
func (s *Set) Outdated(ctx context.Context, config *rest.Config) (differing, surplus []string, err error) {
	for _, a := range s.all() {
		if a.chart == nil {
			continue
		}
		switch _, deployed, _, err := a.releases(config); {
		case err != nil:
			return nil, nil, fmt.Errorf("add-on %s: %w", a.Name, err)
		case deployed == nil:
			differing = append(differing, "add-on "+a.Name+": it is not installed")
		case a.drift(deployed) != "":
			differing = append(differing, a.drift(deployed))
		}
	}
	surplus, err = s.surplus(ctx, config)
	return differing, surplus, err
}

// FetchDeployed is [Set.Fetch] for the releases that the cluster has. It returns the names of the other charts.
func (s *Set) FetchDeployed(ctx context.Context, config *rest.Config) (missing []string, err error) {
	var installed []*addon
	for _, a := range s.all() {
		if a.Chart == "" || a.tentative {
			continue
		}
		switch _, deployed, _, err := a.releases(config); {
		case err != nil:
			return nil, fmt.Errorf("add-on %s: %w", a.Name, err)
		case deployed == nil:
			missing = append(missing, a.Name)
		default:
			installed = append(installed, a)
		}
	}
	return missing, fetch(ctx, installed)
}

// Upgrade gives each deployed release the file's chart and values, one after another.
func (s *Set) Upgrade(ctx context.Context, config *rest.Config, progress machine.Progress) error {
	for _, a := range s.all() {
		if a.chart == nil {
			continue
		}
		name := "add-on " + a.Name
		if err := retry(ctx, func() error { return a.upgrade(ctx, config, progress) }); err != nil {
			progress.Fail(name, "failed")
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (a *addon) upgrade(ctx context.Context, config *rest.Config, progress machine.Progress) error {
	helm, deployed, last, err := a.releases(config)
	if err != nil || deployed == nil || deployed == last && a.drift(deployed) == "" {
		return err
	}
	progress.Update("add-on "+a.Name, "upgrading")
	// A run that was killed leaves the name locked.
	if last.Info.Status.IsPending() {
		last.SetStatus(common.StatusFailed, "The upgrade was interrupted")
		if err := helm.Releases.Update(last); err != nil {
			return err
		}
	}
	upgrade := action.NewUpgrade(helm)
	upgrade.Namespace, upgrade.Labels, upgrade.MaxHistory = a.Namespace, map[string]string{ownLabel: "true"}, keptRevisions
	upgrade.WaitStrategy, upgrade.Timeout = helmkube.HookOnlyStrategy, hookTimeout
	upgrade.ResetValues, upgrade.DisableOpenAPIValidation = true, true
	_, err = upgrade.RunWithContext(ctx, a.Name, a.chart, a.values)
	if err == nil {
		progress.Done("add-on "+a.Name, "upgraded")
	}
	return err
}
