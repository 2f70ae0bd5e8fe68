// Package kubeadm makes machines into a Kubernetes cluster, by running kubeadm on them in the right order.
//
// Start with [Bootstrap.Run], or with [Open] for a cluster that runs. It knows no cloud, and keeps no
// progress of its own: each run asks the nodes how far they are.
package kubeadm

import (
	"context"
	_ "embed" // for the script
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/text"
)

// Host is a machine that we are logged in to.
type Host interface {
	// Run runs a shell command as root.
	Run(ctx context.Context, command string, stdin io.Reader) (remote.Output, error)
	WriteFile(ctx context.Context, name string, data []byte, mode fs.FileMode) error
	// DialContext connects to an address as the host sees it.
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	Close()
}

// Machine is a node of the cluster, and the way to it.
type Machine struct {
	placement.Node
	// PrivateIP carries the cluster's traffic. PublicIP may be empty.
	PrivateIP netip.Addr
	PublicIP  string
	// ProviderID is what the cloud controller calls it, if there is one.
	ProviderID string
	// User is who logs in.
	User string
	// New is true where this run creates or installs it, so that it cannot hold a cluster.
	New bool
	// Surplus is true where the file no longer has it. It is looked at, and never joined.
	Surplus bool
	// Down is why it cannot answer, where its provider knows.
	Down error
	// Dial logs in. It is tried again after [remote.ErrNoAnswer] and [remote.ErrLoginFailed].
	Dial func(ctx context.Context, status func(string)) (Host, error)
}

func (m Machine) master() bool { return m.Role == placement.Master }

//go:embed step.sh
var stepScript string

//go:embed change.sh
var changeScript string

const stateFolder = "/var/lib/controlctl"

var bootstrapToken = regexp.MustCompile(`\b([a-z0-9]{6})\.[a-z0-9]{16}\b`)

// logError is a failure with the end of the log that explains it.
type logError struct {
	cause error
	log   string
}

func (e logError) Error() string { return errors.Join(e.Unwrap()...).Error() }

// Unwrap gives each line as an error of its own, which is how the console tells lines from line breaks in a name.
func (e logError) Unwrap() []error {
	lines := []error{e.cause}
	for line := range strings.Lines(bootstrapToken.ReplaceAllString(e.log, "$1.[secret]")) {
		lines = append(lines, errors.New("  | "+strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")))
	}
	return lines
}

// step runs a step of step.sh or change.sh.
func step(ctx context.Context, host Host, stdin io.Reader, args ...string) ([]byte, error) {
	out, err := host.Run(ctx, text.ShellJoin(append([]string{"bash", "-c", stepScript + changeScript, "controlctl"}, args...)), stdin)
	if err == nil && out.Code != 0 {
		err = logError{fmt.Errorf("exit code %d", out.Code), out.Stderr}
	}
	return out.Stdout, err
}

// output returns what a command prints, which may be secret.
func output(ctx context.Context, host Host, what, command string) ([]byte, error) {
	out, err := host.Run(ctx, command, nil)
	if err != nil {
		return nil, err
	}
	return out.Stdout, out.Err(what)
}

// facts is what a node says of itself.
type facts struct {
	hasKubelet, hasEtcd bool
	// started is "init" or "join" where that began and did not end.
	started string
	// hook is the checksum of the hook that has run.
	hook string
	// joinConfig is what it was given to join with.
	joinConfig []byte
	cni, keys  []string
	// restoring is the checksum of the snapshot of a restore that has not ended.
	restoring string
}

func inspect(ctx context.Context, host Host, user string) (*facts, error) {
	out, err := step(ctx, host, nil, "inspect", user)
	if err != nil {
		return nil, err
	}
	f := &facts{}
	for line := range strings.Lines(string(out)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "kubelet":
			f.hasKubelet = true
		case "etcd":
			f.hasEtcd = true
		case "started":
			f.started = value
		case "restoring":
			f.restoring = value
		case "hook":
			f.hook = value
		case "config":
			f.joinConfig, _ = base64.StdEncoding.DecodeString(value) // without it, nothing is compared
		case "cni":
			f.cni = append(f.cni, value)
		case "key":
			f.keys = append(f.keys, value)
		}
	}
	return f, nil
}

// member reports whether the node has joined, by our hand or the user's.
func (f *facts) member() bool { return f != nil && f.hasKubelet && f.started == "" }

// touched reports whether the node holds anything of a cluster, other than an init of ours that did not end.
func (f *facts) touched() bool {
	return f != nil && f.started != "init" && (f.hasKubelet || f.hasEtcd)
}

// with logs in to the machine for the time of use.
func (m Machine) with(ctx context.Context, use func(Host) error) error {
	if m.Down != nil {
		return m.Down
	}
	host, err := m.Dial(ctx, func(string) {})
	if err != nil {
		return err
	}
	defer host.Close()
	return use(host)
}

// AnyLetsIn returns nil once a login to one of the machines has worked, and else the last one's error.
func AnyLetsIn(ctx context.Context, machines []Machine) (err error) {
	results := make(chan error, len(machines))
	for _, m := range machines {
		go func() { results <- m.with(ctx, func(Host) error { return nil }) }()
	}
	for range machines {
		err = <-results
		if err == nil {
			break
		}
	}
	return err
}
