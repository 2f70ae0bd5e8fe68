package diskplan

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

// The planner says what an install destroys on the disks that it is shown. This file says when a view
// that was not taken in this run may stand in for the disks as they are.

const approvalsKey = "approvals.json"

// Approved is the approval that each server was last given, and so may have been carved by.
type Approved map[int64]*report.Approval

// LastApproved returns the approvals that bootstrap last wrote for a cluster.
func LastApproved(dir *state.Dir, cluster string) (Approved, error) {
	data, found, err := dir.Read(state.ManifestsFile)
	if !found {
		return Approved{}, err
	}
	approved := Approved{}
	objects, err := kube.Parse(dir.Path(state.ManifestsFile), data)
	if err == nil {
		err = approved.Add(cluster, objects...)
	}
	if err != nil {
		return nil, fault.Wrap(err).Hintf("remove %s, and take new reports", dir.Path(state.ManifestsFile))
	}
	return approved, nil
}

// Add takes the cluster's approvals from the Secrets among objects, in place of those that it had.
func (a Approved) Add(cluster string, objects ...kube.Object) error {
	for _, o := range objects {
		stored, err := base64.StdEncoding.DecodeString(input.String(o.Node, "data", approvalsKey))
		document := append(stored, input.String(o.Node, "stringData", approvalsKey)...)
		if o.KindName != kube.Secret.Name() || len(document) == 0 && err == nil {
			continue
		}
		all, parseErr := report.ParseApprovals(o.String(), document)
		if err := errors.Join(err, parseErr); err != nil {
			return err
		}
		for _, host := range all.Hosts {
			server, err := strconv.ParseInt(host.Name, 10, 64)
			if err == nil && host.Policy != nil && strings.EqualFold(host.Policy.Cluster, cluster) {
				a[server] = &host
			}
		}
	}
	return nil
}

func (h *Host) checkAge() {
	if len(h.Plan.Refusals) == 0 && !h.outgrowsApproval() {
		h.checkTakenFor()
	}
}

// outgrowsApproval refuses an OS that is larger than the last approved one, or elsewhere, unless the view
// shows the approved layout on the disks.
func (h *Host) outgrowsApproval() bool {
	last := h.Source.Approved
	if last == nil || h.HasData() && h.Plan.Digest == last.Digest {
		return false
	}
	change := fmt.Sprintf("grows from %s to %s", disks.FormatSize(int64(last.Policy.OSSize)), disks.FormatSize(int64(h.policy.OSSize)))
	if h.policy.OSSize <= last.Policy.OSSize {
		asBefore := *last.Policy
		asBefore.Reimage, asBefore.OSDisks = true, h.Plan.OSDisks
		if h.HasData() || len(h.Source.Hints) > 0 || planner.Build(h.Source.Inventory, asBefore).Digest == last.Digest {
			return false
		}
		change = "may be on other disks than were approved"
	}
	h.stop(fault.Refusef("the OS %s, and would overwrite any data that was put there since; "+
		"what is known of the disks does not show the approved layout", change).
		Hintf(`"controlctl bootstrap --rescan %d" takes a new report, and so does "controlctl upgrade" without --reports`, h.Server))
	return true
}

// checkTakenFor lets a report of uncarved disks vouch only for the OS that it was taken for. Any other
// shows that the file was edited since, and the host may have been carved for any size in between.
func (h *Host) checkTakenFor() {
	source := h.Source
	if source.Kind != report.KindReport || h.HasData() {
		return
	}
	resized := source.Policy.OSSize != h.policy.OSSize
	moved := !slices.Equal(source.Plan.OSDisks, h.Plan.OSDisks)
	// The operator's own report may have been taken with no flags at all, which tells of no edit.
	switch {
	case source.Earlier && (resized || moved):
	case resized && source.Policy.OSSize != planner.DefaultPolicy().OSSize:
	case resized:
		h.Warnings = append(h.Warnings, "its report shows unpartitioned disks; if they have been partitioned since, "+
			"take a new report, or an install may overwrite data")
		return
	default:
		return
	}
	stop := h.stop
	if source.Claimed {
		stop = h.stopInstall
	}
	hint := fmt.Sprintf(`"controlctl bootstrap --rescan %d" takes a new report`, h.Server)
	if !source.Earlier {
		hint = fmt.Sprintf(`take it again with "storagectl report --reimage --os-size %s"`, h.policy.OSSize)
	}
	stop(fault.Refusef("its report shows unpartitioned disks and was taken for another OS (%s on %s), "+
		"so this one would overwrite any data that was put there since",
		disks.FormatSize(int64(source.Policy.OSSize)), strings.Join(source.Plan.OSDisks, " and ")).Hintf("%s", hint))
}
