package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	poll    = 2 * time.Second
	apiLine = "Kubernetes API"
)

// awaitAPI shows the masters' progress meanwhile. The management cluster may be away for a while too.
func (b *Bootstrap) awaitAPI(ctx context.Context) (*Cluster, error) {
	deadline := time.Now().Add(b.APITimeout)
	for {
		w, silence := Reach(ctx, b.Management, b.Cluster)
		if silence == nil {
			b.Progress.Done(apiLine, "answers at "+w.Config.Host)
			return w, nil
		}
		if errors.Is(silence, kube.ErrForbidden) {
			return nil, silence
		}
		status := "waiting for the first master"
		if groups, err := b.groups(ctx); err == nil && len(groups) > 0 && len(groups[0].Machines) > 0 {
			if err := stuck(groups[:1]); err != nil {
				b.Progress.Fail(apiLine, "has no master")
				return nil, err
			}
			status += ": " + phase(groups[0].Machines[0])
		}
		b.show(apiLine, status, b.Progress.Update)
		if !pause(ctx, deadline) {
			b.Progress.Fail(apiLine, "no answer")
			return nil, gaveUp(ctx, fault.Failf("timed out after %s (--api-timeout): %w", b.APITimeout, silence))
		}
	}
}

// awaitNodes gives each further node the whole timeout, since Cluster API makes masters one after another.
func (b *Bootstrap) awaitNodes(ctx context.Context, w *Cluster, r *Running) error {
	deadline, most := time.Now().Add(b.ReadyTimeout), 0
	for {
		groups, groupsErr := b.groups(ctx)
		nodes, nodesErr := w.nodes(ctx)
		cause := cmp.Or(groupsErr, nodesErr)
		if cause == nil {
			r.Nodes = append(r.Nodes[:0], nodes...)
			ready, waiting := b.tally(groups, nodes)
			if len(waiting) == 0 {
				return nil
			}
			if err := stuck(groups); err != nil {
				return err
			}
			cause = errors.New(strings.Join(waiting, "; "))
			if ready > most {
				deadline, most = time.Now().Add(b.ReadyTimeout), ready
			}
		}
		if !pause(ctx, deadline) {
			return gaveUp(ctx, fault.Failf("timed out after %s (--ready-timeout): %w", b.ReadyTimeout, cause).
				Hintf(`"kubectl get pods -A" there shows whether the pod network and the cloud controller run`))
		}
	}
}

// tally shows each group's progress, and returns how many machines are Ready and what the others wait for.
func (b *Bootstrap) tally(groups []*objects.Group, nodes []kubeadm.NodeStatus) (total int, waiting []string) {
	for _, g := range groups {
		ready, next := 0, ""
		for _, m := range g.Machines {
			switch problem := problemOf(m, nodes); {
			case m.Deleting():
			case problem == "":
				ready++
			default:
				next = cmp.Or(next, problem)
			}
		}
		total += ready
		status := fmt.Sprintf("%d of %d Ready", ready, g.Replicas)
		if ready >= g.Replicas {
			b.show(g.Name, status, b.Progress.Done)
			continue
		}
		if next != "" {
			status += ", and " + next
		}
		b.show(g.Name, status, b.Progress.Update)
		waiting = append(waiting, g.Name+" has "+status)
	}
	return total, waiting
}

// problemOf is empty for a machine whose Node is Ready.
func problemOf(m *objects.Machine, nodes []kubeadm.NodeStatus) string {
	i := slices.IndexFunc(nodes, func(n kubeadm.NodeStatus) bool { return n.Name == m.Node })
	switch {
	case i < 0:
		return phase(m)
	case !nodes[i].Ready:
		return "node " + m.Node + " " + nodes[i].Problem
	}
	return ""
}

// phase describes a machine that has no Node.
func phase(m *objects.Machine) string {
	switch {
	case m.Host != nil && m.Host.State != objects.Provisioned:
		return fmt.Sprintf("server %d is in CAPH's phase %s", m.Host.ServerID, cmp.Or(m.Host.State, "claimed"))
	case m.Host == nil && m.BareMetal():
		return m.Name + " waits for a host"
	case m.ProviderID != "":
		return m.Name + " has no Node yet"
	}
	return m.Name + " is being created"
}

// stuck returns an error for each host on which CAPH has given up, since waiting does not fix that.
func stuck(groups []*objects.Group) error {
	var errs []error
	for _, g := range groups {
		for _, m := range g.Machines {
			if m.Host != nil && m.Host.Blocked() {
				reason, _, _ := strings.Cut(m.Host.ErrorMessage, "\n")
				errs = append(errs, fault.Failf("CAPH has given up on server %d: %s", m.Host.ServerID, reason))
			}
		}
	}
	return errors.Join(errs...)
}

// groups returns the live groups that the manifests have, the control plane first.
func (b *Bootstrap) groups(ctx context.Context) ([]*objects.Group, error) {
	live, err := objects.Read(ctx, b.Management, b.Cluster.ClusterAPI.Namespace)
	if err != nil {
		return nil, err
	}
	var groups []*objects.Group
	for _, o := range b.Manifests {
		if o.Kind() != kube.ControlPlane && o.Kind() != kube.MachineDeployment {
			continue
		}
		g := live.Group(o)
		if g == nil {
			return nil, fault.Failf("%s has been deleted", o)
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// show says each status once.
func (b *Bootstrap) show(line, status string, say func(line, status string)) {
	if b.shown[line] != status {
		b.shown[line] = status
		say(line, status)
	}
}

// pause reports whether there is time for another look.
func pause(ctx context.Context, deadline time.Time) bool {
	left := time.Until(deadline)
	return cancelable.Sleep(ctx, min(poll, left)) == nil && left > 0
}

func gaveUp(ctx context.Context, timeout error) error {
	if ctx.Err() != nil {
		return fault.Failf("interrupted before the nodes were Ready")
	}
	return timeout
}
