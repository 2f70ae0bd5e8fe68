//go:build soak

package upgrade_test

import (
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
)

func TestSoakEdits(t *testing.T) {
	newSuite(t).runAll(t, map[string]func(suite, *testing.T){
		"only master":           testOnlyMasterReplaced,
		"quorum":                testQuorumAndShrinking,
		"stale plan":            testStalePlan,
		"dedicated groups":      testServerGroupEdits,
		"fewer and new masters": testFewerAndNewMasters,
		"failing controller":    testFailingControlPlaneController,
		"no loop":               testDeletionsAreNoLoop,
	})
}

func TestSoakEditsInV1beta1(t *testing.T) {
	s := newSuite(t)
	s.version = "v1beta1"
	s.runAll(t, map[string]func(suite, *testing.T){
		"cloud workers": testCloudWorkerEdits,
		"cloud masters": testCloudMasterEdits,
		"hand edits":    testHandEdits,
		"kubectl apply": testEditsAfterKubectl,
	})
}

func testOnlyMasterReplaced(s suite, t *testing.T) {
	c := s.startWith(t, 2, "controlPlane: {servers: [#1]}")
	defer c.keepsRunning(1)()
	c.edit("#1", "#2")
	c.add("pending: ", "take server #1 out")
	c.upgrade("remove", "server #1 from shop-control-plane to no group")
	c.wantEqual("the new master", c.machineOn(c.base+2).Master, true)

	c.edit("v1.34.3", "v1.35.0")
	c.unchanged("upgrade --yes", 3, "surge-deadlock")
}

func testQuorumAndShrinking(s suite, t *testing.T) {
	c := s.startWith(t, 4, "controlPlane: {servers: [#1, #2, #3]}")
	release := c.holdInstalls()
	c.kubectl("", "delete", "machine", c.machineOn(c.base+1).Name, "--wait=false")
	c.awaitInstall()
	c.edit("#3", "#4")
	c.run("bootstrap --apply --yes --wait=false", 0, "The new servers are registered")
	c.unchanged("upgrade --yes", 3, "is not healthy, so etcd could lose its quorum")
	release()
	c.caph.Settle()
	c.removed()
	c.upgrade("remove")

	c.edit("#1, #2, #4", "#2")
	c.refusesToAdd("count would fall from 3 to 1")
	c.upgrade("remove remove")
	c.wantEqual("the master that stays", nodes(c.caph.Machines()), []string{hostName(c.base + 2)})
}

func testStalePlan(s suite, t *testing.T) {
	c := s.startWith(t, 0, oneMaster+"workers: [{name: a, count: 1, serverType: cx43}, {name: b, count: 1, serverType: cx43}]")
	c.edit("cx43", "cx53")
	release := c.holdInstalls()
	watch := c.background("upgrade", "--yes", "--watch", "--interval=1s")
	c.awaitInstall()
	c.kubectl("", "delete", "machine", "--selector=cluster.x-k8s.io/deployment-name=shop-b")
	release()
	c.wait(watch).Want(t, 3, "have changed since the plan", `the step "shop-b" was not started`)
	c.caph.Settle()
	c.removed()
	c.upgrade("replace")
}

func testFailingControlPlaneController(s suite, t *testing.T) {
	const resource, masters = "kubeadmcontrolplanes", "shop-control-plane"
	c := s.startWith(t, 0, oneMaster)
	path := c.path(resource, masters)
	c.patch(path, `{"spec": {"machineTemplate": {"metadata": {"labels": {"example.com/seen": "yes"}}}}}`)
	c.caph.Settle()
	c.wantCurrentAfterAFailedReconcile(resource, masters, 1)

	// With a damaged kubeconfig, each reconcile fails before it compares the machines with the spec.
	c.patch(c.path("secrets", "shop-kubeconfig"), `{"stringData": {"value": "damaged"}}`)
	c.patch(path, `{"spec": {"kubeadmConfigSpec": {"postKubeadmCommands": ["true"]}}}`)
	c.kubectl("", "wait", resource, masters, "--for=condition=MachinesUpToDate", "--timeout=1m")
	c.wantEqual("the current masters", c.current(masters), 0)
}

// testDeletionsAreNoLoop has Machines outlive their Nodes, for which the health check marks them as unhealthy.
func testDeletionsAreNoLoop(s suite, t *testing.T) {
	c := s.startWith(t, 0, oneMaster+"workers: [{name: web, count: 4, serverType: cx43}]")
	defer c.holdInstalls()()
	workers := c.caph.Machines()[1:]
	for _, m := range workers {
		c.kubectl("", "patch", "machine", m.Name, "--type=json",
			"--patch", `[{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/slow"}]`)
		c.kubectl("", "delete", "machine", m.Name, "--wait=false")
	}
	kubelab.Eventually(t, "three machines to be marked", func() bool {
		marked := c.kubectl("", "get", "events", "--field-selector=reason=MachineMarkedUnhealthy", "-o", "name")
		return strings.Count(marked, "\n") >= 3
	})
	for _, m := range workers {
		c.kubectl("", "wait", "machine", m.Name, "--for=condition=HealthCheckSucceeded=False", "--timeout=2m")
		c.patch(c.path("machines", m.Name), `{"metadata": {"finalizers": null}}`)
	}
	c.awaitInstall()
	c.run("upgrade --dry-run", 0)
}

func testServerGroupEdits(s suite, t *testing.T) {
	c := s.startWith(t, 3, oneMaster+"workers: [{name: data, servers: [#1, #2]}, {name: web, servers: [#3]}]")
	stop := c.keepsRunning(3)
	c.edit("name: data", "name: store")
	c.refusesToAdd("shop-data: it is no longer in the file")
	c.upgrade("reimage reimage")
	c.wantNothingOf("shop-data")

	// Each host is installed once, although both groups get new templates.
	c.edit("#1, #2]", "#1], labels: {a: b}", "#3]", "#2, #3], labels: {a: b}")
	c.upgrade("reimage reimage reimage")
	c.wantUserData("shop-web", "a=b", true)
	c.wantUserData("shop-store", "a=b", true)
	stop()

	c.edit("{name: store, servers: [#1], labels: {a: b}}, ", "")
	c.upgrade("remove")
	c.wantNothingOf("shop-store")
	c.edit("#2, #3", "#1, #2, #3")
	c.unchanged("upgrade --yes", 3, "server #1 is new")
	c.add()
	c.wantEqual("its group", c.machineOn(c.base+1).Group, "shop-web")
}

func testFewerAndNewMasters(s suite, t *testing.T) {
	c := s.startWith(t, 0, "controlPlane: {count: 3, serverType: cx33}")
	c.edit("count: 3, serverType: cx33", "count: 1, serverType: cx43")
	c.refusesToAdd("count would fall from 3 to 1")
	c.upgrade("remove remove replace")

	// An argument that was given another value by hand is replaced, and one that was added stays.
	c.edit("cx43", "cx43, labels: {tier: a}")
	c.upgrade("replace")
	const arguments = "/spec/kubeadmConfigSpec/joinConfiguration/nodeRegistration/kubeletExtraArgs"
	c.kubectl("", "patch", "kubeadmcontrolplane", "shop-control-plane", "--type=json", "--patch", `[
		{"op": "replace", "path": "`+arguments+`/1/value", "value": "tier=mine"},
		{"op": "add", "path": "`+arguments+`/-", "value": {"name": "max-pods", "value": "200"}}]`)
	c.caph.Settle()
	c.caph.Gone()
	c.upgrade("replace", `kubeletExtraArgs[node-labels]: "tier=mine" becomes`)
	c.wantUserData("shop-control-plane", "max-pods", true)
	c.wantUserData("shop-control-plane", "tier=mine", false)
	c.wantEqual("the type", c.summarize("shop", func(m caph.Machine) string { return m.Type }), "cx43")
}
