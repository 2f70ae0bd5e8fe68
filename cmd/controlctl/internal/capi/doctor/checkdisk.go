package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
)

func (e *examination) permanentError(h *objects.Host) {
	if !h.Blocked() {
		return
	}
	r, lines := read(h.ErrorMessage)
	code, fix := "check-disk", e.hostCommand("unblock", h)
	retry := e.kubectl("annotate", h.Object, objects.PermanentErrorAnnotation+"-")
	var meaning string
	switch r {
	case failingNow, failedOverall, absent:
		meaning = map[reading]string{
			failingNow:    "An attribute is FAILING_NOW: the disk is dying.",
			failedOverall: "The disk fails its own health assessment, as a dying disk or a worn NVMe does.",
			absent:        "A disk in rootDeviceHints has disappeared since CAPH listed it, so it may be dead.",
		}[r]
		bad := append(matching(h.ErrorMessage, failedPattern), lines...)
		advice, swap := e.swap(h, slices.DeleteFunc(slices.Clone(h.Hints), func(wwn string) bool {
			return !blamed(bad, wwn)
		}))
		if !h.Own() {
			swap = append(swap, retry)
		}
		meaning, fix = meaning+" Have Hetzner swap the disk first."+advice, and(swap...)
	case unreadable:
		meaning = `The disk gave no health data, so it may be failing. Run the fix only if "storagectl preflight" on ` +
			`the server finds it healthy.`
		fix = e.hostCommand("unblock", h, "--force")
	case unfinished:
		meaning, fix = "The check stopped before it had assessed the disks. Let CAPH run it again.", retry
	case slow:
		meaning, fix = "The disk read too slowly, which a RAID resync also causes. "+
			"Let CAPH measure again, and swap the disk if it fails twice.", retry
	case inThePast:
		meaning = "An attribute failed In_the_past and has recovered, which is fine for a worker."
		if slices.ContainsFunc(e.Groups, func(g *objects.Group) bool { return g.IsControlPlane() && holds(g, h) }) {
			meaning += " This host would run etcd, so check the attribute: a past temperature peak is harmless, " +
				"past media errors are not."
		} else {
			meaning += " Check the attribute before the host runs etcd."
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
	e.add(code, Error, h.Object, fmt.Sprintf("CAPH has put server %d in permanent error and will not install it. %s %s",
		h.ServerID, says, meaning), fix).curedByUpgrade(h)
}

// blamed reports whether a line is about the disk, as "WWN (/dev/sda): …" is.
func blamed(lines []string, wwn string) bool {
	return slices.ContainsFunc(lines, func(l string) bool {
		return strings.Contains(l, wwn+" (") || strings.Contains(l, wwn+":") ||
			strings.Contains(l, wwn+" is not") || strings.Contains(l, "for WWN "+wwn)
	})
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
		why = `ignore-check-disk is "false", but CAPH checks only whether the annotation exists.`
	case len(judged) > 0 && slices.ContainsFunc(h.Hints, func(wwn string) bool { return !slices.Contains(judged, wwn) }):
		why = "ignore-check-disk was set for other disks than those now in rootDeviceHints."
	case len(judged) == 0 && h.State == objects.Provisioned:
		why = "The host is installed, and ignore-check-disk is still set."
	default:
		return
	}
	e.add("stale-ignore-check-disk", Warning, h.Object,
		why+" The next re-image would install on a disk that has started to fail since.", e.hostCommand("recheck", h))
}
