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
		"with any ZFS or Ceph data there. Take it out of your manifests too, since each apply sets it again.", h.ServerID, what),
		e.kubectl("annotate", h.Object, objects.WipeDiskAnnotation+"-"))
}

// unlisted returns the hints that CAPH's list of the host's disks lacks.
func unlisted(h *objects.Host) []string {
	return slices.DeleteFunc(slices.Clone(h.Hints), func(wwn string) bool {
		return len(h.Disks) == 0 || slices.ContainsFunc(h.Disks, func(d objects.Disk) bool { return d.WWN == wwn })
	})
}

// rejectsHints reports whether CAPH has failed to find a disk in rootDeviceHints.
func rejectsHints(h *objects.Host) bool {
	named := func(wwn string) bool { return strings.Contains(h.ErrorMessage, wwn) }
	return !h.Blocked() && slices.ContainsFunc(unlisted(h), named)
}

func listDisks(h *objects.Host) string {
	var has []string
	for _, d := range h.Disks {
		has = append(has, fmt.Sprintf("%s (%s)", d.WWN, disks.FormatSize(d.SizeBytes)))
	}
	return strings.Join(has, ", ")
}

// hintDrift tells wrong hints from an old list of disks, which is all that is left after a swap was
// recorded in the hints.
func (e *examination) hintDrift(h *objects.Host) {
	missing := unlisted(h)
	if len(missing) == 0 {
		return
	}
	message := fmt.Sprintf("rootDeviceHints names %s, but CAPH last saw %s in server %d.",
		strings.Join(missing, " and "), listDisks(h), h.ServerID)
	misspelt := slices.ContainsFunc(missing, func(wwn string) bool {
		return slices.ContainsFunc(h.Disks, func(d objects.Disk) bool { return disks.SameID(wwn, d.WWN) })
	})
	severity := Error
	advice, fix := e.swap(h, missing)
	hints, certain := successors(h, missing)
	switch {
	case rejectsHints(h) || misspelt:
		message += " It cannot install the host with these hints."
		if certain && !h.Own() {
			advice = " The fix sets the hints to the only disks that fit. " +
				"The install erases them, so make sure that they hold no data."
			fix = e.swapCommands(h, hints, h.Disks)
		}
	case e.hardwareReadOnce:
		message += " This release of CAPH never reads the disks again, so the next install fails."
	default:
		severity = Warning
		message += " From v1.1.8 CAPH reads the disks again before each install, which then fails only if the " +
			"hints are wrong."
	}
	if !rejectsHints(h) && !misspelt && !h.Own() {
		advice = ` If "lsblk -d -o NAME,WWN" on the server shows the hinted disks, the fix puts them in CAPH's list; if ` +
			`not, correct the hints.`
		fix = e.swapCommands(h, h.Hints, listing(h, missing))
	}
	e.add("hint-drift", severity, h.Object, message+advice, and(fix...)).curedByUpgrade(h)
}

// listing returns CAPH's list of disks with the missing hints in it, in place of the disks that they
// replaced where that is clear.
func listing(h *objects.Host, missing []string) []objects.Disk {
	list := slices.Clone(h.Disks)
	former, certain := successors(h, missing)
	for _, wwn := range missing {
		i := slices.IndexFunc(list, func(d objects.Disk) bool {
			return slices.Contains(former, d.WWN) && !slices.Contains(h.Hints, d.WWN)
		})
		if certain && i >= 0 {
			list[i].WWN, list[i].Serial, list[i].Model = wwn, "", ""
		} else {
			list = append(list, objects.Disk{WWN: wwn})
		}
	}
	return list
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
		alike := kept == nil ||
			d.Rotational == kept.Rotational && max(d.SizeBytes-kept.SizeBytes, kept.SizeBytes-d.SizeBytes) <= kept.SizeBytes/20
		if alike && d.WWN != "" && !slices.Contains(hints, d.WWN) {
			candidates = append(candidates, d.WWN)
		}
	}
	hints = append(hints, candidates...)
	return hints, len(hints) == len(h.Hints) && len(candidates) <= len(missing)
}

// swap returns the commands that tell CAPH about the successors of disks, and how to use them.
func (e *examination) swap(h *objects.Host, gone []string) (advice string, commands []string) {
	if h.Own() {
		return e.rescan(h)
	}
	if len(gone) == 0 {
		return " Put the new disk's WWN in rootDeviceHints.", nil
	}
	hints, known := slices.Clone(h.Hints), slices.Clone(h.Disks)
	for i, wwn := range gone {
		variable := numbered("NEW_WWN", i)
		advice += fmt.Sprintf(" Set %s to the WWN of the disk that replaces %s.", variable, wwn)
		hints[slices.Index(hints, wwn)] = ask(variable)
		if j := slices.IndexFunc(known, func(d objects.Disk) bool { return d.WWN == wwn }); j >= 0 {
			known[j].WWN, known[j].Serial, known[j].Model = ask(variable), "", ""
		}
	}
	return advice, e.swapCommands(h, hints, known)
}

// rescan returns the commands that approve the present disks of a host that controlctl wrote.
func (e *examination) rescan(h *objects.Host) (advice string, commands []string) {
	advice, commands = " Run the fix where the cluster file is.", []string{e.hostCommand("rescan", h)}
	if h.State != objects.Provisioned || h.Blocked() {
		advice += " It approves the new disks, and replaces any Machine that was made with the old approval and " +
			"has no node yet."
		commands = append(commands, e.hostCommand("retry", h))
	}
	return advice, commands
}

func (e *examination) swapCommands(h *objects.Host, hints []string, known []objects.Disk) []string {
	object, status := h.SwapPatches(hints, known)
	commands := []string{e.patch(h.Object, object)}
	if status != nil {
		commands = append(commands, e.patch(h.Object, status, "--subresource=status"))
	}
	return commands
}
