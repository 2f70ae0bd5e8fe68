// Package doctor_test runs "controlctl doctor" and its fixes against dumps and a real API server.
package doctor_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/tier"
)

func allCases() []testCase {
	return slices.Concat([]testCase{{"healthy", func(*world) {}, "", nil}}, surgeCases(), healthCases(), nameCases(),
		hostCases(), stuckCases(), selectorCases())
}

func (c testCase) world(version string) *world {
	w := healthy(version, 2)
	c.change(w)
	return w
}

func (c testCase) check(t *testing.T, w *world, r report) {
	t.Helper()
	var got []string
	for _, f := range r.Findings {
		got = append(got, f.Severity+" "+f.Code+" "+strings.Replace(f.Object, "/"+w.Namespace+"/", "/", 1))
	}
	if strings.Join(got, "\n") != c.want {
		t.Fatalf("want %q, found %+v", c.want, r.Findings)
	}
	for _, phrase := range c.says {
		if !strings.Contains(r.Findings[0].Message, phrase) {
			t.Errorf("the message lacks %q: %s", phrase, r.Findings[0].Message)
		}
	}
}

func TestFindingsInDumps(t *testing.T) {
	controlctl := offline(t, "")
	for _, version := range []string{"v1beta1", "v1beta2"} {
		for _, c := range allCases() {
			t.Run(version+"/"+c.name, func(t *testing.T) {
				w, controlctl := c.world(version), controlctl
				controlctl.Stdin = w.documents(t)
				c.check(t, w, examine(t, controlctl, "--from", "-"))
			})
		}
	}
}

// TestLive has no controllers, so that each case stays as it was made, in either version.
func TestLive(t *testing.T) {
	lab := kubelab.Start(t)
	controlctl := binary.Command{Path: binary.Build(t, "controlctl"), Env: lab.Env(t)}
	t.Run("missing CRDs", func(t *testing.T) {
		controlctl.Run(t, "doctor").Want(t, 1, "does not serve clusters.cluster.x-k8s.io", "management cluster")
	})
	for _, version := range []string{"v1beta1", "v1beta2"} {
		lab.InstallCRDs(t, version)
		t.Run(version, func(t *testing.T) {
			for _, c := range allCases() {
				// The dumps cover reading. A host's fix has one form, and most need CAPH to act on them.
				if c.want == "" || strings.Contains(c.want, "Host/") || strings.Contains(c.name, "passes over") {
					continue
				}
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					raiseAndFix(t, lab, controlctl, c, version)
				})
			}
		})
	}
	for name, test := range map[string]func(*testing.T, *kubelab.Lab, binary.Command){
		"kubectl's dump": testKubectlDump, "permissions": testPermissions, "kubeconfig": testKubeconfig, "list calls": testListCalls,
		"unblock": testUnblock, "a conflict": testUnblockWhileCAPHWrites, "rename": testRename, "probe": testProbe,
	} {
		t.Run(name, func(t *testing.T) { test(t, lab, controlctl) })
	}
	t.Run("no kubeadm provider", func(t *testing.T) { testNoKubeadmProvider(t, lab, controlctl) })
}

func raiseAndFix(t *testing.T, lab *kubelab.Lab, controlctl binary.Command, c testCase, version string) {
	w := c.world(version)
	w.create(t, lab)
	r := examine(t, controlctl, "-n", w.Namespace)
	c.check(t, w, r)
	sh, fix := shell(t, lab, controlctl.Path, nil), r.Findings[0].Fix
	if strings.Contains(fix, ":?}") {
		if sh.Run(t, "-c", fix).Code == 0 {
			t.Fatalf("the fix ran without its variable: %s", fix)
		}
		sh.Env = append(sh.Env, "SERVER_ID=2000", "SERVER_ID2=2001", "API_HOST=api.example.com",
			`HOST_SELECTOR={"matchLabels": {"pool": "shop-data"}}`)
	}
	sh.Run(t, "-c", fix).Want(t, 0)
	if left := examine(t, controlctl, "-n", w.Namespace).Findings; len(left) > 0 {
		t.Errorf("after %s\nthere is still %+v", fix, left)
	}
}

func TestPartialDumps(t *testing.T) {
	w := healthy("v1beta2", 2)
	w.Masters.Rolling = ""
	without := func(kinds ...string) string {
		return strings.Join(slices.DeleteFunc(strings.Split(w.documents(t), "\n---\n"), func(document string) bool {
			return slices.ContainsFunc(kinds, func(kind string) bool { return strings.Contains(document, "\nkind: "+kind+"\n") })
		}), "\n---\n")
	}
	controlctl := offline(t, "")
	check := func(want string, kinds ...string) {
		t.Helper()
		controlctl.Stdin = without(kinds...)
		testCase{want: want}.check(t, w, examine(t, controlctl, "--from", "-"))
	}
	const deadlock = " surge-deadlock KubeadmControlPlane/shop-masters"
	check("error"+deadlock, "Machine")
	check("error"+deadlock, "Machine", "HetznerBareMetalMachineTemplate", "Cluster")
	check("warning"+deadlock, "HetznerBareMetalHost")
	w.addHost(w.Masters)
	check("", "Machine")
	check("", "Machine", "HetznerBareMetalMachineTemplate", "Cluster")

	// The free host is no use to a worker, as its own selector and CAPH's condition both show.
	w.Workers.addMachine()
	w.Detailed, w.Masters.Rolling = true, "maxSurge: 0"
	const waits = "error too-few-hosts Machine/shop-data-m2"
	check(waits, "MachineDeployment")
	check(waits, "MachineDeployment", "HetznerBareMetalHost")
	check("", "MachineDeployment", "HetznerBareMetalHost", "HetznerBareMetalMachine")
}

func TestMinimalDumps(t *testing.T) {
	const (
		masters = `{apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: KubeadmControlPlane, metadata: {name: cp}, spec: {replicas: 3,
  rolloutStrategy: {rollingUpdate: {maxSurge: 0}}, machineTemplate: {infrastructureRef: {kind: HetznerBareMetalMachineTemplate, name: cp}}}}`
		endpoint = "metadata: {name: a}, spec: {controlPlaneEndpoint: {host: 203.0.113.9}}}"
		cluster  = "{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, " + endpoint
		hetzner  = "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: HetznerCluster, " + endpoint
		sans     = "warning endpoint-not-in-sans KubeadmControlPlane/cp"
	)
	for _, c := range []struct {
		dump       []string
		want, note string
	}{
		{[]string{masters, cluster}, "warning unstable-hostname Cluster/a\n" + sans, ""},
		{[]string{masters, strings.Replace(cluster, "113.9", "113.8", 1), hetzner},
			"error endpoint-not-in-sans KubeadmControlPlane/cp\nwarning unstable-hostname Cluster/a", ""},
		{[]string{masters, hetzner}, sans, "its host names were not checked"},
		{[]string{masters, hetzner, strings.Replace(hetzner, "name: a", "name: b", 1)}, "", "certSANs was not checked"},
		{[]string{masters}, "", "certSANs was not checked"},
		{[]string{cluster}, "", "No KubeadmControlPlane or MachineDeployment was read"},
	} {
		r := examine(t, offline(t, "---\n"+strings.Join(c.dump, "\n---\n")), "--from", "-")
		testCase{want: c.want}.check(t, &world{}, r)
		if notes := strings.Join(r.Notes, "\n"); !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: want a note with %q, found %q", c.dump, c.note, notes)
		}
	}
}

func TestHostInV1Beta2(t *testing.T) {
	const host = `apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: HetznerBareMetalHost
metadata: {name: h, namespace: n, annotations: {capi.syself.com/permanent-error: now}}
spec: {serverID: 123456789, rootDeviceHints: {wwn: 0x5000c500a1}}
status:
  errorType: permanent error
  conditions: [{type: ProvisionSucceeded, status: "False", message: "CheckDisk failed: 0x5000c500a1 (/dev/sda): 5 Reallocated FAILING_NOW 9"}]
  hardwareDetails: {storage: [{wwn: 0x5000c500a1}]}
`
	r := examine(t, offline(t, host), "--from", "-")
	testCase{want: "error check-disk HetznerBareMetalHost/n/h", says: []string{"FAILING_NOW", "replaces 0x5000c500a1"}}.check(t, &world{}, r)
	if !strings.Contains(r.Findings[0].Fix, "--subresource=status") {
		t.Errorf("the fix leaves CAPH's reading of the hardware stale: %s", r.Findings[0].Fix)
	}
}

func TestPublicHostsRaiseNothing(t *testing.T) {
	for _, name := range []string{"e2e-hetznerbaremetalhosts.yaml", "e2e-hetznerbaremetalhosts-raid.yaml", "assembled-v1beta1.yaml", "assembled-v1beta2.yaml"} {
		testCase{}.check(t, &world{}, examine(t, offline(t, ""), "--from", tier.Corpus(t, "hosts", name)))
	}
}

func TestInPlaceUpdates(t *testing.T) {
	controller := func(version, gate string) string {
		return "\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: capi}\nspec: {template: {spec: {containers: [{image: " +
			`"example.com/cluster-api-controller:` + version + `", args: ["--feature-gates=InPlaceUpdates=` + gate + `"]}]}}}`
	}
	for _, c := range []struct{ version, controller, want string }{
		{"v1beta1", "", ""},
		{"v1beta2", "", "v1.12 and later"},
		{"v1beta2", controller("v1.11.3", "false"), ""},
		{"v1beta2", controller("v1.14.2", "false"), "InPlaceUpdates (off here) and an update extension"},
		{"v1beta1", controller("v1.12.0", "true"), "InPlaceUpdates (on here)"},
	} {
		notes := strings.Join(examine(t, offline(t, healthy(c.version, 1).documents(t)+c.controller), "--from", "-").Notes, "\n")
		if !strings.Contains(notes, c.want) || (notes == "") != (c.want == "") {
			t.Errorf("%s%s: want a note with %q, found %q", c.version, c.controller, c.want, notes)
		}
	}
}

func TestFailoverIPFlag(t *testing.T) {
	controlctl := offline(t, healthy("v1beta2", 1).documents(t))
	controlctl.Run(t, "doctor", "--from", "-", "--failover-ip", "203.0.113.9").Want(t, 3, "certSANs lacks 203.0.113.9")
	controlctl.Run(t, "doctor", "--from", "-", "--failover-ip", "nonsense").Want(t, 2, "--failover-ip")
}

func TestBadDumps(t *testing.T) {
	good := healthy("v1beta1", 1).documents(t)
	for dump, phrase := range map[string]string{
		"":                                "is empty",
		"apiVersion: v1\nkind: ConfigMap": "no Cluster API or CAPH object",
		"NAME AGE\nshop 3d":               "no Cluster API or CAPH object",
		`{"kind": "List", "items": [`:     "cut short",
		strings.Replace(good, "replicas: 3", "replicas: many", 1): "KubeadmControlPlane/shop/shop-masters: spec.replicas: want a number",
		strings.Replace(good, "maxSurge: 0", "maxSurge: lots", 1): "must be numbers or percentages",
		strings.Replace(good, "3600s", "soon", 1):                 `nodeStartupTimeout "soon" is not a duration`,
	} {
		if result := offline(t, dump).Run(t, "doctor", "--from", "-").Want(t, 2, phrase); result.Stdout != "" {
			t.Errorf("printed a result for a bad dump: %s", result.Stdout)
		}
	}
}

func TestOddTextStaysText(t *testing.T) {
	dir := t.TempDir()
	const odd = "a'b $(touch ran) `touch ran`\x1b[2J"
	w := healthy("v1beta2", 1)
	w.Endpoint = odd
	w.Hosts[0].block("CheckDisk failed: " + odd)
	controlctl := offline(t, w.documents(t))
	if out := controlctl.Run(t, "doctor", "--from", "-").Want(t, 3).Stdout; strings.Contains(out, "\x1b") {
		t.Errorf("an escape sequence reached the screen: %q", out)
	}
	for _, f := range examine(t, controlctl, "--from", "-", "--context", odd).Findings {
		script := `kubectl() { printf '%s\n' "$@"; }; controlctl() { kubectl "$@"; }; ` + f.Fix
		binary.Command{Path: "sh", Dir: dir}.Run(t, "-c", script).Want(t, 0, "--context\n"+odd+"\n")
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("a fix ran text from the cluster as a command")
	}
}
