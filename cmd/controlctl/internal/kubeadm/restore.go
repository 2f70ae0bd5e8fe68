package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SharedKeys lists the files under /etc/kubernetes that all masters have alike, and that make the cluster what it is.
func SharedKeys() []string {
	return []string{
		"pki/ca.crt", "pki/ca.key", "pki/front-proxy-ca.crt", "pki/front-proxy-ca.key",
		"pki/etcd/ca.crt", "pki/etcd/ca.key", "pki/sa.key", "pki/sa.pub",
	}
}

// Snapshot is what a cluster can be brought back from.
type Snapshot struct {
	// ID is the cluster's, and Sum the checksum of etcd's data.
	ID, Sum string
	// Keys has each of [SharedKeys].
	Keys map[string][]byte
	// Open returns etcd's data.
	Open func() (io.ReadCloser, error)
}

// ClusterID is empty for a nil snapshot.
func (s *Snapshot) ClusterID() string {
	if s == nil {
		return ""
	}
	return s.ID
}

// Version returns the version of Kubernetes that kubeadm has recorded for the cluster.
func (cp *ControlPlane) Version() string { return cp.live.Version }

// Keys returns each of [SharedKeys].
func (cp *ControlPlane) Keys(ctx context.Context) (map[string][]byte, error) {
	keys := map[string][]byte{}
	for _, name := range SharedKeys() {
		data, err := output(ctx, cp.way.Load().host, "reading "+name+" on "+cp.Master(), "cat /etc/kubernetes/"+name)
		if err != nil {
			return nil, err
		}
		keys[name] = data
	}
	return keys, nil
}

// SaveSnapshot writes etcd's data, which ends with its SHA-256.
func (cp *ControlPlane) SaveSnapshot(ctx context.Context, to io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	client, err := cp.etcd(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	// A member that is cut off from the others would give old data. This read needs a quorum.
	if _, err := listMembers(ctx, client); err != nil {
		return err
	}
	data, err := client.Snapshot(ctx)
	if err == nil {
		_, err = io.Copy(to, data)
		err = errors.Join(err, data.Close())
	}
	if err != nil {
		return fmt.Errorf("taking a snapshot of etcd on %s: %w", cp.Master(), err)
	}
	return nil
}

// restore gives the first master the cluster's keys and etcd's data, which kubeadm init then takes as it finds them.
func (n *node) restore(ctx context.Context) error {
	snapshot := n.run.Restore
	for name, data := range snapshot.Keys {
		if err := n.host.WriteFile(ctx, "/etc/kubernetes/"+name, data, 0o600); err != nil {
			return err
		}
	}
	data, err := snapshot.Open()
	if err != nil {
		return err
	}
	defer data.Close()
	return n.do(ctx, "restoring etcd", data, "restore", n.Name, n.PrivateIP.String(), snapshot.Sum)
}

// settleRestoredNodes makes the Nodes of a backup those of the machines that exist now.
func (b *Bootstrap) settleRestoredNodes(ctx context.Context) error {
	if b.Restore == nil {
		return nil
	}
	nodes := b.cp.API.CoreV1().Nodes()
	return retry(ctx, time.Minute, func(ctx context.Context) error {
		list, err := nodes.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var errs []error
		for _, object := range list.Items {
			switch i := slices.IndexFunc(b.Machines, func(m Machine) bool { return m.Name == object.Name }); {
			case i < 0:
				errs = append(errs, b.cp.deleteNode(ctx, object.Name))
			case object.Name == b.cp.Master() && object.Spec.ProviderID != "" && object.Spec.ProviderID != b.Machines[i].ProviderID:
				errs = append(errs, b.cp.recreateNode(ctx, object, b.Machines[i].ProviderID))
			}
		}
		for _, n := range b.nodes {
			f, _, _ := n.lastSeen()
			// A kubelet registers only when it starts. This one joined after the backup, or its Node was deleted.
			registered := slices.ContainsFunc(list.Items, func(o corev1.Node) bool { return o.Name == n.Name })
			if !registered && (f.member() || n.founded) {
				errs = append(errs, n.do(ctx, "restarting the kubelet", nil, "restart-kubelet"))
			}
		}
		return errors.Join(errs...)
	})
}

// adoptRestoredNodes ends what kubeadm init leaves out in a restore, also for a bootstrap that follows a killed one.
func (b *Bootstrap) adoptRestoredNodes(ctx context.Context) error {
	if err := b.settleRestoredNodes(ctx); err != nil {
		return err
	}
	for _, n := range b.where((*node).isRestoring) {
		if err := n.do(ctx, "marking the node as a master", nil, "mark-restored"); err != nil {
			return fmt.Errorf("node %s: %w", n.Name, err)
		}
	}
	return nil
}

// isRestoring reports whether n got the snapshot, in this run or in one that did not end.
func (n *node) isRestoring() bool {
	f, _, _ := n.lastSeen()
	return n.founded && n.run.Restore != nil || f != nil && f.restoring != ""
}

// recreateNode keeps the pod range, which the pod network may have taken already. A provider ID cannot be
// changed, and the cloud controller deletes a Node whose server is gone.
func (cp *ControlPlane) recreateNode(ctx context.Context, old corev1.Node, providerID string) error {
	if err := cp.deleteNode(ctx, old.Name); err != nil {
		return err
	}
	old.ResourceVersion, old.UID, old.ManagedFields, old.Spec.ProviderID = "", "", nil, providerID
	_, err := cp.API.CoreV1().Nodes().Create(ctx, &old, metav1.CreateOptions{})
	return err
}

func (cp *ControlPlane) deleteNode(ctx context.Context, name string) error {
	if err := cp.API.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}

// endRestore takes away the mark by which a second run knows to go on.
func (b *Bootstrap) endRestore(ctx context.Context) error {
	for _, n := range b.where((*node).isRestoring) {
		if _, err := step(ctx, n.host, nil, "restored"); err != nil {
			return fmt.Errorf("node %s: %w", n.Name, err)
		}
	}
	return nil
}
