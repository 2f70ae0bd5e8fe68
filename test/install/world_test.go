// Package install tests controlctl's way from Robot's server numbers to installed nodes, without Cluster API.
package install

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

const failoverIP = "203.0.113.99"

// header asks for no add-on, since no chart can be fetched here.
const header = `apiVersion: storagectl/v1
kind: Cluster
name: metal
hcloud: {location: fsn1}
kubernetes: {version: v1.34.3, managedBy: controlctl, podNetwork: none, failoverIP: ` + failoverIP + `}
storage: {noMirror: false, ceph: false, zfsVolumes: false}
`

// noKubernetes is where a run on simulated servers ends, once it has done all that these tests are about.
const noKubernetes = "the stand-in has no Kubernetes"

// world is a folder with a cluster file, beside an account of servers.
type world struct {
	*site.Site
	tb         testing.TB
	dir        string
	controlctl binary.Command
	flags      []string

	// awaited are the workers that have yet to get as far as Kubernetes in this run.
	awaited sync.Map
}

// builds saves each test a run of the compiler.
var builds sync.Map //nolint:gochecknoglobals // shared by the tests of one process

func built(tb testing.TB, name string) string {
	tb.Helper()
	path, _ := builds.LoadOrStore(name, sync.OnceValue(func() string { return binary.Build(tb, name) }))
	return path.(func() string)()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newWorld(tb testing.TB, file string, numbers ...int64) *world {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("tier linux: the uploaded agent is a Linux program")
	}
	w := &world{tb: tb, dir: tb.TempDir()}
	var err error
	w.Site, err = site.Start(w.dir)
	must(tb, err)
	tb.Cleanup(w.Close)
	w.Robot.AddFailover(failoverIP, 0)
	for _, number := range numbers {
		w.add(site.Spec{Server: robot.Server{Number: number}})
	}
	built(tb, "storagectl")
	w.controlctl = binary.Command{Path: built(tb, "controlctl"), Dir: w.dir, Env: append(w.Env(),
		"HCLOUD_TOKEN=", "HCLOUD_CONFIG="+filepath.Join(w.dir, "none"),
		"HTTPS_PROXY="+w.Robot.URL, "https_proxy=", "NO_PROXY=", "no_proxy=")} // a download that slips in ends there
	w.cluster(file)
	return w
}

func (w *world) add(spec site.Spec) site.Server {
	spec.System = &site.System{Kubeadm: func(step string, _ []byte, _ io.Writer) error {
		if step != "install" {
			return nil
		}
		// The master's failure ends the run, so it waits for the workers.
		w.awaited.Delete(spec.Number)
		for deadline := time.Now().Add(2 * time.Minute); spec.Number == 1 && w.waiting() && time.Now().Before(deadline); {
			time.Sleep(20 * time.Millisecond)
		}
		return errors.New(noKubernetes)
	}}
	must(w.tb, w.Add(spec))
	return w.Servers[spec.Number]
}

// await names the workers that the next run takes as far as Kubernetes.
func (w *world) await(workers ...int64) *world {
	for _, number := range workers {
		w.awaited.Store(number, true)
	}
	return w
}

func (w *world) waiting() (some bool) {
	w.awaited.Range(func(_, _ any) bool { some = true; return false })
	return some && w.tb.Context().Err() == nil
}

func (w *world) write(name, content string) {
	must(w.tb, os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o600))
}

func (w *world) cluster(file string) { w.write("cluster.yaml", header+file) }

// edit replaces a part of the cluster file.
func (w *world) edit(old, now string) {
	w.tb.Helper()
	file, err := os.ReadFile(filepath.Join(w.dir, "cluster.yaml"))
	if must(w.tb, err); !strings.Contains(string(file), old) {
		w.tb.Fatalf("the file has no %q", old)
	}
	w.write("cluster.yaml", strings.Replace(string(file), old, now, 1))
}

func (w *world) args(verb string, args ...string) []string {
	return slices.Concat([]string{verb}, w.Flags(), w.flags, args)
}

// answer runs controlctl with typed answers. No run may show a secret.
func (w *world) answer(typed, verb string, args ...string) binary.Result {
	w.tb.Helper()
	command := w.controlctl
	command.Stdin = typed
	result := command.Run(w.tb, w.args(verb, args...)...)
	for _, secret := range []string{robot.Password, robot.RescuePassword, "PRIVATE KEY"} {
		if strings.Contains(result.Stdout+result.Stderr, secret) {
			w.tb.Errorf("the output shows %q", secret)
		}
	}
	return result
}

func (w *world) run(verb string, args ...string) binary.Result {
	w.tb.Helper()
	return w.answer("", verb, args...)
}

// bootstrap wants a run to get as far as simulated servers allow.
func (w *world) bootstrap(args ...string) binary.Result {
	w.tb.Helper()
	return w.run("bootstrap", append(args, "--yes", "--debug")...).Want(w.tb, 1, noKubernetes)
}

// start runs bootstrap until kill is called or it shows a line with last. wait returns what it has shown.
func (w *world) start(last string, args ...string) (kill func(), wait func() string) {
	w.tb.Helper()
	ctx, kill := context.WithTimeout(w.tb.Context(), 15*time.Minute)
	cmd := exec.CommandContext(ctx, w.controlctl.Path, w.args("bootstrap", append(args, "--yes")...)...)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), w.controlctl.Env...)
	stderr, err := cmd.StderrPipe()
	must(w.tb, err)
	must(w.tb, cmd.Start())
	began := time.Now()
	return kill, func() string {
		var seen strings.Builder
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			fmt.Fprintf(&seen, "%3.0fs %s\n", time.Since(began).Seconds(), lines.Text())
			if last != "" && strings.Contains(lines.Text(), last) {
				break
			}
		}
		kill()
		_ = cmd.Wait() // it ends by the signal
		return seen.String()
	}
}

func (w *world) want(what string, got, want int) {
	w.tb.Helper()
	if got != want {
		w.tb.Errorf("%s: %d, want %d", what, got, want)
	}
}

// wantInstalled checks that each server has been installed once, and has its name in Robot.
func (w *world) wantInstalled(numbers ...int64) {
	w.tb.Helper()
	for _, number := range numbers {
		w.want(fmt.Sprint("installs of server ", number), w.Servers[number].System.Count("installimage"), 1)
		if got := w.Robot.Name(number); got != fmt.Sprint("bm-metal-", number) {
			w.tb.Errorf("Robot calls server %d %q", number, got)
		}
	}
}

func (w *world) wantFile(number int64, path string, parts ...string) {
	w.tb.Helper()
	for _, part := range parts {
		if got := w.Servers[number].System.File(path); !strings.Contains(got, part) {
			w.tb.Errorf("%s of server %d lacks %q:\n%s", path, number, part, got)
		}
	}
}

// writes counts all that changes a server or the account.
func (w *world) writes() int {
	n := w.Robot.Calls("POST") + w.Robot.Calls("DELETE")
	for _, s := range w.Servers {
		for _, step := range []string{"install", "reboot", "first-boot", "put", "mover", "try-firewall", "release"} {
			n += s.System.Count(step)
		}
	}
	return n
}

// refused wants a command to be refused for a reason, and to change nothing.
func (w *world) refused(reason, verb string, args ...string) {
	w.tb.Helper()
	before := w.writes()
	w.run(verb, append(args, "--yes")...).Want(w.tb, 3, reason)
	w.want("writes after the refusal "+reason, w.writes(), before)
}

// agent runs storagectl on a server's disks.
func (w *world) agent(number int64, args ...string) binary.Result {
	w.tb.Helper()
	return binary.Command{Path: built(w.tb, "storagectl")}.Run(w.tb, append(args, "--images", w.Servers[number].Dir)...)
}
