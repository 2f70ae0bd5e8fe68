package lifecycle

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/backup"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// UpgradeOptions are the flags that only upgrade has.
type UpgradeOptions struct {
	// Backup goes to the state folder where it has no path.
	Backup backup.Target
	// Parallel is how many workers may be away at once.
	Parallel int
	// Renew renews the certificates although none ends soon.
	Renew bool
}

const backupsFolder = "backups"

// Upgrade brings a running cluster to its file, with the least disturbance that each edit allows.
func (c *Cloud) Upgrade(ctx context.Context, change ChangeOptions, options UpgradeOptions) error {
	ctx, o, err := c.operate(ctx, change, "")
	defer o.close()
	if err != nil {
		return err
	}
	if options.Backup.Path == "" {
		options.Backup.Path = c.State.Path(backupsFolder, time.Now().UTC().Format("2006-01-02T150405Z")+".zip")
	}
	u := &upgrade{operation: o, UpgradeOptions: options, plan: o.newPlan()}
	if o.noAPI != nil {
		return u.renewExpired(ctx)
	}
	if err := u.makePlan(ctx); err != nil {
		return err
	}
	if run, err := o.agree(ctx, u.plan); !run || err != nil {
		return err
	}
	for _, phase := range []func(context.Context) error{
		u.backUp, u.fetch, u.removeDead, u.controlPlanes, u.addMissing, u.removeSurplus, u.nodes, u.replaceStale, u.finish,
	} {
		if err := phase(ctx); err != nil {
			return stopped(ctx, err)
		}
	}
	return nil
}

// renewExpired is all that can be done for a cluster whose certificates have ended, since its API is down.
func (u *upgrade) renewExpired(ctx context.Context) error {
	var masters []*kubeadm.Seen
	for _, n := range u.work.Nodes {
		if slices.ContainsFunc(n.Certificates, func(c kubeadm.Certificate) bool { return time.Now().After(c.Expires) && !c.Authority }) {
			masters = append(masters, n)
			u.plan.disturb(n, machine.Restart, "its certificates have expired")
		}
	}
	if len(masters) == 0 {
		return fault.Wrap(u.noAPI).Hintf(`"controlctl status" shows what is down`)
	}
	u.plan.Pending = []string{"the other changes need the API; run upgrade again once it answers"}
	if run, err := u.agree(ctx, u.plan); !run || err != nil {
		return err
	}
	return stopped(ctx, together(u.operation, masters, func(n *kubeadm.Seen) error {
		return u.on(n, "renewed", func() error { return u.work.Renew(ctx, n) })
	}))
}

// together lets every part run to its end.
func together[T any](o *operation, all []T, part func(T) error) error {
	const most = 50
	o.progress()
	return errors.Join(machine.EachOf(most, all, part)...)
}

// inTurn changes the nodes that match, one after another, and stops at a failure.
func inTurn(ctx context.Context, nodes []*kubeadm.Seen, match func(*kubeadm.Seen) bool,
	change func(context.Context, *kubeadm.Seen) error,
) error {
	for _, n := range nodes {
		if !match(n) {
			continue
		}
		if err := change(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func notReady(n *kubeadm.Seen) bool { return !n.Ready() }

func (u *upgrade) backUp(ctx context.Context) error {
	if u.plan.Backup == "" {
		return nil
	}
	if err := os.MkdirAll(u.State.Path(backupsFolder), 0o700); err != nil {
		return err
	}
	u.progress().Update("backup", "writing "+u.plan.Backup)
	if _, err := u.saveBackup(ctx, u.id(), u.work.ControlPlane, u.Backup); err != nil {
		u.progress().Fail("backup", "failed")
		return err
	}
	u.progress().Done("backup", "written to "+u.plan.Backup)
	return nil
}

func (u *upgrade) fetch(ctx context.Context) error {
	version := u.Cluster.Kubernetes.Version
	return together(u.operation, u.plan.changes, func(c *kubeadm.Change) error {
		if !c.Upgrades(version) && !c.Containerd {
			return nil
		}
		return u.on(c.Seen, "fetched", func() error { return u.work.Fetch(ctx, c) })
	})
}

// removeDead comes early, since kubeadm upgrades no control plane that lacks a master.
func (u *upgrade) removeDead(ctx context.Context) error {
	if err := inTurn(ctx, u.plan.gone(), notReady, u.remove); err != nil {
		return err
	}
	return inTurn(ctx, u.plan.reimage, notReady, u.reimage)
}

// controlPlanes comes before any kubelet, which must never be newer than an API server.
func (u *upgrade) controlPlanes(ctx context.Context) error {
	for _, c := range u.plan.changes {
		if !c.ControlPlane && !c.Names && !c.Renew || u.node(c.Name).Name == "" {
			continue
		}
		if err := u.on(c.Seen, "its control plane is up to date", func() error { return u.controlPlane(ctx, c) }); err != nil {
			return err
		}
	}
	return nil
}

func (u *upgrade) controlPlane(ctx context.Context, c *kubeadm.Change) error {
	if c.Names {
		if err := u.work.SetNames(ctx, c); err != nil {
			return err
		}
	}
	if !c.ControlPlane && !c.Renew {
		return nil
	}
	if err := u.moveOff(ctx, c.Seen); err != nil {
		return err
	}
	u.progress().Update(c.Name, "checking etcd")
	if err := u.work.AwaitEtcd(ctx, c.Name); err != nil {
		return err
	}
	if c.ControlPlane {
		if err := u.work.UpgradeControlPlane(ctx, c); err != nil {
			return err
		}
	}
	if !c.Renew {
		return nil
	}
	return u.work.Renew(ctx, c.Seen)
}

// addMissing comes before any drain, so that the pods have the new nodes to go to.
func (u *upgrade) addMissing(ctx context.Context) error {
	if !u.joins && !slices.ContainsFunc(u.plan.replace, (*kubeadm.Seen).Dead) {
		return nil
	}
	var leaving []string
	for _, n := range u.plan.remove {
		if n.Ready() {
			leaving = append(leaving, n.Name)
		}
	}
	return u.grow(ctx, leaving...)
}

func (u *upgrade) removeSurplus(ctx context.Context) error {
	return inTurn(ctx, u.plan.remove, (*kubeadm.Seen).Ready, u.remove)
}

// nodes does first what disturbs nothing, everywhere at once, and then the rest in waves.
func (u *upgrade) nodes(ctx context.Context) error {
	update := func(c *kubeadm.Change) error {
		return u.on(c.Seen, "up to date", func() error { return u.work.Update(ctx, c) })
	}
	var quiet, loud []*kubeadm.Change
	for _, c := range u.plan.changes {
		if c.DisturbsPods() {
			loud = append(loud, c)
		} else if c.Marks || c.Uncordon {
			quiet = append(quiet, c)
		}
	}
	if err := together(u.operation, quiet, update); err != nil || len(loud) == 0 {
		return err
	}
	return u.withNoOut(ctx, func() error {
		for _, wave := range waves(loud, u.Parallel, u.runsCeph) {
			// Ceph cannot recover while an earlier run's node is still cordoned.
			if first := wave[0]; !first.Unfinished() {
				if err := u.awaitHealth(ctx, first.Seen); err != nil {
					u.progress().Fail(first.Name, "not touched")
					return err
				}
			}
			if err := together(u.operation, wave, update); err != nil {
				return err
			}
		}
		return nil
	})
}

func (u *upgrade) runsCeph(node string) bool {
	return len(u.ceph.IDs("osd", node))+len(u.ceph.IDs("mon", node)) > 0
}

// waves groups the nodes that may be away together: up to size workers, of which no two share an availability group
// or both run Ceph. A master goes alone, and nodes that an earlier run left unfinished go only with each other.
func waves(changes []*kubeadm.Change, size int, runsCeph func(node string) bool) (all [][]*kubeadm.Change) {
	for _, c := range changes {
		clashes := func(other *kubeadm.Change) bool {
			return c.Role == placement.Master || other.Role == placement.Master || c.Unfinished() != other.Unfinished() ||
				c.AvailabilityGroup != "" && c.AvailabilityGroup == other.AvailabilityGroup || runsCeph(c.Name) && runsCeph(other.Name)
		}
		i := slices.IndexFunc(all, func(wave []*kubeadm.Change) bool { return len(wave) < size && !slices.ContainsFunc(wave, clashes) })
		if i < 0 {
			i, all = len(all), append(all, nil)
		}
		all[i] = append(all[i], c)
	}
	return all
}

func (u *upgrade) replaceStale(ctx context.Context) error {
	if err := inTurn(ctx, u.plan.replace, func(n *kubeadm.Seen) bool { return !n.Dead() }, u.replace); err != nil {
		return err
	}
	return inTurn(ctx, u.plan.reimage, (*kubeadm.Seen).Ready, u.reimage)
}

// finish ends with a run of bootstrap, which has the keys, the firewalls, the missing add-ons and the kubeconfig.
func (u *upgrade) finish(ctx context.Context) error {
	cp := u.work.ControlPlane
	err := together(u.operation, u.agents, func(n *kubeadm.Seen) error {
		return u.on(n, "storagectl is up to date", func() error { return u.updateAgent(ctx, n) })
	})
	if err != nil {
		return err
	}
	if _, err := u.watchMaintenance(ctx, cp, u.staying(), kubeadm.UpdateAll); err != nil {
		return err
	}
	if err := errors.Join(u.addons.Upgrade(ctx, cp.Config, u.progress()), u.clearNoOut(ctx)); err != nil {
		return err
	}
	u.pause()
	for _, m := range u.staying() {
		u.recordApplied(ctx, u.id(), u.node(m.Name), edits.InPlace(u.Cluster, m.Group))
	}
	return u.grow(ctx)
}

func (u *upgrade) updateAgent(ctx context.Context, n *kubeadm.Seen) error {
	if n.Server != 0 {
		return u.Site.UpdateAgent(ctx, u.node(n.Name))
	}
	pin, _ := u.Agents.Pin(u.Cluster) // bootstrap warns of what is left open
	return u.work.SetAgent(ctx, n, pin)
}
