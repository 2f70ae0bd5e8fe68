package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// reading is what the message of a permanent error says about the disks.
type reading int

const (
	failingNow reading = iota
	failedOverall
	slow
	inThePast
	informational
	unexplained // there is no message
	notADisk
)

// The patterns of the readings, worst first. WHEN_FAILED is only a column's heading.
var (
	failingNowPattern = regexp.MustCompile(`(?i)FAILING_NOW`)
	failedPattern     = regexp.MustCompile(`result: (?:FAILED|UNKNOWN)|SMART Health Status: (?:[^O]|O[^K])`)
	slowPattern       = regexp.MustCompile(`(?i)[KM]i?B/s|too slow`)
	pastPattern       = regexp.MustCompile(`(?i)In_the_past`)
	checkPattern      = regexp.MustCompile(`(?i)check.?disk|SMART|marginal attributes`)
)

// read returns the worst reading in a message, and the lines that give it.
func read(message string) (reading, []string) {
	for r, pattern := range []*regexp.Regexp{failingNowPattern, failedPattern, slowPattern, pastPattern} {
		lines := slices.DeleteFunc(strings.Split(strings.ReplaceAll(message, `\n`, "\n"), "\n"), func(l string) bool { return !pattern.MatchString(l) })
		if len(lines) > 0 {
			return reading(r), lines
		}
	}
	switch {
	case checkPattern.MatchString(message):
		return informational, []string{message}
	case strings.TrimSpace(message) == "":
		return unexplained, nil
	}
	return notADisk, []string{message}
}

// excerpt puts lines on one, and keeps them short.
func excerpt(lines []string) string {
	const most = 400
	s := []rune(strings.Join(strings.Fields(strings.Join(lines, "; ")), " "))
	if len(s) > most {
		s = append(s[:most], '…')
	}
	return `"` + string(s) + `"`
}

func (e *examination) permanentError(h *objects.Host) {
	if !h.Blocked() {
		return
	}
	r, lines := read(h.ErrorMessage)
	code, fix := "check-disk", e.hostCommand("unblock", h)
	retry := e.kubectl("annotate", h.Object, objects.PermanentErrorAnnotation+"-")
	var meaning string
	switch r {
	case failingNow, failedOverall:
		meaning = "An attribute is FAILING_NOW: the disk is dying."
		if r == failedOverall {
			meaning = "The disk fails its own health assessment, as a dying disk or a worn NVMe does."
		}
		advice, swap := e.swap(h, slices.DeleteFunc(slices.Clone(h.Hints), func(wwn string) bool { return !blamed(lines, wwn) }))
		meaning, fix = meaning+" Have Hetzner swap the disk first."+advice, and(append(swap, retry)...)
	case slow:
		meaning, fix = "The disk read too slowly, which a RAID resync also causes. Let CAPH measure again, and swap the disk if it fails twice.", retry
	case inThePast:
		meaning = "An attribute failed In_the_past and has recovered, which is fine for a worker."
		if slices.ContainsFunc(e.Groups, func(g *objects.Group) bool { return g.IsControlPlane() && holds(g, h) }) {
			meaning += " This host would run etcd, so weigh it: a past temperature peak is harmless, past media errors are not."
		} else {
			meaning += " Weigh it before the host runs etcd."
		}
	case informational:
		meaning = "That is informational: no attribute has crossed its threshold."
	case unexplained:
		meaning, fix = "Let it check the host again; if the error returns, it comes with a message.", retry
	case notADisk:
		code, meaning, fix = "permanent-error", "Remove the cause, then let CAPH try again.", retry
	}
	says := "It left no message."
	if len(lines) > 0 {
		says = "It says " + excerpt(lines) + "."
	}
	e.add(code, Error, h.Object, fmt.Sprintf("CAPH has put server %d in permanent error and will not install it. %s %s", h.ServerID, says, meaning), fix)
}

// blamed reports whether a line is about the disk, as "WWN (/dev/sda): …" is.
func blamed(lines []string, wwn string) bool {
	return slices.ContainsFunc(lines, func(l string) bool { return strings.Contains(l, wwn+" (") || strings.Contains(l, wwn+":") })
}

// holds reports whether the host is the group's, or could become so.
func holds(g *objects.Group, h *objects.Host) bool {
	if h.Machine != nil && h.Machine.Group != nil {
		return h.Machine.Group == g
	}
	return g.Selects(h)
}

func (e *examination) staleIgnore(h *objects.Host) {
	value, set := h.Annotations[objects.IgnoreCheckDiskAnnotation]
	judged := strings.Fields(h.Annotations[objects.IgnoredDisksAnnotation])
	var why string
	switch {
	case !set:
		return
	case strings.EqualFold(value, "false"):
		why = `ignore-check-disk is "false", but CAPH heeds only its presence.`
	case len(judged) > 0 && slices.ContainsFunc(h.Hints, func(wwn string) bool { return !slices.Contains(judged, wwn) }):
		why = "ignore-check-disk was set for other disks than those now hinted."
	case len(judged) == 0 && h.State == objects.Provisioned:
		why = "The host is installed, and ignore-check-disk is still set."
	default:
		return
	}
	e.add("stale-ignore-check-disk", Warning, h.Object, why+" The next re-image would install on a disk that has started to fail since.", e.hostCommand("recheck", h))
}

// Edit is a change to one host's annotations.
type Edit struct {
	// Summary says what it does, or why there is nothing to do.
	Summary string
	// Caution is what to weigh first, if anything.
	Caution string

	host  *objects.Host
	patch kube.Patch
}

// Needed reports whether the edit changes anything.
func (e Edit) Needed() bool { return e.patch != nil }

// Apply makes the edit in one patch, and fails if the host has changed since it was judged.
func (e Edit) Apply(ctx context.Context, client *kube.Client) error {
	return client.Patch(ctx, e.host.Object, kube.Patch{"metadata": kube.Patch{"annotations": e.patch, "resourceVersion": e.host.ResourceVersion}})
}

// Unblock lets CAPH install a host that its disk check rejected. force accepts a disk that reads
// slowly, fails its overall assessment or has no message, but never one that is FAILING_NOW.
func Unblock(h *objects.Host, force bool) (Edit, error) {
	if !h.Blocked() {
		return Edit{Summary: fmt.Sprintf("server %d is not in permanent error", h.ServerID)}, nil
	}
	edit := Edit{
		Summary: fmt.Sprintf("set ignore-check-disk and remove permanent-error on %s", h), host: h,
		patch: kube.Patch{objects.IgnoreCheckDiskAnnotation: "true", objects.PermanentErrorAnnotation: nil},
	}
	switch r, lines := read(h.ErrorMessage); {
	case r == failingNow:
		return Edit{}, fault.Refusef("server %d has a disk that is FAILING_NOW: %s", h.ServerID, excerpt(lines)).
			Hintf(`nothing was changed; have Hetzner swap the disk, and "controlctl doctor" prints the command to run then`)
	case r == notADisk:
		return Edit{}, fault.Refusef("server %d was not stopped by the disk check: %s", h.ServerID, excerpt(lines)).
			Hintf(`nothing was changed; remove the cause, and "controlctl doctor" prints the command to run then`)
	case r == inThePast:
		edit.Caution = "an attribute failed In_the_past, which is fine for a worker; weigh it for etcd: " + excerpt(lines)
	case r != informational && !force:
		return Edit{}, fault.Refusef("server %d may have a failing disk: CAPH's message is %s", h.ServerID, excerpt(lines)).
			Hintf(`nothing was changed; run "storagectl preflight" on the server, and pass --force if it finds the disks sound`)
	}
	return edit, nil
}

// Recheck makes CAPH's disk check count again.
func Recheck(h *objects.Host) Edit {
	if !h.Annotated(objects.IgnoreCheckDiskAnnotation) {
		return Edit{Summary: fmt.Sprintf("server %d has no ignore-check-disk annotation", h.ServerID)}
	}
	edit := Edit{
		Summary: fmt.Sprintf("remove ignore-check-disk from %s", h), host: h,
		patch: kube.Patch{objects.IgnoreCheckDiskAnnotation: nil, objects.IgnoredDisksAnnotation: nil},
	}
	if h.Consumer != "" && h.State != objects.Provisioned {
		edit.Caution = "the host is still being installed, and CAPH may reject it again"
	}
	return edit
}
