//go:build linux

package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
)

const mixed = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: controlctl, failoverIP: ` + clusterlab.FailoverIP + `, schedulableMasters: true}
hcloud: {location: fsn1}
storage: {ceph: false}
firewall: {ssh: [` + clusterlab.Laptop + `, "2001:db8::/64"], api: [` + clusterlab.Laptop + `], nodePorts: [], ingress: ["::/0"]}
controlPlane: {servers: [1, 2, 3]}
workers:
  - {name: web, count: 1, serverType: cx43}
`

// scan prints those of the ports at an address that accept a connection. Each has a listener on a master.
func scan(address string) string {
	return `for port in 22 80 2379 2380 6443 9733 10250 10256 30080; do
		(timeout 2 bash -c "exec 3<>/dev/tcp/` + address + `/$port" 2>/dev/null && echo $port || true) &
	done | sort -n | xargs`
}

// TestDedicatedServersAndACloudServer is one story, since a cluster takes minutes.
func TestDedicatedServersAndACloudServer(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{})
	account := lab.Dedicated(1, 2, 3)
	file := mixed + lab.Addons() + fmt.Sprintf("  - {name: zfs-localpv, repo: %q}\n", lab.Charts)
	lab.WriteFile("cluster.yaml", file)

	part(t, "a killed run and a failed post-install step are made good", func(t *testing.T) {
		account.Servers[1].HoldInstaller(true)
		account.Servers[3].BreakPostInstall(true)
		killAt(t, lab, "bm-acme-3: failed", 0, "bootstrap", "--yes")
		lab.Eventually(time.Minute, func() binary.Result { return binary.Result{Code: 1 - account.Servers[1].Installs()} })
		if name := account.Name(3); name != "" {
			t.Errorf("a server whose post-install step failed is called %s", name)
		}
		account.Servers[1].HoldInstaller(false)
		account.Servers[3].BreakPostInstall(false)
		lab.Run("bootstrap", "--yes").Want(t, 0, "4 of 4 nodes Ready")
		got := fmt.Sprint(account.Servers[1].Installs(), account.Servers[2].Installs(), account.Servers[3].Installs(), account.Calls("POST /reset"))
		if got != "1 1 2 3" {
			t.Errorf("the installs of each server, and the resets: %s", got)
		}
	})

	part(t, "they are one cluster on the private network", func(t *testing.T) {
		lab.WantServiceReached(kubeconfig, "acme-node-0", "bm-acme-2")
		wantOutput(t, lab.Kubectl(kubeconfig, "get", "nodes", "-o", `jsonpath={.items[*].status.addresses[?(@.type=="InternalIP")].address}`),
			"10.0.0.3 10.0.1.2 10.0.1.3 10.0.1.4")
		for _, name := range []string{"acme-node-0", "bm-acme-2"} {
			wantOutput(t, lab.Node(name).Run("cat /sys/class/net/cni0/mtu"), "1350")
		}
		lab.Node("bm-acme-1").Run("stat -c %a /etc/storagectl/failover.json; sshd -T").Want(t, 0, "600\n", "passwordauthentication no")
		lab.Kubectl(kubeconfig, "get", "storageclasses", "-o", "yaml").Want(t, 0, "zfs.csi.openebs.io", "bm-acme-2")
		wantSecondRunIdle(t, lab)
		lab.Eventually(time.Minute, func() binary.Result { return lab.Run("status") }).Want(t, 0, "vswitch", "FSN1-DC1")
	})

	part(t, "only the allowed ports answer in public", func(t *testing.T) { wantClosedPorts(t, lab, account.Servers[2].IP) })

	part(t, "rules that shut us out undo themselves", func(t *testing.T) {
		lab.WriteFile("cluster.yaml", strings.Replace(file, "ssh: ["+clusterlab.Laptop+", ", "ssh: [", 1))
		lab.Run("bootstrap", "--yes").Want(t, 3, "node bm-acme-1: the new firewall rules blocked our SSH login")
		lab.WriteFile("cluster.yaml", file)
		lab.Run("ssh", "1", "--", "cat", "/etc/controlctl/firewall.nft").Want(t, 0, clusterlab.Laptop+"/32 tcp dport 22")
	})

	part(t, "the failover IP leaves a dead master, once", func(t *testing.T) {
		before, holder := account.Switches(clusterlab.FailoverIP), account.Routed(clusterlab.FailoverIP)
		lab.Node(fmt.Sprint("bm-acme-", holder)).CutPower()
		began := time.Now()
		lab.Eventually(3*time.Minute, func() binary.Result { return lab.Kubectl(kubeconfig, "get", "nodes", "--request-timeout=2s") })
		t.Logf("the API was back after %s", time.Since(began).Round(time.Second))
		lab.Run("destroy", "--yes").Want(t, 0, fmt.Sprintf("server %d is not running its OS", holder))
		if now := account.Switches(clusterlab.FailoverIP); before != 1 || now != 2 {
			t.Errorf("the address had moved %d times before the power cut, and %d by the end", before, now)
		}
	})

	part(t, "destroy has stopped the nodes, and left their data", func(t *testing.T) {
		wantOutput(t, lab.Node("bm-acme-2").Run(`pgrep -l 'kube|etcd|storagectl'; ls -A /etc/kubernetes; ls /etc/storagectl/failover.json 2>/dev/null
			storagectl verify --images /srv/server/disks >/dev/null`), "")
	})
}

func wantClosedPorts(t *testing.T, lab *clusterlab.Lab, public string) {
	t.Helper()
	master, worker := lab.Node("bm-acme-2"), lab.Node("acme-node-0")
	lab.Shell(`export KUBECONFIG=`+kubeconfig+`; kubectl expose pod web-bm-acme-2 --name=open --type=NodePort --port=8080 \
		--overrides='{"spec": {"ports": [{"port": 8080, "nodePort": 30080}]}}'`).Want(t, 0)
	master.Run("systemd-run busybox httpd -f -p 80").Want(t, 0)
	lab.Eventually(time.Minute, func() binary.Result {
		return worker.Run(`open=$(` + scan("10.0.1.3") + `); echo $open; [ "$open" = "22 80 2379 2380 6443 9733 10250 10256 30080" ]`)
	})
	wantOutput(t, lab.Shell(scan(public)), "22 6443")
	// The nodes reach the API through the failover IP, so they are let in there and nowhere else.
	wantOutput(t, worker.Run(scan(public)), "6443")

	master.Run("ip address add 2001:db8::2/64 dev eth0 nodad").Want(t, 0)
	wantOutput(t, lab.Shell(`ip address add 2001:db8::1/64 nodad dev $(ip -o route get `+public+` | cut -d' ' -f3); `+scan("2001:db8::2")), "22 80")
}
