package cloud_test

import (
	"os"
	"testing"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

const otherID = "0123456789abcdef"

func lookAlike() map[string]string {
	return map[string]string{"provisioner": "clouster", "instance": "acme", "cluster-id": otherID}
}

func TestDestroyConfirms(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{ActionTime: 100 * time.Millisecond}, sized(1, 0))
	l.bootstrap()
	first := l.api.Project().Keys[0]
	equal(t, "plan", plan(t, l.readOnly("destroy", "--dry-run", "-o", "json"))[:2], []string{"delete server acme-master-0", "delete network acme"})
	for _, answer := range []string{"", "y\n"} {
		l.Stdin = answer
		l.readOnly("destroy").Want(t, 3, "This deletes 6 resources", "server acme-master-0", "not confirmed")
	}
	l.Stdin = "acme\n"
	l.run("destroy").Want(t, 0, "6 resources deleted")
	equal(t, "project", l.summary(""), []string{})
	l.readOnly("destroy").Want(t, 0, "nothing to remove")

	l.bootstrap("kubeadm init")
	if second := l.api.Project().Keys[0]; second.PublicKey == first.PublicKey || second.Labels["cluster-id"] == first.Labels["cluster-id"] {
		t.Error("a new cluster has the destroyed one's key or id")
	}
}

func TestDestroyAfterTheStateIsLost(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.add("server", "acme-node-7", lookAlike())
	l.add("firewall", "acme-old", map[string]string{"provisioner": "clouster", "instance": "acme"})
	bystanders := l.api.Summary()
	l.bootstrap()
	l.must(os.RemoveAll(l.state()))

	l.readOnly("bootstrap").Want(t, 3, "taken by another cluster called acme", "--state-dir")
	l.readOnly("status").Want(t, 0, "going by its labels")
	l.run("destroy", "--yes").Want(t, 0, "7 resources deleted")
	equal(t, "project", l.api.Summary(), bystanders)
}

func TestDestroyDoesNotGuess(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.bootstrap()

	// The state folder's id settles it, even where another cluster has the name.
	theirs := newLaptop(t, hcloud.Config{}, sized(1, 0))
	theirs.add("network", "acme", lookAlike())
	theirs.readOnly("destroy", "--yes", "--state-dir", l.state("..")).Want(t, 0, "nothing to remove", "another cluster called acme is left alone")
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")

	third := lookAlike()
	third["cluster-id"] = "fedcba9876543210"
	theirs.add("ssh-key", "acme", third)
	theirs.readOnly("destroy", "--yes").Want(t, 3, "which of the ids 0123456789abcdef, fedcba9876543210")
	theirs.readOnly("destroy", "--yes", "--cluster-id", "x,instance").Want(t, 2, "want 16 hex digits")
	theirs.run("destroy", "--yes", "--cluster-id", otherID).Want(t, 0, "1 resource deleted")
	equal(t, "project", theirs.summary(""), []string{"ssh-key acme"})
}

func TestDestroySparesWhatOthersUse(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.bootstrap()
	client, master := l.api.Client(), &sdk.Server{ID: l.server("acme-master-0").ID}
	protect := func(on bool) {
		_, _, err := client.Server.ChangeProtection(t.Context(), master, sdk.ServerChangeProtectionOpts{Delete: &on})
		l.must(err)
	}
	protect(true)
	l.readOnly("destroy", "--yes").Want(t, 3, "server acme-master-0: is protected")
	protect(false)

	l.add("server", "bastion", nil)
	bastion := l.server("bastion").ID
	_, _, err := client.Server.AttachToNetwork(t.Context(), &sdk.Server{ID: bastion},
		sdk.ServerAttachToNetworkOpts{Network: &sdk.Network{ID: l.api.Project().Networks[0].ID}, IP: []byte{10, 0, 0, 99}})
	l.must(err)
	_, _, err = client.Firewall.ApplyResources(t.Context(), &sdk.Firewall{ID: l.firewall("acme-node").ID},
		[]sdk.FirewallResource{{Type: sdk.FirewallResourceTypeServer, Server: &sdk.FirewallResourceServer{ID: bastion}}})
	l.must(err)
	l.run("destroy", "--yes").Want(t, 1, "not removed: network acme: still serves server", "not removed: firewall acme-node: still serves server")
	equal(t, "servers", l.summary("server"), []string{"server bastion: running cx23 in nbg1 [10.0.0.99], 0 firewalls"})
	equal(t, "resources left", len(l.summary("")), 3)
}
