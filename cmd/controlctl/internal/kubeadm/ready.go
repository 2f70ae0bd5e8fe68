package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	uninitialisedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	noBalancerLabel    = "node.kubernetes.io/exclude-from-external-load-balancers"
)

// NodeStatus is a machine as Kubernetes sees it.
type NodeStatus struct {
	Name    string `json:"name"`
	Ready   bool   `json:"ready"`
	Version string `json:"version,omitempty"`
	// Problem says why it is not Ready.
	Problem string `json:"problem,omitempty"`

	object *corev1.Node
}

// PrivateIP is the address that the node has registered with. It is not valid where it has not joined.
func (s NodeStatus) PrivateIP() (address netip.Addr) {
	if s.object == nil {
		return address
	}
	// Until a cloud controller has seen the node, only this annotation has it.
	written := s.object.Annotations["alpha.kubernetes.io/provided-node-ip"]
	for _, a := range s.object.Status.Addresses {
		if a.Type == corev1.NodeInternalIP {
			written = cmp.Or(written, a.Address)
		}
	}
	address, _ = netip.ParseAddr(written)
	return address
}

// Nodes returns the state of each machine, in their order.
func (cp *ControlPlane) Nodes(ctx context.Context, machines []Machine) ([]NodeStatus, error) {
	list, err := cp.API.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	objects := map[string]*corev1.Node{}
	for i := range list.Items {
		objects[list.Items[i].Name] = &list.Items[i]
	}
	var nodes []NodeStatus
	for _, m := range machines {
		nodes = append(nodes, StatusOf(m.Name, objects[m.Name]))
	}
	return nodes, nil
}

// StatusOf judges a machine's Node, which is nil where it has none.
func StatusOf(name string, object *corev1.Node) NodeStatus {
	s := NodeStatus{Name: name, Problem: "has not joined", object: object}
	if object != nil {
		s.Version, s.Problem = object.Status.NodeInfo.KubeletVersion, problemOf(object)
	}
	s.Ready = s.Problem == ""
	return s
}

func problemOf(n *corev1.Node) string {
	i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	switch {
	case i < 0:
		return "has not reported yet"
	case n.Status.Conditions[i].Status != corev1.ConditionTrue:
		return "is not Ready: " + n.Status.Conditions[i].Message
	case uninitialised(n):
		return "waits for the cloud controller"
	}
	return ""
}

func uninitialised(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitialisedTaint })
}

// awaitReady waits for the nodes that answer, and then for CoreDNS.
func (b *Bootstrap) awaitReady(ctx context.Context, result *Result) error {
	waiting := map[string]*node{}
	for _, n := range b.where(func(n *node) bool { return n.failure() == nil && !n.away && !n.Surplus }) {
		waiting[n.Name] = n
		n.status("waiting until it is Ready")
	}
	networked := b.hasPodNetwork()
	err := retry(ctx, b.ReadyTimeout, func(ctx context.Context) error {
		nodes, err := b.cp.Nodes(ctx, b.Machines)
		if err != nil {
			return err
		}
		result.Nodes = nodes
		for _, s := range nodes {
			n := waiting[s.Name]
			if n == nil || !s.Ready && (networked || s.object == nil) {
				continue
			}
			if err := n.adopt(ctx, s.object); err != nil {
				return err
			}
			b.Progress.Done(s.Name, map[bool]string{true: "Ready", false: "joined"}[s.Ready])
			delete(waiting, s.Name)
		}
		if len(waiting) > 0 {
			return errNotReady
		}
		return nil
	})
	switch {
	case errors.Is(err, errNotReady):
		for _, s := range result.Nodes {
			if n := waiting[s.Name]; n != nil {
				log, _ := step(ctx, n.host, nil, "kubelet-log") // the cause below stands without it
				n.end(logError{fault.Failf("timed out after %s: it %s", b.ReadyTimeout, s.Problem).
					Hintf(`"kubectl get pods -A" shows whether the pod network and the cloud controller run`), string(log)})
			}
		}
		return nil
	case err != nil:
		return err
	case !networked:
		result.Warnings = append(result.Warnings, "the nodes become Ready once you have installed a pod network")
		return nil
	}
	return b.awaitDNS(ctx, len(result.Joined) > 0)
}

var errNotReady = errors.New("not every node is Ready")

// hasPodNetwork is false where nothing that is installed could be one.
func (b *Bootstrap) hasPodNetwork() bool {
	c := b.Cluster
	return c.Kubernetes.PodNetwork == config.Flannel && !c.Addon(config.Flannel).Disabled() ||
		slices.ContainsFunc(c.Addons, func(a config.Addon) bool { return !a.BuiltIn() && !a.Disabled() }) ||
		slices.ContainsFunc(b.nodes, func(n *node) bool { return n.facts != nil && len(n.facts.cni) > 0 })
}

// adopt gives a Node what LoadBalancer Services need and kubeadm leaves out.
func (n *node) adopt(ctx context.Context, object *corev1.Node) error {
	c, patches := n.run.Cluster, []string{}
	// A node that joined before there was a cloud controller never gets an ID from it.
	if c.HasCloudController() && n.ProviderID != "" && object.Spec.ProviderID == "" && !uninitialised(object) {
		patches = append(patches, fmt.Sprintf(`{"spec":{"providerID":%q}}`, n.ProviderID))
	}
	if _, excluded := object.Labels[noBalancerLabel]; excluded && n.master() && c.Kubernetes.SchedulableMasters {
		patches = append(patches, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, noBalancerLabel))
	}
	for _, patch := range patches {
		_, err := n.run.cp.API.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		if err != nil {
			return fmt.Errorf("updating the Node %s: %w", n.Name, err)
		}
	}
	return nil
}
