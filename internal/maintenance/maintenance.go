// Package maintenance has a node drained before Azure restarts or moves its VM.
//
// Start with [Service.Run]. It drains with the node's own kubectl and the kubelet's credentials, which reach no other node.
package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/storagectl/storagectl/internal/cancelable"
)

// Service watches the events of one VM.
type Service struct {
	Endpoint string
	// Node is the name of both the VM and its Node.
	Node, Kubeconfig string
	// StateDir remembers across the reboot that the cordon is ours.
	StateDir string
	Interval time.Duration
	Log      *slog.Logger

	client *http.Client

	mu      sync.Mutex
	pending []event
	// read is when the events were last read.
	read    time.Time
	drained bool
	// problem is the last one that was logged.
	problem string
}

// tryTimeout ends one try of a drain, so that an event that was cancelled meanwhile is noticed.
const tryTimeout = 20 * time.Second

// Run watches until ctx ends.
func (s *Service) Run(ctx context.Context) {
	s.client = &http.Client{Transport: &http.Transport{}} // Azure refuses a call that comes through a proxy
	for {
		problem := ""
		if err := s.round(ctx); err != nil && ctx.Err() == nil {
			problem = err.Error()
		}
		if problem != "" && problem != s.problem {
			s.Log.Warn(problem)
		}
		s.problem = problem
		if cancelable.Sleep(ctx, s.Interval) != nil {
			return
		}
	}
}

func (s *Service) round(ctx context.Context) error {
	events, err := s.events(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the scheduled events: %w", err)
	}
	due := slices.DeleteFunc(slices.Clone(events), func(e event) bool { return !e.stopsPods() })
	s.mu.Lock()
	s.pending, s.read, s.drained = events, time.Now(), s.drained && len(due) > 0
	s.mu.Unlock()
	if len(due) == 0 {
		return s.uncordon(ctx)
	}
	if err := s.drain(ctx, due[0]); err != nil {
		return err
	}
	for _, e := range due {
		// An approval starts the event on every VM that it names, and the others may not be drained yet.
		if e.Status != "Scheduled" || len(e.Resources) != 1 {
			continue
		}
		if err := s.approve(ctx, e); err != nil {
			return fmt.Errorf("cannot approve the event %s: %w", e.ID, err)
		}
		s.Log.Info("approved the event", "id", e.ID, "type", e.Type)
	}
	return nil
}

func (s *Service) mark() string { return filepath.Join(s.StateDir, "cordoned") }

func (s *Service) drain(ctx context.Context, e event) error {
	if s.drained {
		return nil
	}
	cordoned, err := s.kubectl(ctx, "get", "node", s.Node, "--output=jsonpath={.spec.unschedulable}")
	if err == nil && cordoned != "true" { // someone else's cordon is theirs to lift
		s.Log.Info("draining the node", "id", e.ID, "type", e.Type, "notBefore", e.NotBefore)
		err = renameio.WriteFile(s.mark(), nil, 0o600)
	}
	// Pods without a controller go too, since the restart would end them anyway.
	if err == nil {
		_, err = s.kubectl(ctx, "drain", s.Node, "--ignore-daemonsets", "--delete-emptydir-data", "--force",
			"--timeout="+tryTimeout.String())
	}
	if err != nil {
		return fmt.Errorf("the node is not drained yet, so the event %s is not approved: %w", e.ID, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drained = true
	return nil
}

func (s *Service) uncordon(ctx context.Context) error {
	if _, err := os.Stat(s.mark()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := s.kubectl(ctx, "uncordon", s.Node); err != nil {
		return fmt.Errorf("the node is still cordoned: %w", err)
	}
	s.Log.Info("the maintenance is over, and the node is schedulable again")
	return os.Remove(s.mark())
}

func (s *Service) kubectl(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*tryTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "kubectl",
		append([]string{"--kubeconfig=" + s.Kubeconfig, "--cache-dir=" + s.StateDir}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return "", fmt.Errorf("kubectl %s: %w: %.500s", args[0], err, lines[len(lines)-1])
	}
	return string(out), nil
}
