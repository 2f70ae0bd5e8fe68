// Package handover takes a cluster from Robot's server numbers to Cluster API.
//
// Start with [Handover.Run]. It never starts a re-image of a server that runs a node.
package handover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

// Handover takes a cluster from Robot's server numbers to Cluster API. It serves one run.
type Handover struct {
	Cluster *config.Cluster
	Console machine.Console
	// Fleet comes without its Robot client and identity, which the run fills in.
	Fleet *dedicated.Fleet
	// Show draws the approval box.
	Show   func(*diskplan.Review)
	Debugf func(format string, args ...any)
	Options

	servers map[int64]robot.Server
	layout  *placement.Layout
	token   string
	addons  *addons.Set
	// Both are nil where no management cluster was asked.
	client *kube.Client
	live   *objects.Snapshot
	// settings is what the live objects say of the keys that cannot change, and nil where there are none.
	settings edits.Record
	// pending are the edits that the manifests do not carry out.
	pending []string
	// mayOnlyRegister is set where the rehearsal has left all but the new servers to an upgrade.
	mayOnlyRegister bool
}

// Options are the flags of bootstrap that matter under Cluster API.
type Options struct {
	dedicated.ScanOptions
	SSHKey string
	// Out and SecretsOut name further files to write.
	Out, SecretsOut       string
	Apply, ForceConflicts bool
	Kube                  kube.Config
	// Wait has an apply go on to the add-ons and to Ready nodes.
	Wait bool
	// RouteTimeout is how long CAPH may take to pick the first master.
	RouteTimeout time.Duration
	workload.Timeouts
}

// Result is what a run under Cluster API came to.
type Result struct {
	*diskplan.Review
	Resources []machine.Resource `json:"resources,omitempty"`
	// Manifests is the path of the file.
	Manifests string `json:"manifests,omitempty"`
	Applied   bool   `json:"applied"`
	// OnlyRegisters is set where just the new servers are applied, because the other edits take machines.
	OnlyRegisters bool `json:"onlyRegisters,omitempty"`
	// FailoverServer is where the failover IP leads, after a run that applied the manifests.
	FailoverServer int64 `json:"failoverServer,omitempty"`
	// Kubernetes is set once the cluster's API has answered.
	Kubernetes *workload.Running `json:"kubernetes,omitempty"`
	Addons     []addons.Summary  `json:"addons,omitempty"`
	// Pending says what the file asks for and the manifests do not carry out.
	Pending []string `json:"pending,omitempty"`
}

// Run scans the servers, has the plans approved, writes the manifests, and takes them as far as the options say.
func (m *Handover) Run(ctx context.Context) (Result, error) {
	if err := m.check(ctx); err != nil {
		return Result{}, err
	}
	if err := m.fetchAddons(ctx, nil); err != nil {
		return Result{}, err
	}
	dir := m.Fleet.State
	unlock, err := dir.Lock()
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	if err := state.Save(dir, placement.FactsFile, m.layout.Facts()); err != nil {
		return Result{}, err
	}
	if m.Fleet.Identity, err = remote.LoadIdentity(ctx, m.SSHKey, dir, true); err != nil {
		return Result{}, err
	}
	reports, err := m.scan().Run(ctx)
	if err != nil {
		return Result{}, err
	}

	review := diskplan.Build(m.Cluster, reports.Sources)
	m.Show(review)
	m.Console.Warn(review.Warnings())
	m.Console.Warn(manifests.Warnings(m.Cluster, review))
	done := Result{Review: review, Pending: m.pending}
	if err := errors.Join(reports.Err, review.Err()); err != nil {
		return done, fault.Wrap(err).Hintf("no manifest was written; the next run scans only the servers that still need it")
	}
	rendered, err := m.render(review)
	if err != nil {
		return done, err
	}
	return done, m.handOver(ctx, &done, rendered)
}

func (m *Handover) scan() *dedicated.Scan {
	return &dedicated.Scan{
		Cluster: m.Cluster, Console: m.Console, Fleet: m.Fleet, Servers: m.servers, ScanOptions: m.ScanOptions,
		Registered: m.registered(),
		ReadRegistered: func(ctx context.Context) (map[int64]*diskplan.Registration, error) {
			err := m.readManagement(ctx)
			return m.registered(), err
		},
	}
}

func (m *Handover) registered() map[int64]*diskplan.Registration {
	if m.live == nil {
		return nil
	}
	hosts := map[int64]*diskplan.Registration{}
	for _, server := range m.Cluster.Servers() {
		hosts[server] = m.live.Host(server).Registration()
	}
	return hosts
}

func (m *Handover) render(review *diskplan.Review) ([]byte, error) {
	agent, warnings := m.Fleet.Agents.Pin(m.Cluster)
	m.Console.Warn(warnings)
	return manifests.Approved(m.Cluster, review, m.layout, agent)
}

// check finds out what it can before anything is changed, here or there.
func (m *Handover) check(ctx context.Context) error {
	if err := errors.Join(m.checkFlags(), manifests.Check(m.Cluster)); err != nil {
		return err
	}
	if m.Apply || m.SecretsOut != "" {
		access, err := hcloud.FromEnv()
		if err != nil {
			return fault.Wrap(err).Hintf("CAPH needs a Hetzner Cloud token even for dedicated servers")
		}
		m.token = access.Token
	}
	if err := m.readManagement(ctx); err != nil {
		return err
	}
	if err := m.checkProvider(ctx); err != nil {
		return err
	}
	if err := m.readLiveSettings(ctx); err != nil {
		return err
	}
	if err := m.checkEdits(); err != nil {
		return err
	}
	if err := m.checkCloud(ctx); err != nil {
		return err
	}
	facts := placement.Facts{DataCenters: map[int64]string{}}
	if numbers := m.Cluster.Servers(); len(numbers) > 0 {
		api, err := robot.FromEnv()
		if err != nil {
			return err
		}
		api.Debugf = m.Debugf
		if m.servers, err = api.Servers(ctx, numbers...); err != nil {
			return err
		}
		if ip := m.Cluster.Kubernetes.FailoverIP; ip.IsValid() {
			if _, err := api.FailoverTarget(ctx, ip.String()); err != nil {
				return err
			}
		}
		for _, number := range numbers {
			facts.DataCenters[number] = m.servers[number].DataCenter
			if m.servers[number].Cancelled {
				m.Console.Warnf("server %d has been cancelled, and Hetzner will take it back", number)
			}
		}
		m.Fleet.Robot = api
	}
	if err := m.place(facts); err != nil {
		return err
	}
	m.noteNetwork()
	return m.rehearse(ctx)
}

// place lays the cluster out. It must follow checkEdits.
func (m *Handover) place(facts placement.Facts) (err error) {
	m.layout, err = placement.Build(m.Cluster, facts)
	if err == nil {
		m.Console.Warn(m.layout.Warnings)
	}
	return err
}

func (m *Handover) checkFlags() error {
	var errs []error
	for _, flag := range []struct {
		name    string
		servers []int64
	}{
		{"--force-rescue", m.ForceRescue}, {"--rescan", m.Rescan}, {"--wipe-host", m.WipeHost},
		{"--accept-host-key", m.Fleet.AcceptHostKey}, {"--ssh-address", slices.Sorted(maps.Keys(m.Fleet.Addresses))},
	} {
		for _, server := range flag.servers {
			if g := diskplan.GroupOf(m.Cluster, server); !g.BareMetal() {
				errs = append(errs, fault.Inputf("%s: the cluster file has no server %d", flag.name, server))
			} else if flag.name == "--wipe-host" && !g.Storage.WipeDisks {
				errs = append(errs, fault.Inputf("--wipe-host %d: storage.wipeDisks is not true for its group, %s", server, g.Name))
			}
		}
	}
	return errors.Join(append(errs, m.checkOutputs())...)
}
