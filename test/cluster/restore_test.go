//go:build linux && soak

package cluster_test

import (
	"fmt"
	"testing"

	"github.com/storagectl/storagectl/test/clusterlab"
)

// deleteRestoredNode does what a cloud controller may do to a Node whose server is gone, at the worst moment: after the
// kubelet has found the Node, since it does not register twice.
const deleteRestoredNode = `systemd-run sh -c '
until [ -e /var/lib/controlctl/restoring ] && journalctl -u kubelet | grep -q "previously registered"; do sleep 0.1; done
kubectl --kubeconfig /etc/kubernetes/super-admin.conf --server https://127.0.0.1:6443 --tls-server-name kubernetes \
  delete node acme-master-0 --wait=false >/var/deleted'`

const oneMaster = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.33.4, managedBy: controlctl}
hcloud: {location: fsn1}
controlPlane: {count: 1, serverType: cx33, hooks: {beforeJoin: %q}}
workers: [{name: web, count: 1, serverType: cx43}]
`

func TestSoakARestoreOutlivesTheLossOfItsNode(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{Version: "v1.33.4"})
	lab.WriteFile("cluster.yaml", fmt.Sprintf(oneMaster, deleteRestoredNode)+lab.Addons())
	lab.Run("bootstrap").Want(t, 0, "2 of 2 nodes Ready")
	lab.Run("backup", "acme.tar").Want(t, 0)
	powerOff(t, lab, "acme-master-0")

	lab.Run("restore", "acme.tar", "--yes").Want(t, 0, "is restored")
	lab.Node("acme-master-0").Run("cat /var/deleted").Want(t, 0, "deleted")
	const role = "node-role.kubernetes.io/control-plane"
	lab.Kubectl(kubeconfig, "get", "nodes", "-l", role, "-o", "jsonpath={.items[*].spec.taints[*].key}").Want(t, 0, role)
	lab.WantServiceReached(kubeconfig, "acme-master-0", "acme-node-0")
}
