package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cenkalti/backoff/v5"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
)

// node is one machine's way through a run.
type node struct {
	Machine
	run *Bootstrap
	// host is set before facts is.
	host Host
	// prepared is closed once the node is ready for kubeadm, or has ended.
	prepared chan struct{}
	markOnce sync.Once
	// founded is set before the run's up is closed.
	founded   bool
	joinedNow bool
	// away marks a node of the cluster that does not answer. Nothing waits for it.
	away     bool
	warnings []string

	mu           sync.Mutex
	facts        *facts
	tried, ended bool
	err          error
}

// lastSeen returns what the node has said, whether it has been tried once, and whether the tries have ended.
func (n *node) lastSeen() (f *facts, tried, ended bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.facts, n.tried || n.ended, n.ended
}

func (n *node) failure() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.err
}

func (n *node) status(status string) { n.run.Progress.Update(n.Name, status) }

func (n *node) markPrepared() { n.markOnce.Do(func() { close(n.prepared) }) }

func (n *node) markEnded(err error) {
	n.mu.Lock()
	n.err, n.ended = err, true
	n.mu.Unlock()
	n.markPrepared()
}

func (n *node) end(err error) {
	n.markEnded(err)
	switch {
	case errors.Is(err, context.Canceled):
		n.run.Progress.Fail(n.Name, "stopped")
	case err != nil:
		n.run.Progress.Fail(n.Name, "failed")
	case n.away:
		n.run.Progress.Fail(n.Name, "does not answer")
	case n.Surplus:
		n.run.Progress.Done(n.Name, "is not in the file")
	default:
		n.status("joined")
	}
}

func (n *node) hangUp() {
	if n.host != nil {
		n.host.Close()
	}
}

// do runs a step of step.sh, and names it in the live line and in its error.
func (n *node) do(ctx context.Context, what string, stdin io.Reader, args ...string) error {
	n.status(what)
	if _, err := step(ctx, n.host, stdin, args...); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *node) bringUp(ctx context.Context) error {
	if err := n.logIn(ctx); err != nil {
		return n.excuse(ctx, err)
	}
	if err := await(ctx, n.run.decided); err != nil {
		return err
	}
	if err := n.authorise(ctx); err != nil || n.Surplus || n.facts.member() {
		return err
	}
	if err := n.prepare(ctx); err != nil {
		return err
	}
	n.markPrepared()
	return n.join(ctx)
}

// logIn tries until the machine has booted, or the cluster shows that it once had.
func (n *node) logIn(ctx context.Context) error {
	n.status("waiting for SSH")
	err := n.Down
	if err == nil {
		err = retry(ctx, n.run.SSHTimeout, func(ctx context.Context) (err error) {
			n.host, err = n.Dial(ctx, n.status)
			if err == nil {
				return nil
			}
			n.host = nil
			n.mu.Lock()
			n.tried = true
			n.mu.Unlock()
			// cloud-init installs the key some seconds after sshd has started.
			booting := errors.Is(err, remote.ErrNoAnswer) || errors.Is(err, remote.ErrLoginFailed)
			if !booting || n.registered(ctx) {
				return backoff.Permanent(err)
			}
			return err
		})
	}
	if err != nil && n.Server != 0 { // whose login may include its install, and names the step itself
		return err
	}
	if err != nil {
		return fmt.Errorf("logging in: %w", err)
	}
	n.status("looking at the node")
	f, err := inspect(ctx, n.host, n.User)
	if err != nil {
		return fmt.Errorf("looking at the node: %w", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.facts, n.tried = f, true
	return nil
}

// registered reports whether a cluster has been found, and this machine has joined it.
func (n *node) registered(ctx context.Context) bool {
	select {
	case <-n.run.up:
		object, _ := n.run.cp.node(ctx, n.Name) // an API that fails shows nothing
		return !n.New && n.serves(object)
	default:
		return false
	}
}

// excuse makes a warning of a failed login to a node that needs nothing from this run.
func (n *node) excuse(ctx context.Context, err error) error {
	if n.New {
		return err
	}
	n.markEnded(err)
	if await(ctx, n.run.up) != nil || !n.Surplus && !n.registered(ctx) {
		return err
	}
	n.away = true
	n.warnings = append(n.warnings, fmt.Sprintf("node %s was left as it is: %v", n.Name, err))
	return nil
}
