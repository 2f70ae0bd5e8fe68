package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// Plan is what an upgrade will do.
type Plan struct {
	Cluster string `json:"cluster"`
	// Updates are the objects that change without replacing a machine.
	Updates []string `json:"updates"`
	// HandEdits are the fields that someone else has set, and that the upgrade takes over.
	HandEdits []kube.HandEdit `json:"handEdits"`
	// Deletes lists the objects and placement groups that the steps delete.
	Deletes []string `json:"deletes"`
	// Steps run one after another.
	Steps []*Step `json:"steps"`
	// Disturbs lists the machines of all the steps.
	Disturbs []machine.Disturbance `json:"disturbs"`
	Minutes  Span                  `json:"minutes"`
	// EtcdWindows are the times in which etcd has no fault tolerance.
	EtcdWindows []Window `json:"etcdWindows"`
	Warnings    []string `json:"warnings"`

	updates []kube.Object
	addons  *workload.AddonChanges
	// retired are the hosts that the file no longer lists, and that no step takes out.
	retired []*objects.Host
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Updates)+len(p.Steps) == 0 }

// PlanOptions is what a plan needs besides the cluster.
type PlanOptions struct {
	Layout *placement.Layout
	Agent  cloudinit.Agent
	// Config is repeated in doctor's fixes.
	Config kube.Config
	// Reports is a folder of reports that stand in for new ones, or "".
	Reports string
}

// Plan works out the rollout that brings the cluster to its file, or every reason why none is safe.
// It changes nothing in the cluster.
func (c *Cluster) Plan(ctx context.Context, options PlanOptions, progress machine.Progress) (*Plan, error) {
	if err := c.checkLive(ctx, options.Config); err != nil {
		return nil, err
	}
	sources, scans, err := c.gather(ctx, options.Reports, progress)
	if err != nil {
		return nil, err
	}
	// Which hosts are re-imaged shows only in the manifests, so at first all count as staying.
	rendered, err := manifests.Approved(c.file, diskplan.Build(c.file, sources), options.Layout, options.Agent)
	if err != nil {
		return nil, err
	}
	wanted, err := kube.Parse("the manifests", rendered)
	if err != nil {
		return nil, err
	}
	comparison, err := objects.Compare(ctx, c.client, c.live, wanted)
	if err != nil {
		return nil, err
	}
	// A placement group stays until the last step, when its machines are gone.
	differing, err := c.client.Differing(ctx, c.own.Namespace, comparison.Manifests(comparison.Dropped...))
	if err != nil {
		return nil, err
	}
	p := &Plan{Cluster: c.file.Name, Steps: buildSteps(comparison), EtcdWindows: []Window{}}
	if slices.ContainsFunc(p.Steps, (*Step).installsMaster) {
		if err := c.checkLive(ctx, options.Config, p.Steps...); err != nil {
			return nil, err
		}
	}
	review, err := c.checkDisks(sources, scans, c.installs(p))
	if err := errors.Join(c.checkMoves(comparison), err); err != nil {
		return nil, err
	}
	p.retired = c.retired(comparison, p)
	p.addUpdates(differing)
	p.schedule(review)
	p.listLosses()
	p.Warnings = slices.Concat(c.warnings(comparison, p), review.Warnings(), manifests.Warnings(c.file, review))
	return p, c.planAddons(ctx, p, options.Layout, review)
}

// gather takes a new report of each installed host that the folder has none for. A host that gives
// none keeps its last, which is good enough unless it is to be re-imaged.
func (c *Cluster) gather(
	ctx context.Context, folder string, progress machine.Progress,
) (map[int64]diskplan.Source, map[int64]scan, error) {
	hosts := slices.DeleteFunc(c.installed(), func(h *objects.Host) bool {
		_, found, err := diskplan.Folders{Given: folder}.Find(h.ServerID)
		return found || err != nil // Gather says what is wrong with it
	})
	scans, err := c.scanAll(ctx, hosts, progress)
	if err != nil {
		return nil, nil, err
	}
	approved, err := objects.Approved(ctx, c.client, c.file)
	if err != nil {
		return nil, nil, err
	}
	folders := diskplan.Folders{Given: folder, Saved: c.fleet.State.Path(dedicated.ReportsFolder)}
	sources, err := objects.Gather(c.file, c.live, folders)
	for server, source := range sources {
		if s, asked := scans[server]; asked && s.err == nil {
			source.Earlier = false
		} else if source.Claimed {
			source.Approved = approved[server]
		}
		source.StaysInstalled = true
		sources[server] = source
	}
	return sources, scans, err
}

// installs returns the servers that the plan has installed: again, or in the place of one that leaves.
func (c *Cluster) installs(p *Plan) []int64 {
	var servers []int64
	for _, r := range p.machines() {
		if r.Server != 0 {
			servers = append(servers, r.Server)
		}
	}
	if slices.ContainsFunc(p.Steps, func(s *Step) bool { return len(s.leaving) > 0 }) {
		for _, server := range c.file.Servers() {
			if c.live.Host(server).Consumer == "" {
				servers = append(servers, server)
			}
		}
	}
	return servers
}

// retired returns the hosts with our labels that the file has dropped, and that neither a step nor someone
// else's group is concerned with.
func (c *Cluster) retired(comparison *objects.Comparison, p *Plan) []*objects.Host {
	return slices.DeleteFunc(slices.Clone(c.live.Hosts), func(h *objects.Host) bool {
		theirs := func(change *objects.Change) bool { return change.Foreign && change.Live.Selects(h) }
		_, groupListed := c.file.Group(h.Labels[objects.OwnGroupLabel])
		return !c.dropped(h) || h.Machine != nil && p.names(h.Machine) ||
			slices.ContainsFunc(comparison.Changes, theirs) && !groupListed
	})
}

// dropped reports whether h has the cluster's label, and the file no longer lists it.
func (c *Cluster) dropped(h *objects.Host) bool {
	return h.Labels[objects.OwnClusterLabel] == c.file.Name && diskplan.GroupOf(c.file, h.ServerID).Name == ""
}

func (p *Plan) machines() []Replacement {
	var all []Replacement
	for _, s := range p.Steps {
		all = append(all, s.Machines...)
	}
	return all
}

// names reports whether the plan says that m goes.
func (p *Plan) names(m *objects.Machine) bool {
	return slices.ContainsFunc(p.Steps, func(s *Step) bool { return s.replaces(m) })
}

// addUpdates takes what no step holds back.
func (p *Plan) addUpdates(differing []kube.Difference) {
	held := map[string]bool{}
	for _, s := range p.Steps {
		for _, o := range s.objects {
			held[o.String()] = o.Kind() != kube.HetznerCluster // all of it but the dropped placement groups goes first
		}
	}
	p.Updates, p.HandEdits = []string{}, []kube.HandEdit{}
	for _, d := range differing {
		p.HandEdits = append(p.HandEdits, d.HandEdits...)
		if !held[d.String()] {
			p.updates, p.Updates = append(p.updates, d.Object), append(p.Updates, d.String())
		}
	}
	for _, h := range p.retired {
		p.Updates = append(p.Updates, h.String())
	}
}

func (p *Plan) listLosses() {
	p.Disturbs, p.Deletes = []machine.Disturbance{}, []string{}
	for _, s := range p.Steps {
		p.Deletes = append(p.Deletes, s.deletes...)
		for _, r := range s.Machines {
			p.Disturbs = append(p.Disturbs, machine.Disturbance{
				Node: r.machine.NodeName(), Action: r.Action, Reason: strings.Join(s.Reasons, ", "),
			})
		}
	}
}
