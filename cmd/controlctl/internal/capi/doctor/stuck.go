package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	// stuckCount failures in a row take CAPH some minutes, as it waits longer after each.
	stuckCount = 3
	// stuckAfter is three times what CAPH allows for a reboot before it tries a harder one.
	stuckAfter = 30 * time.Minute
)

var (
	// rebootType matches the error types by which CAPH tracks every ordinary reboot.
	rebootType   = regexp.MustCompile(`(?i)reboot|connection`)
	silentHost   = regexp.MustCompile(`(?i)reboot|connection|timed out|timeout`)
	hintsAtFault = regexp.MustCompile(`(?i)root ?devi[cd]e ?hint`)
)

// timeOf returns the present as the snapshot knows it. An old dump of a host that was rebooting shows nothing stuck.
func timeOf(source kube.Source, s *objects.Snapshot) time.Time {
	_, saved := source.(kube.Dump)
	if !saved {
		return time.Now()
	}
	times := []time.Time{{}}
	for _, h := range s.Hosts {
		times = append(times, h.Acted, h.Since)
	}
	for _, m := range s.Machines {
		times = append(times, m.Since)
		for _, c := range m.Conditions {
			times = append(times, c.Since)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func ofType(h *objects.Host, word string) bool {
	return strings.Contains(strings.ToLower(h.ErrorType), word)
}

func releasing(h *objects.Host) bool {
	return h.State == "deprovisioning" || h.State == "deleting" || h.Machine != nil && h.Machine.Deleting()
}

// isPersistent reports whether the host's error is more than a step of a reboot or a transient failure.
func (e *examination) isPersistent(h *objects.Host) bool {
	overdue := !h.Acted.IsZero() && e.now.Sub(h.Acted) > stuckAfter
	switch {
	case h.ErrorCount >= stuckCount, h.Consumer == "" && h.State == "": // CAPH does nothing for a host at rest
		return true
	case releasing(h): // that clears the error
		return false
	case rebootType.MatchString(h.ErrorType):
		return overdue
	}
	return overdue || h.ErrorCount == 0 || ofType(h, "fatal")
}

// stuck covers the error types other than permanent.
func (e *examination) stuck(h *objects.Host) {
	if h.ErrorType+h.ErrorMessage == "" || h.Blocked() || ofType(h, "permanent") || rejectsHints(h) {
		return
	}
	failure := fmt.Sprintf("in the phase %s, with the error type %q", cmp.Or(h.State, "available"), h.ErrorType)
	if h.ErrorCount > 1 {
		failure += fmt.Sprintf(", %s in a row", text.Count(h.ErrorCount, "time"))
	}
	failure += ". CAPH says " + excerpt([]string{h.ErrorMessage}) + "."
	if !e.isPersistent(h) {
		if !rebootType.MatchString(h.ErrorType) {
			e.notef("Server %d has just failed %s CAPH will try again.", h.ServerID, failure)
		}
		return
	}
	advice, fix := e.unstick(h)
	finding := e.add("host-stuck", Error, h.Object,
		fmt.Sprintf("Server %d has failed %s%s", h.ServerID, failure, advice), fix)
	// A bad image or first-boot script takes a new template, and a new install clears an installed host's error.
	if ofType(h, "fatal") || ofType(h, "provisioning") || h.State == objects.Provisioned || releasing(h) {
		finding.curedByUpgrade()
	} else {
		finding.curedByUpgrade(h)
	}
}

func (e *examination) unstick(h *objects.Host) (advice, fix string) {
	joined := h.Machine != nil && h.Machine.Joined()
	advice = " Remove the cause first."
	if silentHost.MatchString(h.ErrorType + h.ErrorMessage) {
		advice = fmt.Sprintf(` The server does not answer. "controlctl host reset %d" resets it; if it stays silent, `+
			"ask Hetzner for a console, and check that it boots from the network first.", h.ServerID)
	}
	switch {
	case ofType(h, "fatal") && joined && !releasing(h):
		return advice + " CAPH has given up on its Machine. The fix deletes the Machine, so the host is installed again.",
			e.kubectl("delete", h.Machine.Object, "--wait=false")
	case hintsAtFault.MatchString(h.ErrorMessage) && ofType(h, "registration"):
		return e.giveHints(h)
	case h.Consumer == "", joined, releasing(h), ofType(h, "preparation"),
		h.State == objects.Provisioned && !ofType(h, "fatal"):
		return advice + " The fix clears the error, and CAPH reports it again if the cause remains.", e.clearError(h)
	}
	return advice + " The fix replaces its Machine, which has no node, so that CAPH starts again.",
		e.hostCommand("retry", h)
}

func (e *examination) clearError(h *objects.Host) string {
	if h.Version() == "v1beta1" {
		cleared := kube.Patch{"errorType": nil, "errorMessage": "", "errorCount": 0}
		return e.patch(h.Object, kube.Patch{}.Set(cleared, "spec", "status"))
	}
	return e.patch(h.Object, kube.Patch{}.Set(nil, "status", "errorType"), "--subresource=status")
}

// giveHints is for a host whose rootDeviceHints are absent or malformed.
func (e *examination) giveHints(h *objects.Host) (advice, fix string) {
	if h.Own() {
		advice, commands := e.rescan(h)
		return advice, and(commands...)
	}
	advice, hints := " Set NEW_WWN to the WWN of the disk for the OS", []string{ask("NEW_WWN")}
	wantsRAID := func(g *objects.Group) bool { return holds(g, h) && g.Template != nil && g.Template.RAID }
	if slices.ContainsFunc(e.Groups, wantsRAID) {
		advice, hints = " Set NEW_WWN and NEW_WWN2 to the WWNs of the disks for the OS", append(hints, ask("NEW_WWN2"))
	}
	advice += ", which the install erases."
	if len(h.Disks) > 0 {
		advice += " The server has " + listDisks(h) + "."
	}
	return advice, and(e.swapCommands(h, hints, h.Disks)...)
}
