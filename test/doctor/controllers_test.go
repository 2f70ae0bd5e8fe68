package doctor_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/template"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
)

// running is the cluster of testdata/running.yaml, under Cluster API's controllers.
type running struct {
	// Class is the API version of the ClusterClass's templates, or empty for a cluster that is written by hand.
	Class string
	// Small has one master, no load balancer, and a selector that doctor cannot correct.
	Small bool
	// Worker is the number of the one worker's server.
	Worker int64
	// onlyV1beta1 hides v1beta2 from doctor and its fixes.
	onlyV1beta1 bool

	t              *testing.T
	lab            *kubelab.Lab
	caph           *caph.Provider
	controlctl, sh binary.Command
	namespace      string
}

func (c *running) Masters() int {
	if c.Small {
		return 1
	}
	return 3
}

func TestFixesUnderControllers(t *testing.T) {
	runFixes(t, (*running).fixEverything, map[string]*running{
		"by hand":             {Worker: 100},
		"from a ClusterClass": {Worker: 200, Class: "v1beta2"},
	})
}

// runFixes plays a story on each cluster. A story runs each fix as it is printed, and wants its finding to go.
func runFixes(t *testing.T, story func(*running), clusters map[string]*running) {
	lab := kubelab.Start(t)
	controlctl := binary.Build(t, "controlctl")
	lab.StartClusterAPI(t)
	caph.Admit(t, lab)
	// The clusters mostly wait for the controllers, so they run at once however few cores there are.
	var all sync.WaitGroup
	for name, c := range clusters {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				c.t, c.lab, c.namespace = t, lab, lab.Namespace(t)
				c.start(controlctl)
				story(c)
				c.wantHealthy()
				if c.Class != "" {
					c.wantOthersUntouched()
				}
			})
		})
	}
	all.Wait()
}

func (c *running) start(controlctl string) {
	c.sh = shell(c.t, c.lab, controlctl, nil)
	if c.onlyV1beta1 {
		c.sh.Env = append(c.sh.Env, "KUBECONFIG="+c.lab.V1beta1Kubeconfig(c.t))
		c.sh.Run(c.t, "-c", "kubectl get machines.v1beta2.cluster.x-k8s.io").Want(c.t, 1)
	}
	c.controlctl = binary.Command{Path: controlctl, Env: c.sh.Env}
	var manifests strings.Builder
	if err := must(template.ParseFiles("testdata/running.yaml")).Execute(&manifests, c); err != nil {
		c.t.Fatal(err)
	}
	c.lab.Kubectl(c.t, manifests.String(), "create", "-n", c.namespace, "-f", "-").Want(c.t, 0)
	if c.Small { // CAPH's webhook checks the endpoint only in a new object
		c.kubectl("patch", "hetznercluster/shop", "--type=merge", "-p", `{"spec": {"controlPlaneEndpoint": {"host": ""}}}`)
	}
	c.caph = caph.Start(c.t, c.lab, caph.Options{Namespace: c.namespace, Preinstalled: true})
}

func (c *running) fixEverything() {
	c.applyFix("unstable-hostname Cluster", "named after their Machines")
	c.fixManifests()
	c.addWorker()
	c.fixRollout()
	if c.Class == "" { // no topology has a say in hosts
		c.fixDisks()
		c.fixHints()
	}
	c.fixLoop()
}

func (c *running) kubectl(args ...string) string {
	c.t.Helper()
	return c.lab.Kubectl(c.t, "", append(args, "-n", c.namespace)...).Want(c.t, 0).Stdout
}

// until runs doctor until its findings, as "code Kind/name", are what done wants.
func (c *running) until(what string, done func(find func(string) *finding) bool) {
	c.t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(300 * time.Millisecond) {
		r := examine(c.t, c.controlctl, "-n", c.namespace)
		if done(r.finder(c.namespace)) {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s; doctor finds %+v", what, r.Findings)
		}
	}
}

func (r report) finder(namespace string) func(string) *finding {
	return func(want string) *finding {
		for _, f := range r.Findings {
			if strings.HasPrefix(f.Code+" "+strings.Replace(f.Object, "/"+namespace+"/", "/", 1), want) {
				return &f
			}
		}
		return nil
	}
}

// await returns a finding once its message has the phrase.
func (c *running) await(want, phrase string) (f *finding) {
	c.t.Helper()
	c.until(want+": "+phrase, func(find func(string) *finding) bool {
		f = find(want)
		return f != nil && strings.Contains(f.Message, phrase)
	})
	return f
}

func (c *running) run(f *finding, variables ...string) {
	c.t.Helper()
	c.t.Logf("%s: %s", f.Code, f.Fix)
	sh := c.sh
	sh.Env = slices.Concat(sh.Env, variables)
	sh.Run(c.t, "-c", f.Fix).Want(c.t, 0)
}

func (c *running) gone(wants ...string) {
	c.t.Helper()
	c.until(fmt.Sprint(wants, " to go"), func(find func(string) *finding) bool {
		return !slices.ContainsFunc(wants, func(want string) bool { return find(want) != nil })
	})
}

func (c *running) applyFix(want, phrase string, variables ...string) {
	c.t.Helper()
	c.run(c.await(want, phrase), variables...)
	c.gone(want)
}

// fixManifests runs the fixes of one report, so that none may undo another.
func (c *running) fixManifests(variables ...string) {
	wants := []string{
		"wipe-armed", "startup-timeout MachineHealthCheck/shop-masters", "startup-timeout MachineHealthCheck/shop-data",
		"invalid-selector", "skip-check-disk", "no-endpoint",
	}
	var found []*finding
	c.until(fmt.Sprint(wants), func(find func(string) *finding) bool {
		found = nil
		for _, want := range wants {
			found = append(found, find(want))
		}
		return !slices.Contains(found, nil)
	})
	for _, f := range found {
		c.run(f, variables...)
	}
	c.gone(wants...)
}

func (c *running) addWorker() {
	c.hardware(caph.Hardware{Disks: []string{"0x5001", "0x5002"}})
	c.applyFix("too-few-hosts MachineDeployment", "lacks 1 host", fmt.Sprint("SERVER_ID=", c.Worker))
	c.applyFix("host-stuck", "no root device hints", "NEW_WWN=0x5001")
	c.applyFix("surge-deadlock MachineDeployment", "maxSurge 1")
	c.caph.Settle()
	c.caph.Gone()
}

// fixRollout starts a rollout too early, so that a fourth master waits for a host.
func (c *running) fixRollout() {
	c.applyFix("endpoint-not-in-sans KubeadmControlPlane", "203.0.113.9")
	c.applyFix("surge-deadlock KubeadmControlPlane", "already waits")
	c.caph.Settle()
	if gone := c.caph.Gone(); len(gone) != 3 {
		c.t.Errorf("want the three masters replaced, found %d machines gone", len(gone))
	}
}

func (c *running) hardware(hardware caph.Hardware) { c.caph.SetHardware(c.Worker, hardware) }

func (c *running) patchWorker(patch string) {
	c.t.Helper()
	c.kubectl("patch", fmt.Sprint("hetznerbaremetalhost/bm-", c.Worker), "--type=merge", "-p", patch)
}

// reinstall has CAPH find this hardware in the worker.
func (c *running) reinstall(hardware caph.Hardware) {
	c.t.Helper()
	c.hardware(hardware)
	c.kubectl("delete", "machines", "-l", "cluster.x-k8s.io/deployment-name=shop-data", "--wait=false")
}

func (c *running) fixDisks() {
	disks := []string{"0x5001", "0x5002"}
	c.reinstall(caph.Hardware{Disks: disks, CheckDisk: checkDiskMessage("0x5001", failingLine)})
	failing := c.await("check-disk", "FAILING_NOW")

	// The new disk is slow at first, then gives no answer, and at last has only a remark.
	disks = []string{"0x5003", "0x5002"}
	slow := checkOutput("0x5003", "FAIL: 0x5003 (/dev/sda, HDD): read bandwidth 3 MiB/s is below threshold 19 MiB/s")
	c.hardware(caph.Hardware{Disks: disks, CheckDisk: slow})
	c.run(failing, "NEW_WWN=0x5003")
	measure := c.await("check-disk", "measure again")
	c.hardware(caph.Hardware{Disks: disks, CheckDisk: checkDiskMessage("0x5003",
		"Smartctl open device: /dev/sda failed: timeout")})
	c.run(measure)
	c.applyFix("check-disk", "no health data")
	c.applyFix("stale-ignore-check-disk", "is installed")
	c.reinstall(caph.Hardware{Disks: disks, CheckDisk: checkDiskMessage("0x5003", pastLine)})
	c.applyFix("check-disk", "In_the_past")
	c.applyFix("stale-ignore-check-disk", "is installed")
}

func (c *running) fixHints() {
	// A swap that the hints record, and then one that they do not.
	c.patchWorker(`{"spec": {"rootDeviceHints": {"wwn": "0x5004"}}}`)
	c.applyFix("hint-drift", "reads the disks again")
	c.reinstall(caph.Hardware{Disks: []string{"0x5005"}})
	c.applyFix("hint-drift", "only disks that fit")
	c.caph.Settle()

	c.patchWorker(`{"spec": {"maintenanceMode": true}}`)
	c.applyFix("too-few-hosts", "ends the maintenance")
	c.caph.Settle()
	c.controlctl.Run(c.t, "host", "retry", fmt.Sprint(c.Worker), "-n", c.namespace).Want(c.t, 3, "runs the node")
	c.patchWorker(`{"spec": {"status": {"errorType": "registration error",
		"errorMessage": "secret has been modified", "errorCount": 9}}}`)
	c.applyFix("host-stuck", "clears the error")
}

// fixLoop has the health check replace a worker whose server stays silent.
func (c *running) fixLoop() {
	hint := c.kubectl("get", fmt.Sprint("hetznerbaremetalhost/bm-", c.Worker), "-o",
		"jsonpath={.spec.rootDeviceHints.wwn}")
	c.reinstall(caph.Hardware{Silent: true})
	c.applyFix("remediation-loop MachineDeployment", "again and again")
	stuck := c.await("host-stuck", "timed out")
	c.hardware(caph.Hardware{Disks: []string{hint}})
	c.run(stuck)
	c.caph.Settle()

	// With the health check paused, a node that CAPH gives up stays until the fix deletes it.
	c.patchWorker(`{"spec": {"status": {"errorType": "fatal error", "errorMessage": "Rebooting timed out after: 5m",
		"errorCount": 1}}}`)
	c.applyFix("host-stuck", "given up on its Machine")
}

// wantHealthy also shows that the topology controller has undone nothing.
func (c *running) wantHealthy() {
	c.caph.Settle()
	if c.Class != "" {
		c.kubectl("patch", "cluster/shop", "--type=merge", "-p",
			`{"spec": {"topology": {"controlPlane": {"metadata": {"labels": {"seen": "yes"}}}}}}`)
		c.kubectl("wait", "kubeadmcontrolplane/shop-masters", "--for=jsonpath={.metadata.labels.seen}=yes")
		c.kubectl("wait", "cluster/shop", "--for=condition=TopologyReconciled")
	}
	if left := examine(c.t, c.controlctl, "-n", c.namespace).Findings; len(left) > 0 {
		c.t.Errorf("doctor still finds %+v", left)
	}
	kept := c.kubectl("get", "machinehealthchecks", "-o",
		"jsonpath={.items[*].spec.checks.unhealthyNodeConditions[0].timeoutSeconds}")
	if kept != "777 777" {
		c.t.Errorf("the health checks' node conditions are now %q", kept)
	}
}

// wantOthersUntouched makes another cluster of the class, which must have none of the first one's patches.
func (c *running) wantOthersUntouched() {
	other := *c
	other.namespace = c.lab.Namespace(c.t)
	c.lab.Create(c.t, fmt.Appendf(nil, `{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
		"metadata": {"name": "shop", "namespace": %q}, "spec": {"topology": {"version": "v1.34.3",
			"classRef": {"name": "metal", "namespace": %q}, "controlPlane": {"replicas": 3}}}}`, other.namespace, c.namespace))
	other.await("surge-deadlock KubeadmControlPlane", "maxSurge 1")
	other.applyFix("no-endpoint", "ClusterClass/"+c.namespace+"/metal")
}
