package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// KubernetesStatus is a cluster as it sees itself.
type KubernetesStatus struct {
	// Problem says what could not be read.
	Problem string               `json:"problem,omitempty"`
	Nodes   []kubeadm.NodeStatus `json:"nodes"`
	Etcd    []kubeadm.Member     `json:"etcd"`
	Addons  []addons.Status      `json:"addons"`
	// Certificates are those of the masters that end within 30 days.
	Certificates []kubeadm.Certificate `json:"expiringCertificates,omitempty"`
}

func (c *Cloud) kubernetesStatus(ctx context.Context, id string, nodes []machine.Node) *KubernetesStatus {
	s := &KubernetesStatus{Nodes: []kubeadm.NodeStatus{}, Etcd: []kubeadm.Member{}, Addons: []addons.Status{}}
	if err := c.readKubernetes(ctx, id, nodes, s); err != nil {
		s.Problem = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return s
}

func (c *Cloud) readKubernetes(ctx context.Context, id string, nodes []machine.Node, s *KubernetesStatus) error {
	// They are read without the API, which their end takes down.
	var reading sync.WaitGroup
	reading.Go(func() { s.Certificates = c.expiring(ctx, id, nodes) })
	defer reading.Wait()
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

// expiring warns of each master's first certificate to end, and passes over a master that does not answer.
func (c *Cloud) expiring(ctx context.Context, id string, nodes []machine.Node) (soon []kubeadm.Certificate) {
	masters := slices.DeleteFunc(slices.Clone(nodes), func(n machine.Node) bool { return roleOf(n) != placement.Master })
	logins, err := c.access(ctx, id, masters)
	if err != nil {
		return nil
	}
	defer logins.close()
	for _, certificates := range kubeadm.Certificates(ctx, logins.machines(&placement.Layout{})) {
		certificates = slices.DeleteFunc(certificates, func(c kubeadm.Certificate) bool { return !c.EndsSoon() })
		if len(certificates) == 0 {
			continue
		}
		first := slices.MinFunc(certificates, func(a, b kubeadm.Certificate) int { return a.Expires.Compare(b.Expires) })
		remedy := `"controlctl upgrade" renews it`
		if first.Authority {
			remedy = "it is a certificate authority, which kubeadm cannot renew"
		}
		c.Console.Warnf("node %s: the certificate %s is valid only until %s; %s", first.Node, first.File,
			first.Expires.Format(time.DateOnly), remedy)
		soon = append(soon, certificates...)
	}
	return soon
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
