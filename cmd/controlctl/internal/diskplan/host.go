package diskplan

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// Host is the plan of one server, and the reasons to refuse it.
type Host struct {
	Server int64        `json:"server"`
	Plan   planner.Plan `json:"plan"`
	// Health is that of the disks that are not excluded, with the waived findings marked.
	Health []smart.Health `json:"health"`
	// IgnoreCheckDisk is set where CAPH would reject an OS disk that passes our own check.
	IgnoreCheckDisk bool     `json:"ignoreCheckDisk"`
	Warnings        []string `json:"warnings"`
	Source          Source   `json:"-"`

	policy   planner.Policy
	gate     smart.Gate
	problems []error
}

// GroupOf returns the group that has server.
func GroupOf(c *config.Cluster, server int64) config.Group {
	for _, g := range c.Groups() {
		if slices.Contains(g.Servers, server) {
			return g
		}
	}
	return config.Group{}
}

// Policy returns what the cluster file asks of a server's disks.
func Policy(c *config.Cluster, server int64) planner.Policy {
	policy, own := GroupOf(c, server).Storage.Policy(c.Name), c.Storage.Host(server)
	policy.OSDisks, policy.Exclude, policy.Reimage = own.OSDisks, own.Exclude, true
	policy.PreserveVGs = c.ClusterAPI == nil // our own install sets PRESERVE_VG, and CAPH cannot
	return policy
}

// Judge plans one server of c.
func Judge(c *config.Cluster, server int64, source Source) *Host {
	h := &Host{Server: server, Source: source, Health: []smart.Health{}, Warnings: []string{}, policy: Policy(c, server)}
	h.gate = smart.Gate{Role: smart.Worker, Waivers: c.Storage.Host(server).Waive}
	if GroupOf(c, server).IsControlPlane() {
		h.gate.Role = smart.ControlPlane
	}
	if err := h.policy.Validate(); err != nil {
		h.stop(fault.Inputf("%s", inFileTerms(err.Error())))
		return h
	}
	h.pinHints()
	h.Plan = planner.Build(h.gatedMachine(), h.policy)
	for _, warning := range h.Plan.Warnings {
		h.Warnings = append(h.Warnings, inFileTerms(warning))
	}
	for _, r := range h.Plan.Refusals {
		switch r.Code {
		case planner.Unhealthy: // checkHealth says more
		case planner.RemovesLVM:
			h.stopInstall(explain(r))
		default:
			h.stop(explain(r))
		}
	}
	if len(h.Plan.Refusals) == 0 && !h.HasData() && !h.Plan.Has(planner.Create) {
		h.stop(fault.Refusef("its plan has neither a pool nor room for Ceph, " +
			"and a node without either fails its storage check at boot").
			Hintf("set storage.zfsPoolSize, or lower storage.osSize or storage.cephMinSize"))
	}
	h.checkAge()
	h.checkHealth()
	h.checkOSDisks()
	h.checkOtherOS()
	h.noteRecordedExclusions()
	h.noteOldZFS(GroupOf(c, server).Storage.ImagePath)
	return h
}

// noteRecordedExclusions keeps the removal of an exclusion from the file from passing in silence.
func (h *Host) noteRecordedExclusions() {
	for _, d := range h.Source.Inventory.Disks {
		if h.Plan.Record.Excludes(d) && !slices.ContainsFunc(slices.Concat(h.policy.Exclude, h.Plan.Record.Retired), d.Is) {
			h.Warnings = append(h.Warnings, fmt.Sprintf(
				`%s stays excluded, since the host has recorded that; to use it, run "storagectl plan execute --include %s" there, `+
					`and scan the host again`,
				d, text.ShellQuote(d.ID())))
		}
	}
}

// withOldZFS matches the file names of the images whose own ZFS is older than 2.2.
var withOldZFS = regexp.MustCompile(`(?i)^(debian-(1[0-2]\d*|bookworm|bullseye)|ubuntu-(18|20|22)\d\d)-`)

func (h *Host) noteOldZFS(imagePath string) {
	if image := path.Base(imagePath); h.Plan.Pool != nil && withOldZFS.MatchString(image) {
		h.Warnings = append(h.Warnings, fmt.Sprintf(
			"the ZFS of %s is older than 2.2, so containerd's overlayfs snapshotter cannot run on the pool; "+
				"use a newer storage.imagePath, or set storage.zfsPoolSize to 0", image))
	}
}

func (h *Host) stop(problem error) {
	h.problems = append(h.problems, fmt.Errorf("server %d: %w", h.Server, problem))
}

// stopInstall is for what matters only once the host is installed again.
func (h *Host) stopInstall(problem error) {
	if h.Source.StaysInstalled {
		h.Warnings = append(h.Warnings, problem.Error()+"; fix that before its next re-image")
		return
	}
	h.stop(problem)
}

// Err returns what stands in the way of the host's approval, or nil.
func (h *Host) Err() error { return errors.Join(h.problems...) }

// Approval returns what the node checks its own plan against.
func (h *Host) Approval() report.Approval {
	policy := h.policy
	policy.OSDisks = nil // the node goes by its running root, and the digest covers that
	a := report.Approve(fmt.Sprint(h.Server), h.Source.Inventory, policy, h.Plan)
	a.Waivers = h.gate.Pinned(h.Health)
	return a
}

// PoolOnNVMe reports whether there is a pool, and all of it lies on NVMe.
func (h *Host) PoolOnNVMe() bool {
	return h.Plan.Pool != nil && !slices.ContainsFunc(h.Plan.Disks, func(d planner.Disk) bool {
		_, inPool := d.Partition(disks.RoleZFS)
		return inPool && d.Type != disks.NVMe
	})
}

// HasData reports whether the plan keeps or restores anything.
func (h *Host) HasData() bool { return h.Plan.Has(planner.Keep) || h.Plan.Has(planner.Restore) }

func (h *Host) isOS(d disks.Disk) bool { return slices.Contains(h.Plan.OSDisks, d.ID()) }

func (h *Host) excluded(d disks.Disk) bool {
	return slices.ContainsFunc(h.policy.Exclude, d.Is) || h.Plan.Record.Excludes(d)
}

// pinHints keeps the OS where CAPH puts it now.
func (h *Host) pinHints() {
	var pins []string
	hinted := func(d disks.Disk) bool { return slices.ContainsFunc(h.Source.Hints, d.Is) }
	for _, hint := range h.Source.Hints {
		if len(h.Source.Inventory.Find(hint)) > 0 {
			pins = append(pins, hint)
			continue
		}
		h.stop(fault.Refusef("its rootDeviceHints name %s, which is not among its disks", hint).
			Hintf(`after a disk swap, "controlctl host rescan %d" takes a new report and updates the hints`, h.Server))
	}
	for _, pin := range h.policy.OSDisks {
		if found := h.Source.Inventory.Find(pin); len(h.Source.Hints) > 0 && len(found) > 0 && !hinted(found[0]) {
			h.stop(fault.Refusef("osDisks names %s, but its rootDeviceHints are %s", pin, strings.Join(h.Source.Hints, " and ")).
				Hintf("moving the OS can overwrite data; drop osDisks, or remove the hints from a host that holds none"))
			return
		}
	}
	h.policy.OSDisks = slices.Concat(h.policy.OSDisks, pins)
}

func (h *Host) checkOSDisks() {
	machine := h.Source.Inventory
	for _, d := range machine.Disks {
		sharing := slices.DeleteFunc(slices.Clone(machine.Disks), func(o disks.Disk) bool { return !disks.SameID(o.WWN, d.WWN) })
		switch {
		case !h.isOS(d), !h.byCAPH() && d.WWN == "":
		case d.WWN == "":
			h.stop(fault.Refusef("OS %s has no usable WWN, and rootDeviceHints can name a disk by nothing else", d).
				Hintf("choose other disks with storage.hosts[].osDisks; lsblk output needs the WWN column (lsblk -J -b -O)"))
		case len(sharing) > 1 || len(d.OtherNames) > 0:
			h.stop(fault.Refusef("OS %s shares its WWN with another device, so %s could install on either", d, h.installer()).
				Hintf("choose other disks with storage.hosts[].osDisks"))
		}
	}
	if len(h.Source.Hints) == 0 || len(h.Plan.OSDisks) <= len(h.Source.Hints) {
		return
	}
	if change := fmt.Sprintf("its rootDeviceHints name only %s, and the plan mirrors the OS on %s",
		strings.Join(h.Source.Hints, " and "), strings.Join(h.Plan.OSDisks, " and ")); h.Source.Claimed {
		h.stop(fault.Refusef("%s", change).Hintf("a Machine runs on it, so its OS disks must stay; set storage.noMirror for its group"))
	} else {
		h.Warnings = append(h.Warnings, change)
	}
}

// inFileTerms makes the planner speak of the cluster file instead of the agent's flags.
func inFileTerms(message string) string {
	return strings.NewReplacer(
		"--os-size", "storage.osSize", "--zfs-pool-size", "storage.zfsPoolSize", "--ceph-min-size", "storage.cephMinSize",
		"--no-mirror", "storage.noMirror", "--os-disk", "osDisks", "--exclude", "exclude",
	).Replace(message)
}

func explain(r planner.Refusal) error {
	const exclude = "leave a disk out with storage.hosts[].exclude"
	err := fault.Refusef("%s", inFileTerms(r.Message))
	switch r.Code {
	case planner.Foreign, planner.OtherCluster:
		return err.Hintf("%s; or, if none of the host's data is needed, set storage.wipeDisks and run bootstrap", exclude)
	case planner.RemovesLVM:
		return err.Hintf("%s; or, if none of the host's data is needed, set storage.wipeDisks and run bootstrap, with the disk not excluded",
			r.Hint)
	case planner.Unreadable, planner.Identity, planner.InUse:
		return err.Hintf(`look at it with "storagectl inventory" on the host, or %s`, exclude)
	case planner.UnknownDisk:
		err = fault.Inputf("%s", inFileTerms(r.Message))
	}
	hint, _, _ := strings.Cut(r.Hint, "; --discard-damaged") // which no cluster file can ask for
	return err.Hintf("%s", strings.ReplaceAll(inFileTerms(hint), "pass storage.", "set storage."))
}
