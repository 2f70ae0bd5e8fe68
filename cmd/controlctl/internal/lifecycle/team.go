package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/user"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// guestRecord finds the cluster for an empty state folder. A name alone could be a stranger's, so a node has
// to let us in, or a backup has to have the id. The record has no id where there is no such cluster.
func (c *Cloud) guestRecord(ctx context.Context, backupID string) (record, error) {
	ids, err := c.Provider.IDs(ctx)
	switch {
	case err != nil:
		return record{}, err
	case backupID != "":
		return record{ID: backupID, Guest: slices.Contains(ids, backupID)}, nil
	case len(ids) != 1:
		return record{}, nil
	}
	nodes, err := c.nodes(ctx, ids[0])
	if err != nil || len(nodes) == 0 {
		return record{}, err
	}
	if err := c.tryLogin(ctx, ids[0], nodes); err != nil {
		return record{}, fault.Refusef("the name is taken by a cluster called %s, with id %s, and the SSH login to it fails: %w",
			c.Cluster.Name, ids[0], err).
			Hintf("if it is yours, pass a key from its ssh.authorizedKeys with --ssh-key; else give this one another name")
	}
	return record{ID: ids[0], Guest: true}, nil
}

func (c *Cloud) tryLogin(ctx context.Context, id string, nodes []machine.Node) error {
	logins, err := c.access(ctx, id, nodes)
	if err != nil {
		return err
	}
	defer logins.close()
	return kubeadm.AnyLetsIn(ctx, logins.machines(&placement.Layout{}))
}

// checkGuestKey keeps a colleague from creating servers that would not let them in.
func (c *Cloud) checkGuestKey(ctx context.Context, r prepared) error {
	if !r.identity.Guest || !slices.ContainsFunc(r.Layout.Nodes, func(n placement.Node) bool { return !n.Exists }) {
		return nil
	}
	keys, err := c.loginKeys(ctx)
	if err == nil && !slices.ContainsFunc(c.Cluster.SSH.AuthorizedKeys, keys.Has) {
		err = fault.Refusef("%s: has none of your keys, so new servers would not let you in", c.Cluster.Where("ssh.authorizedKeys")).
			Hintf("add your public key there")
	}
	return err
}

func (c *Cloud) hold(ctx context.Context, cp *kubeadm.ControlPlane) (context.Context, func(), error) {
	// Both only help people to find the run.
	name := "someone"
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	host, _ := os.Hostname()
	return kubeadm.Lease{
		API: cp.API, Term: kubeadm.LeaseTerm, Holder: fmt.Sprintf("%s on %s, process %d (%.6s)", name, host, os.Getpid(), rand.Text()),
		Waiting: func(holder string) {
			c.Console.Notef("Waiting up to %s to see whether another run is still at work: %s.", kubeadm.LeaseTerm, holder)
		},
	}.Hold(ctx)
}

// leaseIfRunning holds the Lease for bootstrap. A cluster whose API does not answer has none to give.
func (c *Cloud) leaseIfRunning(ctx context.Context, r prepared, options CreateOptions) (context.Context, func(), error) {
	if !c.managed() || options.leased || len(r.Nodes) == 0 {
		return ctx, func() {}, nil
	}
	live, err := c.open(ctx, r.identity.ID, r.Nodes)
	if err != nil {
		return ctx, func() {}, nil //nolint:nilerr // the run finds out why, and says so
	}
	held, release, err := c.hold(ctx, live.ControlPlane)
	if err != nil {
		live.close()
		return nil, nil, err
	}
	return held, func() { release(); live.close() }, nil
}
