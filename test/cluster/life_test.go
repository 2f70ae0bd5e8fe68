//go:build linux && soak

package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
)

const lifeCluster = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.33.4, managedBy: controlctl}
hcloud: {location: fsn1}
ssh: {authorizedKeys: [%q]}
controlPlane: {count: 3, serverType: cx33}
workers:
  - {name: web, count: 1, serverType: cx43}
`

func powerOff(t *testing.T, lab *clusterlab.Lab, names ...string) {
	t.Helper()
	for _, s := range lab.Cloud.Project().Servers {
		if slices.Contains(names, s.Name) {
			if _, _, err := lab.Cloud.Client().Server.Poweroff(t.Context(), &sdk.Server{ID: s.ID}); err != nil {
				t.Fatal(err)
			}
		}
	}
	lab.Nodes()
}

// TestSoakAClustersLife is one story, in which each part builds on those before it.
func TestSoakAClustersLife(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{Version: "v1.33.4"})
	lab.Shell(`ssh-keygen -q -t ed25519 -N '' -f colleague`).Want(t, 0)
	edit := editor(lab, fmt.Sprintf(lifeCluster, strings.TrimSpace(lab.Shell("cat colleague.pub").Stdout))+lab.Addons())
	lab.Run("bootstrap").Want(t, 0, "4 of 4 nodes Ready")
	writes := startWriter(t, lab)
	const all = "acme-master-0 acme-master-1 acme-master-2 acme-node-0"
	wantNodes := func(t *testing.T, names string) {
		t.Helper()
		got := lab.Eventually(time.Minute, func() binary.Result {
			return lab.Kubectl(kubeconfig, "get", "nodes", "--request-timeout=10s", "-o", "jsonpath={.items[*].metadata.name}")
		})
		if wantOutput(t, got, names); strings.Join(lab.Nodes(), " ") != names {
			t.Errorf("the servers are %q, want %s", lab.Nodes(), names)
		}
	}

	part(t, "an upgrade that is killed is finished by the next", func(t *testing.T) {
		edit("v1.33.4", "v1.34.0")
		killAt(t, lab, `kubeadm upgrade node`, 3*time.Second, "upgrade", "--yes")
		lab.Run("upgrade", "--yes").Want(t, 0, "Waiting up to", "Cluster acme is upgraded")
		wantVersion(t, lab, "v1.34.0")
		wantOutput(t, lab.Shell("find .local/state/controlctl/acme/backups -type f -perm 600 | wc -l"), "2")
	})
	part(t, "a worker comes and goes", func(t *testing.T) {
		edit("web, count: 1", "web, count: 2")
		lab.Run("upgrade", "--yes").Want(t, 0, "acme-node-1: Ready")
		edit("web, count: 2", "web, count: 1")
		lab.Run("bootstrap").Want(t, 0, "Pending", "no longer in the file")
		lab.Run("upgrade", "--yes").Want(t, 0, "acme-node-1: removed")
		wantNodes(t, all)
	})
	part(t, "a colleague replaces the master that ran init", func(t *testing.T) {
		powerOff(t, lab, "acme-master-0")
		lab.Run("node", "remove", "master-1", "--yes").Want(t, 3, "would lose its quorum", "nothing was changed")
		lab.Run("node", "replace", "master-0", "--yes", "--state-dir=empty", "--ssh-key=colleague").Want(t, 0, "it is deleted first")
		wantNodes(t, all)
		lab.Eventually(2*time.Minute, func() binary.Result { return lab.Run("status") })
	})
	part(t, "a running master is replaced, new before old", func(t *testing.T) {
		lab.Run("node", "replace", "master-1", "--yes").Want(t, 0, "acme-master-3: Ready", "acme-master-1: removed")
		wantNodes(t, "acme-master-0 acme-master-2 acme-master-3 acme-node-0")
		writes.wantNoneLost(t, lab)
	})
	part(t, "every master is lost, and the backup brings the cluster back", func(t *testing.T) {
		key, err := age.GenerateX25519Identity()
		if err != nil {
			t.Fatal(err)
		}
		lab.WriteFile("key.txt", key.String())
		lab.Run("backup", "acme.age", "--recipient", key.Recipient().String()).Want(t, 0)
		lab.Kubectl(kubeconfig, "create", "configmap", "after-the-backup").Want(t, 0)
		worker := func() string {
			return lab.Node("acme-node-0").Run("systemctl show -p MainPID kubelet").Want(t, 0).Stdout
		}
		before := worker()
		powerOff(t, lab, "acme-master-0", "acme-master-2", "acme-master-3")
		lab.Run("restore", "acme.age", "--identity=key.txt", "--yes", "--state-dir=fresh", "--ssh-key=colleague").Want(t, 0, "is restored")
		wantNodes(t, all)
		writes.wantNoneLost(t, lab)
		lab.Kubectl(kubeconfig, "get", "configmap", "after-the-backup").Want(t, 1, "not found")
		lab.WantServiceReached(kubeconfig, "acme-master-1", "acme-node-0")
		if worker() != before {
			t.Error("the worker's kubelet was restarted")
		}
		lab.Eventually(2*time.Minute, func() binary.Result { return lab.Run("status") })
	})
}
