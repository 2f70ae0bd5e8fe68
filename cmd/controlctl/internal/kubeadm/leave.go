package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Leave takes a node out of Kubernetes and etcd, whether it answers or not. The machine is the caller's to remove.
// The control plane must be reached through another master.
func (w *Work) Leave(ctx context.Context, n *Seen) error {
	if err := w.Evacuate(ctx, n); err != nil {
		return err
	}
	if n.Silent == nil && n.facts.hasKubelet {
		if err := w.do(ctx, n, "stopping its kubelet", nil, "leave", n.Name); err != nil {
			return err
		}
	}
	if n.master() {
		w.Progress.Update(n.Name, "leaving etcd")
		if err := w.ControlPlane.removeMember(ctx, n.Machine); err != nil {
			return err
		}
	}
	return w.Forget(ctx, n.Name)
}

// Evacuate drains a node where [View.Drains] says so.
func (w *Work) Evacuate(ctx context.Context, n *Seen) error {
	if !w.Drains(n) {
		return nil
	}
	w.Progress.Update(n.Name, "draining")
	return w.Drain(ctx, n.Name)
}

// Forget deletes a Node.
func (w *Work) Forget(ctx context.Context, name string) error {
	return retry(ctx, w.ReadyTimeout, func(ctx context.Context) error { return w.ControlPlane.deleteNode(ctx, name) })
}

// Reboot has a node that answers restart itself in a moment.
func (w *Work) Reboot(ctx context.Context, n *Seen) error {
	return w.do(ctx, n, "rebooting", nil, "reboot")
}

// AwaitBoot waits until a node has started again. It calls before ahead of each try.
func (w *Work) AwaitBoot(ctx context.Context, n *Seen, before func()) error {
	w.Progress.Update(n.Name, "waiting until it has started")
	err := retry(ctx, w.ReadyTimeout, func(ctx context.Context) error {
		before()
		return n.with(ctx, func(host Host) error {
			if _, err := step(ctx, host, nil, "rebooted"); err != nil {
				return errors.New("the node has not rebooted yet")
			}
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("timed out after %s waiting for it to start: %w", w.ReadyTimeout, err)
	}
	return nil
}

// AwaitReturn waits until a node that has started again has said that it is Ready, and lifts our cordon.
func (w *Work) AwaitReturn(ctx context.Context, n *Seen) error {
	if n.master() {
		if err := w.awaitMaster(ctx, n); err != nil {
			return err
		}
	}
	if err := w.awaitNode(ctx, n.Name, func(now *corev1.Node) bool { return heartbeat(now) != heartbeat(n.object) }); err != nil {
		return err
	}
	return w.Uncordon(ctx, n.Name)
}

func heartbeat(object *corev1.Node) int64 {
	if object == nil {
		return 0
	}
	i := slices.IndexFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if i < 0 {
		return 0
	}
	return object.Status.Conditions[i].LastHeartbeatTime.Unix()
}

// SetAside resets a master of a cluster that is to be restored, and keeps its etcd's data in another folder.
func (w *Work) SetAside(ctx context.Context, n *Seen) error {
	return w.do(ctx, n, "setting its etcd aside", nil, "set-aside")
}

// HoldsCluster reports whether a node that answers has anything of a cluster.
func (n *Seen) HoldsCluster() bool { return n.facts != nil && (n.facts.hasKubelet || n.facts.hasEtcd) }
