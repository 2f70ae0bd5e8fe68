package metal

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

const caph = "/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/"

func registered(t *testing.T, lab *kubelab.Lab, namespace string, server int64) bool {
	t.Helper()
	return strings.Contains(string(lab.Do(t, http.MethodGet, caph+namespace+"/hetznerbaremetalhosts", nil)), fmt.Sprint("bm-metal-", server))
}

// claim does what Cluster API and CAPH do when they give a server to a master.
func claim(t *testing.T, lab *kubelab.Lab, namespace string, server int64) {
	t.Helper()
	lab.Do(t, http.MethodPost, "/apis/cluster.x-k8s.io/v1beta2/namespaces/"+namespace+"/machines", fmt.Appendf(nil, `{
		"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine",
		"metadata": {"name": "m%[1]d", "labels": {"cluster.x-k8s.io/control-plane": "", "cluster.x-k8s.io/control-plane-name": "metal-control-plane"},
			"ownerReferences": [{"apiVersion": "controlplane.cluster.x-k8s.io/v1beta2", "kind": "KubeadmControlPlane", "name": "metal-control-plane", "uid": "1"}]},
		"spec": {"clusterName": "metal", "bootstrap": {"dataSecretName": "x"},
			"infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "HetznerBareMetalMachine", "name": "m%[1]d"}}}`, server))
	lab.Do(t, http.MethodPatch, fmt.Sprint(caph, namespace, "/hetznerbaremetalhosts/bm-metal-", server), fmt.Appendf(nil, `{"spec": {
		"consumerRef": {"kind": "HetznerBareMetalMachine", "name": "m%d", "namespace": %q},
		"status": {"provisioningState": "image-installing", "hetznerClusterRef": "metal", "errorCount": 0}}}`, server, namespace))
}

// Each subtest has server numbers of its own, since a server can be a host in only one namespace.
func TestOnARealAPIServer(t *testing.T) {
	t.Parallel()
	lab := kubelab.Start(t)
	lab.InstallCRDs(t, "v1beta2")
	t.Run("apply", func(t *testing.T) { testApply(t, lab) })
	t.Run("from the cluster", func(t *testing.T) { testFromCluster(t, lab) })
	t.Run("an old CAPH", func(t *testing.T) { testOldCAPH(t, lab) })
	for _, version := range versions() {
		t.Run("strict validation of "+version, func(t *testing.T) {
			lab.InstallCRDs(t, version)
			w := newWorld(t, "", servers(1, 2, 3, 4)...)
			w.saveReports(1, 2, 3, 4)
			for shape := range shapes() {
				manifests := w.renderShape(shape, version, lab.Namespace(t))
				lab.Kubectl(t, manifests, "apply", "--server-side", "--validate=strict", "--dry-run=server", "-f", "-").Want(t, 0)
			}
		})
	}
	lab.InstallCRDs(t, "v1beta2")
	t.Run("a webhook's refusal", func(t *testing.T) { testRehearsal(t, lab) }) // last, since its webhook stays
}

func testApply(t *testing.T, lab *kubelab.Lab) {
	const file = usual + "clusterAPI: {namespace: fresh}\ncontrolPlane: {servers: [11, 12, 13]}\n"
	w := newWorld(t, file+"workers: [{name: a, servers: [14, 15]}]", servers(11, 12, 13, 14, 15)...)
	w.bootstrap().Want(t, 0)
	w.controlctl.Env = append(w.controlctl.Env, lab.Env(t)...)
	run := func(args ...string) []string {
		return append([]string{"bootstrap", "--apply", "--wait=false", "--yes"}, append(w.Flags()[:4], args...)...)
	}
	w.cluster(file + "workers: [{name: a, servers: [14]}]")
	// A saved report does not register a server: another cluster has carved this one since.
	w.carve(14, "--cluster=another")
	w.controlctl.Run(t, run()...).Want(t, 3, `belongs to the cluster "another"`)
	for i := range w.Servers[14].Disks {
		must(t, os.Remove(w.Servers[14].Path(i)))
	}
	must(t, w.Servers[14].Save())
	w.controlctl.Run(t, run("--route-timeout=1ms")...).Want(t, 1, "CAPH has picked no master", "host route")
	secret := parse(t, string(lab.Do(t, http.MethodGet, "/api/v1/namespaces/fresh/secrets/metal-hetzner", nil)))[0]
	wantField(t, secret, "data.robot-password", base64.StdEncoding.EncodeToString([]byte(robot.Password)))
	wantField(t, secret, "data.hcloud", base64.StdEncoding.EncodeToString([]byte(site.CloudToken)))

	// A second run, with one more worker, while CAPH makes its choice.
	w.cluster(file + "workers: [{name: a, servers: [14, 15]}]")
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		if result := w.bootstrap("--apply", "--wait=false"); result.Code != 0 {
			t.Errorf("exit %d: %s", result.Code, result.Stderr)
		}
	}()
	kubelab.Eventually(t, "the new host", func() bool { return registered(t, lab, "fresh", 15) })
	claim(t, lab, "fresh", 12)
	<-finished
	if got := w.Robot.Routed(failoverIP); got != 12 {
		t.Errorf("the failover IP leads to %d, want CAPH's choice", got)
	}

	host := func() string {
		return string(lab.Do(t, http.MethodGet, caph+"fresh/hetznerbaremetalhosts/bm-metal-12", nil))
	}
	before := host()
	w.bootstrap("--apply", "--wait=false").Want(t, 0, "routed to server 12")
	if after := host(); after != before || !strings.Contains(after, "image-installing") {
		t.Errorf("applying again changed the host:\n%s\n%s", before, after)
	}
	w.keyFile("other-key")
	w.bootstrap("--apply", "--wait=false", "--ssh-key=other-key").Want(t, 0, "holds a different SSH key, and is left unchanged")
	secret = parse(t, string(lab.Do(t, http.MethodGet, "/api/v1/namespaces/fresh/secrets/metal-ssh", nil)))[0]
	wantField(t, secret, "data.ssh-privatekey", base64.StdEncoding.EncodeToString([]byte(w.read(stateFolder+"id_ed25519"))))
	w.controlctl.Run(t, "doctor", "-n", "fresh").Want(t, 0, "0 errors and 0 warnings")

	w.cluster(strings.Replace(file, "v1.34.3", "v1.35.0", 1) + "workers: [{name: a, servers: [14, 15]}]")
	w.bootstrap("--apply", "--wait=false").Want(t, 3, "would re-image", "controlctl upgrade")
	lab.Kubectl(t, "", "get", "-n", "fresh", "kubeadmcontrolplanes", "-o=yaml").Want(t, 0, "version: v1.34.3")

	// A claimed host is neither wiped nor reset, whatever the flags say.
	w.cluster(file + "workers: [{name: a, servers: [14, 15]}]\nstorage: {wipeDisks: true}")
	w.carve(12, "--cluster=another")
	untouched := w.watch(12)
	w.answer("metal\n", "--yes", "--rescan=12", "--wipe-host=12").Want(t, 3, "server 12 is not wiped: the Machine m12 claims it")
	untouched()
	w.Servers[12].RunOS()
	w.bootstrap("--rescan=12", "--force-rescue=12").Want(t, 3, "is not reset, because the Machine m12 claims it")
	w.wantResets(5)
}

func testFromCluster(t *testing.T, lab *kubelab.Lab) {
	namespace := lab.Namespace(t)
	const file = usual + "controlPlane: {servers: [7]}\n"
	w := newWorld(t, file)
	w.controlctl.Env = append(w.controlctl.Env, lab.Env(t)...)
	lab.Kubectl(t, registeredHost("rack-7", namespace, 7, `{raid: {wwn: ["0x500000000007000b", "0x500000000007000a"]}}`), "create", "-f", "-").Want(t, 0)
	w.controlctl.Run(t, "render", "--from-cluster").Want(t, 3, "CAPH allows no second host", "set clusterAPI.namespace to "+namespace)
	w.cluster(file + "clusterAPI: {namespace: " + namespace + "}")
	host := parse(t, w.controlctl.Run(t, "render", "--from-cluster").Want(t, 0).Stdout).one(t, "HetznerBareMetalHost", "rack-7")
	wantField(t, host, "spec.rootDeviceHints.raid.wwn", "[0x500000000007000a, 0x500000000007000b]")
}

// refusedUntouched wants the same end of an apply and of its dry run, and no change at Robot.
func (w *world) refusedUntouched(code int, phrases ...string) {
	w.tb.Helper()
	w.bootstrap("--apply", "--wait=false").Want(w.tb, code, phrases...)
	w.bootstrap("--apply", "--wait=false", "--dry-run").Want(w.tb, code, phrases...)
	if changes := w.Robot.Calls("POST"); changes > 0 {
		w.tb.Errorf("%d changes were made", changes)
	}
	w.wantNoManifests()
}

func testOldCAPH(t *testing.T, lab *kubelab.Lab) {
	w := newWorld(t, usual+"clusterAPI: {namespace: unborn}\ncontrolPlane: {servers: [21]}", servers(21)...)
	w.controlctl.Env = append(w.controlctl.Env, lab.Env(t)...)
	kubectl := func(stdin, line string) { lab.Kubectl(t, stdin, strings.Fields(line)...).Want(t, 0) }
	kubectl(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "providers.clusterctl.cluster.x-k8s.io"},
		"spec": {"group": "clusterctl.cluster.x-k8s.io", "scope": "Namespaced",
			"names": {"kind": "Provider", "plural": "providers"},
			"versions": [{"name": "v1alpha3", "served": true, "storage": true,
				"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		"create -f -")
	kubectl("", "wait --for=condition=Established crd/providers.clusterctl.cluster.x-k8s.io")
	kubectl(`{"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider",
		"metadata": {"name": "infrastructure-hetzner"},
		"providerName": "hetzner", "type": "InfrastructureProvider", "version": "v1.0.7"}`, "create -f -")
	defer kubectl("", "delete providers --all")
	w.refusedUntouched(3, "runs CAPH v1.0.7", "v1.1.0 or later")

	kubectl("", "create deployment caph --image=ghcr.io/syself/caph:v1.0.0-beta.43")
	kubectl("", "label deployment caph cluster.x-k8s.io/provider=infrastructure-hetzner")
	defer kubectl("", "delete deployment caph")
	w.refusedUntouched(3, "runs CAPH v1.0.0-beta.43")
	kubectl("", "set image deployment/caph caph=ghcr.io/syself/caph:v1.1.0")
	w.bootstrap("--apply", "--wait=false", "--dry-run").Want(t, 0, "robot-server")
}

func testRehearsal(t *testing.T, lab *kubelab.Lab) {
	lab.Validate(t, "controlplane.cluster.x-k8s.io", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		if err := json.NewDecoder(r.Body).Decode(&review); err == nil {
			fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
				"response": {"uid": %q, "allowed": false, "status": {"message": "no new control planes"}}}`,
				review.Request.UID)
		}
	}))
	for _, namespace := range []string{lab.Namespace(t), "unborn"} {
		w := newWorld(t, usual+"clusterAPI: {namespace: "+namespace+"}\ncontrolPlane: {servers: [22]}", servers(22)...)
		w.controlctl.Env = append(w.controlctl.Env, lab.Env(t)...)
		kubelab.Eventually(t, "the webhook to take effect", func() bool {
			return w.bootstrap("--apply", "--dry-run").Code != 0
		})
		w.refusedUntouched(1, "KubeadmControlPlane", "no new control planes", "no server was touched")
	}
	lab.Kubectl(t, "", "get", "namespace", "unborn").Want(t, 1, "not found")
	if registered(t, lab, "default", 22) {
		t.Error("the dry run stored a host")
	}
}
