// Package ceph asks a cluster's Ceph whether a node may be taken away.
//
// Start with [Find]. Commands run in the pod of Rook's operator, which has the tools and the keys, so no toolbox is needed.
package ceph

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/storagectl/storagectl/internal/fault"
)

// Kubectl runs kubectl, and returns what it prints.
type Kubectl func(ctx context.Context, args ...string) ([]byte, error)

// Cluster is the Ceph that Rook runs. A nil Cluster stands for none, and objects to nothing.
type Cluster struct {
	Namespace string

	api     kubernetes.Interface
	kubectl Kubectl
	// daemons are the Deployments of the OSDs and the monitors.
	daemons []appsv1.Deployment
}

// Find returns nil where Rook runs no OSD.
func Find(ctx context.Context, api kubernetes.Interface, kubectl Kubectl) (*Cluster, error) {
	list, err := api.AppsV1().Deployments("").List(ctx, metav1.ListOptions{LabelSelector: "app in (rook-ceph-osd, rook-ceph-mon)"})
	if err != nil {
		return nil, fmt.Errorf("looking for Ceph: %w", err)
	}
	var found *Cluster
	for _, d := range list.Items {
		switch {
		case d.Labels["app"] != "rook-ceph-osd":
		case found == nil:
			found = &Cluster{Namespace: d.Namespace, api: api, kubectl: kubectl, daemons: list.Items}
		case found.Namespace != d.Namespace:
			return nil, fault.Refusef("there are Ceph clusters in both %s and %s, and controlctl can check only one",
				found.Namespace, d.Namespace).
				Hintf("do this step by hand, with kubeadm and kubectl")
		}
	}
	return found, nil
}

// Run runs the ceph command, and returns what it prints.
func (c *Cluster) Run(ctx context.Context, args ...string) ([]byte, error) {
	pods, err := c.api.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: "app=rook-ceph-operator"})
	if err != nil {
		return nil, fmt.Errorf("looking for Rook's operator: %w", err)
	}
	i := slices.IndexFunc(pods.Items, func(p corev1.Pod) bool {
		return p.Status.Phase == corev1.PodRunning && p.DeletionTimestamp == nil
	})
	if i < 0 {
		return nil, fault.Failf("cannot query Ceph, because Rook's operator is not running").
			Hintf(`look at it with "kubectl get pods -A -l app=rook-ceph-operator"`)
	}
	command := []string{
		"--request-timeout=2m", "--namespace", pods.Items[i].Namespace, "exec", pods.Items[i].Name, "--",
		"ceph", fmt.Sprintf("--conf=/var/lib/rook/%s/%[1]s.config", c.Namespace), "--connect-timeout=15",
	}
	out, err := c.kubectl(ctx, append(command, args...)...)
	if err != nil {
		return out, fmt.Errorf("ceph %s: %w", strings.Join(args, " "), err)
	}
	return out, nil
}

// Healthy returns a refusal unless Ceph reports nothing but flags such as noout, and checks that were muted.
func (c *Cluster) Healthy(ctx context.Context) error {
	if c == nil {
		return nil
	}
	out, err := c.Run(ctx, "health", "--format=json")
	if err != nil {
		return err
	}
	var health struct {
		Status string
		Checks map[string]struct {
			Summary struct{ Message string }
			Muted   bool
		}
	}
	if err := json.Unmarshal(out, &health); err != nil || health.Status == "" {
		return fault.Failf("Ceph's health cannot be read from %.100q", out)
	}
	var problems []string
	for _, code := range slices.Sorted(maps.Keys(health.Checks)) {
		if check := health.Checks[code]; code != "OSDMAP_FLAGS" && !check.Muted {
			problems = append(problems, check.Summary.Message+" ("+code+")")
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return fault.Refusef("Ceph is not healthy: %s", strings.Join(problems, "; ")).
		Hintf(`let it recover first; "ceph health mute CODE" mutes a harmless warning`)
}

// CheckRemoval refuses where Ceph could not serve all its data, or would lose its quorum, without the node.
func (c *Cluster) CheckRemoval(ctx context.Context, node string) error {
	for _, kind := range []string{"osd", "mon"} {
		ids := c.IDs(kind, node)
		if len(ids) == 0 {
			continue
		}
		if _, err := c.Run(ctx, append([]string{kind, "ok-to-stop"}, ids...)...); err != nil {
			return fault.Refusef("Ceph cannot do without node %s: %w", node, err).
				Hintf("wait until Ceph has other copies of its data and enough monitors, or add a host first")
		}
	}
	return nil
}

// IDs returns those of a node's daemons of a kind, which is osd or mon.
func (c *Cluster) IDs(kind, node string) []string {
	if c == nil {
		return nil
	}
	var ids []string
	for _, d := range c.daemons {
		if d.Labels["app"] == "rook-ceph-"+kind && d.Spec.Template.Spec.NodeSelector[corev1.LabelHostname] == node {
			ids = append(ids, d.Labels["ceph_daemon_id"])
		}
	}
	return ids
}
