package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// Change is what applying manifests would do to a group that exists.
type Change struct {
	Live *Group
	// Next is nil where the manifests no longer have the group.
	Next *Group
	// Reasons say why each of its machines would be replaced. There are none where they would stay.
	Reasons []string
	// Leaving are the hosts that it holds and the manifests give to another group, or to none.
	Leaving []*Host
}

// Changes compares manifests with the live objects of the same clusters. It returns the groups
// that would have machines replaced or taken away, control planes first, and stores nothing.
func Changes(ctx context.Context, client *kube.Client, live *Snapshot, manifests kube.Dump) ([]Change, error) {
	next, err := Read(ctx, manifests, "")
	if err != nil {
		return nil, err
	}
	var changes []Change
	for _, g := range live.Groups {
		if next.Cluster(g.Namespace, g.ClusterName) == nil {
			continue
		}
		c := Change{Live: g, Next: next.Group(g.Object)}
		if c.Next != nil {
			if c.Reasons, err = reasons(ctx, client, g, c.Next); err != nil {
				return nil, err
			}
		}
		for _, m := range g.Machines {
			if m.Host == nil || m.Deleting() {
				continue
			}
			// A group that someone added by hand keeps its hosts, unless the manifests want them.
			if h := next.Host(m.Host.ServerID); (c.Next != nil || h != nil) && (c.Next == nil || h == nil || !c.Next.Selects(h)) {
				c.Leaving = append(c.Leaving, m.Host)
			}
		}
		if len(c.Reasons)+len(c.Leaving) > 0 {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

func reasons(ctx context.Context, client *kube.Client, live, next *Group) ([]string, error) {
	var reasons []string
	differ := func(what, from, to string) {
		if from != to {
			reasons = append(reasons, fmt.Sprintf("%s %s to %s", what, from, to))
		}
	}
	differ("Kubernetes", live.Kubernetes, next.Kubernetes)
	if live.Template != nil && next.Template != nil && live.Template.Image != next.Template.Image {
		differ("OS image", live.Template.Image, next.Template.Image)
	} else {
		differ("machine template", live.Infrastructure.Name, next.Infrastructure.Name)
	}
	if len(reasons) > 0 {
		return reasons, nil
	}
	differ("first-boot template", live.Bootstrap, next.Bootstrap)
	if !live.IsControlPlane() {
		return reasons, nil
	}
	changed, err := client.ChangesAt(ctx, next.Object, "spec", "kubeadmConfigSpec")
	if changed {
		reasons = append(reasons, "a changed kubeadmConfigSpec")
	}
	return reasons, err
}

// RefuseReimage returns a refusal where applying the manifests would replace or remove a machine.
func RefuseReimage(ctx context.Context, client *kube.Client, namespace string, manifests kube.Dump) error {
	live, err := Read(ctx, client, namespace)
	if err != nil {
		return err
	}
	changes, err := Changes(ctx, client, live, manifests)
	if err != nil {
		return err
	}
	var errs []error
	for _, c := range changes {
		if len(c.Reasons) > 0 && slices.ContainsFunc(c.Live.Machines, func(m *Machine) bool { return !m.Deleting() }) {
			errs = append(errs, fmt.Errorf("%s: this would re-image its machines: %s", c.Live, strings.Join(c.Reasons, ", ")))
		}
		for _, h := range c.Leaving {
			errs = append(errs, fmt.Errorf("%s: this would take server %d out of it", c.Live, h.ServerID))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return fault.Refusef("%w", errors.Join(errs...)).
		Hintf(`nothing was applied; "controlctl upgrade" checks that the data is safe, shows the rollout and starts it`)
}
