package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/doctor"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// CheckFile returns what rules out an upgrade before any cluster is asked.
func CheckFile(file *config.Cluster) error {
	var wiping []string
	for _, g := range file.Groups() {
		if g.Storage.WipeDisks {
			wiping = append(wiping, g.Name)
		}
	}
	if len(wiping) > 0 {
		return fault.Refusef("storage.wipeDisks is true for %s, and an upgrade must keep the data", strings.Join(wiping, ", ")).
			Hintf("set it to false; it is only for a host's first install")
	}
	return manifests.Check(file)
}

// checkLive returns all that speaks against an upgrade and needs no host's answer. steps are those known so far.
func (c *Cluster) checkLive(ctx context.Context, config kube.Config, steps ...*Step) error {
	errs := []error{c.checkVersions()}
	for _, server := range c.file.Servers() {
		if c.live.Host(server).NewTo(c.file.Name) {
			errs = append(errs, fault.Refusef("server %d is new, and its disks have not been approved", server).
				Hintf(`run "controlctl bootstrap --apply" first; it only registers the server, and leaves the other edits to the upgrade`))
		}
	}
	if c.own.Paused || objects.Paused(c.own.Object) {
		errs = append(errs, fault.Refusef("%s is paused, so no rollout would start", c.own).Hintf("resume it first"))
	}
	findings, err := c.doctorErrors(ctx, config, steps...)
	for _, f := range findings {
		if f.StopsUpgrade(c.file.Servers()) {
			errs = append(errs, fault.Refusef("%s: %s: %s", f.Code, f.Object, f.Message).Hintf("%s", f.Fix))
		}
	}
	return errors.Join(append(errs, err)...)
}

// doctorErrors leaves out those of other clusters in the namespace, and of hosts that the file has dropped, for
// which the upgrade is the cure. That the masters have no spare server counts only where a step needs one.
func (c *Cluster) doctorErrors(ctx context.Context, config kube.Config, steps ...*Step) ([]doctor.Finding, error) {
	r, err := doctor.Examine(ctx, c.client, c.live.Only(c.own), doctor.Options{Namespace: c.own.Namespace, Config: config})
	return slices.DeleteFunc(r.Errors(), func(f doctor.Finding) bool {
		if f.Code == "surge-deadlock" && strings.HasPrefix(f.Object, kube.ControlPlane.Name()+"/") {
			return !slices.ContainsFunc(steps, (*Step).installsMaster)
		}
		return slices.ContainsFunc(c.live.Hosts, func(h *objects.Host) bool {
			return c.dropped(h) && (f.Object == h.String() || h.Machine != nil && f.Object == h.Machine.String())
		})
	}), err
}

// checkVersions goes by the machines too, since a rollout may not have finished.
func (c *Cluster) checkVersions() error {
	target, err := version.ParseGeneric(c.file.Kubernetes.Version)
	if err != nil {
		return err
	}
	for _, g := range c.own.Groups {
		running := []string{g.Kubernetes}
		for _, m := range g.Machines {
			running = append(running, m.Kubernetes)
		}
		for _, text := range running {
			switch v, err := version.ParseGeneric(text); {
			case err != nil: // Cluster API lets a deployment leave it open
			case target.Major() != v.Major() || target.Minor() > v.Minor()+1:
				return fault.Refusef("%s runs %s, and %s skips a minor version", g, text, c.file.Kubernetes.Version).
					Hintf("upgrade to the newest v%d.%d first, and let that finish", v.Major(), v.Minor()+1)
			case target.Minor() < v.Minor():
				return fault.Refusef("%s runs %s, and Kubernetes cannot go back to %s", g, text, c.file.Kubernetes.Version).
					Hintf("correct kubernetes.version in the cluster file")
			}
		}
	}
	return nil
}

// checkDisks judges the hosts that will be installed, by reports that must be new.
func (c *Cluster) checkDisks(sources map[int64]diskplan.Source, scans map[int64]scan, reimaged []int64) (*diskplan.Review, error) {
	var errs []error
	for _, server := range reimaged {
		source, listed := sources[server]
		if !listed { // it leaves the cluster
			continue
		}
		source.StaysInstalled = false
		sources[server] = source
		switch s, asked := scans[server]; {
		case asked && s.err != nil:
			errs = append(errs, fault.Refusef("server %d gave no report, so it is unknown whether its data survives a re-image: %w",
				server, s.err).
				Hintf(`make it reachable over SSH, or save its "storagectl report" as DIR/%d.json and pass --reports DIR`, server))
		case source.Kind != report.KindReport:
			errs = append(errs, fault.Refusef("the file for server %d lists its disks, but not where its data lies", server).
				Hintf(`give the output of "storagectl report"`))
		}
	}
	review := diskplan.Build(c.file, sources)
	for _, h := range review.Hosts() {
		_, asked := scans[h.Server]
		fromFile := !asked && h.Source.Kind == report.KindReport
		if fromFile && slices.Contains(reimaged, h.Server) && !h.HasData() && c.live.Host(h.Server).State == objects.Provisioned {
			errs = append(errs, fault.Refusef("server %d runs a node, and its report shows no ZFS or Ceph partition, "+
				"so the report is out of date",
				h.Server).
				Hintf(`take it again with "storagectl report", or leave it out of --reports`))
		}
		if hints := h.Source.Hints; h.Source.Claimed && !sameSet(hints, h.Plan.OSDisks) {
			errs = append(errs, fault.Refusef("server %d: its OS disks would change from %s to %s",
				h.Server, strings.Join(hints, " and "), strings.Join(h.Plan.OSDisks, " and ")).
				Hintf(`after a disk swap, run "controlctl host rescan %d"`, h.Server))
		}
	}
	return review, errors.Join(append(errs, review.Err())...)
}
