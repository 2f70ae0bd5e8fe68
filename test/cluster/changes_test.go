//go:build linux

package cluster_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
)

// wantDisturbs compares a dry run's list, as "NODE ACTION" with commas between.
func wantDisturbs(t *testing.T, lab *clusterlab.Lab, want string) {
	t.Helper()
	var plan struct {
		Disturbs []struct{ Node, Action string }
	}
	if err := json.Unmarshal([]byte(lab.Run("upgrade", "--dry-run", "-o", "json").Want(t, 0).Stdout), &plan); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range plan.Disturbs {
		got = append(got, d.Node+" "+d.Action)
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("upgrade would disturb %q, want %q", got, want)
	}
}

// wantVersion also wants that no node is left cordoned, and that there is nothing more to do.
func wantVersion(t *testing.T, lab *clusterlab.Lab, version string) {
	t.Helper()
	wantOutput(t, lab.Shell(`k="kubectl --kubeconfig `+kubeconfig+`"
		{ $k get nodes -o jsonpath='{range .items[*]}{.status.nodeInfo.kubeletVersion}{.spec.unschedulable} {end}'
		  $k -n kube-system get pods -l 'component in (kube-apiserver, kube-scheduler)' -o jsonpath='{.items[*].spec.containers[0].image}'
		} | xargs -n1 | sed 's/.*://' | sort -u`), version)
	lab.Run("upgrade", "--dry-run").Want(t, 0, "is up to date")
}

// wantRefusals is for a cluster of one master and a worker at v1.34.0.
func wantRefusals(t *testing.T, lab *clusterlab.Lab, edit func(old, now string)) {
	t.Helper()
	before := footprint(t, lab)
	for version, reason := range map[string]string{"v1.33.4": "downgrade", "v1.34.99": "there is no release v1.34.99"} {
		edit("v1.34.0", version)
		lab.Run("upgrade", "--yes").Want(t, 3, reason, "nothing was changed")
		edit(version, "v1.34.0")
	}
	lab.Run("node", "remove", "master-0", "--yes").Want(t, 3, "last copy of etcd")
	lab.Run("backup", "running.zip").Want(t, 0)
	lab.Run("restore", "running.zip", "--yes").Want(t, 3, "is running", "nothing was changed")
	if after := footprint(t, lab); after != before {
		t.Errorf("the refusals changed\n%s\ninto\n%s", before, after)
	}
}

//go:embed testdata/ceph.yaml
var cephStandIn string

const guarded = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: %q}]}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep-db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}
`

// wantUpgradePastABudget takes a cluster of one master and a worker from v1.34.0 to v1.34.3.
func wantUpgradePastABudget(t *testing.T, lab *clusterlab.Lab, edit func(old, now string)) {
	t.Helper()
	lab.WriteFile("guarded.yaml", fmt.Sprintf(guarded, clusterlab.Image)+"---\n"+cephStandIn)
	lab.Kubectl(kubeconfig, "apply", "-f", "guarded.yaml").Want(t, 0)
	edit("v1.34.0", "v1.34.3")
	lab.Run("upgrade", "--yes").Want(t, 3, "no controller starts again: default/web-acme-node-0")
	lab.Kubectl(kubeconfig, "delete", "pod", "web-acme-node-0", "client-acme-master-0", "--wait=false", "--grace-period=1").Want(t, 0)
	lab.Kubectl(kubeconfig, "wait", "pods", "-l", "!app", "--for=delete", "--timeout=1m")
	lab.Kubectl(kubeconfig, "-n", "rook-ceph", "rollout", "status", "daemonset/rook-ceph-operator").Want(t, 0)
	lab.Run("node", "remove", "node-0", "--yes").Want(t, 3, "Ceph cannot do without node acme-node-0", "would become offline")
	ceph := func(script string) binary.Result { return lab.Node("acme-master-0").Run("cd /var/lib/ceph; " + script) }
	wantDisturbs(t, lab, "acme-master-0 upgrade, acme-node-0 upgrade")
	lab.Run("upgrade", "--yes", "--drain-timeout=20s").Want(t, 1, "node acme-node-0", "the pod default/db-", "budget keep-db")
	wantOutput(t, lab.Kubectl(kubeconfig, "get", "nodes", "-o", "jsonpath={.items[*].spec.unschedulable}"), "")
	ceph("grep 'osd set noout' calls && test ! -e noout && touch sick").Want(t, 0)
	lab.Kubectl(kubeconfig, "delete", "pdb", "keep-db").Want(t, 0)
	lab.Run("upgrade", "--yes", "--ceph-timeout=1s").Want(t, 1, "Degraded data redundancy", "acme-node-0: not touched")
	ceph("test ! -e noout && mv sick noout").Want(t, 0)
	wantDisturbs(t, lab, "acme-node-0 upgrade")
	lab.Run("upgrade", "--yes").Want(t, 0, "is upgraded")
	wantVersion(t, lab, "v1.34.3")
	ceph("test -e noout").Want(t, 0) // the operator's own
}

// wantSettingsInPlace is for a cluster of one master and two workers, whose pods must keep running.
func wantSettingsInPlace(t *testing.T, lab *clusterlab.Lab, edit func(old, now string)) {
	t.Helper()
	master, worker := lab.Node("acme-master-0"), lab.Node("acme-node-0")
	pod := func() string {
		return worker.Run("systemctl show -p MainPID containerd; pgrep -x httpd").Want(t, 0).Stdout
	}
	before := pod()
	edit("serverType: cx43", "serverType: cx43, labels: {tier: web}, taints: [{key: web, effect: PreferNoSchedule}]")
	edit("managedBy: controlctl", "managedBy: controlctl, certSANs: [api.example.com]")
	edit("name: hcloud-csi,", "name: hcloud-csi, values: {controller: {hcloudVolumeDefaultLocation: nbg1}},")
	wantDisturbs(t, lab, "")
	edit("labels: {tier: web}", `labels: {tier: web}, kubeletArgs: {max-pods: "50"}`)
	edit("managedBy: controlctl", "managedBy: controlctl, apiServerArgs: {event-ttl: 2h}")
	wantDisturbs(t, lab, "acme-master-0 restart, acme-node-0 restart, acme-node-1 restart")

	// A certificate that ends in ten days, signed by the cluster's own authority.
	master.Run(`cd /etc/kubernetes/pki && openssl req -x509 -key front-proxy-client.key -subj /CN=front-proxy-client -CA front-proxy-ca.crt -CAkey front-proxy-ca.key `+
		`-addext basicConstraints=CA:false -addext extendedKeyUsage=clientAuth -days 10 -out front-proxy-client.crt`).Want(t, 0)
	lab.Run("status").Want(t, 0, "the certificate pki/front-proxy-client.crt is valid only until")

	lab.Run("upgrade", "--yes", "--parallel=2").Want(t, 0, "its certificates are renewed", "add-on hcloud-csi: upgraded")
	master.Run(`grep event-ttl /etc/kubernetes/manifests/kube-apiserver.yaml; openssl s_client -connect localhost:6443 </dev/null |
		openssl x509 -noout -ext subjectAltName`).Want(t, 0, "--event-ttl=2h", "DNS:api.example.com")
	lab.Eventually(time.Minute, func() binary.Result {
		return lab.Shell("kubectl --kubeconfig " + kubeconfig + " get node acme-node-0 -o " +
			"jsonpath='{.metadata.labels.tier} {.spec.taints[*].key} {.status.capacity.pods}' | grep -x 'web web 50'")
	})
	if pod() != before {
		t.Error("a pod or containerd was restarted")
	}
	if status := lab.Eventually(time.Minute, func() binary.Result { return lab.Run("status") }); status.Stderr != "" {
		t.Errorf("status still warns:\n%s", status.Stderr)
	}
	lab.Run("upgrade", "--dry-run").Want(t, 0, "is up to date")
	if out := lab.Run("bootstrap", "--dry-run").Want(t, 0).Stdout; strings.Contains(out, "Pending") {
		t.Errorf("edits are still pending:\n%s", out)
	}
}

func wantUserCredentials(t *testing.T, lab *clusterlab.Lab) {
	t.Helper()
	lab.Shell(`controlctl kubeconfig --user ada --group developers --valid 1h >ada.kubeconfig
		kubectl --kubeconfig ada.kubeconfig auth whoami
		! kubectl --kubeconfig ada.kubeconfig get secrets || exit 1
		sed -n 's/.*client-certificate-data: //p' ada.kubeconfig | base64 -d >ada.crt
		openssl x509 -in ada.crt -checkend 3000 && ! openssl x509 -in ada.crt -checkend 4000`).Want(t, 0, "ada", "developers", "Forbidden")
}

// wantMaintenance is for Azure's lab, where the worker runs the Deployment db.
func wantMaintenance(t *testing.T, lab *clusterlab.Lab) {
	t.Helper()
	holds := func(script string) {
		t.Helper()
		lab.Eventually(2*time.Minute, func() binary.Result { return lab.Shell("export KUBECONFIG=" + kubeconfig + "\n" + script) })
	}
	holds("kubectl get pods -l app=db -o wide | grep 'Running.*acme-node-0'")
	lab.Events.Schedule("reboot", "Reboot", "acme-node-0")
	for deadline := time.Now().Add(2 * time.Minute); !lab.Events.Started("reboot"); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the event was not approved:\n%s", lab.Node("acme-node-0").Run("journalctl -u storagectl-maintenance").Stdout)
		}
	}
	wantOutput(t, lab.Kubectl(kubeconfig, "get", "pods", "--field-selector=spec.nodeName=acme-node-0", "-o", "name"), "")
	lab.Events.End("reboot")
	holds("kubectl get node acme-node-0 | grep ' Ready '")
}

func wantReboot(t *testing.T, lab *clusterlab.Lab, node string) {
	t.Helper()
	lab.Node(node).Run("touch /run/first-boot").Want(t, 0)
	lab.Run("node", "reboot", node, "--yes", "--delete-unmanaged-pods").Want(t, 0, node+": draining", "was rebooted")
	lab.Node(node).Run("test ! -e /run/first-boot").Want(t, 0)
	lab.Kubectl(kubeconfig, "get", "node", node).Want(t, 0, " Ready ")
}
