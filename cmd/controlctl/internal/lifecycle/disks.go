package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/ceph"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// DiskHost is a dedicated server in service, whoever runs its Kubernetes.
type DiskHost interface {
	// Node is its name in Kubernetes.
	Node() string
	// RunAgent logs in anew each time, since a swap may restart the server.
	RunAgent(ctx context.Context, args ...string) (remote.Output, error)
	// Approved returns the IDs of the disks in its approval.
	Approved(ctx context.Context) ([]string, error)
	// Approve stores the layout that it has now as its approval, with the hints for its next install.
	Approve(ctx context.Context) error
	// InCluster runs work with the way into the server's Kubernetes.
	InCluster(ctx context.Context, work func(context.Context, *rest.Config, ceph.Kubectl) error) error
}

// DiskWork changes the disks of one server. It keeps no progress: each run works out what is left.
type DiskWork struct {
	Cluster *config.Cluster
	Server  int64
	Host    DiskHost
	Console machine.Console
	// Show draws what is about to be done.
	Show        func(planner.Change)
	DryRun, Yes bool
	// Timeout limits each wait: for a new disk, and for Ceph to move an OSD's data.
	Timeout time.Duration
}

// storage is the server's Kubernetes and its Ceph, which is nil where there is none.
type storage struct {
	config *rest.Config
	ceph   *ceph.Cluster
}

func (w *DiskWork) withStorage(ctx context.Context, work func(context.Context, storage) error) error {
	return w.Host.InCluster(ctx, func(ctx context.Context, config *rest.Config, kubectl ceph.Kubectl) error {
		limited := rest.CopyConfig(config)
		limited.Timeout = time.Minute
		api, err := kubernetes.NewForConfig(limited)
		if err != nil {
			return err
		}
		found, err := ceph.Find(ctx, api, kubectl)
		if err != nil {
			return err
		}
		return work(ctx, storage{config, found})
	})
}

// agentError gives the agent's own words, hints and exit code.
func agentError(server int64, out remote.Output) error {
	var causes, hints []string
	for line := range strings.Lines(out.Stderr) {
		if cause, ok := strings.CutPrefix(strings.TrimSpace(line), "storagectl: error: "); ok {
			causes = append(causes, cause)
		} else if hint, ok := strings.CutPrefix(strings.TrimSpace(line), "storagectl: hint: "); ok {
			hints = append(hints, hint)
		}
	}
	if len(causes) == 0 {
		return fmt.Errorf("server %d: %w", server, out.Err("storagectl"))
	}
	kind := fault.Failf
	switch fault.Code(out.Code) {
	case fault.Refused:
		kind = fault.Refusef
	case fault.BadInput:
		kind = fault.Inputf
	default:
	}
	err := kind("server %d: %s", server, strings.Join(causes, "; "))
	for _, hint := range hints {
		err = err.Hintf("%s", hint)
	}
	return err
}

// ask runs the agent, and reads the document that it prints.
func ask[T any](ctx context.Context, w *DiskWork, args ...string) (doc T, err error) {
	out, err := w.Host.RunAgent(ctx, append(slices.Clip(args), "--output=json")...)
	switch {
	case err != nil:
		return doc, fmt.Errorf("server %d: %w", w.Server, err)
	case out.Code != 0:
		return doc, agentError(w.Server, out)
	}
	if err := json.Unmarshal(out.Stdout, &doc); err != nil {
		return doc, fault.Failf("server %d: the answer of storagectl %s is garbled: %w", w.Server, args[0], err).
			Hintf("run the command again")
	}
	return doc, nil
}

func takeReport(ctx context.Context, c *config.Cluster, server int64,
	run func(context.Context, ...string) (remote.Output, error),
) (report.Report, error) {
	out, err := run(ctx, append([]string{"report", "--output=json"}, diskplan.Policy(c, server).Args()...)...)
	if err == nil && len(out.Stdout) == 0 {
		err = errors.Join(out.Err("storagectl report"), errors.New("it printed nothing"))
	}
	if err != nil {
		return report.Report{}, err
	}
	return report.Parse("its report", out.Stdout)
}

func (w *DiskWork) report(ctx context.Context) (report.Report, error) {
	r, err := takeReport(ctx, w.Cluster, w.Server, w.Host.RunAgent)
	if err != nil {
		return r, fmt.Errorf("server %d: %w", w.Server, err)
	}
	return r, nil
}

// waivers lets a new disk pass that the cluster file accepts.
func (w *DiskWork) waivers() (flags []string) {
	for _, waiver := range w.Cluster.Storage.Host(w.Server).Waive {
		flags = append(flags, "--waive="+waiver.String())
	}
	return flags
}

func (w *DiskWork) checkNotExcluded(r report.Report, ids ...string) error {
	for _, id := range ids {
		for _, d := range r.Inventory.Find(id) {
			if slices.ContainsFunc(w.Cluster.Storage.Host(w.Server).Exclude, d.Is) {
				return fault.Refusef("server %d: the cluster file excludes %s", w.Server, d).Hintf("take it out of storage.hosts[].exclude")
			}
		}
	}
	return nil
}

// agree shows a change, and reports whether to go on.
func (w *DiskWork) agree(ctx context.Context, change planner.Change) (bool, error) {
	w.Console.Warn(change.Warnings)
	change.Steps = append(change.Steps, "bring the server's approval and Rook's list of devices up to date")
	w.Show(change)
	if w.DryRun || w.Yes {
		return !w.DryRun, nil
	}
	err := w.Console.Confirm(ctx, fmt.Sprintf("Take these steps on server %d?", w.Server))
	return err == nil, err
}

// follow gives Rook the server's Ceph partitions, without those of one disk if that is named.
func (w *DiskWork) follow(ctx context.Context, s storage, r report.Report, without string) error {
	plan := diskplan.Carved(r)
	plan.Disks = slices.DeleteFunc(plan.Disks, func(d planner.Disk) bool { return disks.Disk{WWN: d.WWN, Serial: d.Serial}.Is(without) })
	changed, err := addons.FollowHost(ctx, s.config, w.Host.Node(), plan)
	if err != nil {
		return fault.Failf("updating Rook's list of devices: %w", err).Hintf(againHint)
	}
	if changed {
		w.Console.Notef("Rook's list of devices is up to date.")
	}
	return nil
}

const againHint = "run the same command again; it resumes where this run stopped"

func (w *DiskWork) approve(ctx context.Context) error {
	if err := w.Host.Approve(ctx); err != nil {
		return fault.Wrap(fmt.Errorf("the disks were changed, but their approval could not be updated: %w", err)).Hintf("then " + againHint)
	}
	w.Console.Notef("The approval of server %d is up to date.", w.Server)
	return nil
}

// Add gives blank disks to Ceph.
func (w *DiskWork) Add(ctx context.Context, ids []string) error { return w.enlarge(ctx, ids, "add") }

// Grow enlarges the pool, by a mirror on blank disks or else where it lies.
func (w *DiskWork) Grow(ctx context.Context, ids []string, poolSize planner.Size) error {
	return w.enlarge(ctx, ids, "grow", "--zfs-pool-size="+poolSize.String())
}

func (w *DiskWork) enlarge(ctx context.Context, ids []string, command ...string) error {
	for _, id := range ids {
		command = append(command, "--disk="+id)
	}
	command = append(command, w.waivers()...)
	return w.withStorage(ctx, func(ctx context.Context, s storage) error {
		r, err := w.report(ctx)
		if err != nil {
			return err
		}
		if err := w.checkNotExcluded(r, ids...); err != nil {
			return err
		}
		change, err := ask[planner.Change](ctx, w, append(command, "--dry-run")...)
		if err == nil {
			err = w.checkKeepsTemplates(r, change)
		}
		if err != nil {
			return err
		}
		if agreed, err := w.agree(ctx, change); !agreed {
			return err
		}
		if _, err := ask[planner.Change](ctx, w, append(command, "--yes")...); err != nil {
			return err
		}
		if r, err = w.report(ctx); err != nil {
			return fault.Wrap(err).Hintf(againHint)
		}
		return errors.Join(w.follow(ctx, s, r, ""), w.approve(ctx))
	})
}

// checkKeepsTemplates refuses what would re-image a group under Cluster API, whose template says whether the pool is on NVMe.
func (w *DiskWork) checkKeepsTemplates(r report.Report, change planner.Change) error {
	before := diskplan.Host{Plan: diskplan.Carved(r)}
	after := diskplan.Host{Plan: planner.Plan{Pool: before.Plan.Pool, Disks: change.Disks}}
	if w.Cluster.ClusterAPI != nil && before.PoolOnNVMe() && !after.PoolOnNVMe() {
		return fault.Refusef("server %d: its pool is on NVMe, as its group's template says, and these disks are slower", w.Server).
			Hintf("grow the pool with NVMe disks, or give these to Ceph with add-disk")
	}
	return nil
}
