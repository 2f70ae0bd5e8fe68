package handover

import (
	"context"
	"errors"
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	// oldestCAPH is the first release that has all the fields of our manifests.
	oldestCAPH    = "v1.1.0"
	providerLabel = "cluster.x-k8s.io/provider"
	caphProvider  = "infrastructure-hetzner"
)

var caphImage = regexp.MustCompile(`(?:^|/)(?:caph|cluster-api-provider-hetzner)[\w-]*:(v\d[\w.+-]*)`)

// checkProvider refuses a CAPH that is too old. Where no version can be seen, the strict dry run finds the fields
// that its CRDs lack.
func (m *Handover) checkProvider(ctx context.Context) error {
	if !m.namesManagement() {
		return nil
	}
	// The image goes first: it is what runs, whatever clusterctl once installed.
	for _, kind := range []kube.Kind{kube.Deployment, kube.Provider} {
		listed, err := m.client.List(ctx, kind, "")
		if err != nil && !errors.Is(err, kube.ErrForbidden) && !errors.Is(err, kube.ErrNotInstalled) {
			return err
		}
		for _, o := range listed {
			switch found, err := version.ParseSemantic(caphVersion(o)); {
			case err != nil:
			case found.LessThan(version.MustParseSemantic(oldestCAPH)):
				return fault.Refusef("%s runs CAPH v%s (%s), and the manifests need %s or later",
					m.client.Server, found, o, oldestCAPH).
					Hintf(`no server was touched; "clusterctl upgrade plan" shows how to upgrade it`)
			default:
				return nil
			}
		}
	}
	return nil
}

// caphVersion is empty for an object that is not CAPH's, or names no version.
func caphVersion(o kube.Object) string {
	if o.Kind() == kube.Provider {
		if input.String(o.Node, "providerName") != "hetzner" {
			return ""
		}
		return input.String(o.Node, "version")
	}
	containers := input.Field(o.Node, "spec", "template", "spec", "containers")
	if containers == nil || o.Labels[providerLabel] != caphProvider {
		return ""
	}
	for _, container := range containers.Content {
		if match := caphImage.FindStringSubmatch(input.String(container, "image")); match != nil {
			return match[1]
		}
	}
	return ""
}
