package upgrade_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
)

// TestEdits makes each kind of edit, and holds the machines that Cluster API then deletes against the plan.
func TestEdits(t *testing.T) {
	newSuite(t).runAll(t, map[string]func(suite, *testing.T){
		"cloud workers":     testCloudWorkerEdits,
		"cloud masters":     testCloudMasterEdits,
		"hand edits":        testHandEdits,
		"kubectl apply":     testEditsAfterKubectl,
		"whole cluster":     testWholeClusterEdits,
		"dedicated servers": testServerEdits,
		"a slow drain":      testSlowDrain,
	})
}

// runAll runs more tests at once than there are cores, since they mostly wait for the controllers.
func (s suite) runAll(t *testing.T, tests map[string]func(suite, *testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(s, t) }) })
	}
	running.Wait()
}

// startWith bootstraps a cluster from the groups of its file. It has so many Robot servers at hand.
func (s suite) startWith(t *testing.T, servers int64, groups string) *cluster {
	c := s.prepare(t, servers, true)
	c.file = fmt.Sprintf(`apiVersion: storagectl/v1
kind: Cluster
name: shop
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
clusterAPI: {version: %s, namespace: %s, templates: 1}
`, s.version, c.namespace)
	if servers > 0 {
		c.file += `agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}` + "\n"
	}
	c.file += groups
	c.add()
	return c
}

// add runs bootstrap, and wants no machine to go.
func (c *cluster) add(phrases ...string) {
	c.t.Helper()
	c.run("bootstrap --apply --yes --wait=false", 0, phrases...)
	c.caph.Settle()
	c.wantEqual("the machines that bootstrap deleted", nodes(c.caph.Gone()), []string(nil))
}

type editPlan struct {
	Disturbs  []struct{ Node, Action, Reason string }
	Deletes   []string
	HandEdits []handEdit
}

type handEdit struct {
	Object, Field string
	Live, New     json.RawMessage
}

// plan runs a dry run, which must change nothing.
func (c *cluster) plan() (p editPlan) {
	c.t.Helper()
	changed := c.changes(func() { check(json.Unmarshal([]byte(c.run("upgrade --dry-run -o json", 0).Stdout), &p)) })
	c.wantEqual("what the dry run changed", changed, []string(nil))
	return p
}

// upgrade wants a plan with the actions, in order, and the controllers to delete just the machines that it names.
func (c *cluster) upgrade(actions string, phrases ...string) {
	c.t.Helper()
	var planned, named []string
	for _, d := range c.plan().Disturbs {
		planned, named = append(planned, d.Action), append(named, d.Node)
	}
	c.wantEqual("the plan's actions", strings.Join(planned, " "), actions)
	c.run("upgrade --yes --watch --interval=1s --timeout=2m", 0, phrases...)
	c.caph.Settle()
	slices.Sort(named)
	c.wantEqual("the machines that went", nodes(c.caph.Gone()), named)
	c.run("upgrade --dry-run", 0, "Cluster shop is up to date")
}

func nodes(machines []caph.Machine) []string {
	var names []string
	for _, m := range machines {
		names = append(names, m.Node)
	}
	slices.Sort(names)
	return names
}

// refusesToAdd wants bootstrap to refuse the file.
func (c *cluster) refusesToAdd(phrases ...string) {
	c.t.Helper()
	c.unchanged("bootstrap --apply --yes --wait=false --force-conflicts", 3, append(phrases, "controlctl upgrade")...)
}

// summarize returns a sorted line for each machine of the groups whose names start so.
func (c *cluster) summarize(group string, line func(caph.Machine) string) string {
	var lines []string
	for _, m := range c.caph.Machines() {
		if strings.HasPrefix(m.Group, group) {
			lines = append(lines, line(m))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func location(m caph.Machine) string { return m.Location }

func (c *cluster) wantUserData(group, phrase string, want bool) {
	c.t.Helper()
	for _, m := range c.caph.Machines() {
		if m.Group == group && strings.Contains(string(m.UserData), phrase) != want {
			c.t.Fatalf("%q in the user data of %s: want %v", phrase, m.Name, want)
		}
	}
}

// whenRemoving has the test fail where a machine goes while problem returns one.
func (c *cluster) whenRemoving(problem func(caph.Machine) string) (stop func()) {
	onRemove := func(m caph.Machine) {
		if text := problem(m); text != "" {
			c.t.Errorf("%s goes while %s", m.Node, text)
		}
	}
	c.onRemove.Store(&onRemove)
	return func() { c.onRemove.Store(nil) }
}

// keepsRunning has the test fail where a machine goes and leaves fewer than so many running.
func (c *cluster) keepsRunning(least int) (stop func()) {
	return c.whenRemoving(func(going caph.Machine) string {
		away := func(m caph.Machine) bool { return !m.Running || m.Name == going.Name }
		others := slices.DeleteFunc(c.caph.Machines(), away)
		if len(others) < least {
			return fmt.Sprintf("only %d others run", len(others))
		}
		if going.Server == 0 && going.PlacementGroup == "" {
			return "its placement group is gone"
		}
		return ""
	})
}

const oneMaster = "controlPlane: {count: 1, serverType: cx33}\n"

func testCloudWorkerEdits(s suite, t *testing.T) {
	c := s.startWith(t, 0, oneMaster+"workers: [{name: web, count: 2, serverType: cx43}]")
	c.edit("count: 2", "count: 3")
	c.add()
	c.edit("count: 3", "count: 4")
	c.upgrade("", "No machine is replaced")
	c.wantCurrentAfterAFailedReconcile("machinedeployments", "shop-web", 4)
	c.wantNoneCurrentWhilePaused("shop-web")

	// Cluster API would take a machine that somebody has marked, so the plan names that one, and unmarks the other.
	for _, m := range c.caph.Machines()[1:3] {
		c.patch(c.path("machines", m.Name), `{"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": ""}}}`)
	}
	c.edit("count: 4", "count: 3")
	c.refusesToAdd("count would fall from 4 to 3", c.plan().Disturbs[0].Node)
	c.upgrade("remove")

	c.edit("count: 3, serverType: cx43", "count: 2, serverType: cx53")
	c.refusesToAdd("server type cx43 to cx53")
	c.upgrade("remove replace replace")
	c.wantEqual("the types", c.summarize("shop-web", func(m caph.Machine) string { return m.Type }), "cx53 cx53")

	defer c.keepsRunning(3)()
	c.edit("cx53", "cx53, locations: [fsn1, nbg1]")
	c.refusesToAdd("count would fall from 2 to 1")
	c.upgrade("remove")
	c.wantEqual("the locations", c.summarize("shop-web", location), "fsn1 nbg1")

	c.edit("[fsn1, nbg1]", "[nbg1]")
	c.refusesToAdd("MachineDeployment/" + c.namespace + "/shop-web: it is no longer in the file")
	c.upgrade("remove")
	c.wantEqual("the locations", c.summarize("shop-web", location), "nbg1 nbg1")

	before := c.caph.PlacementGroups()
	c.edit("name: web", "name: shop")
	c.refusesToAdd("shop-web-nbg1: it is no longer in the file", "the placement group "+before[1]+" would be deleted")
	c.upgrade("remove remove", "To be deleted:\n  MachineHealthCheck/", "placement group "+before[1])
	c.wantEqual("the groups", c.summarize("shop-shop", location), "nbg1 nbg1")
	c.wantEqual("the old placement group stays", slices.Contains(c.caph.PlacementGroups(), before[1]), false)
	c.wantNothingOf("shop-web")
}

// wantNothingOf wants the objects of a group to be gone.
func (c *cluster) wantNothingOf(group string) {
	c.t.Helper()
	for _, resource := range []string{
		"machinedeployments", "machinehealthchecks", "kubeadmconfigtemplates", "hcloudmachinetemplates",
		"hcloudremediationtemplates", "hetznerbaremetalmachinetemplates", "hetznerbaremetalremediationtemplates",
	} {
		for _, o := range c.list(resource) {
			if strings.HasPrefix(o.Metadata.Name, group) {
				c.t.Errorf("%s/%s is left", resource, o.Metadata.Name)
			}
		}
	}
}

func testCloudMasterEdits(s suite, t *testing.T) {
	c := s.startWith(t, 0, "controlPlane: {count: 3, serverType: cx33}")
	stop := c.keepsRunning(3)
	// A rollout would also take the newest master, for its mark.
	c.patch(c.path("machines", c.caph.Machines()[2].Name), `{"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": ""}}}`)
	c.edit("cx33", "cx33, locations: [fsn1, nbg1]")
	c.refusesToAdd("masters move to fsn1 and nbg1")
	c.upgrade("replace")
	c.wantEqual("the locations", c.summarize("shop", location), "fsn1 fsn1 nbg1")
	stop()

	c.edit("count: 3", "count: 1", "[fsn1, nbg1]", "[nbg1]")
	c.refusesToAdd("count would fall from 3 to 1")
	c.upgrade("remove remove", "no fault tolerance")
	c.wantEqual("the locations", c.summarize("shop", location), "nbg1")
}

func testWholeClusterEdits(s suite, t *testing.T) {
	c := s.startWith(t, 0, oneMaster+"workers: [{name: web, count: 1, serverType: cx43}]")
	c.edit("v1.34.3", "v1.35.0")
	c.refusesToAdd("Kubernetes v1.34.3 to v1.35.0")
	c.upgrade("replace replace")

	c.edit("templates: 1", "templates: 2")
	c.refusesToAdd("clusterAPI.templates 1 to 2")
	for _, d := range c.plan().Disturbs {
		c.wantEqual("the reason", d.Reason, "clusterAPI.templates 1 to 2")
	}
	c.upgrade("replace replace", "one rollout, which replaces every machine once")

	c.edit("location: fsn1", "location: fsn1, image: ubuntu-22.04")
	c.refusesToAdd("to ubuntu-22.04")
	c.upgrade("replace replace")
}

func (c *cluster) kubectl(stdin string, args ...string) string {
	c.t.Helper()
	return c.lab.Kubectl(c.t, stdin, append(args, "--namespace", c.namespace)...).Want(c.t, 0).Stdout
}

func testHandEdits(s suite, t *testing.T) {
	c := s.startWith(t, 0, oneMaster+"workers: [{name: web, count: 1, serverType: cx43}]")
	c.edit("cx43", "cx43, labels: {tier: web}")
	c.refusesToAdd("first-boot template")
	c.upgrade("replace")
	c.edit("cx43", "cx43, taints: [{key: web, effect: NoSchedule}]")
	c.refusesToAdd("first-boot template")
	c.upgrade("replace")

	c.kubectl("", "scale", "machinedeployment", "shop-web", "--replicas=2")
	c.caph.Settle()
	c.refusesToAdd("count would fall from 2 to 1")
	deployment := "MachineDeployment/" + c.namespace + "/shop-web"
	scaled := handEdit{deployment, "spec.replicas", []byte("2"), []byte("1")}
	c.wantEqual("the hand edits", c.plan().HandEdits, []handEdit{scaled})
	c.upgrade("remove", deployment+": spec.replicas: 2 becomes 1")

	// The machines from before an edit that is still rolling out stay, and its new one goes.
	release := c.holdInstalls()
	c.kubectl("", "patch", "machinedeployment", "shop-web", "--type=merge",
		"--patch", `{"spec": {"template": {"spec": {"failureDomain": "hel1"}}}}`)
	c.awaitInstall()
	c.refusesToAdd("location hel1 to fsn1")
	stuck := c.caph.Machines()[2]
	c.run("upgrade --dry-run", 0, `failureDomain: "hel1" becomes "fsn1" (set by kubectl-patch)`, stuck.Name)
	c.wantEqual("the machines in the plan", len(c.plan().Disturbs), 1)
	c.run("upgrade --yes --watch --interval=1s", 0)
	release()
	c.caph.Settle()
	c.wantEqual("the machines that went", nodes(c.caph.Gone()), []string{stuck.Node})

	// A rollout that was halted by hand stays halted.
	c.kubectl("", "patch", "machinedeployment", "shop-web", "--type=merge",
		"--patch", `{"spec": {"rollout": {"strategy": {"type": "OnDelete", "rollingUpdate": null}}}}`)
	c.edit("key: web", "key: other")
	rolling := regexp.MustCompile(`RollingUpdate\s+rollingUpdate:\s+maxSurge: 1\s+maxUnavailable: 0`)
	c.kubectl(rolling.ReplaceAllString(c.run("render", 0).Stdout, "OnDelete"),
		"apply", "--server-side", "--force-conflicts", "-f", "-")
	c.kubectl("", "wait", "machine", c.caph.Machines()[1].Name, "--for=condition=UpToDate=False", "--timeout=2m")
	c.refusesToAdd("from OnDelete to RollingUpdate")
	c.run("upgrade --yes", 0)
	c.caph.Settle()
	c.wantEqual("the machines that went", len(c.caph.Gone()), 1)

	// A copy of our deployment under another name is not ours, and neither is its placement group.
	ours := c.caph.PlacementGroups()
	var copies []string
	rename := strings.NewReplacer("shop-web", "shop-mine", `"`+ours[1]+`"`, "mine")
	for document := range strings.SplitSeq(c.run("render", 0).Stdout, "---\n") {
		if strings.Contains(document, `name: "shop-web`) {
			copies = append(copies, rename.Replace(document))
		}
	}
	c.kubectl("", "patch", "hetznercluster", "shop", "--type=json", "--patch",
		`[{"op": "add", "path": "/spec/hcloudPlacementGroups/0", "value": {"name": "mine", "type": "spread"}}]`)
	c.kubectl(strings.Join(copies, "---\n"), "apply", "-f", "-")
	c.add()
	c.file = c.file[:strings.Index(c.file, "workers:")] + "workers: [{name: db, count: 1, serverType: cx43}]"
	c.upgrade("remove", "shop-mine is not in the file, and is left alone")
	c.file = c.file[:strings.Index(c.file, "workers:")]
	c.refusesToAdd("shop-db: it is no longer in the file")
	c.upgrade("remove")
	c.wantNothingOf("shop-db")
	c.wantEqual("the placement groups", c.caph.PlacementGroups(), []string{"mine", ours[0]})
	c.wantEqual("their machines",
		c.summarize("shop-mine", func(m caph.Machine) string { return m.PlacementGroup }), "mine")
}

func testEditsAfterKubectl(s suite, t *testing.T) {
	const masters = "shop-control-plane"
	c := s.startWith(t, 0, "controlPlane: {count: 1, serverType: cx33, labels: {tier: a}}")
	managers := func() string {
		return c.kubectl("", "get", "kubeadmcontrolplane", masters,
			"-o", "jsonpath={.metadata.managedFields[*].manager}")
	}
	// kubectl owns what it changes, and shares what it applies server-side.
	for _, flags := range [][]string{{"--server-side=false"}, {"--server-side", "--force-conflicts"}} {
		c.edit("tier: a", "tier: b", "cx33,", "cx33, taints: [{key: mine, effect: PreferNoSchedule}],")
		if flags[0] == "--server-side" {
			c.edit("tier: b", "tier: a")
		}
		c.kubectl(c.run("render", 0).Stdout, append([]string{"apply", "-f", "-"}, flags...)...)
		c.caph.Settle()
		c.caph.Gone()
		c.unchanged("upgrade --yes", 0, "is up to date")

		c.edit("tier: a", "tier: c", "tier: b", "tier: a", " taints: [{key: mine, effect: PreferNoSchedule}],", "")
		c.refusesToAdd("a changed kubeadmConfigSpec")
		if !strings.Contains(managers(), "kubectl") {
			t.Fatalf("the managed fields were migrated before the upgrade: %s", managers())
		}
		c.upgrade("replace")
		c.wantUserData(masters, "key: mine", false)
		c.wantUserData(masters, "tier=b", false)
	}
	c.wantUserData(masters, "tier=c", true)
}

// setReady sets a node's Ready condition, which is Unknown after a power cut, and waits for Cluster API to see it.
func (c *cluster) setReady(m caph.Machine, status string) {
	c.t.Helper()
	c.caph.Workload.Kubectl(c.t, "", "patch", "node", m.Node, "--subresource=status",
		"--patch", `{"status": {"conditions": [{"type": "Ready", "status": "`+status+`"}]}}`).Want(c.t, 0)
	c.kubectl("", "wait", "machine", m.Name, "--for=condition=NodeReady="+status, "--timeout=2m")
}

func testSlowDrain(s suite, t *testing.T) {
	c := s.startWith(t, 2, oneMaster+"workers: [{name: a, servers: [#1]}, {name: b, servers: [#2]}]")
	const image = "https://me:hunter2@127.0.0.1:1/Ubuntu-2404-noble-amd64-mine.tar.gz"
	undo := c.edit("workers:", "storage: {imagePath: '"+image+"'}\nworkers:")
	if plan := c.run("upgrade --dry-run", 0, "amd64-mine.tar.gz"); strings.Contains(plan.Stdout+plan.Stderr, "hunter2") {
		t.Errorf("the plan shows the image's password:\n%s", plan.Stdout)
	}
	undo()

	const hook = `{"metadata": {"annotations": {"pre-drain.delete.hook.machine.cluster.x-k8s.io/test": %s}}}`
	first := c.path("machines", c.machineOn(c.base+1).Name)
	c.patch(first, hook, `""`)
	c.file = c.file[:strings.Index(c.file, "workers:")]
	c.unchanged("upgrade --yes", 3, "was created without a private network", "privateNetwork: false")
	c.edit("templates: 1", "templates: 1, privateNetwork: false")
	c.run("upgrade --yes", 0, "Step 1, move: server #1 from shop-a", "3 steps left")
	kubelab.Eventually(t, "the deletion to begin", func() bool {
		return c.get("machines", c.machineOn(c.base+1).Name).Metadata.DeletionTimestamp != ""
	})
	c.run("upgrade --yes --watch --interval=1s --timeout=3s", 1, "no progress", "server #1 is still leaving shop-a")
	c.wantEqual("the machines that went", c.removed(), []int64(nil))
	c.patch(first, hook, "null")
	c.run("upgrade --yes --watch --interval=1s", 0)
	c.caph.Settle()
	c.wantEqual("the machines that went", c.removed(), []int64{c.base + 1, c.base + 2})
}

func testServerEdits(s suite, t *testing.T) {
	c := s.startWith(t, 7, `controlPlane: {servers: [#1, #2, #3]}
workers: [{name: data, servers: [#4]}, {name: web, servers: [#5]}]`)
	groups := func() string {
		return c.summarize("shop", func(m caph.Machine) string { return fmt.Sprint(m.Server-c.base, ":", m.Group[5:8]) })
	}
	c.edit("v0.1.0", "v0.2.0")
	c.patch(c.path("secrets", "shop-storagectl"), `{"stringData": {"agent.env": "hunter2"}}`)
	for _, format := range []string{"", " -o json"} {
		said := c.run("upgrade --dry-run"+format, 0, "data.agent.env").Stdout
		if strings.Contains(said, "hunter2") || strings.Contains(said, "aHVudGVyMg") {
			t.Errorf("the plan shows a Secret's value:\n%s", said)
		}
	}
	c.upgrade("", "No machine is replaced")

	undo := c.edit("#3", "#4", "#4", "#3")
	c.unchanged("upgrade --yes", 3, "server #4 cannot move", "into the control plane", "out of the file")
	undo()

	defer c.keepsRunning(4)()
	c.edit("#4", "#5", "#5", "#4")
	c.refusesToAdd("take server #4 out of it\n", "take server #5 out of it\n")
	c.upgrade("reimage reimage")
	c.wantEqual("the groups", groups(), "1:con 2:con 3:con 4:web 5:dat")

	c.edit("#3", "#6")
	c.unchanged("upgrade --yes", 3, "server #6 is new", "bootstrap --apply")
	c.add("Server #6", "pending: ", "take server #3 out")
	c.patch(c.hostPath(c.base+6), `{"spec": {"maintenanceMode": true}}`)
	c.unchanged("upgrade --yes", 3, "server #6 cannot take the place of server #3")
	c.patch(c.hostPath(c.base+6), `{"spec": {"maintenanceMode": null}}`)
	c.setReady(c.machineOn(c.base+1), "Unknown")
	c.unchanged("upgrade --yes", 3, "is not healthy, so etcd could lose its quorum")
	c.setReady(c.machineOn(c.base+1), "True")
	c.caph.Settle()
	c.upgrade("remove", "server #3 is down, which leaves 2 members")
	c.wantEqual("the groups", groups(), "1:con 2:con 4:web 5:dat 6:con")

	// A worker's successor joins before it goes.
	defer c.keepsRunning(5)()
	c.edit("#4", "#7")
	c.add("pending: ", "take server #4 out")
	c.upgrade("remove")
	c.wantEqual("the groups", groups(), "1:con 2:con 5:dat 6:con 7:web")
	c.run("status", 0)
}
