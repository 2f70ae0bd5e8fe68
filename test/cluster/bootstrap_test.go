//go:build linux

package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
	"github.com/storagectl/storagectl/test/standin/azure"
)

const available = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes:
  version: v1.34.3
  managedBy: controlctl
  apiServerArgs: {event-ttl: 2h}
  kubeletArgs: {max-pods: "60"}
hcloud: {location: fsn1}
ssh: {authorizedKeys: [%q]}
hooks: {beforeJoin: "echo 'it'\\''s $HOME' >>/var/hook"}
controlPlane: {count: 3, serverType: cx33, taints: [{key: example.com/etcd, effect: PreferNoSchedule}]}
workers:
  - {name: web, count: 1, serverType: cx43, labels: {tier: "1.10"}, kubeletArgs: {max-pods: "70"}}
`

const teamManifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: team, namespace: default}, data: {motto: hello}}`

// TestAHighlyAvailableCluster is one story, since a cluster takes minutes. Each part builds on those before it.
func TestAHighlyAvailableCluster(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{})
	lab.Shell(`ssh-keygen -q -t ed25519 -N '' -f colleague`).Want(t, 0)
	colleague := strings.TrimSpace(lab.Shell("cat colleague.pub").Stdout)
	edit := editor(lab, fmt.Sprintf(available, colleague)+lab.Addons()+"  - {name: team, manifests: ./team}\n")
	lab.WriteFile("team/motto.yaml", teamManifest)

	part(t, "killed runs are finished by the next", func(t *testing.T) {
		killAt(t, lab, "load-balancer acme-api: creating", 0, "bootstrap")
		killAt(t, lab, "master-0: kubeadm init", 2*time.Second, "bootstrap")
		joining, _, _ := strings.Cut(killAt(t, lab, `master-\d: kubeadm join`, time.Second/2, "bootstrap"), ":")
		// The join outlives controlctl, so it takes a power cut to leave it half done: etcd has a member that is not there.
		node := lab.Node(joining)
		node.Run(`timeout 120 sh -c 'until grep -q "Announced new etcd member" /var/log/controlctl.log; do sleep 0.05; done'`).Want(t, 0)
		node.CutPower()
		node.RestorePower()
		run := lab.Run("bootstrap").Want(t, 0, joining+": undoing an unfinished join", "4 of 4 nodes Ready", "CoreDNS: Ready")
		if strings.Contains(run.Stderr, "warning") {
			t.Errorf("it warned:\n%s", run.Stderr)
		}
		for node, count := range map[string]string{"acme-master-0": "1", "acme-master-1": "0", "acme-master-2": "0"} {
			wantOutput(t, inits(lab, node), count)
		}
	})
	part(t, "the cluster is as the file says", func(t *testing.T) { wantTheFilesSettings(t, lab) })
	part(t, "a second run changes nothing", func(t *testing.T) { wantSecondRunIdle(t, lab) })

	part(t, "a colleague needs no state folder", func(t *testing.T) {
		lab.Shell(`controlctl kubeconfig --state-dir other --ssh-key colleague --merge; kubectl get nodes`).Want(t, 0, "acme-master-2")
		edit(fmt.Sprintf("%q", colleague), "")
		edit("event-ttl: 2h", "event-ttl: 3h")
		edit(`tier: "1.10"`, "tier: db")
		lab.Run("bootstrap").Want(t, 0, "Pending", "apiServerArgs", "labels")
		lab.Run("ssh", "--state-dir=other", "--ssh-key=colleague", "node-0", "--", "true").Want(t, 255, "rejects the SSH key")
	})

	part(t, "the master that ran init is not special", func(t *testing.T) {
		lab.Node("acme-master-0").CutPower()
		lab.Eventually(time.Minute, func() binary.Result { return lab.Kubectl(kubeconfig, "get", "nodes", "--request-timeout=5s") })
		edit("web, count: 1", "web, count: 2")
		lab.Run("bootstrap").Want(t, 0, "acme-node-1: Ready", "node acme-master-0 was left as it is")
		lab.WantServiceReached(kubeconfig, "acme-node-1", "acme-node-0")
		lab.Run("status").Want(t, 3, "etcd member acme-master-0 does not answer")
	})

	part(t, "no second init while a master may hold the cluster", func(t *testing.T) {
		for _, name := range []string{"acme-node-0", "acme-node-1", "acme-master-1", "acme-master-2"} {
			lab.Node(name).CutPower()
		}
		edit("controlPlane: {count: 3", "controlPlane: {count: 4")
		lab.Run("bootstrap", "--ssh-timeout=20s").Want(t, 3, "kubeadm init was not run", "may hold the cluster")
		if got := lab.Nodes(); len(got) != 6 {
			t.Errorf("servers were rolled back: %v", got)
		}
		wantOutput(t, inits(lab, "acme-master-3"), "0")
	})

	part(t, "destroy leaves what Kubernetes made", func(t *testing.T) {
		lab.Run("destroy", "--yes").Want(t, 0, "load-balancer")
		if p := lab.Cloud.Project(); len(p.Servers) != 0 || len(p.Balancers) != 1 || p.Balancers[0].Name == "acme-api" {
			t.Errorf("left: %q", lab.Cloud.Summary())
		}
	})
}

func wantTheFilesSettings(t *testing.T, lab *clusterlab.Lab) {
	t.Helper()
	kubectl := func(args string) binary.Result { return lab.Kubectl(kubeconfig, strings.Fields(args)...) }
	const columns = `custom-columns=N:.metadata.name,P:.status.capacity.pods,Z:.metadata.labels.topology\.kubernetes\.io/zone,` +
		`L:.metadata.labels.tier,T:.spec.taints[*].key`
	const masterTaints = "node-role.kubernetes.io/control-plane,example.com/etcd"
	for line := range strings.Lines(kubectl("get nodes --no-headers -o "+columns).Want(t, 0).Stdout) {
		name, got, _ := strings.Cut(strings.Join(strings.Fields(line), " "), " ")
		// Kubernetes takes this taint off some seconds after the node is Ready.
		got = strings.ReplaceAll(got, ",node.kubernetes.io/not-ready", "")
		got = strings.Replace(got, " node.kubernetes.io/not-ready", " <none>", 1)
		want := "60 fsn1 <none> " + masterTaints
		if name == "acme-node-0" {
			want = "70 fsn1 1.10 <none>"
		}
		if got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
		wantOutput(t, lab.Node(name).Run("cat /var/hook"), "it's $HOME")
	}
	lab.Node("acme-master-2").Run("cat /etc/kubernetes/manifests/kube-apiserver.yaml").Want(t, 0, "--event-ttl=2h")
	wantOutput(t, kubectl("get configmap team -o jsonpath={.data.motto}"), "hello")
	wantOutput(t, lab.Shell("helm --kubeconfig "+kubeconfig+" list -A -q --deployed"), "flannel\nhcloud-ccm\nhcloud-csi")
	wantOutput(t, lab.Shell("kubectl --kubeconfig "+kubeconfig+
		" -n kube-system get pods -l k8s-app=kube-dns -o jsonpath='{.items[*].spec.nodeName}' | xargs -n1 | sort -u | wc -l"), "2")
	lab.WantServiceReached(kubeconfig, "acme-master-1", "acme-node-0")

	kubectl("expose pod web-acme-node-0 --name=public --type=LoadBalancer --port=80 --target-port=8080").Want(t, 0)
	kubectl("wait service/public --for=jsonpath={.status.loadBalancer.ingress} --timeout=2m").Want(t, 0)
	lab.Eventually(2*time.Minute, func() binary.Result {
		address := kubectl("get service public -o jsonpath={.status.loadBalancer.ingress[0].ip}").Stdout
		return lab.Shell("curl -fsS --max-time 5 http://" + address)
	}).Want(t, 0, "web-acme-node-0")

	status := lab.Eventually(time.Minute, func() binary.Result { return lab.Run("status") })
	if out := status.Want(t, 0, "hcloud-csi", "healthy, leader").Stdout; strings.Count(out, "healthy") != 3 {
		t.Errorf("status does not show three members of etcd:\n%s", out)
	}
}

const onAzure = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.0, managedBy: controlctl}
azure: {region: westeurope}
controlPlane: {count: 1, serverType: Standard_D2s_v5}
workers:
  - {name: web, count: 1, serverType: Standard_D4s_v5, hooks: {beforeJoin: "echo the mirror is down; false"}}
addons: [{name: flannel, repo: %q}]
`

func TestOnAzure(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{Azure: &azure.Config{}, Version: "v1.34.0"})
	edit := editor(lab, fmt.Sprintf(onAzure, lab.Charts))
	lab.Run("bootstrap").Want(t, 1, "node acme-node-0: running hooks.beforeJoin", "| the mirror is down", "acme-master-0: Ready", "servers are kept")
	lab.Run("status").Want(t, 3, "node acme-node-0 has not joined")

	edit("false", "true")
	lab.Run("bootstrap").Want(t, 0, "1 node joined", "2 of 2 nodes Ready")
	lab.WantServiceReached(kubeconfig, "acme-master-0", "acme-node-0")
	wantOutput(t, inits(lab, "acme-master-0"), "1")
	part(t, "what cannot be done is refused", func(t *testing.T) { wantRefusals(t, lab, edit) })
	part(t, "an upgrade stops at a budget, and goes on", func(t *testing.T) { wantUpgradePastABudget(t, lab, edit) })
	part(t, "a node is drained before maintenance", func(t *testing.T) { wantMaintenance(t, lab) })
	if left := strings.Join(lab.Azure.Summary(), "\n"); strings.Contains(left, "NAT") {
		t.Errorf("an SSH port was left open:\n%s", left)
	}
}
