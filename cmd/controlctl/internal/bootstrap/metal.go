package bootstrap

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/approval"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/cluster"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/fleet"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/mgmt"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/provision"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/robot"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// Metal takes a cluster from Robot's server numbers to Cluster API. It serves one run.
type Metal struct {
	Cluster *cluster.Cluster
	Console Console
	// Fleet comes without its Robot client and identity, which the run fills in.
	Fleet *fleet.Fleet
	// Show draws the approval box.
	Show   func(*approval.Review)
	Debugf func(format string, args ...any)
	MetalOptions

	servers map[int64]robot.Server
	layout  *placement.Layout
	token   string
	// Both are nil where no management cluster was asked.
	client *kube.Client
	live   *mgmt.Snapshot
}

// MetalOptions are the flags of bootstrap that matter under Cluster API.
type MetalOptions struct {
	Yes                           bool
	SSHKey                        string
	ForceRescue, Rescan, WipeHost []int64
	// Out and SecretsOut name further files to write.
	Out, SecretsOut       string
	Apply, ForceConflicts bool
	Kube                  kube.Config
	// RouteTimeout is how long CAPH may take to pick the first master.
	RouteTimeout time.Duration
}

// Handover is what a run under Cluster API came to.
type Handover struct {
	*approval.Review
	Resources []provision.Resource `json:"resources,omitempty"`
	// Manifests is the path of the file.
	Manifests string `json:"manifests,omitempty"`
	Applied   bool   `json:"applied"`
	// FailoverServer is where the failover IP leads, after a run that applied the manifests.
	FailoverServer int64 `json:"failoverServer,omitempty"`
}

// Run scans the servers, has the plans approved, and writes the manifests.
func (m *Metal) Run(ctx context.Context) (Handover, error) {
	if err := m.check(ctx); err != nil {
		return Handover{}, err
	}
	dir := m.Fleet.State
	unlock, err := dir.Lock()
	if err != nil {
		return Handover{}, err
	}
	defer unlock()
	if err := state.Save(dir, placement.FactsFile, m.layout.Facts()); err != nil {
		return Handover{}, err
	}
	if m.Fleet.Identity, err = fleet.LoadIdentity(ctx, m.SSHKey, dir, true); err != nil {
		return Handover{}, err
	}
	hosts := m.recall()
	defer hosts.close()
	if err := m.scan(ctx, hosts); err != nil {
		return Handover{}, errors.Join(hosts.err(), err)
	}
	if err := m.wipe(ctx, hosts); err != nil {
		return Handover{}, errors.Join(hosts.err(), err)
	}
	hosts.close()

	review := approval.Build(m.Cluster, hosts.sources())
	m.Show(review)
	m.warn(review.Warnings())
	done := Handover{Review: review}
	if err := errors.Join(hosts.err(), review.Err()); err != nil {
		return done, fault.Wrap(err).Hintf("no manifest was written; the next run takes up only the servers that need it")
	}
	manifests, err := m.manifests(review)
	if err != nil {
		return done, err
	}
	return done, m.handOver(ctx, &done, manifests)
}

func (m *Metal) warn(warnings []string) {
	for _, warning := range warnings {
		m.Console.Warnf("%s", warning)
	}
}

func (m *Metal) manifests(review *approval.Review) ([]byte, error) {
	agent, warnings := m.Fleet.Agents.Pin(m.Cluster)
	m.warn(warnings)
	return review.Manifests(m.layout, agent)
}

// check finds out what it can before anything is changed, here or there.
func (m *Metal) check(ctx context.Context) error {
	if err := m.checkFlags(); err != nil {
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
			if facts.DataCenters[number] = m.servers[number].DataCenter; m.servers[number].Cancelled {
				m.Console.Warnf("server %d has been cancelled, and Hetzner will take it back", number)
			}
		}
		m.Fleet.Robot = api
	}
	return m.place(facts)
}

func (m *Metal) place(facts placement.Facts) (err error) {
	if m.layout, err = placement.Build(m.Cluster, facts); err == nil {
		m.warn(m.layout.Warnings)
	}
	return err
}

func (m *Metal) checkFlags() error {
	var errs []error
	for _, flag := range []struct {
		name    string
		servers []int64
	}{
		{"--force-rescue", m.ForceRescue}, {"--rescan", m.Rescan}, {"--wipe-host", m.WipeHost},
		{"--accept-host-key", m.Fleet.AcceptHostKey}, {"--ssh-address", slices.Sorted(maps.Keys(m.Fleet.Addresses))},
	} {
		for _, server := range flag.servers {
			if g := approval.GroupOf(m.Cluster, server); !g.BareMetal() {
				errs = append(errs, fault.Inputf("%s: the cluster file has no server %d", flag.name, server))
			} else if flag.name == "--wipe-host" && !g.Storage.WipeDisks {
				errs = append(errs, fault.Inputf("--wipe-host %d: storage.wipeDisks is not true for its group, %s", server, g.Name))
			}
		}
	}
	for _, path := range []string{m.Out, m.SecretsOut} {
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() || path == "-" {
			errs = append(errs, fault.Inputf("%s: is not a plain file", path).Hintf(`"controlctl render" prints the manifests; credentials go to a file only`))
		} else if _, err := os.Stat(filepath.Dir(path) + "/."); err != nil {
			errs = append(errs, fault.Inputf("%s: cannot be written: %w", path, err))
		}
	}
	if m.Out != "" && filepath.Clean(m.Out) == filepath.Clean(m.SecretsOut) {
		errs = append(errs, fault.Inputf("--out and --secrets-out name one file, %s", m.Out))
	}
	return errors.Join(errs...)
}
