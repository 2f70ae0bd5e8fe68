package upgrade_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	certificates "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

func TestApplyEndsWithReadyNodes(t *testing.T) {
	s, charts := newSuite(t), serveCharts(t)
	var running sync.WaitGroup
	for name, chain := range map[string][]func(*cluster, string){
		"a new cluster":              {testFirstApply, testStatusOfNodes, testKubeconfig, testSSH},
		"equipped by hand":           {testEquippedByHand, testRefusedBeforeAReset},
		"the file's own pod network": {testPodNetworkAsAnAddon, testAddonUpgrade},
	} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := s.prepare(t, 0, false)
				for _, test := range chain {
					test(c, charts)
				}
			})
		})
	}
	running.Wait()
}

// describe writes a file whose every built-in add-on comes from repo.
func (c *cluster) describe(kubernetes, groups, repo string) {
	c.file = fmt.Sprintf(`apiVersion: storagectl/v1
kind: Cluster
name: shop
kubernetes: {version: v1.34.3%s}
hcloud: {location: fsn1}
clusterAPI: {namespace: %s}
agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}
storage: {ceph: false}
%s
addons:
  - {name: flannel, repo: %[4]q}
  - {name: hcloud-ccm, repo: %[4]q}
  - {name: hcloud-csi, repo: %[4]q}
  - {name: zfs-localpv, repo: %[4]q}
`, kubernetes, c.namespace, groups, repo)
}

// addServer puts the server #n into the Robot account.
func (c *cluster) addServer(n int64) {
	server := robot.Server{Number: c.base + n, IP: address(c.base + n)}
	check(c.site.Add(site.Spec{Server: server, SSH: sshhost.Config{Agent: c.storagectl}}))
}

func (c *cluster) inWorkload(args ...string) string {
	c.t.Helper()
	return c.caph.Workload.Kubectl(c.t, "", args...).Want(c.t, 0).Stdout
}

// releases returns each deployed Helm release with its revision, as NAME.vN.
func (c *cluster) releases() []string {
	listed := c.inWorkload("get", "secrets", "-A", "-l", "owner=helm,status=deployed", "-o=name")
	return slices.Sorted(slices.Values(strings.Fields(strings.ReplaceAll(listed, "secret/sh.helm.release.v1.", ""))))
}

func (c *cluster) wantResets(want int) {
	c.t.Helper()
	c.wantEqual("the resets", c.site.Robot.Calls("POST /reset"), want)
}

// as runs kubectl with a kubeconfig that controlctl made.
func (c *cluster) as(kubeconfig string, args ...string) binary.Result {
	c.t.Helper()
	return c.lab.Kubectl(c.t, "", append([]string{"--kubeconfig", kubeconfig}, args...)...)
}

func (c *cluster) save(name, content string) (path string) {
	path = filepath.Join(c.dir, name)
	check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func testFirstApply(c *cluster, charts string) {
	c.addServer(1)
	c.addServer(2)
	c.site.Robot.AddFailover(c.endpoint, 0)
	c.describe(", failoverIP: true, endpoint: "+c.endpoint,
		"controlPlane: {servers: [#1]}\n"+
			"workers: [{name: data, servers: [#2]}, {name: web, count: 1, serverType: cx43}]", charts)
	var preview struct{ Addons []struct{ Name string } }
	check(json.Unmarshal([]byte(c.run("bootstrap --dry-run --apply -o json", 0).Stdout), &preview))
	c.wantEqual("the add-ons", fmt.Sprint(preview.Addons), "[{flannel} {hcloud-ccm} {hcloud-csi} {zfs-localpv}]")

	undo := c.edit("name: flannel,", "name: flannel, version: v9.9.9,")
	c.unchanged("bootstrap --apply --yes", 1, "cannot fetch the chart flannel v9.9.9")
	c.wantResets(0)
	undo()

	release := c.holdInstalls()
	c.run("bootstrap --apply --yes --api-timeout=1s", 1,
		"timed out after 1s (--api-timeout)", "run this again to finish")
	c.wantEqual("where the failover IP leads", c.site.Robot.Routed(c.endpoint), c.base+1)
	c.run("status", 3, "Kubernetes: the cluster's API at", "does not answer")
	c.run("ssh #1", 1, "no machine has started its OS yet")
	c.run("render --format addons", 0, "backend: wireguard", "chart: hcloud-cloud-controller-manager", "zfs-local")

	killed := c.background("bootstrap", "--apply", "--yes")
	kubelab.Eventually(c.t, "the wait for the API", func() bool {
		return strings.Contains(killed.said(), "phase image-installing")
	})
	release()
	kubelab.Eventually(c.t, "a release to be begun", func() bool {
		secrets := c.caph.Workload.Do(c.t, http.MethodGet, "/api/v1/secrets", nil)
		return strings.Contains(string(secrets), "helm.sh/release")
	})
	check(killed.cmd.Process.Kill())
	c.wantEqual("the exit code of the killed run", c.wait(killed).Code, -1)

	done := c.run("bootstrap --apply --yes", 0, "3 of 3 nodes Ready")
	if strings.Contains(done.Stderr, "left out") {
		c.t.Fatalf("our own half-made release was taken for the user's:\n%s", done.Stderr)
	}
	kubeconfig := filepath.Join(c.dir, "state/controlctl/shop/kubeconfig")
	c.wantEqual("the kubeconfig's mode", must(os.Stat(kubeconfig)).Mode().Perm(), os.FileMode(0o600))
	c.as(kubeconfig, "get", "nodes", "-o=jsonpath={..providerID}").
		Want(c.t, 0, c.numbered("hrobot://#1"), c.numbered("hrobot://#2"), "hcloud://")
	c.as(kubeconfig, "get", "storageclass", "zfs-local", "-o=yaml").Want(c.t, 0, c.numbered("bm-shop-#2"))
	// A pod that names a key which the Secret lacks never starts.
	keys := c.inWorkload("get", "-n=kube-system", "secret/hcloud", "deploy/hcloud-cloud-controller-manager", "-o=json")
	if strings.Contains(keys, `"network"`) {
		c.t.Fatalf("a cluster with Robot servers has no network, and yet:\n%s", keys)
	}

	installed := c.releases()
	c.wantEqual("the number of releases", len(installed), 4)
	c.caph.Settle()
	c.unchanged("bootstrap --apply --yes", 0, "already installed", "3 of 3 nodes Ready")
	c.wantEqual("the releases", c.releases(), installed)
	c.wantEqual("the deleted machines", len(c.caph.Gone()), 0)
}

func testStatusOfNodes(c *cluster, _ string) {
	c.run("status", 3, "hcloud-cloud-controller-manager has 0 of 1 pods ready")
	for _, name := range []string{"hcloud-cloud-controller-manager", "hcloud-csi-controller"} {
		c.caph.Workload.Do(c.t, http.MethodPatch, "/apis/apps/v1/namespaces/kube-system/deployments/"+name+"/status",
			[]byte(`{"status": {"replicas": 1, "readyReplicas": 1}}`))
	}
	c.run("status", 0, "bm-shop-#2", "Ready", "flannel", "deployed")
	c.caph.Workload.Do(c.t, http.MethodPatch, c.numbered("/api/v1/nodes/bm-shop-#2/status"),
		[]byte(`{"status": {"conditions": [{"type": "Ready", "status": "False", "message": "no runtime"}]}}`))
	c.run("status -o json", 3, `"problem": "is not Ready: no runtime"`)
	c.run("bootstrap --apply --yes --ready-timeout=1s", 1, "timed out after 1s (--ready-timeout)",
		"shop-data has 0 of 1 Ready, and node bm-shop-#2 is not Ready: no runtime")
}

func testKubeconfig(c *cluster, _ string) {
	c.as(c.save("admin", c.run("kubeconfig", 0).Stdout), "get", "nodes").Want(c.t, 0, c.numbered("bm-shop-#1"))

	own := c.save("own", string(must(os.ReadFile(c.lab.Kubeconfig))))
	command, args := c.command([]string{"kubeconfig", "--merge"})
	command.Env = append(command.Env, "KUBECONFIG="+own)
	command.Run(c.t, args...).Want(c.t, 0, "is now shop", "pass its context with --context")
	c.as(own, "get", "nodes").Want(c.t, 0, c.numbered("bm-shop-#1"))
	command.Run(c.t, append(args, "--context=lab")...).Want(c.t, 0)

	asking := c.background("kubeconfig", "--user=ada", "--group=developers", "--valid=1h")
	c.signRequest()
	ada := c.save("ada", c.wait(asking).Want(c.t, 0).Stdout)
	c.as(ada, "auth", "whoami").Want(c.t, 0, "ada", "developers")
	c.as(ada, "get", "nodes").Want(c.t, 1, "forbidden")
}

// signRequest does kube-controller-manager's part for the first request that is approved.
func (c *cluster) signRequest() {
	requests := kubernetes.NewForConfigOrDie(c.caph.Workload.Config).CertificatesV1().CertificateSigningRequests()
	var all []certificates.CertificateSigningRequest
	kubelab.Eventually(c.t, "an approved request", func() bool {
		all = must(requests.List(c.t.Context(), metav1.ListOptions{})).Items
		return len(all) > 0 && len(all[0].Status.Conditions) > 0
	})
	keys := c.get("secrets", "shop-ca").Data
	ca := must(tls.X509KeyPair(keys["tls.crt"], keys["tls.key"]))
	block, _ := pem.Decode(all[0].Spec.Request)
	request := must(x509.ParseCertificateRequest(block.Bytes))
	signed := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: request.Subject, NotBefore: ca.Leaf.NotBefore, NotAfter: time.Now().Add(time.Hour),
	}, ca.Leaf, request.PublicKey, ca.PrivateKey))
	all[0].Status.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	must(requests.UpdateStatus(c.t.Context(), &all[0], metav1.UpdateOptions{}))
}

func testSSH(c *cluster, _ string) {
	// Without these two, the state folder is as bootstrap leaves it: it knows another system's host key.
	c.boot(c.base + 2)
	check(os.Remove(filepath.Join(c.dir, "state/controlctl/shop/installs.json")))
	greeting := "logged in at " + c.site.Servers[c.base+2].Address
	c.run("ssh #2", 0, greeting)
	c.run("ssh bm-shop-#2", 0, greeting)
	c.boot(c.base + 2)
	c.run("ssh #2", 255, "is not the one seen before")
	c.run("ssh #2 --accept-host-key=#2", 0, greeting)

	machines := c.caph.Machines()
	cloud := machines[slices.IndexFunc(machines, func(m caph.Machine) bool { return m.Server == 0 })]
	host := must(sshhost.Start(sshhost.Config{Home: c.t.TempDir(), Images: c.t.TempDir()}))
	defer host.Close()
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(cloud.File("/root/.ssh/authorized_keys")))
	check(err)
	host.RunOS(key)
	c.run(fmt.Sprintf("ssh %s --ssh-address=%s=%s", strings.TrimPrefix(cloud.Node, "shop-"), cloud.Node, host.Address),
		0, "logged in at "+host.Address)
	c.run("ssh --config", 0, "Host "+cloud.Node+"\n  HostName "+cloud.Address,
		"Host bm-shop-#1\n  HostName "+address(c.base+1), "HostKeyAlias robot.#1")
	c.run("ssh nobody", 2, `has no node "nobody"`)
}

func testAddonUpgrade(c *cluster, _ string) {
	replicas := func() string {
		return c.inWorkload("get", "-n", "kube-system", "deploy/hcloud-cloud-controller-manager",
			"-o=jsonpath={.spec.replicas}")
	}
	const differs = "add-on hcloud-ccm: it is installed with other values"
	c.run("upgrade --yes", 0, "is up to date")
	c.edit("name: hcloud-ccm,", "name: hcloud-ccm, values: {replicaCount: 2},")
	c.run("bootstrap --apply --yes", 0, "Pending, since bootstrap only adds", differs)
	c.run("upgrade --dry-run", 0, differs, "No machine is replaced")
	c.wantEqual("the replicas before the upgrade", replicas(), "1")
	c.run("upgrade --yes", 0, "upgraded")
	c.wantEqual("the replicas", replicas(), "2")
	c.wantEqual("the deleted machines", len(c.caph.Gone()), 0)
}

const cloudGroups = "controlPlane: {count: 1, serverType: cx33}\nworkers:\n  - {name: web, count: 1, serverType: cx43}"

// testEquippedByHand has a cluster as the earlier releases left it, with add-ons that the user chose.
func testEquippedByHand(c *cluster, charts string) {
	c.describe("", cloudGroups, charts)
	const advice = "set clusterAPI.privateNetwork: false before this first apply"
	c.run("bootstrap --apply --yes --wait=false", 0, advice, "once the cluster has a CNI")
	kubelab.Eventually(c.t, "the first master", func() bool {
		return len(c.caph.Machines()) > 0 && c.caph.Machines()[0].Running
	})
	c.wantEqual("the releases", len(c.releases()), 0)
	undo := c.edit("v1.34.3", "v1.34.3, podNetwork: none", "name: hcloud-c", "enabled: false, name: hcloud-c")
	c.run("bootstrap --apply --yes", 0,
		"once you have installed a pod network and a cloud controller", "0 of 1 node Ready")
	undo()

	c.caph.Workload.Kubectl(c.t, daemonSet("cilium", "quay.io/cilium/cilium:v1.18.2"), "create", "-f", "-").Want(c.t, 0)
	c.inWorkload("create", "deployment", "my-cloud-controller", "--image=example.com/unheard-of")
	c.caph.Workload.Do(c.t, http.MethodPost, "/apis/storage.k8s.io/v1/csidrivers",
		[]byte(`{"metadata": {"name": "csi.hetzner.cloud"}, "spec": {}}`))
	c.caph.Settle()
	// No chart is asked for, so a cluster in a closed network goes on working.
	c.edit(charts, charts+"/absent")
	done := c.run("bootstrap --apply --yes", 0, "2 of 2 nodes Ready",
		"a pod network of its own (the DaemonSet default/cilium)", "kubernetes.podNetwork: none",
		"a cloud controller of its own (the node", "{name: hcloud-ccm, enabled: false}",
		"the CSIDriver csi.hetzner.cloud")
	if strings.Contains(done.Stderr, advice) {
		c.t.Fatal("the advice on the private network came again")
	}
	c.run("status", 0, "left out, since the cluster has a pod network of its own")
	c.run("upgrade --yes", 0, "is up to date")
	c.wantEqual("the releases", len(c.releases()), 0)
}

func testRefusedBeforeAReset(c *cluster, _ string) {
	c.addServer(1)
	c.edit("workers:\n", "workers:\n  - {name: data, servers: [#1]}\n")
	// The last of these asks no management cluster.
	for _, line := range []string{"bootstrap --apply --yes", "bootstrap --apply --dry-run", "bootstrap --yes"} {
		c.unchanged(line, 3, "the cluster shop cannot take Robot servers", "clusterAPI.privateNetwork: false")
	}
	c.wantEqual("the changes at Robot", c.site.Robot.Calls("POST"), 0)
}

// testPodNetworkAsAnAddon also takes a Robot server later, as a cluster with no private network can.
func testPodNetworkAsAnAddon(c *cluster, charts string) {
	c.describe(", podNetwork: none", cloudGroups, charts)
	c.edit("clusterAPI: {", "clusterAPI: {privateNetwork: false, ")
	c.file += fmt.Sprintf("  - {name: cilium, repo: %q, version: 1.18.2}\n", charts)
	c.run("bootstrap --apply --yes", 0, "2 of 2 nodes Ready")
	c.wantEqual("the releases", c.releases(), []string{"cilium.v1", "hcloud-ccm.v1", "hcloud-csi.v1"})

	c.addServer(1)
	c.edit("workers:\n", "workers:\n  - {name: data, servers: [#1]}\n")
	// Beside an edit that takes machines it is only registered, which needs no chart.
	undo := c.edit("v1.34.3", "v1.35.0", charts, charts+"/absent")
	c.run("bootstrap --apply --yes", 0, "The new servers are registered")
	for _, line := range []string{"bootstrap --apply --yes --rescan=#1", "bootstrap --apply --dry-run"} {
		c.unchanged(line, 3, "would re-image", "no server was touched")
	}
	undo()
	c.run("bootstrap --apply --yes --ready-timeout=1m", 0, "add-on hcloud-ccm: upgraded", "3 of 3 nodes Ready")
	c.wantEqual("the releases", c.releases(), []string{"cilium.v1", "hcloud-ccm.v2", "hcloud-csi.v1", "zfs-localpv.v1"})
	c.caph.Settle()
}
