package health_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/tier"
)

func shipped(t *testing.T, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(tier.Root(t), pattern))
	if len(paths) == 0 {
		t.Fatalf("no file is %s", pattern)
	}
	return paths
}

func promtool(t *testing.T) binary.Command {
	t.Helper()
	tier.Need(t, tier.Prometheus)
	return binary.Command{Path: tier.Program(t, tier.Prometheus, "promtool")}
}

func TestAlertRules(t *testing.T) {
	promtool(t).Run(t, append([]string{"check", "rules", "--lint-fatal"}, shipped(t, "packaging/prometheus/*.rules.yaml")...)...).Want(t, 0)
	promtool(t).Run(t, append([]string{"test", "rules"}, shipped(t, "packaging/prometheus/*.test.yaml")...)...).Want(t, 0, "SUCCESS")
}

func TestEveryAlertHasARunbookAndATest(t *testing.T) {
	runbooks := read(t, shipped(t, "docs/runbooks.md")[0])
	var tests string
	for _, path := range shipped(t, "packaging/prometheus/*.test.yaml") {
		tests += read(t, path)
	}
	for _, path := range shipped(t, "packaging/prometheus/*.rules.yaml") {
		var file struct {
			Groups []struct {
				Rules []struct {
					Alert       string
					Annotations map[string]string
				}
			}
		}
		must(t, yaml.Unmarshal([]byte(read(t, path)), &file))
		for _, group := range file.Groups {
			for _, rule := range group.Rules {
				if !strings.Contains(runbooks, "\n## "+rule.Alert+"\n") || !strings.HasSuffix(rule.Annotations["runbook_url"], "/docs/runbooks.md#"+strings.ToLower(rule.Alert)) {
					t.Errorf("%s has no runbook, or no link to it", rule.Alert)
				}
				if !strings.Contains(tests, "alertname: "+rule.Alert+"\n") {
					t.Errorf("%s has no test", rule.Alert)
				}
			}
		}
	}
}

func TestTheManualHasEveryCode(t *testing.T) {
	manual := read(t, shipped(t, "docs/disk-health.md")[0])
	for _, code := range smart.Codes() {
		if !strings.Contains(manual, "\n| `"+string(code)+"` |") {
			t.Errorf("the table of rules lacks %s", code)
		}
	}
}

func TestOnlyMetricsThatExistAreUsed(t *testing.T) {
	source := read(t, shipped(t, "agent/exporter/metrics.go")[0])
	for _, path := range append(shipped(t, "packaging/grafana/*.json"), shipped(t, "packaging/prometheus/disks.rules.yaml")...) {
		for _, match := range regexp.MustCompile(`storagectl_(\w+)`).FindAllStringSubmatch(read(t, path), -1) {
			if !strings.Contains(source, `Metric("`+match[1]+`"`) {
				t.Errorf("%s uses %s, which the exporter lacks", filepath.Base(path), match[0])
			}
		}
	}
}

func TestTheDaemonSetIsAccepted(t *testing.T) {
	kubelab.Start(t).Kubectl(t, "", "apply", "--validate=strict", "--warnings-as-errors", "-f", shipped(t, "packaging/kubernetes/daemonset.yaml")[0]).
		Want(t, 0, "daemonset.apps/storagectl-exporter created")
}
