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

func TestPrintedCommandsStartACluster(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{})
	lab.WriteFile("cluster.yaml", userCluster)
	startByHand(t, lab)
	lab.Shell(`helm --kubeconfig acme.kubeconfig install flannel flannel -n kube-system --repo `+lab.Charts+
		` --set 'flannel.args={--ip-masq,--kube-subnet-mgr,--iface-can-reach=10.0.0.1}'`).Want(t, 0)
	lab.WantServiceReached("acme.kubeconfig", "acme-master-0", "acme-node-0")
}
