package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
)

// Bootstrap takes a cluster whose manifests are applied to Ready nodes. It serves one run, keeps no progress of
// its own, and only adds.
type Bootstrap struct {
	Cluster    *config.Cluster
	Management *kube.Client
	// Manifests say which groups are waited for.
	Manifests []kube.Object
	// Addons have been fetched.
	Addons   *addons.Set
	State    *state.Dir
	Progress machine.Progress
	Timeouts

	// shown is the last status of each line of progress.
	shown map[string]string
}

// Timeouts are how long the API may take to answer, and how long each further node may take to turn Ready.
type Timeouts struct{ APITimeout, ReadyTimeout time.Duration }

// Running is the cluster as bootstrap left it.
type Running struct {
	Nodes []kubeadm.NodeStatus `json:"nodes"`
	// Kubeconfig is the path of the file.
	Kubeconfig string `json:"kubeconfig"`

	// Pending says how the add-ons that were there already differ from the file.
	Pending  []string `json:"-"`
	Warnings []string `json:"-"`
}

// Run returns nil where the API never answered, and else what it came to, even beside an error.
func (b *Bootstrap) Run(ctx context.Context) (*Running, error) {
	b.shown = map[string]string{}
	w, err := b.awaitAPI(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.State.Write(state.KubeconfigFile, w.Kubeconfig); err != nil {
		return nil, err
	}
	r := &Running{Nodes: []kubeadm.NodeStatus{}, Kubeconfig: b.State.Path(state.KubeconfigFile)}
	if err := b.Addons.Yield(ctx, w.Config); err != nil {
		return r, err
	}
	// No Machine gets its Node, and so no further one is made, before the cloud controller runs.
	if r.Pending, err = b.Addons.InstallBase(ctx, w.Config, b.Progress); err != nil {
		return r, err
	}
	installRest := func() error {
		pending, err := b.Addons.InstallRest(ctx, w.Config, b.Progress)
		r.Pending = append(r.Pending, pending...)
		return err
	}
	lacking := b.Addons.Lacks()
	if len(lacking) == 0 {
		if err := b.awaitNodes(ctx, w, r); err != nil {
			return r, err
		}
		return r, installRest()
	}
	// What the nodes wait for may be among the user's add-ons, or in the cluster already.
	if err := installRest(); err != nil {
		return r, err
	}
	nodes, err := w.nodes(ctx)
	if err != nil {
		return r, err
	}
	hasOwn := slices.ContainsFunc(b.Cluster.Addons, func(a config.Addon) bool { return !a.BuiltIn() && !a.Disabled() })
	if hasOwn || slices.ContainsFunc(nodes, func(n kubeadm.NodeStatus) bool { return n.Ready }) {
		return r, b.awaitNodes(ctx, w, r)
	}
	r.Nodes = append(r.Nodes, nodes...)
	r.Warnings = append(r.Warnings, fmt.Sprintf("the nodes turn Ready once you have installed %s; "+
		"until then Cluster API replaces each machine at its startup timeout", strings.Join(lacking, " and ")))
	return r, nil
}
