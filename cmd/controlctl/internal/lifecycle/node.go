package lifecycle

import (
	"context"
	"fmt"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const asked = "you asked for it"

// nodeChange is the work that a plan for one node describes.
type nodeChange func(context.Context, *kubeadm.Seen) error

// onNode plans one node's change, and makes it once that is agreed.
func (c *Cloud) onNode(ctx context.Context, verb, name string, options ChangeOptions,
	plan func(*operation, context.Context, *Plan, *kubeadm.Seen) (nodeChange, error),
) error {
	if err := CheckManaged(c.Cluster, "node "+verb); err != nil {
		return err
	}
	ctx, o, err := c.operate(ctx, options, "")
	defer o.close()
	if err != nil {
		return err
	}
	if len(o.existing) == 0 {
		return o.noAPI
	}
	found, err := c.findNode(o.existing, name)
	if err != nil {
		return err
	}
	n := o.work.Node(found.Name)
	// Restarting a dead master may be just what the API needs.
	if o.noAPI != nil && (verb != "reboot" || n.Silent == nil) {
		return fault.Wrap(o.noAPI).Hintf(`bring enough masters back, as with "controlctl node reboot", or use "controlctl restore"`)
	}
	p := o.newPlan()
	change, err := plan(o, ctx, p, n)
	if err != nil {
		return err
	}
	if run, err := o.agree(ctx, p); !run || err != nil {
		return err
	}
	return stopped(ctx, change(ctx, n))
}

// findNode accepts a name without the cluster's prefix too, and a dedicated server's number.
func (c *Cloud) findNode(nodes []machine.Node, name string) (machine.Node, error) {
	prefix := c.Cluster.Name + "-"
	var names []string
	for _, n := range nodes {
		if n.Name == name || n.Name == prefix+name || n.Server != 0 && fmt.Sprint(n.Server) == name {
			return n, nil
		}
		names = append(names, n.Name)
	}
	missing := fault.Inputf("cluster %s: has no node %q", c.Cluster.Name, name)
	if near := text.Nearest(prefix+strings.TrimPrefix(name, prefix), names); near != "" {
		missing = missing.Hintf("did you mean %q?", near)
	}
	return machine.Node{}, missing.Hintf("status lists its nodes, and bootstrap creates one that is missing")
}

// RemoveNode takes one node out of the cluster, and deletes it if it is a cloud server.
func (c *Cloud) RemoveNode(ctx context.Context, name string, options ChangeOptions) error {
	return c.onNode(ctx, "remove", name, options, (*operation).planRemoveNode)
}

func (o *operation) planRemoveNode(ctx context.Context, p *Plan, n *kubeadm.Seen) (nodeChange, error) {
	o.planRemove(ctx, p, n, asked)
	g, _ := o.Cluster.Group(n.Group)
	if others := o.members(n.Group) - 1; n.Server != 0 && !n.Surplus {
		p.warn("take server %d out of %s.servers, or the next bootstrap installs it again", n.Server, g.Field)
	} else if others < g.Count {
		p.warn("lower %s.count to %d, or the next bootstrap creates a server in its place", g.Field, others)
	}
	return o.remove, nil
}

func (o *operation) members(group string) (count int) {
	for _, n := range o.existing {
		if n.Group == group {
			count++
		}
	}
	return count
}

// ReplaceNode puts a new cloud server in a node's place, or installs a dedicated one again with its data kept.
func (c *Cloud) ReplaceNode(ctx context.Context, name string, options ChangeOptions) error {
	return c.onNode(ctx, "replace", name, options, (*operation).planReplaceNode)
}

func (o *operation) planReplaceNode(ctx context.Context, p *Plan, n *kubeadm.Seen) (nodeChange, error) {
	if _, listed := o.Cluster.Group(n.Group); !listed {
		return nil, fault.Refusef("node %s: its group %s is not in the file", n.Name, n.Group).
			Hintf(`"controlctl node remove" takes it out`)
	}
	// The new node comes from a run of bootstrap, which adds whatever else is missing too.
	p.Resources = changed(o.prepared.Plan)
	err := o.planReplace(ctx, p, n, asked)
	if n.Server != 0 {
		return o.reimage, err
	}
	return o.replace, err
}

// RebootNode drains a node, restarts it and waits until it is back.
func (c *Cloud) RebootNode(ctx context.Context, name string, options ChangeOptions) error {
	return c.onNode(ctx, "reboot", name, options, (*operation).planRebootNode)
}

func (o *operation) planRebootNode(_ context.Context, p *Plan, n *kubeadm.Seen) (nodeChange, error) {
	reason := asked
	if n.Silent != nil {
		reason = "SSH login fails, so the server is power-cycled"
	}
	p.disturb(n, machine.Restart, reason)
	if o.noAPI != nil {
		if !n.Unreachable() {
			return nil, fault.Refusef("node %s is not reset, since it may be running: %w", n.Name, n.Silent)
		}
		p.warn("the API does not answer, so nothing is drained or checked")
		return func(ctx context.Context, n *kubeadm.Seen) error {
			return o.on(n, "started", func() error { return o.restart(ctx, n) })
		}, nil
	}
	o.checkOutage(p, n)
	o.checkDrain(p, n)
	if len(n.Volumes) > 0 {
		p.warn("these volumes are on node %s alone, and are unavailable during the reboot: %s", n.Name, strings.Join(n.Volumes, ", "))
	}
	return func(ctx context.Context, n *kubeadm.Seen) error {
		return o.withNoOut(ctx, func() error { return o.on(n, "Ready", func() error { return o.reboot(ctx, n) }) })
	}, nil
}

func changed(plan machine.Plan) []machine.Resource {
	resources := []machine.Resource{}
	for _, r := range plan.Resources() {
		if r.Action != machine.Keep {
			resources = append(resources, r)
		}
	}
	return resources
}
