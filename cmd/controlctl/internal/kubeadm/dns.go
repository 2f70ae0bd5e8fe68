package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/storagectl/storagectl/internal/fault"
)

const coreDNS = "CoreDNS"

// awaitDNS needs only one replica while a node is away, since the others may be stuck on it.
func (b *Bootstrap) awaitDNS(ctx context.Context, grown bool) error {
	b.Progress.Update(coreDNS, "waiting until it is Ready")
	whole := len(b.where(func(n *node) bool { return n.away || n.failure() != nil })) == 0
	pods, spread := b.cp.API.CoreV1().Pods(metav1.NamespaceSystem), grown && whole && len(b.nodes) > 1
	err := retry(ctx, b.ReadyTimeout, func(ctx context.Context) error {
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
		if err != nil {
			return err
		}
		live := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
		// Both replicas start on the first master, whose loss would then take DNS along.
		if spread && len(live) > 1 && live[0].Spec.NodeName != "" {
			spread = false
			if !slices.ContainsFunc(live, func(p corev1.Pod) bool { return p.Spec.NodeName != live[0].Spec.NodeName }) {
				return errors.Join(errors.New("a replica is moving"), pods.Delete(ctx, live[0].Name, metav1.DeleteOptions{}))
			}
		}
		return dnsProblem(live, whole)
	})
	if err != nil {
		b.Progress.Fail(coreDNS, "failed")
		return fault.Failf("CoreDNS: timed out after %s: %w", b.ReadyTimeout, err).
			Hintf(`look at it with "kubectl -n kube-system describe pods -l k8s-app=kube-dns"`)
	}
	b.Progress.Done(coreDNS, "Ready")
	return nil
}

func dnsProblem(pods []corev1.Pod, all bool) error {
	problem, ready := errors.New("it has no pod"), 0
	for _, p := range pods {
		why := string(p.Status.Phase)
		for _, c := range p.Status.Conditions {
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
				why = ""
				break
			}
			why = cmp.Or(c.Message, why)
		}
		if why == "" {
			ready++
		} else {
			problem = fmt.Errorf("the pod %s is not Ready: %s", p.Name, why)
		}
	}
	if ready > 0 && (!all || ready == len(pods)) {
		return nil
	}
	return problem
}
