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

// Additions returns what bootstrap may apply of the manifests, since it deletes no machine. Manifests that would
// delete one are refused, unless they also bring new servers, whose disks only bootstrap approves. Then it returns
// just those hosts and the approvals, and says what is pending.
func Additions(
	ctx context.Context, client *kube.Client, namespace string, manifests kube.Dump,
) (apply kube.Dump, pending []string, err error) {
	live, err := Read(ctx, client, namespace)
	if err != nil {
		return nil, nil, err
	}
	c, err := Compare(ctx, client, live, manifests)
	if err != nil {
		return nil, nil, err
	}
	losses := c.losses()
	if len(losses) == 0 {
		return c.Manifests(), nil, nil
	}
	var hosts kube.Dump
	for _, h := range c.Next.Hosts {
		if live.Host(h.ServerID).NewTo(h.Labels[OwnClusterLabel]) {
			hosts = append(hosts, h.Object)
		}
	}
	if len(hosts) == 0 {
		var errs []error
		for _, loss := range losses {
			errs = append(errs, errors.New(loss))
		}
		return nil, nil, fault.Refusef("%w", errors.Join(errs...)).
			Hintf(`nothing was applied; "controlctl upgrade" checks that the data is safe, ` +
				"shows the rollout and starts it")
	}
	secrets := slices.DeleteFunc(slices.Clone(manifests), func(o kube.Object) bool { return o.Kind() != kube.Secret })
	return append(secrets, hosts...),
		append(losses, `only the new servers are registered; "controlctl upgrade" applies the other edits`), nil
}

// NewTo reports whether a cluster has yet to approve the disks of h, which may be nil.
func (h *Host) NewTo(cluster string) bool {
	return h == nil || h.Consumer == "" && h.Labels[OwnClusterLabel] != cluster
}

// losses says, by name, what the manifests would take away.
func (c *Comparison) losses() []string {
	var losses []string
	for _, change := range c.Changes {
		g := change.Live
		add := func(format string, args ...any) {
			losses = append(losses, g.String()+": "+fmt.Sprintf(format, args...))
		}
		reasons := change.Reasons
		liveRegions := regionsOf(named(c.further[kube.HetznerCluster], kube.HetznerCluster, g.ClusterName))
		if !change.RolloutAfter.IsZero() && slices.Equal(liveRegions, c.regions(g)) {
			reasons = reasons[:len(reasons)-1] // the last is the move, which applying does not ask for
		}
		if len(reasons) == 0 && g.OnDelete && len(change.Replaced) > 0 {
			reasons = []string{"its strategy would change from OnDelete to RollingUpdate"}
		}
		if len(reasons) > 0 && len(g.Remaining()) > 0 {
			add("this would re-image its machines%s: %s", nodeList(change.Replaced), strings.Join(reasons, ", "))
		}
		if change.Removed() && g.Deleted.IsZero() {
			add("it is no longer in the file, and would be deleted with its machines%s", nodeList(g.Remaining()))
		}
		if change.Shrinks() && len(g.Remaining()) > 0 {
			add("its count would fall from %d to %d, which deletes machines%s",
				g.Replicas, change.Next.Replicas, nodeList(slices.Concat(change.Leaving, change.Surplus)))
		}
		for _, m := range change.Leaving {
			add("this would take server %d out of it", m.Host.ServerID)
		}
	}
	for _, name := range c.Dropped {
		losses = append(losses, fmt.Sprintf("the placement group %s would be deleted", name))
	}
	return losses
}

func nodeList(machines []*Machine) string {
	var names []string
	for _, m := range machines {
		names = append(names, m.NodeName())
	}
	if len(names) == 0 {
		return ""
	}
	return " (" + strings.Join(names, ", ") + ")"
}
