//go:build linux

// Package clusterlab boots the servers of a cloud's stand-in as nodes in network namespaces, with real systemd,
// cloud-init, sshd, containerd, kubeadm, kubelet and etcd.
//
// Call [Main] from TestMain, and [Start] in a test. One lab runs at a time. The nodes share this machine's kernel,
// but see none of its disks, change none of its settings, and reach nothing outside the fabric.
package clusterlab

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/standin/events"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/tier"
)

const (
	// Version is the version of Kubernetes that nodes have by default.
	Version = "v1.34.3"
	// Patience is how long a command or a wait may take.
	Patience = 10 * time.Minute
)

// Config describes a lab. Its zero value is Hetzner Cloud with instant actions.
type Config struct {
	// Version is the Kubernetes in the nodes' image. It must be among those in build/build.sh.
	Version string
	Cloud   hcloud.Config
	// Azure, unless it is nil, takes the place of Hetzner Cloud.
	Azure *azure.Config
	// SimulatedJoin, unless it is zero, replaces the workers on Hetzner Cloud with SSH servers that run nothing.
	// Given an invitation, such a worker takes this long and then registers a Ready Node that has room for no pod.
	SimulatedJoin time.Duration
}

// Lab is a laptop, a cloud and its servers.
type Lab struct {
	// Cloud is the stand-in for Hetzner Cloud.
	Cloud *hcloud.API
	// Azure is the stand-in for Azure. Only one of the two is set.
	Azure *azure.API
	// Events is the stand-in for the scheduled events of Azure's VMs.
	Events *events.Service
	// Controlctl runs the real program in the laptop's home folder, pointed at the stand-in.
	Controlctl binary.Command
	// Charts is the address of a Helm repository with flannel, hcloud-cloud-controller-manager and hcloud-csi.
	Charts string

	tb     testing.TB
	config Config
	dir    string

	following sync.Mutex
	sources   []source
	revision  int64
	networks  []network
	hasSwitch bool
	simulated map[string]func() // how to stop each simulated worker
	nodes     map[string]*Node
	filter    string
	balancers *balancers
}

// Start starts a lab with an empty cloud, which ends with the test. A test that fails leaves the nodes' logs in a
// folder that it names.
func Start(tb testing.TB, config Config) *Lab {
	tb.Helper()
	tier.Need(tb, tier.Cluster)
	if os.Getenv(insideVariable) == "" {
		tb.Fatal("TestMain must call clusterlab.Main")
	}
	config.Version = cmp.Or(config.Version, Version)
	l := &Lab{
		tb: tb, config: config, dir: "/run/clusterlab", balancers: newBalancers(),
		nodes: map[string]*Node{}, simulated: map[string]func(){},
	}
	if err := os.Mkdir(l.dir, 0o755); err != nil {
		tb.Fatalf("only one lab can run at a time: %v", err)
	}
	program, home := binary.Build(tb, "controlctl"), tb.TempDir()
	l.Controlctl = binary.Command{Path: program, Dir: home, Timeout: Patience, Env: []string{
		"HOME=" + home, "XDG_STATE_HOME=", "XDG_CACHE_HOME=", "XDG_CONFIG_HOME=",
		"HCLOUD_CONFIG=", "HCLOUD_CONTEXT=", "KUBECONFIG=", "SSH_AUTH_SOCK=",
		"HTTP_PROXY=", "HTTPS_PROXY=", "http_proxy=", "https_proxy=",
	}}
	l.serveCharts()
	l.serveDownloads()
	if config.Azure != nil {
		l.startAzure()
	} else {
		l.startHetzner()
	}
	l.run()
	l.extendPath(filepath.Dir(program), cache("kubernetes", config.Version, "bin"), cache("helm", "bin"))
	return l
}

// extendPath puts folders ahead of the laptop's PATH, which a stand-in may have changed.
func (l *Lab) extendPath(folders ...string) {
	path := os.Getenv("PATH")
	for _, variable := range l.Controlctl.Env {
		if changed, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = changed
		}
	}
	l.Controlctl.Env = append(l.Controlctl.Env, "PATH="+strings.Join(append(folders, path), ":"))
}

func (l *Lab) must(err error) {
	l.tb.Helper()
	if err != nil {
		l.tb.Fatal(err)
	}
}

// WriteFile writes a file in the laptop's home folder.
func (l *Lab) WriteFile(name, content string) {
	l.tb.Helper()
	path := filepath.Join(l.Controlctl.Dir, name)
	l.must(os.MkdirAll(filepath.Dir(path), 0o700))
	l.must(os.WriteFile(path, []byte(content), 0o600))
}

// Run runs controlctl.
func (l *Lab) Run(args ...string) binary.Result {
	l.tb.Helper()
	return l.Controlctl.Run(l.tb, args...)
}

// Shell runs a bash script on the laptop, with controlctl, kubectl and helm. It stops at the first failure.
func (l *Lab) Shell(script string) binary.Result {
	l.tb.Helper()
	shell := l.Controlctl
	shell.Path = "bash"
	return shell.Run(l.tb, "-eo", "pipefail", "-c", script)
}

// Node returns the server of that name, once the lab has caught up with its cloud.
func (l *Lab) Node(name string) *Node {
	l.tb.Helper()
	node := l.byName()[name]
	if node == nil {
		l.tb.Fatalf("there is no server %s", name)
	}
	return node
}

// Nodes returns the names of the servers, sorted.
func (l *Lab) Nodes() []string { return slices.Sorted(maps.Keys(l.byName())) }

func (l *Lab) byName() map[string]*Node {
	l.catchUp()
	l.following.Lock()
	defer l.following.Unlock()
	nodes := map[string]*Node{}
	for _, node := range l.nodes {
		nodes[node.machine.name] = node
	}
	return nodes
}

// Eventually repeats a command until it succeeds, and returns that result.
func (l *Lab) Eventually(within time.Duration, try func() binary.Result) binary.Result {
	l.tb.Helper()
	for deadline := time.Now().Add(within); ; time.Sleep(time.Second) {
		result := try()
		if result.Code == 0 || time.Now().After(deadline) {
			return result.Want(l.tb, 0)
		}
	}
}
