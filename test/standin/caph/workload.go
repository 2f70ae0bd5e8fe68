package caph

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/storagectl/storagectl/test/kubelab"
)

const (
	system        = metav1.NamespaceSystem
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
)

// workload does to the workload cluster what kubeadm, the kubelets and a cloud controller would.
type workload struct {
	client       kubernetes.Interface
	preinstalled bool
	etcd         etcd
	// up is set once the first master has started the API server.
	up atomic.Bool

	// identified and ready have the machines whose nodes have a provider ID, and are Ready.
	identified, ready map[string]bool
}

func newWorkload(lab *kubelab.Lab, preinstalled bool) *workload {
	return &workload{
		client: kubernetes.NewForConfigOrDie(lab.Config), preinstalled: preinstalled,
		identified: map[string]bool{}, ready: map[string]bool{},
	}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// created takes an object that exists already for one that an earlier try made.
func created[T any](_ T, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (w *workload) putSecret(ctx context.Context, name string, data map[string]string) error {
	secret := &core.Secret{ObjectMeta: named(system, name), StringData: data}
	return created(w.client.CoreV1().Secrets(system).Create(ctx, secret, metav1.CreateOptions{}))
}

func (w *workload) kubeadmInit(ctx context.Context, version string) error {
	config := &core.ConfigMap{ObjectMeta: named(system, "kubeadm-config"), Data: map[string]string{
		"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: " + version,
	}}
	w.up.Store(true)
	return created(w.client.CoreV1().ConfigMaps(system).Create(ctx, config, metav1.CreateOptions{}))
}

func staticPods(m Machine) []string {
	if !m.Master {
		return nil
	}
	return []string{"etcd-" + m.Node, "kube-apiserver-" + m.Node, "kube-controller-manager-" + m.Node, "kube-scheduler-" + m.Node}
}

// join registers a node that is not Ready and has no provider ID.
func (w *workload) join(ctx context.Context, m Machine) error {
	pods := w.client.CoreV1().Pods(system)
	for _, name := range staticPods(m) {
		pod := &core.Pod{ObjectMeta: named(system, name)}
		pod.Labels = map[string]string{"tier": "control-plane", "component": strings.TrimSuffix(name, "-"+m.Node)}
		pod.Annotations = map[string]string{core.MirrorPodAnnotationKey: "static"}
		pod.Spec = core.PodSpec{NodeName: m.Node, Containers: []core.Container{{Name: "main", Image: "none"}}}
		err := created(pods.Create(ctx, pod, metav1.CreateOptions{}))
		_, patchErr := pods.Patch(ctx, name, types.MergePatchType,
			[]byte(`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`), metav1.PatchOptions{}, "status")
		if err := errors.Join(err, patchErr); err != nil {
			return err
		}
	}
	node, err := m.node()
	if err != nil {
		return err
	}
	if m.Master {
		w.etcd.add(m.Node)
	}
	node.Spec.Taints = append(node.Spec.Taints, core.Taint{Key: uninitialized, Value: "true", Effect: core.TaintEffectNoSchedule})
	node.Status.NodeInfo.KubeletVersion = m.Version
	node.Status.Addresses = []core.NodeAddress{{Type: core.NodeExternalIP, Address: m.Address}}
	node.Status.Conditions = conditions(core.ConditionFalse)
	return created(w.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}))
}

func conditions(ready core.ConditionStatus) []core.NodeCondition {
	all := []core.NodeCondition{{Type: core.NodeReady, Status: ready, LastTransitionTime: metav1.Now()}}
	for _, pressure := range []core.NodeConditionType{core.NodeMemoryPressure, core.NodeDiskPressure, core.NodePIDPressure} {
		all = append(all, core.NodeCondition{Type: pressure, Status: core.ConditionFalse, LastTransitionTime: metav1.Now()})
	}
	return all
}

// leave stops a machine's pods. Its Node and its etcd member are Cluster API's to remove.
func (w *workload) leave(ctx context.Context, m Machine) error {
	for _, name := range staticPods(m) {
		err := w.client.CoreV1().Pods(system).Delete(ctx, name, *metav1.NewDeleteOptions(0))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// reconcile gives nodes their provider IDs once there is a cloud controller, and makes them Ready once there is a
// pod network.
func (w *workload) reconcile(ctx context.Context, all []Machine) error {
	all = slices.DeleteFunc(all, func(m Machine) bool { return !m.Running || w.identified[m.Name] && w.ready[m.Name] })
	if len(all) == 0 {
		return nil
	}
	has, err := w.installed(ctx)
	if err != nil {
		return err
	}
	nodes := w.client.CoreV1().Nodes()
	for _, m := range all {
		node, err := nodes.Get(ctx, m.Node, metav1.GetOptions{})
		if err == nil && has.podNetwork && !w.ready[m.Name] {
			node.Status.Conditions = conditions(core.ConditionTrue)
			node, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
			w.ready[m.Name] = err == nil
		}
		if err == nil && has.cloudController && (m.Server == 0 || has.robot) && !w.identified[m.Name] {
			node.Spec.ProviderID = m.providerID
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t core.Taint) bool { return t.Key == uninitialized })
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
			w.identified[m.Name] = err == nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type addons struct{ podNetwork, cloudController, robot bool }

func (w *workload) installed(ctx context.Context) (addons, error) {
	if w.preinstalled {
		return addons{true, true, true}, nil
	}
	daemons, err := w.client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	deployments, otherErr := w.client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(err, otherErr); err != nil {
		return addons{}, err
	}
	var has addons
	for _, d := range daemons.Items {
		has.podNetwork = has.podNetwork || strings.Contains(d.Name, "flannel") || strings.Contains(d.Name, "cilium")
	}
	for _, d := range deployments.Items {
		if strings.Contains(d.Name, "cloud-controller") {
			has.cloudController = true
			has.robot = slices.Contains(d.Spec.Template.Spec.Containers[0].Env, core.EnvVar{Name: "ROBOT_ENABLED", Value: "true"})
		}
	}
	return has, nil
}
