package kubeadm

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubectl/pkg/drain"

	"github.com/storagectl/storagectl/internal/fault"
)

// cordonMark is on a Node that we cordoned. So a killed run's cordon is lifted, and an operator's is not.
const cordonMark = "storagectl/cordoned"

// Drainer empties nodes as kubectl does.
type Drainer struct {
	API     kubernetes.Interface
	Timeout time.Duration
	// Unmanaged lets it delete pods that no controller starts again.
	Unmanaged bool
}

// editNode reads a Node afresh for each try.
func editNode(ctx context.Context, api kubernetes.Interface, name string, edit func(*corev1.Node)) error {
	err := retry(ctx, time.Minute, func(ctx context.Context) error {
		object, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(object)
		_, err = api.CoreV1().Nodes().Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("updating its Node: %w", err)
	}
	return nil
}

// Drain cordons a node and evicts its pods, within their disruption budgets. A failure leaves it uncordoned.
func (d Drainer) Drain(ctx context.Context, name string) error {
	err := editNode(ctx, d.API, name, func(object *corev1.Node) {
		if !object.Spec.Unschedulable {
			object.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, cordonMark, "true")
		}
	})
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	helper := &drain.Helper{
		Ctx: limited, Client: d.API, Force: d.Unmanaged, GracePeriodSeconds: -1, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
		Timeout: d.Timeout, EvictErrorRetryDelay: time.Second, Out: io.Discard, ErrOut: io.Discard,
	}
	// The library gives up at the first call that fails, as one does while the load balancer changes masters.
	err = retry(limited, d.Timeout, func(context.Context) error { return drain.RunNodeDrain(helper, name) })
	if err == nil {
		return nil
	}
	helper.Ctx = context.WithoutCancel(ctx)
	if ctx.Err() == nil {
		err = d.explain(helper, name, err)
	}
	if failed := d.Uncordon(helper.Ctx, name); failed != nil {
		return fmt.Errorf("%w; it stays cordoned: %w", err, failed)
	}
	return err
}

// explain names the pods that are left, and the budgets that hold them.
func (d Drainer) explain(helper *drain.Helper, name string, cause error) error {
	left, errs := helper.GetPodsForDeletion(name)
	if len(errs) > 0 {
		return fmt.Errorf("draining: %w", errs[0])
	}
	budgets, err := d.API.PolicyV1().PodDisruptionBudgets("").List(helper.Ctx, metav1.ListOptions{})
	if err != nil || len(left.Pods()) == 0 {
		return fmt.Errorf("draining: %w", cause)
	}
	var stuck []string
	for _, pod := range left.Pods() {
		why := "has not ended"
		for _, budget := range budgets.Items {
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			if err == nil && pod.DeletionTimestamp == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels)) {
				why = fmt.Sprintf("is held by the disruption budget %s, which needs %d healthy and has %d",
					budget.Name, budget.Status.DesiredHealthy, budget.Status.CurrentHealthy)
			}
		}
		stuck = append(stuck, fmt.Sprintf("the pod %s/%s %s", pod.Namespace, pod.Name, why))
	}
	return fault.Failf("the drain timed out after %s: %s", d.Timeout, strings.Join(stuck, "; ")).
		Hintf("give the pod's workload another replica or loosen its budget; raise --drain-timeout to wait longer")
}

// Uncordon lifts our own cordon.
func (d Drainer) Uncordon(ctx context.Context, name string) error {
	return editNode(ctx, d.API, name, func(object *corev1.Node) {
		if object.Annotations[cordonMark] != "" {
			object.Spec.Unschedulable = false
			delete(object.Annotations, cordonMark)
		}
	})
}
