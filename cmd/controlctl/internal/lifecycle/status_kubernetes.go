package lifecycle

import (
	"context"
	"errors"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// KubernetesStatus is a cluster as it sees itself.
type KubernetesStatus struct {
	// Problem says what could not be read.
	Problem string               `json:"problem,omitempty"`
	Nodes   []kubeadm.NodeStatus `json:"nodes"`
	Etcd    []kubeadm.Member     `json:"etcd"`
	Addons  []addons.Status      `json:"addons"`
}

func (c *Cloud) kubernetesStatus(ctx context.Context, id string, nodes []machine.Node) *KubernetesStatus {
	s := &KubernetesStatus{Nodes: []kubeadm.NodeStatus{}, Etcd: []kubeadm.Member{}, Addons: []addons.Status{}}
	if err := c.readKubernetes(ctx, id, nodes, s); err != nil {
		s.Problem = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return s
}

func (c *Cloud) readKubernetes(ctx context.Context, id string, nodes []machine.Node, s *KubernetesStatus) error {
	live, err := c.open(ctx, id, nodes)
	if err != nil {
		return err
	}
	defer live.close()
	set, err := c.addonSet(live.layout)
	if err != nil {
		return err
	}
	kubernetes, nodesErr := live.Nodes(ctx, live.machines)
	members, etcdErr := live.Members(ctx)
	installed, addonsErr := set.Status(ctx, live.Config)
	s.Nodes, s.Etcd, s.Addons = append(s.Nodes, kubernetes...), append(s.Etcd, members...), append(s.Addons, installed...)
	return errors.Join(nodesErr, etcdErr, addonsErr)
}

func (s *KubernetesStatus) faults() []string {
	if s == nil {
		return nil
	}
	var faults []string
	if s.Problem != "" {
		faults = append(faults, s.Problem)
	}
	for _, n := range s.Nodes {
		if !n.Ready {
			faults = append(faults, "node "+n.Name+" "+n.Problem)
		}
	}
	for _, m := range s.Etcd {
		if m.Problem != "" {
			faults = append(faults, "etcd member "+m.String()+" "+m.Problem)
		}
	}
	for _, a := range s.Addons {
		if !a.Healthy {
			faults = append(faults, "add-on "+a.Name+": "+a.State)
		}
	}
	return faults
}
