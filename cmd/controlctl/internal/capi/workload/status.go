package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
)

// Status is a cluster as it sees itself.
type Status struct {
	// Problem says what could not be read.
	Problem string               `json:"problem,omitempty"`
	Nodes   []kubeadm.NodeStatus `json:"nodes"`
	Addons  []addons.Status      `json:"addons"`
}

// Healthy reports whether all could be read, and is well.
func (s Status) Healthy() bool {
	return s.Problem == "" &&
		!slices.ContainsFunc(s.Nodes, func(n kubeadm.NodeStatus) bool { return !n.Ready }) &&
		!slices.ContainsFunc(s.Addons, func(a addons.Status) bool { return !a.Healthy })
}

// ReadStatus changes nothing, and fetches no chart.
func ReadStatus(ctx context.Context, management *kube.Client, c *config.Cluster, set *addons.Set) Status {
	s := Status{Nodes: []kubeadm.NodeStatus{}, Addons: []addons.Status{}}
	w, err := Reach(ctx, management, c)
	if err == nil {
		err = s.read(ctx, w, set)
	}
	if err != nil {
		s.Problem = oneLine(err)
	}
	return s
}

func (s *Status) read(ctx context.Context, w *Cluster, set *addons.Set) error {
	nodes, nodesErr := w.nodes(ctx)
	s.Nodes = append(s.Nodes, nodes...)
	if err := cmp.Or(nodesErr, set.Yield(ctx, w.Config)); err != nil {
		return err
	}
	installed, err := set.Status(ctx, w.Config)
	s.Addons = append(s.Addons, installed...)
	return err
}

func (w *Cluster) nodes(ctx context.Context) ([]kubeadm.NodeStatus, error) {
	list, err := w.API.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	var nodes []kubeadm.NodeStatus
	for _, n := range list.Items {
		nodes = append(nodes, kubeadm.StatusOf(n.Name, &n))
	}
	return nodes, nil
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }
