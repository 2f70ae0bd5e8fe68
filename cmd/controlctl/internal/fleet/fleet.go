// Package fleet reaches dedicated servers over SSH, starts their rescue system, and runs the agent on them.
//
// Start with [Fleet.Connect]; where that fails, [Fleet.Rescue] resets the server. Nothing is sent to a
// host until its key has been checked.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/robot"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// Fleet is a cluster's dedicated servers. Its methods may run at once for different servers.
type Fleet struct {
	// Robot may be nil where no server is reset; rescue host keys are then trusted like any other.
	Robot    *robot.Client
	State    *state.Dir
	Identity Identity
	Agents   Agents
	// Addresses gives the HOST:PORT of servers that are not reached on port 22 of their main address.
	Addresses map[int64]string
	// AcceptHostKey lists the servers whose host key may differ from the one seen before.
	AcceptHostKey []int64
	// RescueTimeout is how long a server may take from its reset to a login.
	RescueTimeout time.Duration
}

// Why a login failed.
var (
	ErrSilent = errors.New("SSH does not answer")
	// ErrShutOut means that something runs there, which may be someone's live node.
	ErrShutOut = errors.New("answers on its SSH port, but does not let us in")
)

// memory is what earlier runs learnt of a server.
type memory struct {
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
	host, err := dial(ctx, f.address(server), f.Identity)
	if err != nil {
		return nil, err
	}
	host.Number = server.Number
	if err := f.checkHostKey(ctx, host, m); err != nil {
		host.Close()
		return nil, err
	}
	return host, nil
}

func (f *Fleet) remember(host *Host) error {
	return state.Save(f.State, memoryFile(host.Number), memory{HostKey: host.key})
}

// checkHostKey asks Robot only about a new key, and only after a login: Robot's hourly limit would
// not bear polling, and it has the keys before sshd answers.
func (f *Fleet) checkHostKey(ctx context.Context, host *Host, m memory) error {
	if host.key == m.HostKey || slices.Contains(f.AcceptHostKey, host.Number) {
		return nil
	}
	justReset := !m.ResetAt.IsZero()
	mismatch := func(format string, args ...any) error {
		return fault.Refusef("its SSH host key %s %s", host.key, fmt.Sprintf(format, args...)).
			Hintf("a new install changes the key, and so does someone in between; nothing was sent to the host").
			Hintf("once the key is confirmed on the server's console, pass --accept-host-key %d", host.Number)
	}
	if f.Robot != nil && (host.InRescue || justReset) {
		boot, err := f.Robot.LastRescue(ctx, host.Number)
		switch {
		case err != nil:
			return fmt.Errorf("asking for its host keys: %w", err)
		case slices.Contains(boot.HostKeys, host.key):
			return nil
		case len(boot.HostKeys) > 0 && (!justReset || boot.Time != m.BootBefore):
			return mismatch("is not one that Robot gives for its rescue system")
		}
	}
	if m.HostKey != "" && !justReset {
		return mismatch("is not the one seen before (%s)", m.HostKey)
	}
	return nil
}
