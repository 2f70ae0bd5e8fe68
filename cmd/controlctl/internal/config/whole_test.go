package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

func TestAFileIsReadWholeOrRefused(t *testing.T) {
	const firewall = "firewall: {ssh: [198.51.100.7/32]}\n"
	cloud, metal := file("")+"\n", file(onMetal)+"\n"
	for text, want := range map[string]string{
		cloud + "---\n" + firewall:                    "c.yaml:8: this is a document of its own, but has no kind",
		firewall + "---\n" + cloud:                    "c.yaml:1: this is a document of its own",
		cloud + "---\n- 198.51.100.7/32\n":            "c.yaml:8: this is a document of its own",
		cloud + "---\nkind: Secret\n" + firewall:      "c.yaml:8: this Secret has settings of the cluster",
		cloud + "firewall:\n  ssh:\n  # - 10.1.1.1\n": "c.yaml:8: firewall.ssh: has no value",
		cloud + "firewall:\n  # ssh: [10.1.1.1]\n":    "c.yaml:7: firewall: has no value",
		cloud + "firewall: {api: null}":               "firewall.api: has no value",
		cloud + "firewall: {ingress: }":               "firewall.ingress: has no value",
		cloud + "firewall: {nodePorts: ~}":            "firewall.nodePorts: has no value",
		cloud + "firewall:\n  <<:\n":                  "firewall.<<: unknown key",

		cloud + "firewall:ssh: [198.51.100.7/32]  # home\n": "c.yaml:7: firewall:ssh: unknown key",
		"firewall:ssh: [198.51.100.7/32]  # home\n" + cloud: "c.yaml:1: firewall:ssh: unknown key",

		metal + "storage: {hosts: [{server: 1, exclude: }]}": "storage.hosts[0].exclude: has no value",
		metal + "storage: {hosts: [{server: 1, osDisks: }]}": "storage.hosts[0].osDisks: has no value",
		metal + "storage: {hosts: }":                         "storage.hosts: has no value",
		metal + "agent: {sha256: {amd64: }}":                 "agent.sha256.amd64: has no value",
		cloud + worker("taints: "):                           "workers[0].taints: has no value",
		cloud + worker("availabilityGroup: "):                "workers[0].availabilityGroup: has no value",
	} {
		_, err := config.Parse("c.yaml", []byte(text))
		if got := fmt.Sprint(err); fault.CodeOf(err) != fault.BadInput || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got: %v\nwant one error with: %s", text, err, want)
		}
	}
}

func TestHarmlessLeftoversAreAccepted(t *testing.T) {
	for _, more := range []string{"workers:", "storage:", "network:", "agent:", worker("labels: "), "---\n# nothing\n", "firewall: {}"} {
		parse(t, "---\n"+file("")+"\n"+more)
	}
}

func TestEachDroppedLineIsNamed(t *testing.T) {
	got := parse(t, "me@box:~$ cat cluster.yaml\n"+file("")+"\nme@box:~$ ").Warnings
	want := []string{
		`c.yaml:1: ignored "me@box:~$ cat cluster.yaml", which looks like a shell prompt; remove the line`,
		`c.yaml:8: ignored "me@box:~$", which looks like a shell prompt; remove the line`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the warnings %q", got)
	}
}
