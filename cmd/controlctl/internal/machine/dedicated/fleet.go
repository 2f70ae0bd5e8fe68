// Package dedicated reaches dedicated servers over SSH, starts their rescue system, and installs them.
//
// Start with [Site] for a cluster that controlctl manages, and with [Scan] for reports alone. A host's key
// is checked before we log in.
package dedicated

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/robot"
)

// Fleet is a cluster's dedicated servers. Its methods may run at once for different servers.
type Fleet struct {
	// Robot may be nil where no server is reset; rescue host keys are then trusted like any other.
	Robot      *robot.Client
	State      *state.Dir
	Identity   remote.Identity
	KnownHosts *remote.KnownHosts
	Agents     Agents
	// Addresses gives the HOST:PORT of servers that are not reached on port 22 of their main address.
	Addresses map[int64]string
	// AcceptHostKey lists the servers whose host key may differ from the one seen before.
	AcceptHostKey []int64
	// RescueTimeout is how long a server may take from its reset to a login.
	RescueTimeout time.Duration

	// unvouched holds when Robot last had nothing to say of a host key.
	unvouched sync.Map
}

var errHostKey = errors.New("its SSH host key")

// memory is what earlier runs learnt of a server.
type memory struct {
	// HostKey is a fingerprint, in folders whose known_hosts does not have the key yet.
	HostKey string `json:"hostKey,omitempty"`
	// ResetAt is set from our reset until the rescue system answers.
	ResetAt time.Time `json:"resetAt,omitzero"`
	// BootBefore is Robot's time of the rescue boot before that reset, whose host keys are stale.
	BootBefore string `json:"bootBefore,omitempty"`
}

func memoryFile(server int64) string { return fmt.Sprintf("hosts/%d.json", server) }

func (f *Fleet) recall(server int64) (memory, error) {
	m, _, err := state.Load[memory](f.State, memoryFile(server))
	return m, err
}

func (f *Fleet) address(server robot.Server) string {
	if address := f.Addresses[server.Number]; address != "" {
		return address
	}
	return net.JoinHostPort(server.IP, "22")
}

// Connect logs in to a server as it runs now. It changes nothing, there or here; [Fleet.Report]
// makes its host key the trusted one.
func (f *Fleet) Connect(ctx context.Context, server robot.Server) (*Host, error) {
	m, err := f.recall(server.Number)
	if err != nil {
		return nil, err
	}
	known, err := f.KnownHosts.Keys(HostAlias(server.Number))
	if err != nil {
		return nil, err
	}
	if len(known) > 0 {
		m.HostKey = ssh.FingerprintSHA256(known[0])
	}
	check := keyCheck{Fleet: f, memory: m, server: server.Number}
	client, err := remote.Dial(ctx, remote.Target{
		Address: f.address(server), User: "root", Identity: f.Identity, Known: known,
		CheckKey: func(key ssh.PublicKey) error { return check.beforeLogin(ctx, ssh.FingerprintSHA256(key)) },
	})
	if err != nil {
		return nil, err
	}
	host, err := identify(ctx, client, server.Number)
	if err == nil && host.InRescue && check.firstUse {
		_, err = check.askRobot(ctx, ssh.FingerprintSHA256(client.HostKey))
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return host, nil
}

// HostAlias is what the known hosts call a server.
func HostAlias(server int64) string { return fmt.Sprint("robot.", server) }

func (f *Fleet) remember(host *Host) error {
	if !host.KeyWasKnown {
		if err := f.KnownHosts.Trust(HostAlias(host.Number), host.HostKey); err != nil {
			return err
		}
	}
	return f.State.Remove(memoryFile(host.Number))
}
