// Package rules holds the project's import rules.
package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/tier"
)

const (
	module  = "github.com/storagectl/storagectl/"
	control = "cmd/controlctl/internal/"
)

// layers lists the folders from the top down. A package may import those of its own layer and below.
func layers() [][]string {
	under := func(names ...string) []string {
		for i, name := range names {
			names[i] = control + name
		}
		return names
	}
	return [][]string{
		{"test"},
		{"cmd/storagectl", "cmd/controlctl"},
		{"cmd/internal"},
		under("lifecycle"),
		under("kubeadm", "capi"),
		under("addons", "ceph", "backup"),
		under("machine", "diskplan"),
		under("remote", "kube"),
		under("placement", "state", "config"),
		{"agent"},
		{"cloudinit"},
		{"planner"},
		{"disks"},
		{"internal", "examples", "packaging"},
	}
}

func layerOf(t *testing.T, path string) int {
	t.Helper()
	for i, folders := range layers() {
		if slices.ContainsFunc(folders, func(folder string) bool {
			return path == folder || strings.HasPrefix(path, folder+"/") && folder != "cmd/controlctl"
		}) {
			return i
		}
	}
	t.Fatalf("%s is in no layer", path)
	return 0
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out := binary.Command{Path: "go", Dir: tier.Root(t)}.Run(t, append([]string{"list"}, args...)...).Want(t, 0).Stdout
	return strings.Split(strings.TrimSpace(out), "\n")
}

func TestImportsRunDownOnly(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		for _, imported := range paths[1:] {
			to, ours := strings.CutPrefix(imported, module)
			if ours && layerOf(t, to) < layerOf(t, from) {
				t.Errorf("%s imports %s, which is above it", from, to)
			}
			if from == "planner" && (slices.Contains([]string{"os", "io", "net", "time", "syscall", "os/exec"}, imported) || strings.HasPrefix(to, "disks/")) {
				t.Errorf("the planner does no I/O, but imports %s", imported)
			}
		}
	}
}

func TestTheAgentLinksNoSDK(t *testing.T) {
	linked := goList(t, "-deps", "./cmd/storagectl")
	if !slices.Contains(linked, module+"planner") {
		t.Fatalf("not the agent's imports: %q", linked)
	}
	for _, path := range linked {
		for _, banned := range []string{"k8s.io/", "sigs.k8s.io/cluster-api", "github.com/Azure/", "github.com/hetznercloud/", module + "cmd/controlctl"} {
			if strings.HasPrefix(path, banned) {
				t.Errorf("storagectl links %s", path)
			}
		}
	}
}

func TestNoModuleIsReplaced(t *testing.T) {
	if out := (binary.Command{Path: "go", Dir: tier.Root(t)}).Run(t, "mod", "edit", "-json").Want(t, 0).Stdout; strings.Contains(out, `"Old"`) {
		t.Errorf("go install fails on a go.mod with replace lines:\n%s", out)
	}
}
