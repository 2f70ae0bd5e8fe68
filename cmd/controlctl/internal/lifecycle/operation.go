package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/ceph"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// ChangeOptions are the flags of the commands that disturb nodes.
type ChangeOptions struct {
	CreateOptions
	DryRun bool
	// DeleteUnmanaged lets a drain delete pods that no controller starts again.
	DeleteUnmanaged bool
	// DrainTimeout is how long one node's drain may take, and CephTimeout how long Ceph may take to recover.
	DrainTimeout, CephTimeout time.Duration
	// Show prints the plan, before the question.
	Show func(*Plan) error
}

// operation is one command's hold on a running cluster.
type operation struct {
	*Cloud
	ChangeOptions
	prepared prepared
	logins   *access
	// existing are the provider's machines, as last listed.
	existing []machine.Node
	work     kubeadm.Work
	ceph     *ceph.Cluster
	display  machine.Display
	// noAPI is why work has no control plane.
	noAPI   error
	closers []func()
}

// CheckManaged rejects a command for a cluster whose Kubernetes is not controlctl's.
func CheckManaged(c *config.Cluster, verb string) error {
	if c.Kubernetes.ManagedBy == config.ByControlctl {
		return nil
	}
	return fault.Inputf("%s is for a cluster with kubernetes.managedBy: controlctl, and %s is managed by %s",
		verb, c.Name, c.Kubernetes.ManagedBy).Hintf("set that key and run bootstrap, which takes the cluster over in place")
}

// operate locks the state folder and the cluster, unless this is a dry run, and looks at every node.
// The operation must be closed, also after an error.
func (c *Cloud) operate(ctx context.Context, options ChangeOptions, backupID string) (_ context.Context, o *operation, err error) {
	o = &operation{Cloud: c, ChangeOptions: options}
	o.leased, o.Keep = true, true
	if !options.DryRun {
		unlock, err := c.State.Lock()
		if err != nil {
			return ctx, o, err
		}
		o.closers = append(o.closers, unlock)
	}
	if o.prepared, err = c.prepare(ctx, backupID); err != nil {
		return ctx, o, err
	}
	o.work = kubeadm.Work{View: &kubeadm.View{Cluster: c.Cluster}, ReadyTimeout: options.ReadyTimeout}
	o.existing = o.prepared.Nodes
	if len(o.existing) == 0 {
		o.noAPI = Status{Name: c.Cluster.Name}.Err()
		return ctx, o, nil
	}
	if o.logins, err = c.access(ctx, o.id(), o.existing); err != nil {
		return ctx, o, err
	}
	o.closers, o.work.Identity = append(o.closers, o.logins.close), o.logins.identity
	machines := o.logins.machines(o.prepared.Layout)
	// A step of a killed run may still be restarting an API server, and the survey waits for it.
	cp, early := kubeadm.Open(ctx, machines)
	if early == nil {
		if ctx, err = o.attach(ctx, cp); err != nil {
			return ctx, o, err
		}
	}
	o.work.Nodes = kubeadm.Survey(ctx, machines)
	cp, o.noAPI = kubeadm.Open(ctx, machines)
	if o.noAPI != nil {
		return ctx, o, nil //nolint:nilerr // a restore needs no API
	}
	if early == nil {
		o.work.ControlPlane.MoveTo(cp)
	} else if ctx, err = o.attach(ctx, cp); err != nil {
		return ctx, o, err
	}
	return ctx, o, o.look(ctx)
}

func (o *operation) attach(ctx context.Context, cp *kubeadm.ControlPlane) (context.Context, error) {
	o.closers, o.work.ControlPlane = append(o.closers, cp.Close), cp
	o.work.Drainer = kubeadm.Drainer{API: cp.API, Timeout: o.DrainTimeout, Unmanaged: o.DeleteUnmanaged}
	if o.DryRun {
		return ctx, nil
	}
	held, release, err := o.hold(ctx, cp)
	if err != nil {
		return ctx, err
	}
	o.closers = append(o.closers, release)
	return held, nil
}

func (o *operation) look(ctx context.Context) (err error) {
	cp := o.work.ControlPlane
	if o.work.Endpoint, err = o.Provider.Endpoint(ctx, o.id()); err != nil {
		return err
	}
	if err := cp.Complete(ctx, o.work.View); err != nil {
		return err
	}
	o.ceph, err = ceph.Find(ctx, cp.API, cp.Kubectl)
	return err
}

func (o *operation) id() string { return o.prepared.identity.ID }

func (o *operation) close() {
	o.pause()
	for _, closer := range slices.Backward(o.closers) {
		closer()
	}
}

// progress starts the live lines, and pause ends them for whatever has its own or asks a question.
func (o *operation) progress() machine.Progress {
	if o.display == nil {
		o.display = o.Console.Progress()
		o.work.Progress = o.display
	}
	return o.display
}

func (o *operation) pause() {
	if o.display != nil {
		o.display.Close()
		o.display = nil
	}
}

// node returns the provider's view of a machine.
func (o *operation) node(name string) machine.Node {
	for _, n := range o.existing {
		if n.Name == name {
			return n
		}
	}
	return machine.Node{}
}

// reconnect reaches the cluster through another master than the one named, where there is another.
func (o *operation) reconnect(ctx context.Context, avoid string) error {
	nodes := slices.DeleteFunc(slices.Clone(o.existing), func(n machine.Node) bool { return n.Name == avoid })
	if !slices.ContainsFunc(nodes, func(n machine.Node) bool { return roleOf(n) == placement.Master }) {
		nodes = o.existing
	}
	o.logins.reroute(nodes)
	cp, err := kubeadm.Open(ctx, o.logins.machines(&placement.Layout{}))
	if err == nil {
		o.work.ControlPlane.MoveTo(cp)
	}
	return err
}

// reroute makes later logins go through one of these nodes.
func (a *access) reroute(nodes []machine.Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.gateway != nil {
		a.gateway.Close()
	}
	a.gateway, a.nodes = nil, nodes
}

// moveOff takes our own connection and the failover IP off a master that is about to be disturbed.
func (o *operation) moveOff(ctx context.Context, n *kubeadm.Seen) error {
	if n.Role != placement.Master {
		return nil
	}
	if err := o.reconnect(ctx, n.Name); err != nil {
		return err
	}
	ip, other := o.Cluster.Kubernetes.FailoverIP, o.node(o.work.ControlPlane.Master())
	if !ip.IsValid() || other.Name == n.Name {
		return nil
	}
	api := o.Site.Fleet.Robot
	if target, err := api.FailoverTarget(ctx, ip.String()); err != nil || target != n.PublicIP {
		return err
	}
	o.progress().Update(n.Name, "moving the failover IP to "+other.Name)
	servers, err := api.Servers(ctx, other.Server)
	if err == nil {
		_, err = api.RouteFailover(ctx, ip.String(), servers[other.Server])
	}
	return err
}

// grow runs bootstrap, with these machines not counting towards their groups.
func (o *operation) grow(ctx context.Context, leaving ...string) error {
	o.pause()
	o.leaving = leaving
	outcome, err := o.create(ctx, o.CreateOptions)
	if err == nil {
		o.existing = outcome.Nodes
	}
	return err
}

// discard removes one machine, and what belongs to it alone.
func (o *operation) discard(ctx context.Context, name string, dryRun bool) error {
	plan, err := o.Provider.Removal(ctx, o.id())
	if err != nil {
		return err
	}
	var refusals []error
	for i := range plan {
		plan[i] = slices.DeleteFunc(plan[i], func(step machine.Step) bool { return step.Node != name })
		for _, step := range plan[i] {
			refusals = append(refusals, step.Refusal)
		}
	}
	if err := errors.Join(refusals...); err != nil || dryRun {
		return err
	}
	if err := machine.Remove(ctx, plan, o.progress()); err != nil {
		return err
	}
	o.existing = slices.DeleteFunc(slices.Clone(o.existing), func(n machine.Node) bool { return n.Name == name })
	return o.forgetNode(name)
}
