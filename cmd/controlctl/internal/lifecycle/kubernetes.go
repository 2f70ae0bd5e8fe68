package lifecycle

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// probeTimeout is how long a load balancer may take to notice the masters.
const probeTimeout = 20 * time.Second

func (c *Cloud) managed() bool { return c.Cluster.Kubernetes.ManagedBy == config.ByControlctl }

// addonSet asks no API.
func (c *Cloud) addonSet(layout *placement.Layout) (*addons.Set, error) {
	in := addons.Input{Cluster: c.Cluster, Layout: layout, Credentials: c.Provider.Credentials()}
	if c.Site != nil {
		in.Plans = c.Site.Plans()
	}
	return addons.Plan(in)
}

// planned returns the outcome of a dry run.
func (c *Cloud) planned(p *machine.Proposal) (Outcome, error) {
	outcome := Outcome{Resources: p.Plan.Resources(), Pending: pendingLines(p.Pending, false)}
	if !c.managed() {
		return outcome, nil
	}
	set, err := c.addonSet(p.Layout)
	if err != nil {
		return Outcome{}, err
	}
	c.warn(set.Warnings)
	outcome.Addons = set.List()
	return outcome, nil
}

func (c *Cloud) warn(warnings []string) {
	for i, warning := range warnings {
		if !slices.Contains(warnings[:i], warning) {
			c.Console.Warnf("%s", warning)
		}
	}
}

// fetchAddons comes before any server is made, so that a wrong repository or version costs nothing.
func (c *Cloud) fetchAddons(ctx context.Context, layout *placement.Layout) (*addons.Set, error) {
	set, err := c.addonSet(layout)
	if err != nil {
		return nil, err
	}
	c.warn(set.Warnings)
	if err := set.Fetch(ctx); err != nil {
		return nil, fault.Wrap(err).Hintf("nothing was changed")
	}
	return set, nil
}

// mayHoldData is true once a master has been left standing by an earlier run.
func mayHoldData(layout *placement.Layout) bool {
	return slices.ContainsFunc(layout.Nodes, func(n placement.Node) bool { return n.Exists && n.Role == placement.Master })
}

// runKubernetes takes the machines to a running cluster, and adds what it did to outcome.
func (c *Cloud) runKubernetes(ctx context.Context, id string, layout *placement.Layout, set *addons.Set,
	options CreateOptions, outcome *Outcome,
) error {
	endpoint, err := c.Provider.Endpoint(ctx, id)
	if err != nil {
		return err
	}
	logins, err := c.access(ctx, id, outcome.Nodes)
	if err != nil {
		return err
	}
	defer logins.close()
	progress := c.Console.Progress()
	defer progress.Close()
	var addonsDiffer atomic.Bool
	type installer = func(context.Context, *rest.Config, machine.Progress) ([]string, error)
	install := func(part installer) func(context.Context, *kubeadm.ControlPlane) error {
		return func(ctx context.Context, cp *kubeadm.ControlPlane) error {
			pending, err := part(ctx, cp.Config, progress)
			outcome.Pending = append(outcome.Pending, pending...)
			addonsDiffer.CompareAndSwap(false, len(pending) > 0)
			return err
		}
	}
	run := kubeadm.Bootstrap{
		Cluster: c.Cluster, Machines: logins.machines(layout), Endpoint: endpoint, Identity: logins.identity, Progress: progress,
		SSHTimeout: options.SSHTimeout, ReadyTimeout: options.ReadyTimeout,
		Started: install(set.InstallBase), Joined: install(set.InstallRest), Restore: options.restore,
	}
	result, err := c.runWithSite(ctx, &run)
	c.warn(result.Warnings)
	outcome.Addons, outcome.Pending = set.List(), append(outcome.Pending, result.Pending...)
	outcome.Kubernetes = &Running{
		Nodes: result.Nodes, Joined: result.Joined, Kubeconfig: c.State.Path(state.KubeconfigFile),
	}
	if result.Kubeconfig == nil {
		return err
	}
	if err := errors.Join(err, c.saveKubeconfig(result.Kubeconfig)); err != nil {
		return fault.Wrap(err).Hintf("the kubeconfig is in %s", outcome.Kubernetes.Kubeconfig)
	}
	if err := c.addMaintenance(ctx, id, outcome.Nodes, result); err != nil {
		return err
	}
	synced := edits.Synced(c.Cluster)
	if addonsDiffer.Load() {
		synced = synced.Without("addons", "kubernetes.podNetwork")
	}
	c.refreshDedicated(ctx, id, layout, outcome)
	c.recordSynced(ctx, id, outcome.Nodes, synced)
	if err := kubeadm.Probe(ctx, result.Kubeconfig, probeTimeout); err != nil {
		c.Console.Warnf("the cluster runs, but its kubeconfig does not work from this machine; "+
			"check firewall.api and the endpoint's DNS: %v", err)
	}
	return nil
}

func (c *Cloud) saveKubeconfig(kubeconfig []byte) error {
	if old, _, _ := c.State.Read(state.KubeconfigFile); bytes.Equal(old, kubeconfig) {
		return nil
	}
	return c.State.Write(state.KubeconfigFile, kubeconfig)
}

// Running is the cluster as bootstrap left it.
type Running struct {
	Nodes []kubeadm.NodeStatus `json:"nodes"`
	// Joined names the nodes that this run brought in.
	Joined []string `json:"joined,omitempty"`
	// Kubeconfig is the path of the file.
	Kubeconfig string `json:"kubeconfig"`
}
