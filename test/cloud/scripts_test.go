package cloud_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/lab"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/tier"
)

// TestPrintedJoins runs the joins as bootstrap prints them. Each node is a folder, the invitation comes
// from the real kubeadm and API server, and "kubeadm join" only keeps what it was given.
func TestPrintedJoins(t *testing.T) {
	t.Parallel()
	tier.Need(t, tier.Kube, "kubeadm", "bash")
	kube := kubelab.Start(t)
	l := newLaptop(t, hcloud.Config{}, sized(2, 1))
	var outcome struct{ NextSteps []struct{ Commands []string } }
	l.must(json.Unmarshal([]byte(l.run("bootstrap", "-o", "json").Want(t, 0).Stdout), &outcome))

	l.write("join", strings.Replace(nodeFiles(t, l.server("acme-node-0"))[joinScript], "cd /etc/kubernetes", `cd "$HOME/$NODE"`, 1))
	l.write("bin/cloud-init", "#!/bin/sh\n")
	l.write("bin/controlctl", `#!/bin/bash
[ "$1 $2" = "ssh -f" ] && [ -f "$3" ] && mkdir -p "$HOME/$4" && NODE=$4 exec "$HOME/join" "${@:8}"`)
	l.write("bin/kubeadm", `#!/bin/sh
[ "$1" != join ] || exec cp discovery.conf kubelet.conf
exec `+tier.Program(t, tier.Kube, "kubeadm")+` "$@"`)
	admin, err := os.ReadFile(kube.Kubeconfig)
	l.must(err)
	l.write("acme-master-0/admin.conf", string(admin))
	ca := kube.Kubectl(t, "", "config", "view", "--flatten", "-o", `go-template={{index (index .clusters 0).cluster "certificate-authority-data" | base64decode}}`)
	shared := []string{"ca.crt", "ca.key", "etcd/ca.crt", "etcd/ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key", "sa.pub"}
	for _, name := range append(slices.Clone(shared), "apiserver.key") {
		l.write("acme-master-0/pki/"+name, ca.Want(t, 0).Stdout)
	}

	kubectl := tier.Program(t, tier.Kube, "kubectl")
	shell := binary.Command{Path: "bash", Dir: l.Dir, Env: []string{"HOME=" + l.Dir, "PATH=" + l.Dir + "/bin:" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH")}}
	joins := strings.Join(slices.Concat(outcome.NextSteps[1].Commands, outcome.NextSteps[2].Commands), "\n")
	shell.Run(t, "-eo", "pipefail", "-c", joins).Want(t, 0)

	files := func(node string) []string {
		return strings.Fields(shell.Run(t, "-c", "cd "+node+" && find * -type f -perm -u+r ! -perm /077 | sed s,pki/,, | LC_ALL=C sort").Stdout)
	}
	equal(t, "a worker's secrets", files("acme-node-0"), []string{"kubelet.conf"})
	equal(t, "a master's secrets", files("acme-master-1"), slices.Sorted(slices.Values(append(shared, "kubelet.conf"))))

	// The invitation leads to the API server, vouches for it, and holds a token that it has stored.
	invited := binary.Command{Path: kubectl, Dir: l.Dir, Env: []string{"KUBECONFIG=acme-node-0/kubelet.conf"}}
	token := invited.Run(t, "config", "view", "--raw", "-o", "jsonpath={.users[0].user.token}").Want(t, 0).Stdout
	id, secret, _ := strings.Cut(token, ".")
	adminToken := kube.Kubectl(t, "", "config", "view", "--raw", "-o", "jsonpath={.users[0].user.token}").Want(t, 0).Stdout
	invited.Run(t, "--token", adminToken, "-n", "kube-system", "get", "secret", "bootstrap-token-"+id,
		"-o", `go-template={{index .data "token-secret" | base64decode}} {{if .data.expiration}}expires{{end}}`).Want(t, 0, secret+" expires")

	shell.Run(t, "-c", "NODE=acme-node-0 ./join accept").Want(t, 3, "has joined already")
}

// TestInstallScript runs in the lab, which has no way out, so downloads and apt are stand-ins.
func TestInstallScript(t *testing.T) {
	t.Parallel()
	machine := lab.New(t)
	machine.WriteFile("install", []byte(cloudinit.InstallScript("v1.34.3", "2.1.4")))
	machine.WriteFile("node", []byte(cloudinit.NodeScript("v1.33.4", "2.1.4")))
	machine.WriteFile("bin/curl", []byte("#!/bin/bash\necho curl \"${@: -1}\" >>/tmp/calls\ncp \"/tmp/web/$(basename \"${@: -1}\")\" \"${@: -2:1}\"\n"))
	for _, program := range []string{"apt-get", "apt-mark", "modprobe", "sysctl", "systemctl"} {
		machine.WriteFile("bin/"+program, []byte("#!/bin/sh\necho "+program+` "$@" >>/tmp/calls`+"\n"))
	}
	vm := machine.Boot(lab.Config{NoUdev: true})
	vm.Must(`mkdir -p /tmp/web/bin; cd /tmp/web; cp /bin/true bin/containerd; cp /bin/true runc.amd64; touch Release.key
		archive=containerd-2.1.4-linux-amd64.tar.gz; tar -czf $archive bin; sha256sum $archive >$archive.sha256sum
		echo '/swap.img none swap sw 0 0' >>/etc/fstab`)

	for _, sums := range []string{"sha256sum runc.amd64 | sed 's/amd64/arm64/'", "sha256sum Release.key | sed 's/Release.key/runc.amd64/'"} {
		vm.Run("cd /tmp/web; "+sums+" >runc.sha256sum; /lab/install").Want(t, 1, "sha256sum: ")
		vm.Must("! test -e /usr/local/bin/containerd -o -e /usr/local/sbin/runc")
	}
	vm.Must("cd /tmp/web; (echo '-----BEGIN PGP SIGNED MESSAGE-----'; sha256sum runc.amd64) >runc.sha256sum; /lab/install; /lab/install")
	vm.Run("test -x /usr/local/bin/containerd -a -x /usr/local/sbin/runc; cat /tmp/calls /etc/fstab /etc/apt/sources.list.d/kubernetes.list").
		Want(t, 0, "kubelet=1.34.3-* kubeadm=1.34.3-*", "apt-mark hold kubelet", "systemctl enable --now containerd", "\n#/swap.img", "/v1.34/deb/ /")

	// Other nodes take the signing key from the newest minor, and download only what they lack.
	vm.Run("rm /tmp/calls /usr/local/bin/containerd; /lab/node; cat /tmp/calls /etc/apt/sources.list.d/kubernetes.list").
		Want(t, 0, "/v1.37/deb/Release.key", "/v1.33/deb/ /", "kubeadm=1.33.4-*", "containerd-2.1.4-linux", "systemctl start containerd")
	vm.Must(`rm /tmp/calls; say() { printf '#!/bin/sh\necho %s\n' "$2" >/usr/local/bin/$1; chmod +x /usr/local/bin/$1; }
		say containerd 'containerd containerd v2.1.4 75cb2b7'; say kubeadm v1.33.4; say kubelet 'Kubernetes v1.33.4'
		/lab/node; grep -q 'start containerd' /tmp/calls; ! grep -E '^(curl|apt)' /tmp/calls`)
}
