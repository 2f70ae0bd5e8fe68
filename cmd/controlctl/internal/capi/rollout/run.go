package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// statusLag is how long a group's status may go on describing the time before a change.
const statusLag = 2 * time.Minute

// RunOptions says how far to take a plan.
type RunOptions struct {
	// Watch follows each step to its end and then starts the next. Without it only the first is started.
	Watch bool
	// Interval is the time between looks, and Timeout the time without progress after which a watch gives up.
	Interval, Timeout time.Duration
	// Config is repeated in doctor's fixes.
	Config kube.Config
	// Warn takes what needs the operator's eye while the watch goes on.
	Warn func(format string, args ...any)
}

type runner struct {
	*Cluster
	RunOptions
	plan     *Plan
	progress machine.Progress
	failover *failover
	warned   map[string]bool
}

// Run carries out a plan, and returns the steps that it has not started.
func (c *Cluster) Run(ctx context.Context, p *Plan, options RunOptions, progress machine.Progress) ([]*Step, error) {
	r := &runner{Cluster: c, RunOptions: options, plan: p, progress: progress, warned: map[string]bool{}}
	if options.Watch && len(p.Steps) > 0 && HasFailoverIP(c.file) {
		r.failover = newFailover(c.fleet.Robot, c.file.Kubernetes.FailoverIP.String(), progress)
		// Wrong credentials must show before the first master goes.
		if err := r.failover.look(ctx); err != nil {
			return p.Steps, fault.Wrap(err).Hintf("nothing was changed; --watch=false leaves the failover IP to you")
		}
	}
	if err := p.addons.Apply(ctx, progress); err != nil {
		return p.Steps, err
	}
	if err := r.update(ctx); err != nil {
		return p.Steps, err
	}
	for i, s := range p.Steps {
		if err := r.start(ctx, s); err != nil {
			return p.Steps[i:], err
		}
		if !s.Waits() {
			continue
		}
		if !options.Watch {
			return p.Steps[i+1:], nil
		}
		if err := r.watch(ctx, s); err != nil {
			return p.Steps[i+1:], r.stopped(s, err)
		}
	}
	return nil, nil
}

// HasFailoverIP reports whether the API's address has to follow the masters.
func HasFailoverIP(file *config.Cluster) bool {
	return file.Kubernetes.FailoverIP.IsValid() && file.ControlPlane.BareMetal()
}

func (r *runner) controlPlane() *objects.Group {
	if i := slices.IndexFunc(r.own.Groups, (*objects.Group).IsControlPlane); i >= 0 {
		return r.own.Groups[i]
	}
	return nil
}

func (r *runner) masters() []*objects.Machine {
	if g := r.controlPlane(); g != nil {
		return g.Machines
	}
	return nil
}

// watch outlasts errors: the management cluster may be the very one whose masters are going.
func (r *runner) watch(ctx context.Context, s *Step) error {
	began, status := time.Now(), ""
	pending := func(m *objects.Machine) bool { return m.Outdated() || r.plan.names(m) }
	for moved := began; ; {
		err := r.refresh(ctx)
		lagging := time.Since(began) < statusLag && r.untouched(s)
		if err == nil {
			if r.settled(s) && !lagging {
				r.progress.Done(s.Name, "rolled out")
				return r.failover.keep(ctx, r.masters(), pending)
			}
			if now := r.describe(s); now != status {
				status, moved = now, time.Now()
				r.warnOfFindings(ctx, s)
			}
			r.progress.Update(s.Name, status)
		} else if ctx.Err() == nil {
			r.progress.Update(s.Name, "trying again: "+err.Error())
		}
		if err := r.failover.keep(ctx, r.masters(), pending); err != nil && ctx.Err() == nil {
			r.warnOnce(err.Error())
		}
		if time.Since(moved) > r.Timeout {
			r.progress.Fail(s.Name, "stalled")
			return fault.Failf("the step %q has made no progress for %s: %w", s.Name, r.Timeout, cmp.Or(err, errors.New(status))).
				Hintf(`"controlctl doctor" says why`)
		}
		if cancelable.Sleep(ctx, r.Interval) != nil {
			return fault.Failf("interrupted")
		}
	}
}

// untouched reports whether a step that this run started still has all its machines.
func (r *runner) untouched(s *Step) bool {
	left := slices.DeleteFunc(slices.Clone(r.live.Machines), func(m *objects.Machine) bool { return !s.replaces(m) || m.Deleting() })
	return !s.Underway && len(s.Machines) > 0 && len(left) == len(s.Machines)
}

// settled reports whether each group of the step has just its replicas, all of them healthy and up to date. It
// does not wait for the machines that a later step takes.
func (r *runner) settled(s *Step) bool {
	for _, m := range s.draining {
		if slices.ContainsFunc(r.live.Machines, func(live *objects.Machine) bool { return live.Name == m.Name }) {
			return false
		}
	}
	for _, o := range s.groups {
		g := r.live.Group(o)
		if g == nil {
			continue
		}
		spared := 0
		for _, m := range g.Machines {
			if !m.Deleting() && !s.replaces(m) && r.plan.names(m) && (!m.Healthy() || m.Outdated()) {
				spared++
			}
		}
		if !g.Deleted.IsZero() || len(g.Machines) != g.Replicas || g.Current()+spared < g.Replicas {
			return false
		}
	}
	return true
}

func (r *runner) describe(s *Step) string {
	if len(s.draining) > 0 {
		return strings.Join(s.Reasons, "; ")
	}
	current, replicas := 0, 0
	var busy []string
	for _, o := range s.groups {
		g := r.live.Group(o)
		if g == nil {
			continue
		}
		if !g.Deleted.IsZero() {
			return text.Count(len(g.Machines), "machine") + " left to delete"
		}
		current, replicas = current+g.Current(), replicas+g.Replicas
		for _, m := range g.Machines {
			if row := machineRow(m); !m.Healthy() {
				busy = append(busy, fmt.Sprintf("; %s is %s", row.Name(), row.Phase))
			}
		}
	}
	return fmt.Sprintf("%d of %d up to date%s", current, replicas, strings.Join(busy, ""))
}

func (r *runner) warnOfFindings(ctx context.Context, s *Step) {
	findings, _ := r.doctorErrors(ctx, r.Config, s) // the next look shows a cluster that cannot be read
	for _, f := range findings {
		r.warnOnce(fmt.Sprintf("%s: %s: %s Fix: %s", f.Code, f.Object, f.Message, f.Fix))
	}
}

func (r *runner) warnOnce(warning string) {
	if !r.warned[warning] {
		r.warned[warning] = true
		r.Warn("%s", warning)
	}
}

func (r *runner) stopped(s *Step, err error) error {
	stop := fault.Wrap(err).Hintf("Cluster API continues the step %q, but starts no later step; run the upgrade again to resume", s.Name)
	if r.failover != nil {
		stop = stop.Hintf(`until then nothing moves the failover IP; "controlctl host route ID" does it by hand`)
	}
	return stop
}
