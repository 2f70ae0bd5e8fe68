// Package rollout looks after a cluster that controlctl has handed to Cluster API: it upgrades it,
// takes note of swapped disks, and says how its hosts are.
//
// Start with [Open], then [Cluster.Plan], [Cluster.Rescan] or [Cluster.Status]. It keeps no progress
// of its own: each run works out what is left from the cluster file and the live objects.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

// Cluster is a cluster file and the objects that were made from it.
type Cluster struct {
	file   *config.Cluster
	client *kube.Client
	fleet  *dedicated.Fleet
	// live is the whole namespace, and own the file's cluster in it.
	live *objects.Snapshot
	own  *objects.Cluster
}

// Open reads the cluster's objects from the management cluster.
func Open(ctx context.Context, file *config.Cluster, client *kube.Client, servers *dedicated.Fleet) (*Cluster, error) {
	c := &Cluster{file: file, client: client, fleet: servers}
	return c, c.refresh(ctx)
}

// Management returns the client of the management cluster.
func (c *Cluster) Management() *kube.Client { return c.client }

// refresh keeps what it had where it fails.
func (c *Cluster) refresh(ctx context.Context) error {
	namespace := c.file.ClusterAPI.Namespace
	live, err := objects.Read(ctx, c.client, namespace)
	if err != nil {
		return err
	}
	own := live.Cluster(namespace, c.file.Name)
	if own == nil {
		return fault.Refusef("%s has no Cluster %s in the namespace %s", c.client.Server, c.file.Name, namespace).
			Hintf(`check --context and clusterAPI.namespace; "controlctl bootstrap --apply" creates the cluster`)
	}
	c.live, c.own = live, own
	return nil
}

// scan is the outcome of asking one server for a report.
type scan struct {
	report.Report
	err error
}

// scanAll takes a report of each host as it runs now, and resets nothing.
func (c *Cluster) scanAll(ctx context.Context, hosts []*objects.Host, progress machine.Progress) (map[int64]scan, error) {
	if err := c.expectNewKeys(hosts); err != nil {
		return nil, err
	}
	scans := map[int64]scan{}
	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(32)
	for _, h := range hosts {
		running.Go(func() error {
			name := fmt.Sprint("server ", h.ServerID)
			progress.Update(name, "reading the disks")
			r, err := c.scanOne(ctx, h)
			if err != nil {
				progress.Fail(name, "no report")
			} else {
				progress.Done(name, "reported")
			}
			mu.Lock()
			defer mu.Unlock()
			scans[h.ServerID] = scan{r, err}
			return ctx.Err()
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	return scans, c.rememberInstalls(hosts, scans)
}

func (c *Cluster) connect(ctx context.Context, h *objects.Host) (*dedicated.Host, error) {
	server := robot.Server{Number: h.ServerID, IP: h.IPv4}
	if server.IP == "" && c.fleet.Addresses[h.ServerID] == "" {
		if c.fleet.Robot == nil {
			return nil, fault.Failf("CAPH has not recorded its address").Hintf("set the Robot credentials, or pass --ssh-address")
		}
		known, err := c.fleet.Robot.Servers(ctx, h.ServerID)
		if err != nil {
			return nil, err
		}
		server = known[h.ServerID]
	}
	return c.fleet.Connect(ctx, server)
}

func (c *Cluster) scanOne(ctx context.Context, h *objects.Host) (report.Report, error) {
	host, err := c.connect(ctx, h)
	if err != nil {
		return report.Report{}, err
	}
	defer host.Close()
	return c.fleet.Report(ctx, host, diskplan.Policy(c.file, h.ServerID))
}

// installsFile holds, by server, the Machine whose installation we last logged in to.
const installsFile = "installs.json"

// expectNewKeys trusts a host key on first use once for each installation, since each makes a new one.
func (c *Cluster) expectNewKeys(hosts []*objects.Host) error {
	seen, _, err := state.Load[map[int64]string](c.fleet.State, installsFile)
	for _, h := range hosts {
		if hasItsOS(h) && h.Consumer != seen[h.ServerID] {
			c.fleet.AcceptHostKey = append(slices.Clip(c.fleet.AcceptHostKey), h.ServerID)
		}
	}
	return err
}

func (c *Cluster) rememberInstalls(hosts []*objects.Host, scans map[int64]scan) error {
	seen, found, err := state.Load[map[int64]string](c.fleet.State, installsFile)
	if err != nil {
		return err
	}
	if !found {
		seen = map[int64]string{}
	}
	for _, h := range hosts {
		if h.State == objects.Provisioned && scans[h.ServerID].err == nil {
			seen[h.ServerID] = h.Consumer
		}
	}
	return state.Save(c.fleet.State, installsFile, seen)
}

// installed returns the file's hosts that run a node. The others are in CAPH's hands.
func (c *Cluster) installed() []*objects.Host {
	var hosts []*objects.Host
	for _, server := range c.file.Servers() {
		if h := c.live.Host(server); h != nil && h.State == objects.Provisioned {
			hosts = append(hosts, h)
		}
	}
	return hosts
}
