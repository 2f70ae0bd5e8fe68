// Package doctor finds the states in which Cluster API silently stalls on a fixed set of servers.
//
// Start with [Examine], which changes nothing. Each finding carries the shell command that fixes it.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// Severity says how urgent a finding is.
type Severity string

// The severities.
const (
	Error   Severity = "error" // a rollout hangs or does harm
	Warning Severity = "warning"
)

// Finding is one problem.
type Finding struct {
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	// Object has the form Kind/namespace/name.
	Object string `json:"object"`
	// Message says what is wrong and why it matters.
	Message string `json:"message"`
	// Fix is one line for a POSIX shell.
	Fix string `json:"fix"`

	// curable is set where new manifests can be the cure. They must then leave out the servers below.
	curable bool
	servers []int64
}

// StopsUpgrade reports whether the finding is an error that an upgrade to a cluster of these servers cannot cure.
func (f Finding) StopsUpgrade(servers []int64) bool {
	stays := slices.ContainsFunc(f.servers, func(server int64) bool { return slices.Contains(servers, server) })
	return f.Severity == Error && (!f.curable || stays)
}

// curedByUpgrade lets an upgrade go ahead, as long as it drops the hosts that are given.
func (f *Finding) curedByUpgrade(without ...*objects.Host) {
	f.curable = true
	for _, h := range without {
		f.servers = append(f.servers, h.ServerID)
	}
}

// Report is the result of an examination.
type Report struct {
	// Findings has the errors first, in the order in which to fix them.
	Findings []Finding `json:"findings"`
	// Notes need no action.
	Notes   []string `json:"notes"`
	Checked Checked  `json:"checked"`
}

// Checked counts what was examined.
type Checked struct {
	Clusters int `json:"clusters"`
	Machines int `json:"machines"`
	Hosts    int `json:"hosts"`
}

// Options says what to examine.
type Options struct {
	// Namespace is empty for all.
	Namespace string
	// Config is repeated in the fixes, so that they reach the same cluster.
	Config kube.Config
	// FailoverIPs adds to those that a control plane's own commands bind.
	FailoverIPs []string
	// Probe connects to each control-plane node to read its certificate.
	Probe bool
}

type examination struct {
	*objects.Snapshot
	Options
	Report

	// now is the clock's time, or the latest that a dump mentions.
	now time.Time
	// hardwareReadOnce is set where CAPH is known to be a release that never reads a host's disks again.
	hardwareReadOnce bool
	classes          []kube.Object
}

// Examine checks a snapshot. It reads events, ClusterClasses and the controllers' versions from source, where it may.
func Examine(ctx context.Context, source kube.Source, snapshot *objects.Snapshot, options Options) (Report, error) {
	e := &examination{Snapshot: snapshot, Options: options, Report: Report{
		Findings: []Finding{}, Notes: []string{},
		Checked: Checked{Clusters: len(snapshot.Clusters), Machines: len(snapshot.Machines), Hosts: len(snapshot.Hosts)},
	}}
	events, err := source.List(ctx, kube.Event, options.Namespace)
	if errors.Is(err, kube.ErrForbidden) {
		e.notef("You may not list Events, so a remediation loop is seen only in the Machines that exist now.")
	} else if err != nil {
		return Report{}, err
	}
	controllers, err := source.List(ctx, kube.Deployment, "")
	if err != nil && !errors.Is(err, kube.ErrForbidden) {
		return Report{}, err
	}
	e.now, e.hardwareReadOnce = timeOf(source, snapshot), readsHardwareOnce(controllers)
	if err := e.readClasses(ctx, source); err != nil {
		return Report{}, err
	}

	// The fixes that start a rollout come after those that let it finish.
	for _, h := range e.Hosts {
		e.wipe(h)
		e.permanentError(h)
		e.hintDrift(h)
		e.stuck(h)
		e.staleIgnore(h)
	}
	e.endpoints()
	e.startupTimeouts()
	e.remediation(events)
	e.capacity()
	e.hostnames()
	e.certificates(ctx)
	e.templates()
	e.gaps(source)
	e.inPlaceUpdates(controllers)
	slices.SortStableFunc(e.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return e.Report, ctx.Err()
}

// add returns the finding, which is valid until the next is added.
func (e *examination) add(code string, severity Severity, o kube.Object, message, fix string) *Finding {
	e.Findings = append(e.Findings, Finding{Code: code, Severity: severity, Object: o.String(), Message: message, Fix: fix})
	return &e.Findings[len(e.Findings)-1]
}

func (e *examination) notef(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Errors returns the error-level findings.
func (r Report) Errors() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Severity != Error })
}

// Err returns a refusal if there is an error-level finding.
func (r Report) Err() error {
	if n := len(r.Errors()); n > 0 {
		return fault.Refusef("%s at error level", text.Count(n, "finding")).
			Hintf("run the fixes from the top, and make the same changes in the manifests that you keep")
	}
	return nil
}
