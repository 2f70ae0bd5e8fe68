package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/ceph"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// siteHost is a [DiskHost] of a cluster that controlctl manages.
type siteHost struct {
	cloud *Cloud
	node  machine.Node
}

// DiskHost returns one of the cluster's dedicated servers.
func (c *Cloud) DiskHost(ctx context.Context, server int64) (DiskHost, error) {
	_, nodes, err := c.machines(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(nodes, func(n machine.Node) bool { return n.Server == server })
	if i < 0 {
		return nil, fault.Refusef("server %d is not in the cluster yet", server).Hintf("bootstrap installs it")
	}
	return siteHost{c, nodes[i]}, nil
}

func (h siteHost) Node() string { return h.node.Name }

func (h siteHost) RunAgent(ctx context.Context, args ...string) (remote.Output, error) {
	return h.cloud.Site.RunAgent(ctx, h.node, args...)
}

func (h siteHost) Approved(context.Context) (ids []string, _ error) {
	for _, d := range h.cloud.Site.Plans()[h.node.Server].Disks {
		ids = append(ids, d.ID)
	}
	return ids, nil
}

func (h siteHost) Approve(ctx context.Context) error { return h.cloud.Site.Approve(ctx, h.node) }

// InCluster holds the Lease meanwhile. It reads the machines again, since hours may have passed.
func (h siteHost) InCluster(ctx context.Context, work func(context.Context, *rest.Config, ceph.Kubectl) error) error {
	id, nodes, err := h.cloud.machines(ctx)
	if err != nil {
		return err
	}
	live, err := h.cloud.open(ctx, id, nodes)
	if err != nil {
		return err
	}
	defer live.close()
	held, release, err := h.cloud.hold(ctx, live.ControlPlane)
	if err != nil {
		return err
	}
	defer release()
	return work(held, live.Config, live.Kubectl)
}

// fleetDisks asks each dedicated server that runs about its disks, and returns them worst first.
func (c *Cloud) fleetDisks(ctx context.Context, nodes []machine.Node) (rows []diskplan.DiskStatus) {
	const most = 32
	var mu sync.Mutex
	machine.EachOf(most, nodes, func(n machine.Node) error {
		if n.State != machine.Running || !diskplan.GroupOf(c.Cluster, n.Server).BareMetal() {
			return nil
		}
		r, err := takeReport(ctx, c.Cluster, n.Server, siteHost{c, n}.RunAgent)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			rows = append(rows, diskplan.Unreported(n.Server, err))
		} else {
			rows = append(rows, diskplan.DiskStatuses(c.Cluster, n.Server, r)...)
		}
		return nil
	})
	diskplan.WorstFirst(rows)
	return rows
}

func diskFaults(rows []diskplan.DiskStatus) (faults []string) {
	for _, d := range rows {
		if d.Problem != "" {
			faults = append(faults, fmt.Sprintf("server %d: %s", d.Server, d.Problem))
		}
	}
	return faults
}
