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
	l.readOnly("status").Want(t, 0, "according to its labels")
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

// addKubernetesResources makes what the cloud controller and the CSI driver would, and look-alikes that are another cluster's.
func (l *laptop) addKubernetesResources() (theirs []string) {
	ctx, client := l.tb.Context(), l.api.Client()
	balancer := func(name, server string, network *sdk.Network) {
		target := sdk.LoadBalancerCreateOptsTarget{Type: sdk.LoadBalancerTargetTypeServer}
		target.Server.Server = &sdk.Server{ID: l.server(server).ID}
		_, _, err := client.LoadBalancer.Create(ctx, sdk.LoadBalancerCreateOpts{
			Name: name, Labels: map[string]string{"hcloud-ccm/service-uid": name}, Network: network,
			LoadBalancerType: &sdk.LoadBalancerType{Name: "lb11"}, Location: &sdk.Location{Name: "fsn1"},
			Targets: []sdk.LoadBalancerCreateOptsTarget{target},
		})
		l.must(err)
	}
	volume := func(name, server string, labels map[string]string) {
		opts := sdk.VolumeCreateOpts{Name: name, Size: 10, Labels: labels, Location: &sdk.Location{Name: "fsn1"}}
		if server != "" {
			opts.Location, opts.Server = nil, &sdk.Server{ID: l.server(server).ID}
		}
		_, _, err := client.Volume.Create(ctx, opts)
		l.must(err)
	}
	ours := map[string]string{"managed-by": "csi-driver", "instance": "acme"}
	l.add("server", "stranger", nil)
	balancer("their-ingress", "stranger", nil)
	volume("pvc-theirs", "", map[string]string{"managed-by": "csi-driver", "instance": "other"})
	volume("pvc-moved", "stranger", ours)
	volume("by-hand", "", map[string]string{"instance": "acme"})
	theirs = l.api.Summary()

	l.bootstrap()
	balancer("ingress", "acme-master-0", &sdk.Network{ID: l.api.Project().Networks[0].ID})
	volume("pvc-attached", "acme-master-0", map[string]string{"managed-by": "csi-driver"})
	volume("pvc-detached", "", ours)
	return theirs
}

func TestDestroyDeletesWhatKubernetesMadeOnRequest(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{ActionTime: 20 * time.Millisecond}, sized(1, 0))
	theirs := l.addKubernetesResources()
	l.must(os.WriteFile(l.state("kubeconfig"), nil, 0o600))
	const flag = "--delete-kubernetes-resources"
	l.readOnly("destroy", flag).Want(t, 3, "This deletes 9 resources", "load-balancer ingress", "volume pvc-detached", "not confirmed")

	attached := &sdk.Volume{ID: l.api.Project().Volumes[3].ID}
	protect := func(on bool) {
		_, _, err := l.api.Client().Volume.ChangeProtection(t.Context(), attached, sdk.VolumeChangeProtectionOpts{Delete: &on})
		l.must(err)
	}
	protect(true)
	l.readOnly("destroy", "--yes", flag).Want(t, 3, "volume pvc-attached: is protected")
	protect(false)

	l.run("destroy", "--yes", flag).Want(t, 0, "9 resources deleted")
	equal(t, "project", l.api.Summary(), theirs)
	if _, err := os.Stat(l.state("kubeconfig")); !os.IsNotExist(err) {
		t.Errorf("the kubeconfig stays: %v", err)
	}
}

func TestDestroySaysWhatIsStillBilled(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.addKubernetesResources()
	equal(t, "plan", plan(t, l.readOnly("destroy", "--dry-run", "-o", "json"))[:5], []string{
		"delete server acme-master-0", "keep load-balancer ingress", "keep volume pvc-attached", "keep volume pvc-detached", "keep network acme",
	})
	l.run("destroy", "--yes").Want(t, 0, "5 resources deleted", "Kept network acme",
		"still billed:\n  load-balancer ingress\n  volume pvc-attached\n  volume pvc-detached\n", "--delete-kubernetes-resources")
	equal(t, "volumes", len(l.summary("volume")), 5)
	l.readOnly("destroy", "--yes").Want(t, 0, "nothing to remove", "still billed")

	// The volume without our label can no longer be told from another cluster's.
	l.run("destroy", "--yes", "--delete-kubernetes-resources").Want(t, 0, "3 resources deleted")
	equal(t, "volumes", l.summary("volume"), []string{"volume by-hand", "volume pvc-attached", "volume pvc-moved", "volume pvc-theirs"})
	equal(t, "networks", l.summary("network"), []string{})
}
