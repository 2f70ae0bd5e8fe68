package metal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/kubelab"
)

func TestOutputsOverwriteNoInput(t *testing.T) {
	t.Parallel()
	w := newWorld(t, usual+"controlPlane: {servers: [1]}", servers(1)...)
	w.bootstrap().Want(t, 0)
	w.keyFile("key")
	w.controlctl.Env = append(w.controlctl.Env, "KUBECONFIG="+w.write("kubeconfig", "kind: Config\n"))
	must(t, os.Symlink(".", filepath.Join(w.dir, "here")))
	must(t, os.Symlink("cluster.yaml", filepath.Join(w.dir, "link.yaml")))
	must(t, os.Link(filepath.Join(w.dir, "cluster.yaml"), filepath.Join(w.dir, "hard.yaml")))
	for path, want := range map[string]string{
		"cluster.yaml": "would overwrite a cluster file", "here/cluster.yaml": "would overwrite a cluster file",
		"hard.yaml": "would overwrite a cluster file", "link.yaml": "is not a plain file",
		"key": "would overwrite the SSH key", "here/key.pub": "would overwrite the SSH key", "kubeconfig": "would overwrite the kubeconfig",
		stateFolder + "id_ed25519": "a file of the state folder", stateFolder + "reports/1.json": "a file of the state folder",
	} {
		before := w.read(path)
		for _, flag := range []string{"--out", "--secrets-out"} {
			w.bootstrap("--ssh-key=key", flag, path).Want(t, 2, want)
		}
		if w.read(path) != before {
			t.Errorf("%s was changed", path)
		}
	}
	w.bootstrap("--out=new.yaml", "--secrets-out=here/new.yaml").Want(t, 2, "name one file")
	w.answer(w.read("cluster.yaml"), "-f=-", "--yes", "--out=cluster.yaml").Want(t, 2, "would overwrite a cluster file")
	for range 2 {
		w.bootstrap("--out=new.yaml").Want(t, 0)
	}
}

func TestWhatALiveClusterCannotTakeIsRefused(t *testing.T) {
	t.Parallel()
	lab := kubelab.Start(t)
	lab.InstallCRDs(t, "v1beta2")
	const file = header + "kubernetes: {version: v1.34.3, endpoint: api.example.com}\nclusterAPI: {namespace: first}\n" +
		"agent: {url: 'https://127.0.0.1:1', version: v0.1.0}\ncontrolPlane: {servers: [1]}\n"
	w := newWorld(t, "", servers(1)...)
	edit := func(old, edited string) { w.write("cluster.yaml", strings.Replace(file, old, edited, 1)) }

	// Nobody knows whether manifests that were only written are in use.
	edit("v1.34.3", "v1.34.3, podRange: 10.200.0.0/16")
	w.bootstrap().Want(t, 0)
	edit("", "")
	w.bootstrap("-o=json").Want(t, 0, `"kubernetes.podRange: differs from the last manifests`)

	w.controlctl.Env = append(w.controlctl.Env, lab.Env(t)...)
	w.bootstrap("--apply", "--wait=false").Want(t, 0)
	w.bootstrap("--apply", "--wait=false").Want(t, 0)
	applied := w.read(savedManifests)
	for _, flags := range [][]string{nil, {"--apply"}} {
		for _, c := range []struct{ old, edited, want string }{
			{"v1.34.3", "v1.34.3, podRange: 10.200.0.0/16", "kubernetes.podRange: cannot change, and the cluster has 10.244.0.0/16"},
			{"v1.34.3", "v1.34.3, port: 8443", "kubernetes.port: cannot change, and the cluster has 6443"},
			{"api.example", "other.example", "kubernetes.endpoint: cannot change, and the cluster has api.example.com"},
			{"fsn1", "nbg1", "hcloud.location: cannot change, and the cluster has fsn1"},
		} {
			edit(c.old, c.edited)
			w.bootstrap(flags...).Want(t, 3, c.want)
		}
		if w.read(savedManifests) != applied {
			t.Error("the manifests were changed")
		}
		// From here on only the management cluster knows.
		must(t, os.RemoveAll(filepath.Join(w.dir, stateFolder, "handover.json")))
	}
}
