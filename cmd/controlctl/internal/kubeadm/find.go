package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

// findCluster reports whether the cluster exists. It says no only once every master that is older than
// this run has been seen to hold none, because a second kubeadm init would split the cluster in two.
func (b *Bootstrap) findCluster(ctx context.Context) (bool, error) {
	// The workers of a restore have belonged to the cluster, and that is no reason to stop.
	old := b.where(func(n *node) bool { return !n.New && (n.master() || b.Restore == nil) })
	for {
		exists, settled, err := judge(old)
		if settled {
			return exists, err
		}
		if err := cancelable.Sleep(ctx, 20*time.Millisecond); err != nil {
			return false, err
		}
	}
}

func (b *Bootstrap) where(keep func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(b.nodes), func(n *node) bool { return !keep(n) })
}

// judge goes by what the nodes have said so far.
func judge(nodes []*node) (exists, settled bool, err error) {
	var masters, touched, silentMasters, silentWorkers []string
	var waiting, waitingForWorkers, unfinishedInit bool
	for _, n := range nodes {
		f, tried, gaveUp := n.lastSeen()
		switch {
		case n.master() && !tried:
			return false, false, nil
		case f.member() && n.master():
			exists = true
		case f.touched():
			touched = append(touched, n.Name)
		case f != nil:
			unfinishedInit = unfinishedInit || f.started == "init"
		case n.master():
			silentMasters, waiting = append(silentMasters, n.Name), waiting || !gaveUp
		default:
			silentWorkers, waiting = append(silentWorkers, n.Name), waiting || !tried
			waitingForWorkers = waitingForWorkers || !gaveUp
		}
		if n.master() {
			masters = append(masters, n.Name)
		}
	}
	const refusal = "kubeadm init was not run, because "
	switch {
	case exists || unfinishedInit && len(touched) > 0: // someone has finished that init by hand
		return true, true, nil
	case waiting || len(masters) == 0 && len(touched) == 0 && waitingForWorkers:
		return false, false, nil
	case len(silentMasters) > 0:
		return false, true, fault.Refusef(refusal+"%s cannot be reached and may hold the cluster", strings.Join(silentMasters, ", ")).
			Hintf("start that server, and check that firewall.ssh lets this machine in")
	case len(touched) > 0:
		return false, true, fault.Refusef(refusal+"%s belonged to a cluster that no master serves now", strings.Join(touched, ", ")).
			Hintf(`"controlctl restore FILE" brings it back from a backup; to start afresh instead, run destroy first`)
	case len(masters) == 0 && len(silentWorkers) > 0:
		return false, true, fault.Refusef(refusal+"all masters are new, and %s cannot be reached and may belong to an earlier cluster",
			strings.Join(silentWorkers, ", ")).Hintf("start that server, or delete it")
	}
	return false, true, nil
}

// initialise runs kubeadm init where it has begun, else on the first master that can be prepared. The
// order is the file's, so that two runs at once choose the same.
func (b *Bootstrap) initialise(ctx context.Context) error {
	candidates := b.where(func(n *node) bool { f, _, _ := n.lastSeen(); return f != nil && f.started == "init" })
	if len(candidates) == 0 {
		candidates = b.where(func(n *node) bool { return n.master() && !n.Surplus })
	}
	for _, n := range candidates {
		if err := await(ctx, n.prepared); err != nil {
			return err
		}
		if n.failure() != nil || n.Surplus {
			continue
		}
		var err error
		if b.BeforeInit != nil {
			err = b.BeforeInit(ctx, n.Node, n.status)
		}
		if err == nil && b.Restore != nil {
			err = n.restore(ctx)
		}
		if err == nil {
			err = n.do(ctx, "kubeadm init", nil, "init")
		}
		if err != nil {
			b.Progress.Fail(n.Name, "failed")
			return fmt.Errorf("node %s: %w", n.Name, err)
		}
		n.founded = true
		return retry(ctx, time.Minute, func(ctx context.Context) (err error) {
			b.cp, err = connect(ctx, n.Machine, n.host)
			return err
		})
	}
	return errors.New("no master could be prepared for kubeadm init")
}

// awaitAPI gives masters that have just restarted the time to find each other.
func (b *Bootstrap) awaitAPI(ctx context.Context) (cp *ControlPlane, err error) {
	err = retry(ctx, b.SSHTimeout, func(ctx context.Context) error {
		var errs []error
		for _, n := range b.nodes {
			f, _, _ := n.lastSeen()
			if !n.master() || f == nil || !f.member() && f.started != "init" {
				continue
			}
			cp, err = connect(ctx, n.Machine, n.host)
			if err == nil {
				return nil
			}
			errs = append(errs, fmt.Errorf("master %s: %w", n.Name, err))
		}
		return fault.Wrap(errors.Join(errs...)).Hintf("the cluster exists, and its API needs more than half of the masters; " +
			"start those that are down")
	})
	return cp, err
}

// checkPodNetwork keeps flannel out of a cluster that got another pod network by hand.
func (b *Bootstrap) checkPodNetwork() error {
	if b.Cluster.Kubernetes.PodNetwork != config.Flannel || b.Cluster.Addon(config.Flannel).Disabled() {
		return nil
	}
	for _, n := range b.nodes {
		f, _, _ := n.lastSeen()
		if f.member() && len(f.cni) > 0 && !slices.ContainsFunc(f.cni, func(file string) bool { return strings.Contains(file, "flannel") }) {
			return fault.Refusef("node %s already has a pod network (/etc/cni/net.d/%s), which flannel would break", n.Name, f.cni[0]).
				Hintf("set kubernetes.podNetwork to none")
		}
	}
	return nil
}
