// Package upgrade_test runs upgrade, status and host rescan on clusters that bootstrap made: real API
// servers, Cluster API's own controllers and the real agent, with stand-ins for CAPH and the servers.
package upgrade_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// suite is what the tests share.
type suite struct {
	lab                    *kubelab.Lab
	controlctl, storagectl string
	version                string
	clusters               *atomic.Int64
}

// cluster is one cluster of the suite. Its servers are numbered from base+1.
type cluster struct {
	suite
	t         *testing.T
	site      *site.Site
	base      int64
	namespace string
	dir, file string
	// tools is a folder of stand-ins that come first on the PATH, or empty.
	tools string
	// apiDown makes a master's own API server answer that it is not ready.
	apiDown map[int64]*atomic.Bool

	caph *caph.Provider
	// endpoint is an address for the cluster's API.
	endpoint string
	// onRemove is called just before a machine goes.
	onRemove atomic.Pointer[func(caph.Machine)]
}

func address(server int64) string { return fmt.Sprintf("127.77.%d.%d", server/100, server%100) }

func newSuite(t *testing.T) suite {
	s := suite{lab: kubelab.Start(t), version: "v1beta2", clusters: new(atomic.Int64)}
	s.controlctl, s.storagectl = binary.Build(t, "controlctl"), binary.Build(t, "storagectl")
	s.lab.StartClusterAPI(t)
	caph.Admit(t, s.lab)
	return s
}

// prepare starts so many Robot servers and a CAPH for a cluster called shop, and leaves its file to the caller.
// With preinstalled, its nodes turn Ready without add-ons.
func (s suite) prepare(t *testing.T, servers int64, preinstalled bool) *cluster {
	c := &cluster{
		suite: s, t: t, base: 100 * s.clusters.Add(1), namespace: s.lab.Namespace(t), dir: t.TempDir(),
		endpoint: caph.Address(), apiDown: map[int64]*atomic.Bool{},
	}
	var specs []site.Spec
	for server := c.base + 1; server <= c.base+servers; server++ {
		specs = append(specs, site.Spec{Server: robot.Server{Number: server, IP: address(server)}, SSH: sshhost.Config{Agent: s.storagectl}})
	}
	c.site = must(site.Start(c.dir, specs...))
	t.Cleanup(c.site.Close)
	c.caph = caph.Start(t, s.lab, caph.Options{
		Namespace: c.namespace, Preinstalled: preinstalled, ServerAddress: address, Install: c.install, Release: c.release,
	})
	return c
}

// start bootstraps three masters, two servers of the group data, and two of the group web, which has a larger OS.
func (s suite) start(t *testing.T, failover bool) *cluster {
	c := s.prepare(t, 7, true)
	kubernetes := "endpoint: " + c.endpoint
	if failover {
		c.site.Robot.AddFailover(c.endpoint, 0)
		kubernetes += ", failoverIP: true, port: " + c.serveAPIs()
	}
	c.file = fmt.Sprintf(`apiVersion: storagectl/v1
kind: Cluster
name: shop
kubernetes: {version: v1.34.3, %s}
hcloud: {location: fsn1}
clusterAPI: {version: %s, namespace: %s}
agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}
storage: {osSize: 50, wipeDisks: false}
controlPlane: {servers: [#1, #2, #3]}
workers:
  - {name: data, servers: [#4, #5]}
  - {name: web, servers: [#6, #7], storage: {osSize: 80}}
`, kubernetes, s.version, c.namespace)
	c.run("bootstrap --apply --yes --wait=false", 0)
	c.caph.Settle()
	return c
}

// serveAPIs gives each master a /readyz, and returns their port.
func (c *cluster) serveAPIs() (port string) {
	for server := c.base + 1; server <= c.base+3; server++ {
		down := new(atomic.Bool)
		api := &httptest.Server{
			Listener: must(new(net.ListenConfig).Listen(c.t.Context(), "tcp", address(server)+":"+cmp.Or(port, "0"))),
			Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if down.Load() {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})},
		}
		api.StartTLS()
		c.t.Cleanup(api.Close)
		c.apiDown[server] = down
		_, port, _ = net.SplitHostPort(api.Listener.Addr().String())
	}
	return port
}

// numbered writes the server's number for each #N.
func (c *cluster) numbered(s string) string {
	for n := int64(1); n <= 9; n++ {
		s = strings.ReplaceAll(s, fmt.Sprint("#", n), fmt.Sprint(c.base+n))
	}
	return s
}

// edit changes the cluster file by pairs of old and new text, and returns what undoes that.
func (c *cluster) edit(pairs ...string) (undo func()) {
	before := c.file
	if c.file = strings.NewReplacer(pairs...).Replace(before); c.file == before && len(pairs) > 0 {
		c.t.Fatalf("the file has none of %q", pairs)
	}
	return func() { c.file = before }
}

func (c *cluster) command(args []string) (binary.Command, []string) {
	check(os.WriteFile(filepath.Join(c.dir, "cluster.yaml"), []byte(c.numbered(c.file)), 0o600))
	for i, arg := range args {
		args[i] = c.numbered(arg)
	}
	if args[0] != "doctor" && args[0] != "render" {
		// bootstrap refuses the address of a server that the file does not have.
		flags := slices.DeleteFunc(c.site.Flags(), func(flag string) bool {
			return args[0] == "bootstrap" && !strings.Contains(c.numbered(c.file), strings.Split(flag, "=")[1])
		})
		args = append(append(args, flags...), "--agent", c.storagectl)
	}
	// Loopback bypasses the proxy, and a chart's real repository is never reached.
	env := slices.Concat(c.site.Env(), c.lab.Env(c.t), []string{"HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=localhost"})
	if c.tools != "" {
		env = append(env, "PATH="+c.tools+":"+os.Getenv("PATH"))
	}
	return binary.Command{Path: c.controlctl, Dir: c.dir, Env: env}, args
}

// run runs controlctl, and wants the exit code and each phrase.
func (c *cluster) run(line string, code int, phrases ...string) binary.Result {
	c.t.Helper()
	command, args := c.command(strings.Fields(line))
	for i, phrase := range phrases {
		phrases[i] = c.numbered(phrase)
	}
	return command.Run(c.t, args...).Want(c.t, code, phrases...)
}

// process is a controlctl that runs while the test goes on.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	case <-time.After(time.Millisecond):
		return false
	}
}

func (c *cluster) background(args ...string) *process {
	command, args := c.command(args)
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.t.Context()))
	p := &process{cmd: exec.CommandContext(ctx, command.Path, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = command.Dir, append(os.Environ(), command.Env...), p, p
	check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the exit code says how it went
		close(p.done)
	}()
	c.t.Cleanup(func() {
		cancel()
		if <-p.done; c.t.Failed() {
			c.t.Logf("%q said:\n%s", args[0], p.said())
		}
	})
	return p
}

func (c *cluster) wait(p *process) binary.Result {
	c.t.Helper()
	kubelab.Eventually(c.t, "controlctl to end", p.ended)
	return binary.Result{Args: p.cmd.Args, Stdout: p.said(), Code: p.cmd.ProcessState.ExitCode()}
}

// agent runs storagectl on a server's disks.
func (c *cluster) agent(server int64, args ...string) binary.Result {
	c.t.Helper()
	return binary.Command{Path: c.storagectl}.Run(c.t, append(args, "--images", c.site.Servers[server].Dir)...)
}
