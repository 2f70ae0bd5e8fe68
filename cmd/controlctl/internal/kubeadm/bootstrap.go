package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// Bootstrap is one run that takes machines to a cluster whose nodes are Ready. It only adds.
type Bootstrap struct {
	Cluster  *config.Cluster
	Machines []Machine
	Endpoint machine.Endpoint
	Identity remote.Identity
	Progress machine.Progress
	// SSHTimeout is how long a machine may take to let us in, and ReadyTimeout how long the nodes to turn Ready.
	SSHTimeout, ReadyTimeout time.Duration
	// Started runs once the API answers, beside the joins. Joined runs after both.
	Started, Joined func(context.Context, *ControlPlane) error
	// Restore, unless it is nil, is what the first master starts from in place of an empty etcd.
	Restore *Snapshot
	// BeforeInit, unless it is nil, runs for the first master just before its kubeadm init.
	BeforeInit func(ctx context.Context, master placement.Node, status func(string)) error

	nodes []*node
	// shared can be read once decided is closed, and cp once up is. Neither closes if there is to be no cluster.
	shared      cloudinit.Cluster
	cp          *ControlPlane
	decided, up chan struct{}
	// masterTurn is held through a master's join, since etcd takes one learner at a time.
	masterTurn sync.Mutex
}

// Result is how far a run got. It is filled in even after a failure.
type Result struct {
	// Kubeconfig is nil where no API answered.
	Kubeconfig []byte
	Nodes      []NodeStatus
	// Joined names the nodes that this run brought into the cluster.
	Joined []string
	// Pending says what the file asks of running nodes, which bootstrap leaves as they are.
	Pending  []string
	Warnings []string
}

// Run takes each machine as far as it can go. The failure of one does not stop the others.
func (b *Bootstrap) Run(parent context.Context) (Result, error) {
	b.decided, b.up = make(chan struct{}), make(chan struct{})
	for _, m := range b.Machines {
		b.nodes = append(b.nodes, &node{Machine: m, run: b, prepared: make(chan struct{})})
	}
	ctx, stop := context.WithCancel(parent)
	defer stop()
	var joining sync.WaitGroup
	for _, n := range b.nodes {
		joining.Go(func() { n.end(n.bringUp(ctx)) })
	}
	defer func() {
		for _, n := range b.nodes {
			n.hangUp()
		}
	}()

	var result Result
	err := b.start(ctx, &result)
	if err != nil {
		stop()
	} else {
		close(b.up)
		err = b.Started(ctx, b.cp)
	}
	joining.Wait()
	if b.cp != nil && ctx.Err() == nil {
		err = b.finish(ctx, &result, err)
	}
	if parent.Err() != nil {
		return result, fault.Failf("interrupted").Hintf("a step that has begun on a node runs to its end; run bootstrap again to go on")
	}
	if err = errors.Join(b.failures(), err); err != nil {
		return result, fault.Wrap(err).Hintf("the servers are kept; run bootstrap again to go on from here")
	}
	return result, nil
}

// start finds the cluster, or else makes it.
func (b *Bootstrap) start(ctx context.Context, result *Result) error {
	exists, err := b.findCluster(ctx)
	if err != nil {
		return err
	}
	b.shared = shared(b.Cluster, b.Endpoint, b.Machines)
	if !exists {
		close(b.decided)
		if err := b.initialise(ctx); err != nil {
			return err
		}
		return b.adoptRestoredNodes(ctx)
	}
	if b.cp, err = b.awaitAPI(ctx); err != nil {
		return err
	}
	drift, err := b.cp.Compare(b.Cluster, b.Endpoint, b.Machines)
	if err = errors.Join(err, b.checkPodNetwork()); err != nil {
		return err
	}
	result.Pending, result.Warnings = drift.Pending, drift.Warnings
	// A kubelet must not be newer than the API server.
	b.shared.KubernetesVersion = b.cp.live.Version
	// A master joins with these whatever its files say, and upgrade takes those files for what it has.
	b.shared.APIServerArgs = b.cp.live.APIServer.ExtraArgs
	close(b.decided)
	return b.adoptRestoredNodes(ctx)
}

// shared returns what kubeadm is told on every node.
func shared(c *config.Cluster, endpoint machine.Endpoint, machines []Machine) cloudinit.Cluster {
	all := machine.Shared(c, endpoint.Internal)
	all.CertSANs, all.APITimeout = certSANs(c, endpoint, machines), 3*time.Minute
	return all
}

// certSANs are the file's, and the addresses that a kubeconfig may name.
func certSANs(c *config.Cluster, endpoint machine.Endpoint, machines []Machine) []string {
	names := slices.Clone(c.Kubernetes.CertSANs)
	if host, _, err := net.SplitHostPort(endpoint.Public); err == nil {
		names = append(names, host)
	}
	if ip := c.Kubernetes.FailoverIP; ip.IsValid() {
		names = append(names, ip.String())
	}
	for _, m := range machines {
		if m.master() && m.PublicIP != "" {
			names = append(names, m.PublicIP)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// finish follows the joins. It waits for nothing where the add-ons have failed.
func (b *Bootstrap) finish(ctx context.Context, result *Result, addonsErr error) (err error) {
	for _, n := range b.nodes {
		if n.joinedNow {
			result.Joined = append(result.Joined, n.Name)
		}
		result.Warnings = append(result.Warnings, n.warnings...)
	}
	result.Pending = append(result.Pending, b.nodeDrift()...)
	if result.Kubeconfig, err = b.cp.Kubeconfig(b.Cluster.Name, b.Endpoint, b.Machines); err != nil || addonsErr != nil {
		return errors.Join(addonsErr, err)
	}
	if err := b.Joined(ctx, b.cp); err != nil {
		return err
	}
	if err := b.awaitReady(ctx, result); err != nil {
		return err
	}
	return b.endRestore(ctx)
}

// failures shows the logs of the first few nodes only, since a hundred workers tend to fail alike.
func (b *Bootstrap) failures() error {
	const withLogs = 3
	var errs []error
	var more []string
	for _, n := range b.nodes {
		switch err := n.failure(); {
		case err == nil || errors.Is(err, context.Canceled):
		case len(errs) < withLogs:
			errs = append(errs, fmt.Errorf("node %s: %w", n.Name, err))
		default:
			more = append(more, n.Name)
		}
	}
	if len(more) > 0 {
		errs = append(errs, fmt.Errorf("these nodes failed too: %s", strings.Join(more, ", ")))
	}
	return errors.Join(errs...)
}
