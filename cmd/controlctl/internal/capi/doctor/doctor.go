// Package doctor finds the traps in which Cluster API stalls, without an error, on finite hardware.
//
// Start with [Examine], which changes nothing. Each finding carries the shell command that mends it.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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

// Finding is one trap.
type Finding struct {
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	// Object has the form Kind/namespace/name.
	Object string `json:"object"`
	// Message says what is wrong and why it matters.
	Message string `json:"message"`
	// Fix is one line for a POSIX shell.
	Fix string `json:"fix"`
}

// Report is the result of an examination.
type Report struct {
	// Findings has the errors first, in the order in which to mend them.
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
}

// Examine checks a snapshot. It reads events and the controller's version from source, where it may.
func Examine(ctx context.Context, source kube.Source, snapshot *objects.Snapshot, options Options) (Report, error) {
	e := &examination{Snapshot: snapshot, Options: options, Report: Report{
		Findings: []Finding{}, Notes: []string{},
		Checked: Checked{Clusters: len(snapshot.Clusters), Machines: len(snapshot.Machines), Hosts: len(snapshot.Hosts)},
	}}
	events, err := source.List(ctx, kube.Event, options.Namespace)
	if errors.Is(err, kube.ErrForbidden) {
		e.notef("Events may not be listed, so a remediation loop is seen only in the Machines that exist now.")
	} else if err != nil {
		return Report{}, err
	}
	controllers, err := source.List(ctx, kube.Deployment, "")
	if err != nil && !errors.Is(err, kube.ErrForbidden) {
		return Report{}, err
	}

	// The fixes that start a rollout come after those that let it finish.
	for _, h := range e.Hosts {
		e.wipe(h)
		e.permanentError(h)
		e.hintDrift(h)
		e.staleIgnore(h)
	}
	e.startupTimeouts()
	e.remediation(events)
	e.capacity()
	e.hostnames()
	e.certificates(ctx)
	e.gaps()
	e.inPlaceUpdates(controllers)
	slices.SortStableFunc(e.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return e.Report, ctx.Err()
}

// gaps says what a partial dump leaves unchecked, so that it does not pass for healthy.
func (e *examination) gaps() {
	for _, g := range e.Groups {
		if g.BareMetal() && !slices.Contains(e.Clusters, g.Cluster) {
			e.notef("The Cluster of %s was not read, so its host names were not checked.", g)
		}
		if g.IsControlPlane() && g.Cluster == nil {
			e.notef("No endpoint of %s was read, so certSANs was not checked for one.", g)
		}
	}
	if len(e.Groups) == 0 && len(e.Clusters)+len(e.HealthChecks) > 0 {
		e.notef("No KubeadmControlPlane or MachineDeployment was read, so rollouts, startup timeouts, certSANs and host names were not checked.")
	}
}

func (e *examination) add(code string, severity Severity, o kube.Object, message, fix string) {
	if _, managed := o.Labels["topology.cluster.x-k8s.io/owned"]; managed && o.Kind() != kube.Cluster && o.Kind() != kube.Machine {
		message += " A ClusterClass manages this object, so make the same change there or it will be undone."
	}
	e.Findings = append(e.Findings, Finding{Code: code, Severity: severity, Object: o.String(), Message: message, Fix: fix})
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
