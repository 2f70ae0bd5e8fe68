package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/internal/fault"
)

// on runs one node's part, with its live line, and names the node in the error.
func (o *operation) on(n *kubeadm.Seen, done string, part func() error) error {
	o.progress()
	if err := part(); err != nil {
		o.progress().Fail(n.Name, "failed")
		return fmt.Errorf("node %s: %w", n.Name, err)
	}
	o.progress().Done(n.Name, done)
	return nil
}

// stopped builds the error of a run that did not finish.
func stopped(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); errors.Is(cause, context.Canceled) {
		err = fault.Failf("interrupted").Hintf("a step that has begun on a node runs to its end")
	} else if cause != nil {
		err = cause
	}
	return fault.Failf("%w", err).Hintf("no further node was touched; run the command again to go on from here")
}

// awaitHealth holds a node back until etcd and Ceph can spare it. One that is down already takes nothing away.
func (o *operation) awaitHealth(ctx context.Context, n *kubeadm.Seen) error {
	if !n.Ready() {
		return nil
	}
	o.progress().Update(n.Name, "checking etcd")
	if err := o.work.AwaitEtcd(ctx, n.Name); err != nil || o.ceph == nil {
		return err
	}
	err := retry(ctx, o.CephTimeout, func() error {
		err := o.ceph.Healthy(ctx)
		if err != nil {
			o.progress().Update(n.Name, "waiting, since "+err.Error())
		}
		return err
	})
	if err != nil {
		return fault.Failf("timed out after %s: %w", o.CephTimeout, err).Hintf("raise --ceph-timeout to wait longer")
	}
	return nil
}

func retry(ctx context.Context, limit time.Duration, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(2*time.Second)), backoff.WithMaxElapsedTime(limit))
	return err
}

// withNoOut keeps Ceph from moving data while nodes are away. The flag is cleared however that ends.
func (o *operation) withNoOut(ctx context.Context, away func() error) error {
	err := retry(ctx, o.ReadyTimeout, func() error { return o.ceph.SetNoOut(ctx) })
	if err == nil {
		err = away()
	}
	return errors.Join(err, o.clearNoOut(context.WithoutCancel(ctx)))
}

// clearNoOut waits for Rook's operator, which a drain may have moved.
func (o *operation) clearNoOut(ctx context.Context) error {
	if err := retry(ctx, min(o.ReadyTimeout, 2*time.Minute), func() error { return o.ceph.ClearNoOut(ctx) }); err != nil {
		return fault.Failf("Ceph's flag noout is still set: %w", err).Hintf("the next upgrade clears it")
	}
	return nil
}

// leave takes a node out of Kubernetes and etcd.
func (o *operation) leave(ctx context.Context, n *kubeadm.Seen) error {
	if err := o.moveOff(ctx, n); err != nil {
		return err
	}
	if err := o.awaitHealth(ctx, n); err != nil {
		return err
	}
	// The plan's check may be hours old.
	if err := o.ceph.CheckRemoval(ctx, n.Name); err != nil {
		return err
	}
	return o.work.Leave(ctx, n)
}

func (o *operation) remove(ctx context.Context, n *kubeadm.Seen) error {
	return o.on(n, "removed", func() error {
		if err := o.leave(ctx, n); err != nil {
			return err
		}
		if err := o.discard(ctx, n.Name, false); err != nil {
			return err
		}
		// A kubelet that we could not stop may have registered again.
		return o.work.Forget(ctx, n.Name)
	})
}

// replace is for a cloud server.
func (o *operation) replace(ctx context.Context, n *kubeadm.Seen) error {
	if o.oldFirst(n) {
		if err := o.remove(ctx, n); err != nil {
			return err
		}
		return o.grow(ctx)
	}
	if err := o.grow(ctx, n.Name); err != nil {
		return err
	}
	return o.remove(ctx, n)
}

// reimage is for a dedicated server.
func (o *operation) reimage(ctx context.Context, n *kubeadm.Seen) error {
	return o.withNoOut(ctx, func() error {
		err := o.on(n, "installed", func() error {
			if err := o.leave(ctx, n); err != nil {
				return err
			}
			return o.Site.Reimage(ctx, o.node(n.Name), func(status string) { o.work.Progress.Update(n.Name, status) })
		})
		if err != nil {
			return err
		}
		return o.grow(ctx)
	})
}

func (o *operation) reboot(ctx context.Context, n *kubeadm.Seen) error {
	if err := o.moveOff(ctx, n); err != nil {
		return err
	}
	if err := o.awaitHealth(ctx, n); err != nil {
		return err
	}
	if err := o.work.Evacuate(ctx, n); err != nil {
		return err
	}
	if err := o.restart(ctx, n); err != nil {
		return err
	}
	if o.work.ControlPlane.Master() == n.Name {
		if err := retry(ctx, o.ReadyTimeout, func() error { return o.reconnect(ctx, n.Name) }); err != nil {
			return err
		}
	}
	return o.work.AwaitReturn(ctx, n)
}

// restart has the node reboot itself, or else the provider cut its power, and waits until it lets us in.
func (o *operation) restart(ctx context.Context, n *kubeadm.Seen) (err error) {
	if n.Silent == nil {
		err = o.work.Reboot(ctx, n)
	} else {
		o.progress().Update(n.Name, "resetting the server")
		err, n.Down = o.Provider.Restart(ctx, o.id(), o.node(n.Name)), nil
	}
	if err != nil {
		return err
	}
	alone := o.work.ControlPlane == nil || o.work.ControlPlane.Master() == n.Name
	return o.work.AwaitBoot(ctx, n, func() {
		if alone { // the way to it may have led through itself
			back := o.node(n.Name)
			back.State = ""
			o.logins.reroute(append(slices.Clip(o.existing), back))
		}
	})
}
