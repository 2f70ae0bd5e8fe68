package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	// markLag gives the controllers' caches time to see a mark before the count falls. Nothing tells when they have.
	markLag = time.Second
	// regionsDeadline is how long CAPH and Cluster API may take to pass the masters' locations on.
	regionsDeadline = 2 * time.Minute
)

// update applies what takes no machine.
func (r *runner) update(ctx context.Context) error {
	if err := r.unlabel(ctx, r.plan.retired); err != nil {
		return err
	}
	return r.client.TakeOver(ctx, r.plan.updates...)
}

// unlabel keeps every group from claiming the hosts.
func (r *runner) unlabel(ctx context.Context, hosts []*objects.Host) error {
	labels := kube.Patch{objects.OwnClusterLabel: nil, objects.OwnGroupLabel: nil}
	patch := kube.Patch{}.Set(labels, "metadata", "labels")
	for _, h := range hosts {
		if err := r.client.Patch(ctx, h.Object, patch); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) start(ctx context.Context, s *Step) error {
	if err := r.checkStart(ctx, s); err != nil {
		return fault.Wrap(err).Hintf("the step %q was not started; run the upgrade again to go on", s.Name)
	}
	if !s.Underway {
		if err := r.failover.keep(ctx, r.masters(), r.plan.names); err != nil {
			return err
		}
	}
	if err := r.unlabel(ctx, s.unlabel); err != nil {
		return err
	}
	if err := r.mark(ctx, s); err != nil {
		return err
	}
	if s.lower != nil {
		patch := kube.Patch{}.Set(s.lower.replicas, "spec", "replicas")
		if err := r.client.PatchMeanwhile(ctx, s.lower.group, patch); err != nil {
			return err
		}
	}
	if err := r.client.TakeOver(ctx, s.objects...); err != nil {
		return err
	}
	if g := r.controlPlane(); !s.rolloutAfter.IsZero() && g != nil {
		patch := kube.Patch{}.Set(s.rolloutAfter.UTC(), g.RolloutAfterPath()...)
		if err := r.client.Patch(ctx, g.Object, patch); err != nil {
			return err
		}
	}
	for _, o := range s.remove {
		if err := r.client.Delete(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// checkStart goes by what it sees now. Hours may have passed since the plan, in which someone could arm a wipe, or
// Cluster API replace a machine.
func (r *runner) checkStart(ctx context.Context, s *Step) error {
	if err := r.awaitRegions(ctx, s.regions); err != nil {
		return err
	}
	if err := r.checkLive(ctx, r.Config, s); err != nil {
		return err
	}
	if err := r.checkLimit(s); err != nil {
		return err
	}
	if g := r.controlPlane(); s.replacesMaster && g != nil {
		return checkQuorum(g, s.leaving[0].Name)
	}
	// A marked master is in Cluster API's hands already.
	stillHere := func(m *objects.Machine) bool {
		return m.MayBeHealthy() && (!m.Group.IsControlPlane() || !m.Marked())
	}
	if !slices.ContainsFunc(s.leaving, stillHere) {
		return nil
	}
	for _, g := range r.own.Groups {
		for _, m := range g.Machines {
			// A host that has just left has lost its labels.
			ours := m.Host != nil && (m.Host.Labels[objects.OwnClusterLabel] == r.file.Name || m.Deleting())
			if ours && !m.Healthy() && !s.replaces(m) {
				return fault.Refusef("server %d is not a healthy node, so server %d is not removed yet",
					m.Host.ServerID, s.leaving[0].Host.ServerID).Hintf(`"controlctl status" shows its progress`)
			}
		}
	}
	return nil
}

// awaitRegions reads the cluster again, until new masters would go to regions.
func (r *runner) awaitRegions(ctx context.Context, regions []string) error {
	for began := time.Now(); ; {
		if err := r.refresh(ctx); err != nil {
			return err
		}
		known := r.own.FailureDomains()
		if len(regions) == 0 || len(known) == 0 || slices.Equal(known, regions) {
			return nil
		}
		if time.Since(began) > regionsDeadline {
			return fault.Failf("%s still has the failure domains %s after %s",
				r.own, strings.Join(known, ", "), regionsDeadline).Hintf("check that CAPH is running")
		}
		if cancelable.Sleep(ctx, min(r.Interval, time.Second)) != nil {
			return fault.Failf("interrupted")
		}
	}
}

func (r *runner) checkLimit(s *Step) error {
	if s.limit == nil || r.live.Group(s.limit.group) == nil {
		return nil
	}
	g := r.live.Group(s.limit.group)
	var unnamed []string
	for _, m := range g.Remaining() {
		known := slices.ContainsFunc(s.limit.known, func(k *objects.Machine) bool { return k.Name == m.Name })
		if !known && !s.replaces(m) {
			unnamed = append(unnamed, m.NodeName())
		}
	}
	if len(unnamed) > s.limit.room {
		return fault.Refusef("the machines of %s have changed since the plan, "+
			"and the step could delete one that the plan does not list: %s", g, strings.Join(unnamed, ", "))
	}
	return nil
}

// mark leaves the delete-machine annotation on the chosen machines and on no others, so that a lower count takes
// those. A rollout of masters also takes any that is marked, even one that is up to date.
func (r *runner) mark(ctx context.Context, s *Step) error {
	if len(s.Machines) == 0 || r.live.Group(s.groups[0]) == nil {
		return nil
	}
	for _, m := range r.live.Group(s.groups[0]).Remaining() {
		chosen := slices.ContainsFunc(s.mark, func(c *objects.Machine) bool { return c.Name == m.Name })
		if chosen == m.Marked() || len(s.mark) == 0 && r.plan.names(m) {
			continue
		}
		annotation := kube.Patch{objects.DeleteMachineAnnotation: nil}
		if chosen {
			annotation[objects.DeleteMachineAnnotation] = "true"
		}
		if err := r.client.Patch(ctx, m.Object, kube.Patch{}.Set(annotation, "metadata", "annotations")); err != nil {
			return err
		}
	}
	if cancelable.Sleep(ctx, markLag) != nil {
		return fault.Failf("interrupted")
	}
	return nil
}
