// Package dist_test installs the programs outside the checkout, from the packages and from a git URL.
package dist_test

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/manual/reader"
	"github.com/storagectl/storagectl/test/tier"
)

const module = "github.com/storagectl/storagectl"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return data
}

func shell(t *testing.T, dir, script string, env ...string) binary.Result {
	t.Helper()
	return binary.Command{Path: "bash", Dir: dir, Env: env, Timeout: 20 * time.Minute}.Run(t, "-eo", "pipefail", "-c", script)
}

// checkInstalled runs the README's job and partitions a node with the programs in bin, and has
// controlctl name the agent that it found.
func checkInstalled(t *testing.T, bin, version string) {
	t.Helper()
	reader.FollowREADME(t, bin)
	m := &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1)}}
	must(t, m.Save())
	must(t, m.Install(image.UEFI, 80, 0, 1))
	path := "PATH=" + bin + ":" + os.Getenv("PATH")
	shell(t, m.Dir, "storagectl version", path).Want(t, 0, "storagectl "+version+" ")
	shell(t, m.Dir, "controlctl version", path).Want(t, 0, "controlctl "+version+" ")
	shell(t, m.Dir, `mkdir reports; storagectl report --images . --reimage --os-size 80 >reports/1.json
		storagectl plan execute --images . --os-size 80 --zfs-pool-size 220 -o json; storagectl verify --images .`, path).Want(t, 0, `"create"`, "as recorded")

	cluster := fmt.Sprintf(`{apiVersion: storagectl/v1, kind: Cluster, name: metal, hcloud: {location: fsn1},
		kubernetes: {version: v1.34.3, endpoint: 203.0.113.99}, agent: {url: "https://127.0.0.1:1/releases", version: %s},
		storage: {osSize: 80}, controlPlane: {servers: [1]}}`, version)
	must(t, os.WriteFile(filepath.Join(m.Dir, "cluster.yaml"), []byte(strings.ReplaceAll(cluster, "\t", " ")), 0o644))
	shell(t, m.Dir, "controlctl render -f cluster.yaml --state-dir state --reports reports", path).
		Want(t, 0, fmt.Sprintf("%x", sha256.Sum256(read(t, bin, "storagectl"))))
}

func TestRelease(t *testing.T) {
	tier.Need(t, tier.Dist, "git", "tar", "dpkg", "man")
	// One target, from the build cache that the other tests have filled.
	build := func(umask string) string {
		dist := filepath.Join(t.TempDir(), "dist")
		shell(t, tier.Root(t), "umask "+umask+"; packaging/dist.sh", "VERSION=v1.2.3", "TARGETS=linux/"+runtime.GOARCH, "TRIMPATH=false", "DIST="+dist, "SOURCE_DATE_EPOCH=1700000000").Want(t, 0)
		return dist
	}
	dist := build("022")

	t.Run("it is reproducible, and its checksums hold", func(t *testing.T) {
		shell(t, dist, `diff -r . "$OTHER"`, "OTHER="+build("077")).Want(t, 0)
		shell(t, dist, `for dir in . releases/download/v1.2.3 releases/latest/download; do (cd $dir; sha256sum --strict -c checksums.txt); done`).
			Want(t, 0, ".deb: OK", ".tar.gz: OK", "storagectl_Linux_")
	})

	t.Run("debs", func(t *testing.T) {
		root := t.TempDir()
		const dpkg = `PATH=$PATH:/usr/sbin:/sbin dpkg --root "$ROOT" --log /dev/null --force-not-root --force-script-chrootless `
		shell(t, dist, `mkdir -p "$ROOT"/var/lib/dpkg/updates; `+dpkg+"-i *.deb", "ROOT="+root).Want(t, 0)
		checkInstalled(t, filepath.Join(root, "usr/bin"), "v1.2.3")
		shell(t, root, "man -M usr/share/man storagectl-plan-execute controlctl-bootstrap").Want(t, 0, "zfs-pool-size", "dry-run")
		shell(t, root, `for p in storagectl controlctl; do . usr/share/bash-completion/completions/$p; complete -p $p; done
			ls lib/systemd/system/storagectl-exporter.service etc/default/storagectl-exporter usr/share/storagectl/grafana/disks.json
			diff <(cat usr/share/storagectl/prometheus/*) <(cat "$SOURCE"/packaging/prometheus/*.rules.yaml)`, "SOURCE="+tier.Root(t)).Want(t, 0)
		shell(t, root, dpkg+`--purge storagectl controlctl; ! find . -type f -not -path './var/*' | grep .`, "ROOT="+root).Want(t, 0)
	})

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		shell(t, dir, `tar xzf "$DIST"/*_Linux_*.tar.gz; mkdir bin; ln -s "$PWD"/*/{controlctl,storagectl} bin`, "DIST="+dist).Want(t, 0)
		checkInstalled(t, filepath.Join(dir, "bin"), "v1.2.3")
		for _, name := range []string{"storagectl", "controlctl"} {
			program, err := elf.NewFile(bytes.NewReader(read(t, dir, "bin", name)))
			if must(t, err); program.Section(".interp") != nil {
				t.Errorf("%s is not static", name)
			}
		}
		shell(t, dir, `for served in "$DIST"/releases/*/*/storagectl_Linux_*; do cmp "$served" bin/storagectl; done`, "DIST="+dist).Want(t, 0)
	})

	t.Run("the PrometheusRule holds every rule", func(t *testing.T) {
		shell(t, t.TempDir(), `tar xzf "$DIST"/*_monitoring.tar.gz --strip-components=1; grep 'image:' kubernetes/daemonset.yaml
			diff <(sed -n 's/^  //p' kubernetes/prometheusrule.yaml) <(grep -h . "$SOURCE"/packaging/prometheus/*.rules.yaml)`,
			"DIST="+dist, "SOURCE="+tier.Root(t)).Want(t, 0, "storagectl:v1.2.3")
	})

	t.Run("a bad version or a used folder is refused", func(t *testing.T) {
		shell(t, tier.Root(t), "packaging/dist.sh", "VERSION=1.2", "DIST="+t.TempDir()).Want(t, 2, "write it as v1.2.3")
		shell(t, tier.Root(t), "packaging/dist.sh", "VERSION=v1.2.4", "DIST="+dist).Want(t, 2, "is not empty")
		read(t, dist, "releases/download/v1.2.3/checksums.txt")
	})
}

// TestGoInstall has git serve a snapshot of the checkout at the module's address. Nothing leaves the machine.
func TestGoInstall(t *testing.T) {
	tier.Need(t, tier.Dist, "git")
	repo, bin := t.TempDir(), t.TempDir()
	cache := strings.TrimSpace(shell(t, tier.Root(t), "go mod download; go env GOMODCACHE").Want(t, 0).Stdout)
	// The module cache is shared, to reuse what is compiled, so the snapshot gets a version of its own and is removed after.
	version := fmt.Sprintf("v0.0.1-test.%d", time.Now().UnixNano())
	env := []string{
		"REPO=" + repo, "GOBIN=" + bin, "CACHE=" + cache, "MODULE=" + module, "V=" + version, "CGO_ENABLED=0",
		"GOPRIVATE=" + module, "GOPROXY=file://" + cache + "/cache/download", "GOSUMDB=off", "GONOPROXY=" + module,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	t.Cleanup(func() {
		shell(t, cache, `[ ! -d "$MODULE@$V" ] || chmod -R u+w "$MODULE@$V"; rm -rf "$MODULE@$V" "cache/download/$MODULE/@v/$V".*
			for info in $(grep -lx "git3:https://$MODULE" cache/vcs/*.info); do rm -rf "${info%.info}" "$info"; done`, env...).Want(t, 0)
	})
	shell(t, tier.Root(t), `git ls-files -zco --exclude-standard | tar --null --ignore-failed-read -T - -c | tar -xC "$REPO"
		cd "$REPO"; git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm snapshot; git tag "$V"
		cd "$GOBIN"; go install "$MODULE/cmd/...@$V"`, env...).Want(t, 0)
	checkInstalled(t, bin, version)
}
