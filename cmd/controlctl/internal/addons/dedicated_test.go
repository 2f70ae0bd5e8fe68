package addons_test

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/input"
)

// renderedValues returns the values of each add-on of a cluster with dedicated masters, by its name.
func renderedValues(t *testing.T, kubernetes, rest string) map[string]*yaml.Node {
	t.Helper()
	file := strings.Replace(header, "controlctl", "controlctl, "+kubernetes, 1)
	all := documents(t, plan(t, file+"hcloud: {location: fsn1}\ncontrolPlane: {servers: [1, 2, 3]}\n"+rest, nil))
	for name, document := range all {
		all[name] = input.Field(document, "values")
	}
	return all
}

func TestAFailoverIPAndNoCloudGroupNeedNoneOfHetznersCharts(t *testing.T) {
	all := renderedValues(t, "failoverIP: 203.0.113.99", "")
	if all[config.HCloudCCM] != nil || all[config.HCloudCSI] != nil || all[config.Flannel] == nil {
		t.Errorf("got the add-ons %v", all)
	}
}

func TestValuesOfAMixedCluster(t *testing.T) {
	all := renderedValues(t, "", "workers: [{name: web, count: 1, serverType: cx43, taints: [{key: example.com/web}]}]")
	for path, want := range map[string]string{
		"flannel flannel mtu":                                "1400",
		"flannel flannel args":                               "--iface-can-reach=10.0.1.1",
		"hcloud-ccm robot enabled":                           "true",
		"hcloud-ccm networking enabled":                      "false",
		"hcloud-ccm env HCLOUD_NETWORK_ROUTES_ENABLED value": "false",
		"hcloud-csi node affinity":                           placement.DedicatedLabel,
		"hcloud-csi controller affinity":                     placement.DedicatedLabel,
		"hcloud-csi controller tolerations":                  "example.com/web",
	} {
		keys := strings.Fields(path)
		got, err := yaml.Marshal(input.Field(all[keys[0]], keys[1:]...))
		if err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s is %s (%v), want %s in it", path, got, err, want)
		}
	}
}
