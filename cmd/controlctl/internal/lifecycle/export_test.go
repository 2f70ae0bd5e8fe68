package lifecycle

import (
	"context"
	"errors"
	"io"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
)

// CreateMachines is [Cloud.Create] as if Kubernetes came up by itself, for tests that have no real nodes.
func (c *Cloud) CreateMachines(ctx context.Context, keep bool) error {
	r, err := c.prepare(ctx, "")
	if err != nil {
		return err
	}
	if err := c.begin(r); err != nil {
		return err
	}
	progress := c.Console.Progress()
	defer progress.Close()
	if err := machine.Apply(ctx, r.Plan, progress, keep); err != nil {
		return c.failed(r, err)
	}
	if c.Cluster.Kubernetes.ManagedBy == "controlctl" {
		c.recordSynced(ctx, r.identity.ID, r.Nodes, edits.Synced(c.Cluster))
	}
	return nil
}

// joinedHost answers each question as a worker that has joined at v1.34.3.
type joinedHost struct{ kubeadm.Host }

func (joinedHost) Close() {}

func (joinedHost) Run(context.Context, string, io.Reader) (remote.Output, error) {
	return remote.Output{Stdout: []byte("kubelet=v1.34.3\n")}, nil
}

// PlanUpgradeOf returns the part of an upgrade's plan that is for one worker, and the reasons against it.
func (c *Cloud) PlanUpgradeOf(ctx context.Context, name string) (*Plan, error) {
	r, err := c.prepare(ctx, "")
	if err != nil {
		return nil, err
	}
	machines := (&access{Cloud: c, nodes: r.Nodes}).machines(r.Layout)
	for i := range machines {
		machines[i].Dial = func(context.Context, func(string)) (kubeadm.Host, error) { return joinedHost{}, nil }
	}
	view := &kubeadm.View{Cluster: c.Cluster, Nodes: kubeadm.Survey(ctx, machines)}
	o := &operation{Cloud: c, prepared: r, existing: r.Nodes, work: kubeadm.Work{View: view}}
	u := &upgrade{operation: o, plan: o.newPlan()}
	err = u.planNode(ctx, view.Node(name))
	return u.plan, errors.Join(append(u.plan.refusals, err)...)
}
