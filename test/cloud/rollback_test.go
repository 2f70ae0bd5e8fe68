package cloud_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/inject"
)

// at runs f when a call first arrives, ahead of its effect.
func (l *laptop) at(name string, f func()) {
	var once sync.Once
	l.api.Intercept(func(call string) inject.Fault {
		if call == name {
			once.Do(f)
		}
		return inject.None
	})
}

// signalAt runs bootstrap, and sends it a signal while the call is in flight.
func (l *laptop) signalAt(call string, signal syscall.Signal) (output string, code int) {
	cmd := exec.CommandContext(l.tb.Context(), l.Path, "bootstrap")
	var printed strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = l.Dir, append(os.Environ(), l.Env...), &printed, &printed
	process := make(chan *os.Process, 1)
	l.at(call, func() {
		_ = (<-process).Signal(signal) // the exit code shows whether it came
		time.Sleep(300 * time.Millisecond)
	})
	l.must(cmd.Start())
	process <- cmd.Process
	_ = cmd.Wait()
	return printed.String(), cmd.ProcessState.ExitCode()
}

func TestCtrlCRollsBack(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{ServerTime: 500 * time.Millisecond}, sized(1, 2))
	output, code := l.signalAt("POST /servers acme-node-1", syscall.SIGINT)
	equal(t, "exit code", code, 1)
	contains(t, output, "error: interrupted", "server acme-node-1: rolled back", "nothing that it created is left")
	equal(t, "project", l.summary(""), []string{})
}

func TestKillAndResume(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{ServerTime: time.Second}, sized(1, 2))
	if output, code := l.signalAt("POST /servers acme-node-1", syscall.SIGKILL); code != -1 {
		t.Fatalf("exit code %d:\n%s", code, output)
	}
	l.bootstrap("kubeadm init")
	equal(t, "servers", l.summary("server"), []string{
		"server acme-master-0: running cx33 in fsn1 [acme 10.0.0.2], 1 firewalls",
		"server acme-node-0: running cx43 in fsn1 [acme 10.0.0.3], 1 firewalls",
		"server acme-node-1: running cx43 in fsn1 [acme 10.0.0.4], 1 firewalls",
	})
	contains(t, nodeFiles(t, l.server("acme-node-1"))[joinFile], "value: 10.0.0.4")
}

func TestANameTakenDuringTheRun(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.at("POST /networks acme", func() {
		if err := l.api.Add(t.Context(), "server", "acme-node-0", map[string]string{"provisioner": "clouster", "instance": "acme"}); err != nil {
			t.Error(err)
		}
	})
	l.run("bootstrap").Want(t, 3, "server acme-node-0: the name is taken", "nothing that it created is left")
	equal(t, "project", l.summary(""), []string{"server acme-node-0: running cx23 in nbg1 [], 0 firewalls"})
	var deleted []string
	creates := 0
	for _, call := range l.changes() {
		if call == "POST /servers acme-node-0" {
			creates++
		} else if path, ok := strings.CutPrefix(call, "DELETE "); ok && !strings.HasPrefix(path, "/servers") {
			deleted = append(deleted, strings.Fields(path)[0])
		}
	}
	equal(t, "creates with the taken name", creates, 1)
	equal(t, "order", slices.Compact(deleted), []string{"/networks", "/firewalls", "/placement_groups", "/ssh_keys"})
}

func TestQuotaAndKeep(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{MaxServers: 2}, sized(1, 2))
	l.run("bootstrap").Want(t, 1, "server_limit", "higher limit")
	equal(t, "project", l.summary(""), []string{})
	l.run("bootstrap", "--keep").Want(t, 1, "server_limit", "what was created is kept")
	equal(t, "servers kept", len(l.summary("server")), 2)
	l.run("destroy", "--yes").Want(t, 0)
	equal(t, "project", l.summary(""), []string{})
}

func TestWhatCouldNotBeRemovedIsListed(t *testing.T) {
	t.Parallel()
	for stuck, left := range map[string][]string{
		"DELETE /networks acme":         {"network acme"},
		"DELETE /servers acme-master-0": {"firewall acme-master", "firewall acme-node", "network acme", "placement-group acme", "server acme-master-0", "ssh-key acme"},
	} {
		l := newLaptop(t, hcloud.Config{}, sized(1, 0))
		l.api.Intercept(func(call string) inject.Fault {
			if call == stuck || call == "POST /servers/actions/attach_to_network acme-master-0" {
				return inject.Refuse
			}
			return inject.None
		})
		r := l.run("bootstrap").Want(t, 1, "run bootstrap again")
		equal(t, "resources left", len(l.summary("")), len(left))
		equal(t, "resources listed", strings.Count(r.Stderr, "not removed: "), len(left))
		for _, name := range left {
			contains(t, r.Stderr, "not removed: "+name+":")
		}
		l.api.Intercept(nil)
		l.bootstrap()
		l.readOnly("status").Want(t, 0)
	}
}

func TestAFailedRunPutsFirewallRulesBack(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.bootstrap()
	before := l.api.Summary()
	l.write("cluster.yaml", sized(1, 1)+"firewall: {api: [198.51.100.0/24]}\n")
	l.api.Intercept(inject.On("POST /servers acme-node-0", inject.FailLater))
	l.run("bootstrap").Want(t, 1, "firewall acme-master: updated", "action_failed", "firewall acme-master: rolled back")
	equal(t, "project", l.api.Summary(), before)
}

func TestRunsExcludeEachOther(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	arrived, resume, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	l.at("POST /networks acme", func() { close(arrived); <-resume })
	go func() {
		defer close(done)
		t.Run("first", func(t *testing.T) { l.Run(t, "bootstrap").Want(t, 0) })
	}()
	defer func() { close(resume); <-done }()
	select {
	case <-arrived:
		l.readOnly("bootstrap").Want(t, 3, "in use by another run")
		l.readOnly("destroy", "--yes").Want(t, 3, "in use by another run")
	case <-done:
		t.Error("the first run never came to the network")
	}
}
