package kubeadm

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

func (n *node) join(ctx context.Context) error {
	if err := await(ctx, n.run.up); err != nil {
		return err
	}
	if n.founded {
		n.joinedNow = true
		return nil
	}
	if n.master() {
		if err := n.awaitUnfinishedJoins(ctx); err != nil {
			return err
		}
		n.awaitTurn(ctx)
		defer n.run.masterTurn.Unlock()
	}
	cp := n.run.cp
	done, err := n.clearTheWay(ctx)
	if done || err != nil {
		return err
	}
	if n.master() {
		n.status("checking etcd")
		if err := cp.awaitHealthyEtcd(ctx); err != nil {
			return err
		}
	}
	invitation, err := cp.invitation(ctx, n.master())
	if err != nil {
		return err
	}
	err = n.do(ctx, "kubeadm join", invitation, "join")
	n.joinedNow = err == nil
	return err
}

// awaitUnfinishedJoins lets a master that is half in etcd go first, since no other can join meanwhile.
func (n *node) awaitUnfinishedJoins(ctx context.Context) error {
	unfinished := func(other *node) bool {
		f, _, ended := other.lastSeen()
		return other.master() && !other.New && !ended && (f == nil || f.started == "join")
	}
	for n.facts.started == "" && slices.ContainsFunc(n.run.nodes, unfinished) {
		n.status("waiting for the other masters")
		if err := cancelable.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// awaitTurn uses the wait for another master's join to fetch the images.
func (n *node) awaitTurn(ctx context.Context) {
	if n.run.masterTurn.TryLock() {
		return
	}
	if n.facts.started == "" {
		_ = n.do(ctx, "fetching images", nil, "pull") // the join tries again, and says what is wrong
	}
	n.status("waiting for another master to join")
	n.run.masterTurn.Lock()
}

// clearTheWay removes what an unfinished join, or an earlier machine of this name, left in the cluster.
// done is true where that join turns out to have worked.
func (n *node) clearTheWay(ctx context.Context) (done bool, err error) {
	cp := n.run.cp
	var object *corev1.Node
	err = retry(ctx, time.Minute, func(ctx context.Context) (err error) {
		object, err = cp.node(ctx, n.Name)
		return err
	})
	if err != nil {
		return false, err
	}
	if n.facts.started == "init" || n.facts.hasKubelet && n.serves(object) {
		return true, n.do(ctx, "finishing an earlier run", nil, "finish")
	}
	if n.facts.started == "" && n.facts.hasEtcd {
		return false, fault.Refusef("holds etcd's data in /var/lib/etcd, but has no /etc/kubernetes/kubelet.conf").
			Hintf(`restore that file; or, if the other masters have the data, run "kubeadm reset" there`)
	}
	if n.master() {
		if err := cp.removeMember(ctx, n.Machine); err != nil {
			return false, err
		}
	}
	if n.facts.started != "" {
		if err := n.do(ctx, "undoing an unfinished join", nil, "undo-join"); err != nil {
			return false, err
		}
	}
	if object == nil && n.facts.started == "" {
		return false, nil
	}
	n.status("removing the Node of an earlier join")
	return false, cp.deleteNode(ctx, n.Name)
}

// serves reports whether a join got to its end. A master's label is the last thing that kubeadm sets.
func (n *node) serves(object *corev1.Node) bool {
	if object == nil {
		return false
	}
	_, labelled := object.Labels[controlPlaneLabel]
	return labelled || !n.master()
}

// node returns nil where there is no Node of that name.
func (cp *ControlPlane) node(ctx context.Context, name string) (*corev1.Node, error) {
	object, err := cp.API.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Node %s: %w", name, err)
	}
	return object, nil
}
