//go:build linux

package cluster_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/clusterlab"
)

// userCluster is a file as released, which leaves kubeadm to the user.
const userCluster = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
controlPlane: {count: 1, serverType: cx33}
workers:
  - {name: web, count: 1, serverType: cx43}
`

// startByHand bootstraps the lab's cluster.yaml and runs the commands that bootstrap prints, up to the pod network.
// They leave the kubeconfig in acme.kubeconfig.
func startByHand(tb testing.TB, lab *clusterlab.Lab) {
	tb.Helper()
	var outcome struct{ NextSteps []struct{ Commands []string } }
	if err := json.Unmarshal([]byte(lab.Run("bootstrap", "-o", "json").Want(tb, 0).Stdout), &outcome); err != nil {
		tb.Fatal(err)
	}
	// A user is slower than the first boot, during which cloud-init restarts sshd.
	for _, node := range lab.Nodes() {
		lab.Node(node).Run("until [ -e /run/cloud-init/result.json ]; do sleep 0.2; done").Want(tb, 0)
	}
	var script []string
	for _, step := range outcome.NextSteps[:len(outcome.NextSteps)-1] {
		script = append(script, step.Commands...)
	}
	lab.Shell(strings.Join(script, "\n")).Want(tb, 0)
}

func TestAClusterStartedByHandIsTakenOver(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{})
	lab.WriteFile("cluster.yaml", userCluster)
	startByHand(t, lab)
	running := func() string {
		const pids = "systemctl show -p MainPID kubelet containerd; pgrep -x etcd; sha256sum /etc/kubernetes/pki/ca.crt"
		return lab.Node("acme-master-0").Run(pids).Want(t, 0).Stdout + lab.Node("acme-node-0").Run(pids).Want(t, 0).Stdout
	}
	before := running()
	managed := strings.NewReplacer("v1.34.3", "v1.34.3, managedBy: controlctl", "web, count: 1", "web, count: 2").Replace(userCluster)

	lab.Node("acme-master-0").Run("mkdir -p /etc/cni/net.d; echo '{}' >/etc/cni/net.d/05-cilium.conflist").Want(t, 0)
	edit := editor(lab, managed+lab.Addons())
	lab.Run("bootstrap").Want(t, 3, "already has a pod network", "podNetwork to none")
	wantOutput(t, lab.Shell("helm --kubeconfig acme.kubeconfig list -A -q"), "")
	lab.Node("acme-master-0").Run("rm /etc/cni/net.d/05-cilium.conflist").Want(t, 0)

	lab.Run("bootstrap").Want(t, 0, "1 node joined", "3 of 3 nodes Ready")
	if after := running(); after != before {
		t.Errorf("the nodes ran\n%s\nand now run\n%s", before, after)
	}
	lab.WantServiceReached(kubeconfig, "acme-node-1", "acme-node-0")
	lab.Kubectl(kubeconfig, "get", "node", "acme-node-0", "-o", "jsonpath={.spec.providerID}").Want(t, 0, "hcloud://")
	wantSecondRunIdle(t, lab)

	part(t, "a user gets short-lived credentials", func(t *testing.T) { wantUserCredentials(t, lab) })
	part(t, "settings and certificates change in place", func(t *testing.T) { wantSettingsInPlace(t, lab, edit) })
	part(t, "a node is rebooted", func(t *testing.T) { wantReboot(t, lab, "acme-node-1") })
}
