package kubeadm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// scripted is a host that answers "inspect" with a fixed text, and fails at kubeadm init.
type scripted struct {
	name, facts string
	log         *journal
}

type journal struct {
	sync.Mutex
	steps []string
}

func (h scripted) Run(_ context.Context, command string, _ io.Reader) (remote.Output, error) {
	_, args, _ := strings.Cut(command[strings.LastIndex(command, "esac"):], " controlctl ")
	switch name, _, _ := strings.Cut(args, " "); name {
	case "inspect":
		return remote.Output{Stdout: []byte(h.facts)}, nil
	case "init", "join", "undo-join":
		h.log.Lock()
		defer h.log.Unlock()
		h.log.steps = append(h.log.steps, name+" on "+h.name)
		return remote.Output{Code: 1, Stderr: "using the token abcdef.0123456789abcdef\nno space left\n"}, nil
	case "install":
		if strings.Contains(h.facts, "broken") {
			return remote.Output{Code: 100}, nil
		}
	}
	return remote.Output{}, nil
}

func (scripted) WriteFile(context.Context, string, []byte, fs.FileMode) error { return nil }
func (scripted) Close()                                                       {}
func (scripted) DialContext(context.Context, string, string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

type silent struct{}

func (silent) Update(string, string) {}
func (silent) Done(string, string)   {}
func (silent) Fail(string, string)   {}

// bootstrap runs on machines that are given as NAME:FACTS. Those with "new" were made by this run, and "down" do not answer.
func bootstrap(t *testing.T, machines ...string) (steps string, err error) {
	t.Helper()
	c, err := config.Parse("c.yaml", []byte(`{apiVersion: storagectl/v1, kind: Cluster, name: acme, hcloud: {location: fsn1},
  kubernetes: {version: v1.34.3, managedBy: controlctl}, controlPlane: {count: 3, serverType: cx33}}`))
	if err != nil {
		t.Fatal(err)
	}
	run := kubeadm.Bootstrap{Cluster: c, Progress: silent{}, SSHTimeout: 300 * time.Millisecond}
	log := &journal{}
	for i, m := range machines {
		name, facts, _ := strings.Cut(m, ":")
		role := map[byte]placement.Role{'m': placement.Master, 'w': placement.Worker}[name[0]]
		run.Machines = append(run.Machines, kubeadm.Machine{
			Node: placement.Node{Name: name, Role: role}, PrivateIP: netip.AddrFrom4([4]byte{10, 0, 0, byte(2 + i)}),
			New: strings.Contains(facts, "new"), Surplus: strings.Contains(facts, "surplus"),
			Dial: func(context.Context, func(string)) (kubeadm.Host, error) {
				if strings.Contains(facts, "down") {
					return nil, remote.ErrNoAnswer
				}
				return scripted{name, strings.ReplaceAll(facts, " ", "\n"), log}, nil
			},
		})
	}
	_, err = run.Run(t.Context())
	return strings.Join(log.steps, ", "), err
}

func TestWhereInitRuns(t *testing.T) {
	for _, c := range []struct{ machines, steps, message string }{
		{"m0:new,m1:new,w0:new", "init on m0", "node m0: kubeadm init: exit code 1\n  | using the token abcdef.[secret]\n  | no space left"},
		{"m0:,m1:,w0:down", "init on m0", "no space left"},
		{"m0:new broken,m1:new", "init on m1", "node m0: installing Kubernetes: exit code 100"},
		{"m0:new down,m1:new", "init on m1", "node m0: logging in: SSH does not answer"},
		{"m0:,m1:kubelet etcd started=init", "init on m1", "no space left"},

		{"m0:new,m1:down", "", "m1 cannot be reached and may hold the cluster"},
		{"m0:kubelet started=init,m1:down", "", "m1 cannot be reached and may hold the cluster"},
		{"m0:new,m1:down surplus", "", "m1 cannot be reached and may hold the cluster"},
		{"m0:new,m1:etcd", "", "m1 belonged to a cluster that no master serves now"},
		{"m0:,m1:kubelet started=join", "", "m1 belonged to a cluster"},
		{"m0:new,w0:kubelet", "", "w0 belonged to a cluster"},
		{"m0:new,w0:down", "", "w0 cannot be reached and may belong to an earlier cluster"},
	} {
		t.Run(c.machines, func(t *testing.T) {
			t.Parallel()
			steps, err := bootstrap(t, strings.Split(c.machines, ",")...)
			if steps != c.steps || !strings.Contains(fmt.Sprint(err), c.message) {
				t.Errorf("ran %q, want %q; the error should have %q:\n%v", steps, c.steps, c.message, err)
			}
			if refused := fault.CodeOf(err) == fault.Refused; refused != (c.steps == "") {
				t.Errorf("exit code %d", fault.CodeOf(err))
			}
		})
	}
}
