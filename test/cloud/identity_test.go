package cloud_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

// refusedEverywhere wants each command that acts on a cluster to refuse, and to change nothing.
func (l *laptop) refusedEverywhere(phrases ...string) {
	l.tb.Helper()
	for _, command := range []string{"destroy --yes", "status", "ssh master-0", "ssh --config", "bootstrap --yes"} {
		l.readOnly(strings.Fields(command)...).Want(l.tb, 3, phrases...)
	}
}

func (l *laptop) id() string { return l.api.Project().Keys[0].Labels["cluster-id"] }

// asReleased leaves in cluster.json only what the release wrote there.
func (l *laptop) asReleased(folder string) {
	l.must(os.WriteFile(filepath.Join(folder, "cluster.json"), fmt.Appendf(nil, `{"version": 1, "data": {"id": %q}}`, l.id()), 0o600))
}

func TestACopiedStateFolderOpensNoOtherCluster(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.bootstrap()
	copied := l.state("..", "copy")
	l.must(os.CopyFS(copied, os.DirFS(l.state())))
	l.write("cluster.yaml", strings.Replace(sized(1, 0), "acme", "copy", 1))
	const wrongName = `belongs to the cluster "acme", and the file is for "copy"`
	l.refusedEverywhere("state folder", wrongName)
	l.readOnly("bootstrap", "--dry-run", "--offline").Want(t, 3, wrongName)

	l.asReleased(copied)
	l.refusedEverywhere("state folder", wrongName)

	// With the key alone, only the labels can tell.
	l.must(os.Remove(filepath.Join(copied, "cluster.json")))
	l.must(os.Remove(filepath.Join(copied, "placement.json")))
	l.refusedEverywhere("has the id "+l.id(), wrongName)

	l.must(os.RemoveAll(copied))
	l.readOnly("destroy", "--yes", "--cluster-id", l.id()).Want(t, 3, wrongName)
}

func TestTheProvisionerMustAgree(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.bootstrap()
	l.write("cluster.yaml", sized(1, 0)+"provisioner: other\n")
	const want = `but the provisioner "clouster", and the file has "other"`
	l.refusedEverywhere(want)
	l.readOnly("destroy", "--yes", "--cluster-id", l.id()).Want(t, 3, want)
}

func TestOneNameInTwoProjects(t *testing.T) {
	t.Parallel()
	first := newLaptop(t, hcloud.Config{}, sized(1, 0))
	second := *first
	second.api = hcloud.Start(hcloud.Config{})
	t.Cleanup(second.api.Close)
	second.Env = append(append([]string{}, first.Env...), "HCLOUD_ENDPOINT="+second.api.URL, "HCLOUD_TOKEN="+hcloud.SecondToken)

	// A first run that is rolled back does not tie the folder to its project.
	second.api.Intercept(refuse("POST /servers acme-master-0"))
	second.run("bootstrap").Want(t, 1, "rolled back")
	second.api.Intercept(nil)

	first.api.Intercept(refuse("POST /servers acme-master-0"))
	first.run("bootstrap", "--keep").Want(t, 1, "what was created is kept")
	first.api.Intercept(nil)
	refused := func() {
		t.Helper()
		second.readOnly("bootstrap", "--yes").Want(t, 3, "its cluster acme was not found", "a --state-dir of its own")
		second.readOnly("destroy", "--yes").Want(t, 0, "nothing to remove")
	}
	refused()
	first.bootstrap()
	refused()
	first.asReleased(first.state())
	refused()

	second.run("bootstrap", "--state-dir", "second").Want(t, 0)
	if first.id() == second.id() {
		t.Error("both clusters have one id")
	}
	second.run("destroy", "--yes", "--state-dir", "second").Want(t, 0)

	// A new token of the same project needs nothing.
	first.readOnly("bootstrap").Want(t, 0, "nothing to change")
	first.Env = append(first.Env, "HCLOUD_TOKEN="+hcloud.SecondToken)
	first.readOnly("bootstrap").Want(t, 0, "nothing to change")
}
