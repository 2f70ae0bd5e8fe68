package cloud_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/lab"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/tier"
)

const (
	initFile    = "/etc/kubeadm/init.yaml"
	joinFile    = "/etc/kubeadm/join.yaml"
	joinScript  = "/usr/local/sbin/kubeadm-join"
	installFile = "/usr/local/sbin/install-kubernetes"
)

// labelled has values that YAML would take for other types.
const labelled = header + `controlPlane: {count: 2, serverType: cx33, taints: [{key: etcd, effect: NoExecute}]}
workers:
  - {name: web, count: 1, serverType: cx43, labels: {tier: "1.10", ssd: "no"}, taints: [{key: gpu, value: "true", effect: NoSchedule}]}
  - {name: hcp, count: 1, serverType: cx43, hypershift: {topology: shared-nothing, hostedCluster: clusters/blue}}
`

func nodeFiles(tb testing.TB, s hcloud.Server) map[string]string {
	tb.Helper()
	var config struct {
		Files []struct{ Path, Content string } `json:"write_files"`
	}
	if err := yaml.Unmarshal([]byte(s.UserData), &config); err != nil {
		tb.Fatal(err)
	}
	files := map[string]string{}
	for _, f := range config.Files {
		files[f.Path] = f.Content
	}
	return files
}

func contains(tb testing.TB, text string, phrases ...string) {
	tb.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			tb.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func TestAnUnquoted130GetsTheFilesThatItsKubeadmReads(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, strings.Replace(sized(1, 0), "v1.34.3", "1.30", 1))
	l.bootstrap()
	files := nodeFiles(t, l.server("acme-master-0"))
	contains(t, files[initFile], "kubernetesVersion: v1.30.0")
	for _, name := range []string{initFile, joinFile} {
		contains(t, files[name], "apiVersion: kubeadm.k8s.io/v1beta3", "node-ip: 10.0.0.2")
	}
	tier.Need(t, tier.Kube, "kubeadm")
	// A later kubeadm reads v1beta3 only to migrate it, and validates it then, for a version near its own.
	l.write("old.yaml", strings.Replace(files[initFile], "v1.30.0", "v1.34.3", 1))
	binary.Command{Path: tier.Program(t, tier.Kube, "kubeadm"), Dir: l.Dir}.Run(t, "config", "migrate", "--old-config", "old.yaml").Want(t, 0, "name: node-ip")
}

func TestUserData(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, labelled)
	l.bootstrap()
	servers := l.api.Project().Servers
	files := func(name string) map[string]string { return nodeFiles(t, l.server("acme-"+name)) }

	contains(t, files("master-0")[initFile], "controlPlaneEndpoint: 10.0.0.2:6443", "advertiseAddress: 10.0.0.2", "kubernetesVersion: v1.34.3",
		"podSubnet: 10.244.0.0/16", "serviceSubnet: 10.96.0.0/12", "key: node-role.kubernetes.io/control-plane", "key: etcd")
	contains(t, files("master-1")[joinFile], "controlPlane:", "advertiseAddress: 10.0.0.3", "key: node-role.kubernetes.io/control-plane")
	contains(t, files("node-0")[joinFile], "ssd=no,tier=1.10,topology.kubernetes.io/zone=fsn1", `value: "true"`, "key: gpu")
	contains(t, files("node-1")[joinFile], "hypershift.openshift.io/cluster=clusters-blue", "value: clusters-blue")
	contains(t, files("node-1")[installFile], "KUBERNETES=1.34.3\n", "CONTAINERD=2.")
	equal(t, "a second master's init file", files("master-1")[initFile], "")
	secret := regexp.MustCompile(hcloud.Token + `|\b[a-z0-9]{6}\.[a-z0-9]{16}\b|PRIVATE KEY`)
	for _, s := range servers {
		contains(t, nodeFiles(t, s)[joinFile], "- name: node-ip\n    value: "+s.PrivateNet[0].IP+"\n", "name: "+s.Name+"\n")
		equal(t, "secret in user data", secret.FindString(s.UserData), "")
	}

	t.Run("bash", func(t *testing.T) {
		for _, script := range []string{installFile, joinScript} {
			binary.Command{Path: tier.Program(t, tier.Tools, "bash"), Stdin: files("node-0")[script]}.Run(t, "-n").Want(t, 0)
		}
	})
	t.Run("kubeadm", func(t *testing.T) {
		tier.Need(t, tier.Kube, "kubeadm")
		validate := func(config string) binary.Result {
			l.write("kubeadm.yaml", config)
			return binary.Command{Path: tier.Program(t, tier.Kube, "kubeadm"), Dir: l.Dir}.Run(t, "config", "validate", "--config", "kubeadm.yaml")
		}
		for _, s := range servers {
			// The discovery file comes with the invitation, and kubeadm wants to see it.
			l.write("discovery.conf", "")
			validate(strings.Replace(nodeFiles(t, s)[joinFile], "/etc/kubernetes/", "", 1)).Want(t, 0, "ok")
		}
		validate(files("master-0")[initFile]).Want(t, 0, "ok")
		validate(strings.Replace(files("master-0")[initFile], "podSubnet", "podRange", 1)).Want(t, 1, "podRange")
	})
	t.Run("cloud-init", func(t *testing.T) {
		tier.Need(t, tier.VM, "unshare")
		usr := filepath.Join(lab.Cache(), "rootfs", "usr")
		if _, err := os.Stat(usr); err != nil {
			t.Skip("tier vm: the lab is not built (make deps)")
		}
		schema := func(userData string) binary.Result {
			l.write("user-data", userData)
			unshare := binary.Command{Path: "unshare", Dir: l.Dir, Env: []string{"PYTHONHOME=" + usr, "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + usr + "/lib/python3/dist-packages"}}
			return unshare.Run(t, "--net", usr+"/bin/python3", usr+"/bin/cloud-init", "schema", "--config-file", "user-data")
		}
		for _, s := range servers {
			schema(s.UserData).Want(t, 0, "Valid")
		}
		withDisks, err := cloudinit.UserData(cloudinit.Cluster{}, cloudinit.Node{}, cloudinit.DataDisksStep(cloudinit.Agent{}, []string{"--no-mirror"}))
		l.must(err)
		schema(withDisks).Want(t, 0, "Valid")
		schema(strings.Replace(servers[0].UserData, "permissions:", "mode:", 1)).Want(t, 1, "mode")
	})
}
