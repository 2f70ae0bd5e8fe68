package upgrade_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
	"github.com/storagectl/storagectl/test/standin/robot"
)

func TestHandedCluster(t *testing.T) {
	s := newSuite(t)
	// A bootstrap is costly, so the tests of a chain share a cluster.
	var running sync.WaitGroup
	for name, chain := range map[string][]func(*cluster){
		"v1beta1 without a watch": {testWithoutWatch, testMoves},
		"disks":                   {testDiskCommands},
		"doctor":                  {testDoctorsFixes},
		"refusals":                {testRefusals},
		"failover and rescan":     {testWatch, testStatusAndRescan},
	} {
		s := s
		if strings.HasPrefix(name, "v1beta1") {
			s.version = "v1beta1"
		}
		// The chains mostly wait for the controllers, so more of them run at once than there are cores.
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := s.start(t, strings.Contains(name, "failover"))
				for _, test := range chain {
					test(c)
				}
			})
		})
	}
	running.Wait()
}

func (c *cluster) wantEqual(what string, got, want any) {
	c.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// raisesNothing checks both the live objects and the manifests that bootstrap wrote.
func (c *cluster) raisesNothing() {
	c.t.Helper()
	c.run("doctor -f cluster.yaml", 0, "0 errors and 0 warnings")
	c.run("doctor --from state/controlctl/shop/manifests.yaml", 0, "0 errors and 0 warnings", "7 hosts")
}

func testRefusals(c *cluster) {
	t := c.t
	c.unchanged("upgrade --yes", 0, "is up to date")
	c.edit("v1.34.3", "v1.35.0")
	c.unchanged("bootstrap --apply --yes", 3, "would re-image", "controlctl upgrade")
	c.unchanged("upgrade", 3, "not confirmed", "Step 1")
	c.unchanged("upgrade --dry-run", 0, "Step 3")

	hinted := c.site.Servers[c.base+4].Disks
	for _, r := range []struct {
		edit    []string
		phrases []string
	}{
		{[]string{"wipeDisks: false", "wipeDisks: true"}, []string{"wipeDisks is true"}},
		{[]string{"v1.35.0", "v1.36.0"}, []string{"skips a minor version", "newest v1.35"}},
		{[]string{"v1.35.0", "v1.33.9"}, []string{"cannot go back"}},
		{[]string{"osSize: 50", "osSize: 60"}, []string{"server #1", "server #5", "would overwrite the first", "keep storage.osSize at 50"}},
		{[]string{"v1.35.0", "v1.34.3", "#4, #5", "#4", "#6, #7", "#5, #6, #7"}, []string{"server #5", "would overwrite"}},
		{[]string{"#4, #5", "#4, #5, #6", "#6, #7", "#7"}, []string{"while the Kubernetes version changes"}},
		{[]string{"#4, #5", "#4, #5, #8"}, []string{"server #8 is new"}},
		{[]string{"v1.35.0", "v1.35.0, podRange: 10.200.0.0/16"}, []string{"kubernetes.podRange", "cannot change"}},
		{[]string{c.endpoint, caph.Address()}, []string{"kubernetes.endpoint", "cannot change"}},
		{[]string{"name: shop", "name: other"}, []string{"has no Cluster other"}},
	} {
		undo := c.edit(r.edit...)
		c.unchanged("upgrade --yes", 3, r.phrases...)
		undo()
	}

	for _, r := range []struct{ path, set, unset, phrase string }{
		{c.hostPath(c.base + 6), `{"metadata": {"annotations": {"capi.syself.com/wipe-disk": "all"}}}`, `{"metadata": {"annotations": null}}`, "wipe-armed"},
		{c.path("machinehealthchecks", "shop-data"), `{"spec": {"checks": {"nodeStartupTimeoutSeconds": 600}}}`,
			`{"spec": {"checks": {"nodeStartupTimeoutSeconds": 3600}}}`, "hint: kubectl patch machinehealthchecks"},
		{c.path("clusters", "shop"), `{"spec": {"paused": true}}`, `{"spec": {"paused": null}}`, "is paused"},
		{c.hostPath(c.base + 4), fmt.Sprintf(`{"spec": {"rootDeviceHints": {"raid": null, "wwn": %q}}}`, hinted[0].WWN),
			fmt.Sprintf(`{"spec": {"rootDeviceHints": {"wwn": null, "raid": {"wwn": [%q, %q]}}}}`, hinted[0].WWN, hinted[1].WWN), "its OS disks must stay"},
	} {
		c.patch(r.path, "%s", r.set)
		c.unchanged("upgrade --yes", 3, r.phrase)
		c.patch(r.path, "%s", r.unset)
	}

	// A saved report proves nothing about today, and a new host key needs a new Machine.
	c.boot(c.base + 4)
	c.unchanged("upgrade --yes", 3, "server #4 gave no report", "--accept-host-key #4")
	reports := t.TempDir()
	save := func(content string) {
		check(os.WriteFile(filepath.Join(reports, c.numbered("#4.json")), []byte(content), 0o600))
	}
	save(c.agent(c.base+4, "inventory", "-o", "json").Want(t, 0).Stdout)
	c.unchanged("upgrade --yes --reports "+reports, 3, "not where its data lies")
	c.refusesAReportFromBeforeTheInstall(reports, save)
	save(c.agent(c.base+4, "report", "-o", "json").Want(t, 0).Stdout)
	c.unchanged("upgrade --dry-run --reports "+reports, 0, "keeps Ceph and ZFS")

	// That host need not answer for a change that re-images nothing.
	c.edit("v1.35.0", "v1.34.3", "v0.1.0", "v0.2.0")
	c.run("upgrade --dry-run", 0, "No machine is replaced")
	changed := c.changes(func() { c.run("upgrade --yes", 0) })
	if !slices.Contains(changed, "secrets/shop-storagectl") || !c.caph.Settled() || len(c.removed()) > 0 {
		t.Fatalf("a new agent must change the Secret and roll nothing; it changed %v", changed)
	}
}

type plan struct {
	Steps []struct {
		Name     string
		Machines []struct{ Server int64 }
	}
	Minutes     struct{ Least, Most int }
	EtcdWindows []struct{ Server int64 }
}

func testWatch(c *cluster) {
	t := c.t
	c.raisesNothing()
	routed := func() int64 { return c.site.Robot.Routed(c.endpoint) - c.base }
	c.wantEqual("the failover IP after bootstrap", routed(), int64(1))
	layout := c.agent(c.base+1, "plan", "-o", "json").Stdout
	c.edit("v1.34.3", "v1.35.0")
	var p plan
	check(json.Unmarshal([]byte(c.run("upgrade --dry-run -o json", 0).Stdout), &p))
	c.wantEqual("steps, minutes and windows", []int{len(p.Steps), p.Minutes.Least, p.Minutes.Most, len(p.EtcdWindows)}, []int{3, 140, 280, 3})

	c.site.Robot.Fail("GET /failover/{ip}", robot.Fault{Status: http.StatusUnauthorized, Code: "UNAUTHORIZED"})
	c.unchanged("upgrade --yes", 1, "--watch=false")

	// With a failover IP it watches unasked. Stopped, it leaves the first step running.
	release := c.holdInstalls()
	watch := c.background("upgrade", "--yes", "--interval=500ms")
	kubelab.Eventually(t, "the watch", func() bool { return strings.Contains(watch.said(), "0 of 3 up to date") })
	c.wantEqual("the failover IP before the first master goes", routed(), int64(3))
	c.apiDown[c.base+3].Store(true)
	kubelab.Eventually(t, "the IP to leave a master that is not ready", func() bool { return routed() == 2 })
	c.apiDown[c.base+3].Store(false)
	kubelab.Eventually(t, "the IP to return to the master that goes last", func() bool { return routed() == 3 })
	check(watch.cmd.Process.Signal(os.Interrupt))
	c.wait(watch).Want(t, 1, "starts no later step", "controlctl host route")
	c.awaitInstall()
	c.run("upgrade --yes --interval=50ms --timeout=200ms", 1, "already under way", "no progress", "server #1 is image-installing")

	c.onRemove.Store(new(func(m caph.Machine) {
		// A real drain takes long enough for a look.
		kubelab.Eventually(t, "the IP to reach the first master that is back", func() bool { return routed() == 1 })
		if all := c.caph.Machines(); slices.ContainsFunc(all, func(m caph.Machine) bool { return !m.Running }) || len(all) < 7 {
			t.Errorf("server %d goes while another is away", m.Server)
		}
	}))
	watch = c.background("upgrade", "--yes", "--interval=500ms")
	kubelab.Eventually(t, "the watch", func() bool { return strings.Contains(watch.said(), "0 of 3 up to date") })
	release()
	c.wait(watch).Want(t, 0, "shop-web: rolled out", "is up to date")
	var promised []int64
	for _, step := range p.Steps {
		for _, m := range step.Machines {
			promised = append(promised, m.Server)
		}
	}
	removed := c.removed()
	c.wantEqual("the number of machines that went", len(removed), len(promised))
	for _, workers := range [][]int64{removed[3:5], removed[5:], promised[3:5], promised[5:]} {
		slices.Sort(workers) // within a group of workers, the plan promises no order
	}
	c.wantEqual("the order", removed, promised)
	c.wantEqual("the layout", c.agent(c.base+1, "plan", "-o", "json").Stdout, layout)
	c.unchanged("upgrade --yes", 0, "is up to date")
	c.onRemove.Store(nil)
}

func testWithoutWatch(c *cluster) {
	c.raisesNothing()
	templates := len(c.list("hetznerbaremetalmachinetemplates"))
	c.edit("wipeDisks: false", "imagePath: https://images.example.com/Ubuntu-2404-amd64-2.tar.gz")
	release := c.holdInstalls()
	c.run("upgrade --yes", 0, "OS image", "amd64-2.tar.gz", "no fault tolerance", "2h20m to 4h40m", "2 steps left")
	c.wantEqual("templates, old and new", len(c.list("hetznerbaremetalmachinetemplates")), 2*templates)
	c.awaitInstall()
	c.unchanged("upgrade --yes", 0, "already under way", "2 steps left")
	release()
	c.caph.Settle()
	c.wantEqual("machines replaced by the first step", len(c.removed()), 3)
	c.run("upgrade --yes", 0, "(shop-data) is in progress", "1 step left")
	c.caph.Settle()
	c.run("upgrade --yes", 0, "(shop-web) is in progress")
	c.caph.Settle()
	c.unchanged("upgrade --yes", 0, "is up to date")

	defer c.edit(c.endpoint, c.endpoint+", certSANs: [k8s.example.com]")()
	c.unchanged("bootstrap --apply --yes", 3, "a changed kubeadmConfigSpec", "controlctl upgrade")
}

func testMoves(c *cluster) {
	watch := func() {
		c.t.Helper()
		c.run("upgrade --yes --watch --interval=500ms", 0, "move: rolled out")
		c.caph.Settle()
	}
	c.removed()
	// The newer of the two moves, which a lower replica count alone would not take.
	c.edit("#4, #5", "#4, #5, #7", "#6, #7", "#6")
	c.unchanged("bootstrap --apply --yes", 3, "take server #7 out", "controlctl upgrade")
	watch()
	c.wantEqual("the machines that went", c.removed(), []int64{c.base + 7})
	c.wantEqual("its group", c.machineOn(c.base+7).Group, "shop-data")
	c.run("status", 0)

	undo := c.edit("#4, #5, #7", "#4")
	c.unchanged("upgrade --yes", 3, "one server at a time")
	undo()
	c.edit("#4, #5, #7", "#4, #7")
	watch()
	c.wantEqual("the machines that went", c.removed(), []int64{c.base + 5})
	c.wantEqual("the group label of a retired host", c.get("hetznerbaremetalhosts", hostName(c.base+5)).Metadata.Labels["storagectl/group"], "")
	c.unchanged("upgrade --yes", 0, "is up to date")
}

const cloudCluster = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
controlPlane: {count: 3, serverType: cx33}`

func TestNeedsClusterAPI(t *testing.T) {
	controlctl := binary.Command{Path: binary.Build(t, "controlctl"), Env: []string{"KUBECONFIG=" + os.DevNull}, Stdin: cloudCluster}
	controlctl.Run(t, "upgrade", "-f", "-").Want(t, 2, "is for a cluster with kubernetes.managedBy: controlctl")
	controlctl.Run(t, "host", "rescan", "1", "-f", "-").Want(t, 2, "is for a cluster under Cluster API")
	controlctl.Run(t, "upgrade", "--interval=0").Want(t, 2, "above 0")

	controlctl.Stdin += "\nclusterAPI: {version: v1beta2}"
	controlctl.Env = append(controlctl.Env, "XDG_STATE_HOME="+t.TempDir())
	controlctl.Run(t, "node", "reboot", "acme-master-0", "--yes", "-f", "-").Want(t, 3, "its machines are managed by Cluster API")
}

func TestCloudManifestsRaiseNothing(t *testing.T) {
	controlctl := binary.Command{Path: binary.Build(t, "controlctl"), Env: []string{"KUBECONFIG=" + os.DevNull, "XDG_STATE_HOME=" + t.TempDir()}}
	for _, version := range []string{"v1beta1", "v1beta2"} {
		controlctl.Stdin = cloudCluster + "\nworkers: [{name: web, count: 2, serverType: cx43}]\nclusterAPI: {version: " + version + "}"
		controlctl.Stdin = controlctl.Run(t, "render", "-f", "-").Want(t, 0, "maxSurge: 1").Stdout
		controlctl.Run(t, "doctor", "--from", "-").Want(t, 0, "0 errors and 0 warnings in 1 cluster")
	}
}
