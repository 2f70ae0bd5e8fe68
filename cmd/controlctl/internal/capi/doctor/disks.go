package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/disks"
)

func (e *examination) wipe(h *objects.Host) {
	what := strings.Join(strings.Fields(h.Annotations[objects.WipeDiskAnnotation]), ", ")
	if what == "" {
		return
	}
	if what == "all" {
		what = "every disk"
	}
	e.add("wipe-armed", Error, h.Object, fmt.Sprintf("The wipe-disk annotation is set, so the next install of server %d wipes %s, "+
		"with any ZFS or Ceph data there. Take it out of your manifests too, since each apply arms it again.", h.ServerID, what),
		e.kubectl("annotate", h.Object, objects.WipeDiskAnnotation+"-"))
}

func (e *examination) hintDrift(h *objects.Host) {
	present := func(wwn string) bool {
		return slices.ContainsFunc(h.Disks, func(d objects.Disk) bool { return d.WWN == wwn })
	}
	missing := slices.DeleteFunc(slices.Clone(h.Hints), present)
	if len(h.Disks) == 0 || len(missing) == 0 {
		return
	}
	var has []string
	for _, d := range h.Disks {
		has = append(has, fmt.Sprintf("%s (%s)", d.WWN, disks.FormatSize(d.SizeBytes)))
	}
	message := fmt.Sprintf("rootDeviceHints names %s, but server %d has %s. Its next install fails.", strings.Join(missing, " and "), h.ServerID, strings.Join(has, ", "))
	advice, fix := e.swap(h, missing)
	if hints, ok := successors(h, missing); ok && h.Labels[objects.OwnClusterLabel] == "" {
		patch, _ := h.SwapPatches(hints, h.Disks)
		advice, fix = " The fix hints the only disks that fit. The install erases them, so make sure that they hold no data.", []string{e.patch(h.Object, patch)}
	}
	e.add("hint-drift", Error, h.Object, message+advice, and(fix...))
}

// successors returns the hints with each missing disk replaced, where that leaves no choice: a
// wrong guess would put the OS on a data disk.
func successors(h *objects.Host, missing []string) ([]string, bool) {
	var hints, candidates []string
	var kept *objects.Disk
	for _, d := range h.Disks {
		if slices.ContainsFunc(h.Hints, func(wwn string) bool { return disks.SameID(wwn, d.WWN) }) { // CAPH compares exactly
			hints, kept = append(hints, d.WWN), &d
		}
	}
	if len(hints) == len(h.Hints) {
		return hints, true
	}
	for _, d := range h.Disks {
		// Disks sold as one size differ by up to 2.4%.
		alike := kept == nil || d.Rotational == kept.Rotational && max(d.SizeBytes-kept.SizeBytes, kept.SizeBytes-d.SizeBytes) <= kept.SizeBytes/20
		if alike && d.WWN != "" && !slices.Contains(hints, d.WWN) {
			candidates = append(candidates, d.WWN)
		}
	}
	hints = append(hints, candidates...)
	return hints, len(hints) == len(h.Hints) && len(candidates) <= len(missing)
}

// swap returns the commands that tell CAPH about the successors of disks, and how to use them.
func (e *examination) swap(h *objects.Host, gone []string) (advice string, commands []string) {
	if h.Labels[objects.OwnClusterLabel] != "" {
		return " Run the fix where the cluster file is.", []string{e.hostCommand("rescan", h)}
	}
	if len(gone) == 0 {
		return " Put the new disk's WWN in rootDeviceHints.", nil
	}
	hints, known := slices.Clone(h.Hints), slices.Clone(h.Disks)
	for i, wwn := range gone {
		variable := "NEW_WWN"
		if i > 0 {
			variable += fmt.Sprint(i + 1)
		}
		advice += fmt.Sprintf(" Set %s to the WWN of the disk that replaces %s.", variable, wwn)
		hints[slices.Index(hints, wwn)] = ask(variable)
		if j := slices.IndexFunc(known, func(d objects.Disk) bool { return d.WWN == wwn }); j >= 0 {
			known[j].WWN, known[j].Serial, known[j].Model = ask(variable), "", ""
		}
	}
	object, status := h.SwapPatches(hints, known)
	commands = []string{e.patch(h.Object, object)}
	if status != nil {
		commands = append(commands, e.patch(h.Object, status, "--subresource=status"))
	}
	return advice, commands
}
