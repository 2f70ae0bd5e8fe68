package cloud_test

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/test/clusterfile"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/inject"
)

func refuse(call string) inject.Hook { return inject.On(call, inject.Refuse) }

// edit writes the file with each key set to the value after it.
func (l *laptop) edit(file string, keysAndValues ...string) {
	for i := 0; i < len(keysAndValues); i += 2 {
		file = clusterfile.Set(l.tb, file, keysAndValues[i], keysAndValues[i+1])
	}
	l.write("cluster.yaml", file)
}

func (l *laptop) pending(args ...string) []string {
	l.tb.Helper()
	var doc struct{ Pending []string }
	l.must(json.Unmarshal([]byte(l.run(append([]string{"bootstrap", "-o", "json"}, args...)...).Want(l.tb, 0).Stdout), &doc))
	return doc.Pending
}

func TestWhatCannotChangeIsRefused(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.bootstrap()
	l.must(os.Remove(l.state("placement.json"))) // the labels are enough
	for _, c := range []struct{ key, value, was string }{
		{"kubernetes.port", "8443", "6443"},
		{"kubernetes.endpoint", "api.example.com", "no value"},
		{"kubernetes.podRange", "10.200.0.0/16", "10.244.0.0/16"},
		{"kubernetes.serviceRange", "10.201.0.0/16", "10.96.0.0/12"},
		{"hcloud.location", "nbg1", "fsn1"},
	} {
		l.edit(sized(1, 2), c.key, c.value)
		l.readOnly("bootstrap", "--yes").Want(t, 3, c.key+": cannot change, and the cluster has "+c.was)
	}
}

func TestEditsArePendingUntilTheServersAreReplaced(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	equal(t, "pending", l.pending(), nil)
	l.edit(sized(1, 2), "workers.[].labels", "{tier: web}", "workers.[].serverType", "cx33")
	want := []string{
		"workers[0].labels: acme-node-0: created with no value, and bootstrap changes no server that exists",
		"workers[0].serverType: acme-node-0: created with cx43, and bootstrap changes no server that exists",
	}
	equal(t, "pending in a dry run", l.pending("--dry-run"), want)
	equal(t, "pending", l.pending(), want)
	l.readOnly("bootstrap").Want(t, 0, want...)

	_, _, err := l.api.Client().Server.DeleteWithResult(t.Context(), &sdk.Server{ID: l.server("acme-node-0").ID})
	l.must(err)
	equal(t, "pending once it is made again", l.pending(), nil)
}

func TestAClusterWithoutRecordsIsComparedFromItsNextRunOn(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.bootstrap()
	l.asReleased(l.state())
	for _, s := range l.api.Project().Servers {
		maps.DeleteFunc(s.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "file.") })
		_, _, err := l.api.Client().Server.Update(t.Context(), &sdk.Server{ID: s.ID}, sdk.ServerUpdateOpts{Labels: s.Labels})
		l.must(err)
	}
	l.edit(sized(1, 1), "hcloud.location", "nbg1")
	l.readOnly("bootstrap", "--dry-run").Want(t, 0, "hcloud.location: acme-master-0, acme-node-0: created with fsn1")

	l.edit(sized(1, 1))
	l.readOnly("bootstrap").Want(t, 0, "nothing to change", "The labels of 2 servers do not say")
	l.edit(sized(1, 1), "kubernetes.podRange", "10.200.0.0/16")
	l.readOnly("bootstrap").Want(t, 3, "kubernetes.podRange: cannot change")
	l.edit(sized(1, 1), "kubernetes.version", "v1.34.4")
	for range 2 {
		l.readOnly("bootstrap").Want(t, 0, "kubernetes.version: acme-master-0, acme-node-0: created with v1.34.3")
	}
}

func TestNoSecondClusterStartsUnderAnotherManager(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.Env = append(l.Env, "KUBECONFIG="+l.state("none"), "HETZNER_ROBOT_USER=", "HETZNER_ROBOT_PASSWORD=")
	l.bootstrap()
	const fromCloud = "is managed by user or controlctl, and cannot change to clusterAPI"
	for _, edit := range [][]string{
		{"clusterAPI", "{}"}, {"kubernetes.managedBy", "clusterAPI"},
		{"workers", "[{name: db, servers: [1]}]", "agent.url", "https://127.0.0.1:1"},
	} {
		l.edit(sized(1, 0), edit...)
		l.readOnly("bootstrap", "--yes").Want(t, 3, fromCloud)
		l.readOnly("bootstrap", "--dry-run", "--offline").Want(t, 3, fromCloud)
		l.readOnly("bootstrap", "--yes", "--state-dir", "colleague").Want(t, 3, fromCloud)
	}
	if _, err := os.Stat(l.state("manifests.yaml")); !os.IsNotExist(err) {
		t.Errorf("manifests were written: %v", err)
	}

	l.edit(sized(1, 0))
	l.run("destroy", "--yes").Want(t, 0)
	l.edit(sized(1, 0), "clusterAPI", "{}")
	l.readOnly("bootstrap", "--yes").Want(t, 0, "the manifests are in")
	const fromClusterAPI = "is managed by clusterAPI, and cannot change to user"
	l.edit(sized(1, 0))
	l.readOnly("bootstrap", "--yes").Want(t, 3, fromClusterAPI, "manifests.yaml")
	l.add("server", "acme-control-plane-x7k2p", map[string]string{"caph-cluster-acme": "owned"})
	l.readOnly("bootstrap", "--yes", "--state-dir", "empty").Want(t, 3, fromClusterAPI, "caph-cluster-acme")
}
