// Package tier lets a test say what it needs beyond Go, and skips it by that name where it is absent.
//
// Light tiers run wherever their programs are found. Slow ones run only when $STORAGECTL_TIERS names
// them or is "all".
package tier

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Tier is a class of tests that need the same things.
type Tier string

// The tiers. Those from VM on are slow or need root.
const (
	Tools      Tier = "tools"      // small programs that check our output, such as sfdisk
	VM         Tier = "vm"         // root and the QEMU lab
	Kube       Tier = "kube"       // etcd, kube-apiserver, kube-scheduler, kubeadm, kubectl
	Cluster    Tier = "cluster"    // root and the cluster lab
	Prometheus Tier = "prometheus" // prometheus and promtool
	Dist       Tier = "dist"       // builds and installs the packages
)

// On reports whether the tier was asked for.
func On(tier Tier) bool {
	on := strings.Split(os.Getenv("STORAGECTL_TIERS"), ",")
	return tier == Tools || slices.Contains(on, "all") || slices.Contains(on, string(tier))
}

// Need skips the test unless the tier is on and all the programs are found.
func Need(tb testing.TB, tier Tier, programs ...string) {
	tb.Helper()
	if !On(tier) {
		tb.Skipf("tier %s: not asked for (make test TIERS=%s)", tier, tier)
	}
	if (tier == VM || tier == Cluster) && (runtime.GOOS != "linux" || os.Geteuid() != 0) {
		tb.Skipf("tier %s: needs root on Linux", tier)
	}
	for _, program := range programs {
		Program(tb, tier, program)
	}
}

// Program returns the path of a program that the tier needs, or skips the test.
func Program(tb testing.TB, tier Tier, name string) string {
	tb.Helper()
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(Cache(), "tools", "bin"), "/usr/sbin", "/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
			return path
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		tb.Skipf("tier %s: %s is not installed (make deps)", tier, name)
	}
	return path
}

// Corpus returns a path within the folder of public test data, or skips the test.
func Corpus(tb testing.TB, path ...string) string {
	tb.Helper()
	dir := os.Getenv("STORAGECTL_CORPUS")
	if dir == "" {
		dir = filepath.Join(Root(tb), "..", "shared", "corpus")
	}
	if _, err := os.Stat(dir); err != nil {
		tb.Skip("tier corpus: the public test data is absent (set STORAGECTL_CORPUS)")
	}
	return filepath.Join(append([]string{dir}, path...)...)
}

// Root returns the top of the checkout.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	tb.Fatalf("no go.mod above the working directory: %v", err)
	return ""
}

// Cache returns the folder that holds the lab and the tools that "make deps" installs.
func Cache() string {
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "storagectl")
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "storagectl")
}
