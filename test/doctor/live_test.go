package doctor_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
)

func writeFile(tb testing.TB, content string) string {
	path := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func testKubectlDump(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	w := healthy("v1beta2", 2)
	w.Masters.Rolling, w.Workers.StartupSeconds, w.SANs, w.Hosts[3].Annotations[wipeDisk] = "", "600", nil, "all"
	w.addHost(w.Workers)
	w.create(t, lab)
	dump := func(format string) string {
		return lab.Kubectl(t, "", "get", "cluster-api,hetznerbaremetalhosts", "-n", w.Namespace, "-o", format).Want(t, 0).Stdout
	}
	before := dump("yaml")
	live := examine(t, controlctl, "-n", w.Namespace)
	if len(live.Findings) != 4 || live.Findings[3].Code != "endpoint-not-in-sans" {
		t.Errorf("want four findings, and last the one whose fix starts a rollout: %+v", live.Findings)
	}
	if dump("yaml") != before {
		t.Error("doctor changed the cluster")
	}
	for _, text := range []string{before, dump("json")} {
		if diff := cmp.Diff(live, examine(t, offline(t, ""), "--from", writeFile(t, text))); diff != "" {
			t.Errorf("-live +dump:\n%s", diff)
		}
	}
}

func testPermissions(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	w := healthy("v1beta2", 1)
	blocked(3, pastLine)(w)
	w.create(t, lab)
	kubeconfig := writeFile(t, strings.Replace(string(must(os.ReadFile(lab.GuestKubeconfig))), "user: lab}", "user: lab, namespace: "+w.Namespace+"}", 1))
	controlctl.Run(t, "doctor", "--kubeconfig", kubeconfig).Want(t, 1, "permission denied", "a role that may list clusters.cluster.x-k8s.io")

	lab.Create(t, fmt.Appendf(nil, `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "read", "namespace": %q},
		"rules": [{"verbs": ["list"], "resources": ["*"], "apiGroups": ["cluster.x-k8s.io", "controlplane.cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"]}]}`, w.Namespace))
	lab.Kubectl(t, "", "create", "rolebinding", "read", "--role=read", "--user=guest", "-n", w.Namespace).Want(t, 0)
	var result binary.Result
	kubelab.Eventually(t, "the role to count", func() bool {
		result = controlctl.Run(t, "doctor", "--kubeconfig", kubeconfig)
		return result.Code != 1
	})
	result.Want(t, 3, "only the context's namespace is read: "+w.Namespace, "check-disk", "You may not list Events", "--kubeconfig "+kubeconfig)
	controlctl.Run(t, "host", "unblock", "1003", "--kubeconfig", kubeconfig).Want(t, 1, "a role that may patch hetznerbaremetalhosts")
}

// testNoKubeadmProvider removes a CRD, so it runs last.
func testNoKubeadmProvider(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	w := healthy("v1beta2", 1)
	w.create(t, lab)
	lab.Kubectl(t, "", "patch", "cluster/shop", "-n", w.Namespace, "--type=merge", "-p",
		`{"spec": {"controlPlaneRef": {"kind": "TalosControlPlane"}}}`).Want(t, 0)
	lab.Kubectl(t, "", "delete", "crd", "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io").Want(t, 0)
	kubelab.Eventually(t, "doctor to name the other kind", func() bool {
		result := controlctl.Run(t, "doctor", "-n", w.Namespace)
		return result.Code == 0 && strings.Contains(result.Stdout,
			"TalosControlPlane/"+w.Namespace+"/shop-masters was not checked")
	})
}

func testKubeconfig(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	empty, admin := lab.Namespace(t), string(must(os.ReadFile(lab.Kubeconfig)))
	with := func(paths ...string) binary.Command {
		return binary.Command{Path: controlctl.Path, Env: []string{"KUBECONFIG=" + strings.Join(paths, ":"), "HOME=" + t.TempDir()}}
	}
	other := writeFile(t, "apiVersion: v1\nkind: Config\ncontexts: [{name: second, context: {cluster: lab, user: lab}}]")
	with(other, lab.Kubeconfig).Run(t, "doctor", "--context", "second", "-n", empty).Want(t, 0, "nothing was checked")
	with(lab.Kubeconfig).Run(t, "doctor", "--context", "third").Want(t, 2, `no context "third"`)
	with(other).Run(t, "doctor").Want(t, 2, "no current context")
	with().Run(t, "doctor").Want(t, 2, "no kubeconfig")
	with().Run(t, "doctor", "--kubeconfig", other+".absent").Want(t, 2, "cannot read the kubeconfig")
	result := with(writeFile(t, strings.Replace(admin, `token: "`, `token: "wrong`, 1))).Run(t, "doctor").Want(t, 1, "rejects the kubeconfig's credentials")
	if strings.Contains(result.Stderr, "wrong") {
		t.Errorf("the token was printed: %s", result.Stderr)
	}
	with(writeFile(t, regexp.MustCompile(`, certificate-authority: "[^"]*"`).ReplaceAllString(admin, ""))).Run(t, "doctor").Want(t, 1, "cannot reach the API server")
}

// calls returns how many requests for Cluster API's and CAPH's objects the API server counts during run.
func calls(tb testing.TB, lab *kubelab.Lab, verbs string, run func()) int {
	metric := regexp.MustCompile(`(?m)^apiserver_request_total\{.*group="[^"]*x-k8s\.io".*verb="(?:` + verbs + `)".*\} (\d+)$`)
	count := func() (n int) {
		for _, match := range metric.FindAllStringSubmatch(string(lab.Do(tb, http.MethodGet, "/metrics", nil)), -1) {
			n += must(strconv.Atoi(match[1]))
		}
		return n
	}
	before := count()
	run()
	return count() - before
}

func testListCalls(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	const kinds = 9
	w := healthy("v1beta2", 30)
	w.create(t, lab)
	if reads := calls(t, lab, "LIST|GET", func() { examine(t, controlctl, "-n", w.Namespace) }); reads == 0 || reads > kinds {
		t.Errorf("%d reads for %d hosts, want at most one for each of %d kinds", reads, len(w.Hosts), kinds)
	}
}

func testUnblock(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	w := healthy("v1beta2", 2)
	blocked(0, failingLine)(w)
	blocked(1, failedLine)(w)
	blocked(2, pastLine)(w)
	w.Hosts[3].block("found Linux on /dev/sdc")
	w.create(t, lab)
	run := func(id int, args ...string) binary.Result {
		return controlctl.Run(t, append([]string{"host", args[0], strconv.Itoa(id), "-n", w.Namespace}, args[1:]...)...)
	}
	unchanged := func(id, code int, phrase string, args ...string) {
		t.Helper()
		before := w.liveHost(t, lab, id)
		run(id, args...).Want(t, code, phrase)
		if diff := cmp.Diff(before, w.liveHost(t, lab, id)); diff != "" {
			t.Errorf("%v changed server %d:\n%s", args, id, diff)
		}
	}
	unchanged(1000, 3, "FAILING_NOW", "unblock")
	unchanged(1000, 3, "FAILING_NOW", "unblock", "--force")
	unchanged(1001, 3, "may have a failing disk", "unblock")
	unchanged(1002, 0, "Would set ignore-check-disk", "unblock", "--dry-run")
	unchanged(1003, 3, "not stopped by the disk check", "unblock", "--force")
	unchanged(1004, 0, "not in permanent error", "unblock")
	unchanged(1004, 0, "Nothing to do", "recheck")
	run(999, "unblock").Want(t, 2, `server number or name "999"`)
	controlctl.Run(t, "host", "unblock", "1002").Want(t, 2, "choose one with --namespace")
	run(1001, "unblock", "--force").Want(t, 0, "Done")

	if patches := calls(t, lab, "PATCH", func() { run(1002, "unblock").Want(t, 0, "check it before the host runs etcd") }); patches != 1 {
		t.Errorf("unblock took %d patches, and CAPH could act between them", patches)
	}
	if diff := cmp.Diff(map[string]string{ignoreCheckDisk: "true"}, w.liveHost(t, lab, 1002).Metadata.Annotations); diff != "" {
		t.Errorf("after unblock:\n%s", diff)
	}
	controlctl.Run(t, "host", "recheck", "host-1002", "-n", w.Namespace).Want(t, 0, "may reject it again")
	if left := w.liveHost(t, lab, 1002).Metadata.Annotations; len(left) > 0 {
		t.Errorf("after recheck: %v", left)
	}
}

func testRename(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	w := healthy("v1beta2", 1)
	w.Annotations, w.Workers.Machines[0].Node = map[string]string{}, "bm-shop-data.x7k2p"
	w.create(t, lab)
	const rename = "ceph osd crush rename-bucket bm-shop-data-x7k2p bm-shop-1003"
	r := examine(t, controlctl, "-n", w.Namespace)
	testCase{want: "warning unstable-hostname Cluster/shop", says: []string{rename}}.check(t, w, r)
	shell(t, lab, controlctl.Path, nil).Run(t, "-c", r.Findings[0].Fix).Want(t, 0)

	r = examine(t, controlctl, "-n", w.Namespace)
	testCase{want: "warning unstable-hostname Machine/shop-data-m0"}.check(t, w, r)
	if r.Findings[0].Fix != rename {
		t.Errorf("the fix is %q", r.Findings[0].Fix)
	}
	lab.Do(t, http.MethodPatch, "/apis/cluster.x-k8s.io/v1beta2/namespaces/"+w.Namespace+"/machines/shop-data-m0/status",
		[]byte(`{"status": {"nodeRef": {"name": "bm-shop-1003"}}}`))
	testCase{}.check(t, w, examine(t, controlctl, "-n", w.Namespace))
}
