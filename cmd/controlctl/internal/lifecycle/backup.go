package lifecycle

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/backup"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// Backup saves etcd and the cluster's keys. It changes nothing, and so runs beside any other command.
func (c *Cloud) Backup(ctx context.Context, to backup.Target) (backup.Manifest, error) {
	id, nodes, err := c.machines(ctx)
	if err != nil {
		return backup.Manifest{}, err
	}
	live, err := c.open(ctx, id, nodes)
	if err != nil {
		return backup.Manifest{}, err
	}
	defer live.close()
	return c.saveBackup(ctx, id, live.ControlPlane, to)
}

func (c *Cloud) saveBackup(ctx context.Context, id string, cp *kubeadm.ControlPlane, to backup.Target) (backup.Manifest, error) {
	keys, err := cp.Keys(ctx)
	if err != nil {
		return backup.Manifest{}, err
	}
	manifest := backup.Manifest{Name: c.Cluster.Name, ID: id, Kubernetes: cp.Version()}
	return backup.Write(to, manifest, keys, func(w io.Writer) error { return cp.SaveSnapshot(ctx, w) })
}

// Restore starts a new control plane from a backup, for a cluster whose API no master serves.
func (c *Cloud) Restore(ctx context.Context, path, identity string, options ChangeOptions) error {
	if err := CheckManaged(c.Cluster, "restore"); err != nil {
		return err
	}
	file, err := backup.Open(path, identity, kubeadm.SharedKeys())
	if err != nil {
		return err
	}
	defer file.Close()
	if err := c.checkBackup(ctx, file.Manifest); err != nil {
		return fault.Wrap(fmt.Errorf("%s: %w", path, err)).Hintf("nothing was changed")
	}
	options.restore = &kubeadm.Snapshot{ID: file.ID, Sum: file.SHA256, Keys: file.Keys, Open: file.Snapshot}
	ctx, o, err := c.operate(ctx, options, file.ID)
	defer o.close()
	if err != nil {
		return err
	}
	p := o.newPlan()
	reset := o.planRestore(ctx, p, file)
	if run, err := o.agree(ctx, p); !run || err != nil {
		return err
	}
	return stopped(ctx, o.runRestore(ctx, p, reset))
}

func (c *Cloud) checkBackup(ctx context.Context, m backup.Manifest) error {
	if m.Name != c.Cluster.Name {
		return fault.Refusef("is a backup of the cluster %q, and the file is for %q", m.Name, c.Cluster.Name)
	}
	own, err := c.ownRecord()
	ids := []string{own.ID}
	if own.ID == "" && err == nil {
		ids, err = c.Provider.IDs(ctx)
	}
	switch {
	case err != nil:
		return err
	case len(ids) > 0 && !slices.Contains(ids, m.ID):
		return fault.Refusef("is a backup of another cluster called %s: it has the id %s, and this one %s", m.Name, m.ID, ids[0]).
			Hintf("use this cluster's backup; or destroy this cluster, and restore with an empty state folder")
	case m.Kubernetes != c.Cluster.Kubernetes.Version:
		return fault.Refusef("was taken at Kubernetes %s, and the file asks for %s", m.Kubernetes, c.Cluster.Kubernetes.Version).
			Hintf("set kubernetes.version to %s, restore, and then upgrade", m.Kubernetes)
	}
	return nil
}

// planRestore returns the masters that are reset in place. No old master may be left that could start again,
// since it would serve other data at the same endpoint.
func (o *operation) planRestore(ctx context.Context, p *Plan, file *backup.File) (reset []*kubeadm.Seen) {
	p.Resources = changed(o.prepared.Plan)
	p.Updates = []string{"etcd: goes back to " + file.Taken.Format("2006-01-02 15:04:05 MST") + ", and all that was changed since is lost"}
	if slices.ContainsFunc(o.work.Nodes, func(n *kubeadm.Seen) bool { return n.Restoring() == file.SHA256 }) {
		p.Updates = []string{"etcd: the restore that an earlier run began is finished"}
		return nil
	}
	if o.noAPI == nil {
		p.refuse(fault.Refusef("cluster %s is running, and a restore would undo all that was changed since the backup", o.Cluster.Name).
			Hintf(`"controlctl node replace" repairs a single master; to go back in time, power all masters off first`))
		return nil
	}
	for _, n := range o.work.Nodes {
		switch {
		case !n.Trusts(file.Keys["pki/ca.crt"]):
			p.refuse(fault.Refusef("node %s has another certificate authority than the backup", n.Name).Hintf("use this cluster's backup"))
		case n.Role != placement.Master:
		case n.HoldsCluster():
			reset = append(reset, n)
			p.disturb(n, machine.Restart, "it joins the restored cluster; its etcd's data is kept in /var/lib/controlctl")
		case n.Silent == nil:
		case n.Server != 0 && !n.Surplus:
			keeps, err := o.Site.CheckReimage(ctx, o.node(n.Name))
			p.refuse(err)
			p.reimage = append(p.reimage, n)
			p.disturb(n, machine.Reimage, "it does not answer; it keeps "+keeps)
		case n.Server != 0 || n.Down != nil:
			p.refuse(o.discard(ctx, n.Name, true))
			p.remove = append(p.remove, n)
			p.disturb(n, machine.Replace, "it is off, and must not start again with the old etcd")
		default:
			p.refuse(fault.Refusef("master %s may still be running: %w", n.Name, n.Silent).
				Hintf("check firewall.ssh and your key; if it is lost, power it off or delete it in the provider's console"))
		}
	}
	return reset
}

func (o *operation) runRestore(ctx context.Context, p *Plan, reset []*kubeadm.Seen) error {
	err := together(o, reset, func(n *kubeadm.Seen) error {
		return o.on(n, "reset", func() error { return o.work.SetAside(ctx, n) })
	})
	for _, n := range p.remove {
		if err == nil {
			err = o.discard(ctx, n.Name, false)
		}
	}
	if err == nil {
		err = together(o, p.reimage, func(n *kubeadm.Seen) error {
			return o.on(n, "installed", func() error {
				return o.Site.Reimage(ctx, o.node(n.Name), func(status string) { o.work.Progress.Update(n.Name, status) })
			})
		})
	}
	if err != nil {
		return err
	}
	return o.grow(ctx)
}
