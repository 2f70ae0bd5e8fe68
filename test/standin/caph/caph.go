// Package caph stands in for Cluster API's Hetzner provider, whose Go module cannot be built here, and for the
// machines that it makes. Cluster API's own controllers drive it.
//
// Call [Admit] once for a lab, then [Start] for each cluster. The workload cluster is a real API server; its
// kubelets and its etcd membership are played here. Everything listens on loopback.
package caph

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/storagectl/storagectl/test/kubelab"
)

// Options describe one cluster. The functions may be nil, and run on the provider's goroutine.
type Options struct {
	// Namespace holds the cluster and no other.
	Namespace string
	// Preinstalled says that nodes need no pod network or cloud controller to be installed.
	Preinstalled bool
	// ServerAddress gives a Robot server's IPv4 address.
	ServerAddress func(server int64) string
	// Install is a machine's install and first boot. An error fails the test.
	Install func(Machine) error
	// Release is called when a machine is about to go.
	Release func(Machine)
}

// Machine is a cloud server, or a Robot server's time as one node.
type Machine struct {
	// Name is that of the Machine, and Group that of its KubeadmControlPlane or MachineDeployment.
	Name, Group string
	Master      bool
	Version     string
	Node        string
	Address     string
	// UserData is the bootstrap data.
	UserData []byte
	// Running is set once it is installed.
	Running bool

	// Of a cloud server.
	Type, Location, PlacementGroup string

	// Of a Robot server.
	Server int64
	Host   string
	Hints  []string
	// Sizes are those of installimage's partitions.
	Sizes []string

	infrastructure, providerID string
}

// Provider is CAPH at work on one cluster.
type Provider struct {
	// Workload is the workload cluster's API server, which the cluster's endpoint leads to.
	Workload *kubelab.Lab

	Options
	tb       testing.TB
	api      *store
	workload *workload
	// cluster is the HetznerCluster, once it is ready.
	cluster *object

	mu              sync.Mutex
	machines, gone  []Machine
	placementGroups []string
	hold            func(Machine) bool
	hardware        map[int64]Hardware
	lastError       error
}

// Address returns a loopback address that nothing else is likely to use, for a cluster's endpoint.
func Address() string {
	return fmt.Sprintf("127.%d.%d.%d", 100+rand.IntN(150), rand.IntN(256), 1+rand.IntN(254))
}

// Start looks after the cluster in a namespace of the management cluster until tb ends.
// Its endpoint must be an [Address], or be left to the load balancer.
func Start(tb testing.TB, management *kubelab.Lab, options Options) *Provider {
	tb.Helper()
	p := &Provider{Workload: kubelab.Start(tb), Options: options, tb: tb, hardware: map[int64]Hardware{}}
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	p.api = watch(ctx, dynamic.NewForConfigOrDie(management.Config), options.Namespace)
	p.workload = newWorkload(p.Workload, options.Preinstalled)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ctx.Err() == nil {
			// As in any controller, the next round tries again what failed.
			err := errors.Join(p.reconcileCluster(ctx), p.reconcileHosts(ctx), p.reconcileMachines(ctx),
				p.workload.reconcile(ctx, p.Machines()))
			if err != nil && ctx.Err() == nil {
				p.lastError = err
			}
			time.Sleep(200 * time.Millisecond)
		}
	}()
	tb.Cleanup(func() {
		cancel()
		<-ended
		if tb.Failed() {
			tb.Logf("CAPH's last error: %v\n%s", p.lastError, p.api.describe())
		}
	})
	return p
}

// Machines returns those that exist, oldest first.
func (p *Provider) Machines() []Machine {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.machines)
}

// Gone returns the machines that Cluster API has deleted since the last call, in that order.
func (p *Provider) Gone() []Machine {
	p.mu.Lock()
	defer p.mu.Unlock()
	gone := p.gone
	p.gone = nil
	return gone
}

// PlacementGroups returns those that exist in the cloud, by the names in the HetznerCluster.
func (p *Provider) PlacementGroups() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.placementGroups)
}

// Hold keeps the installs for which held is true from ending, until it is called with nil.
func (p *Provider) Hold(held func(Machine) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hold = held
}

// Settle waits until each group has its replicas and no others, all of them up to date and Ready.
func (p *Provider) Settle() {
	p.tb.Helper()
	kubelab.Eventually(p.tb, "the cluster to settle", p.Settled)
}

// Settled reports whether Cluster API has seen the groups as they are now, and has nothing left to do.
func (p *Provider) Settled() bool {
	if !p.api.settled(p.api.list) {
		return false
	}
	return p.api.settled(func(r resource) []*object { return p.api.listNow(p.tb.Context(), r) })
}
