package metal

import (
	"strings"
	"testing"
)

// wantRefusedEarly runs the commands that would lead to an install.
func (w *world) wantRefusedEarly(code int, phrases ...string) {
	w.tb.Helper()
	w.bootstrap().Want(w.tb, code, phrases...)
	w.controlctl.Run(w.tb, "upgrade", "--yes").Want(w.tb, code, phrases...)
	w.wantResets(0)
	w.wantNoManifests()
}

func TestNodesNeedARealAddressForTheAgent(t *testing.T) {
	t.Parallel()
	const file = "kubernetes: {version: v1.34.3}\ncontrolPlane: {servers: [1]}\n"
	w := newWorld(t, "", servers(1)...)
	w.saveReports(1)
	for agent, want := range map[string]string{
		"": "agent.url: is not set",
		"agent: {url: 'https://downloads.example.com/storagectl/releases'}": "downloads.example.com is a placeholder",
		"agent: {url: 'http://EXAMPLE.org.:8080'}":                          "is a placeholder",
		"agent: {url: 'https://files.invalid'}":                             "is a placeholder",
	} {
		w.cluster(file + agent)
		w.wantRefusedEarly(2, want, "set agent.url")
		rendered := w.render().Want(t, 0, want, "kind: KubeadmControlPlane").Stdout
		if strings.Contains(rendered, "github.com/storagectl") {
			t.Error("the nodes are sent to an address that is not ours")
		}
	}
	// Nothing is downloaded here, so names that merely look reserved can be tried.
	for _, host := range []string{"myexample.com", "example.com.lan", "test.internal", "127.0.0.1:1"} {
		w.cluster(file + "agent: {url: 'https://" + host + "'}")
		if said := w.render().Want(t, 0).Stderr; strings.Contains(said, "agent.url") {
			t.Errorf("%s: %s", host, said)
		}
	}
}

func TestImagesThatCannotBeInstalledAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1)...)
	w.saveReports(1)
	image := func(source string) string { return oneMaster + "storage: {imagePath: '" + source + "'}" }
	for source, want := range map[string]string{
		"https://images.example.com/Ubuntu-2404-amd64-a.tar.zst":     "CAPH downloads only from an address that ends in",
		"https://images.example.com/Ubuntu-2404-amd64-a.tgz?key=1":   "CAPH downloads only from an address that ends in",
		"https://images.example.com/?a=1&b=Ubuntu-2404-amd64-a.tgz":  `cuts it off at the "&"`,
		"https://me:secret@images.example.com/x-amd64-y/node.tar.gz": `"node" holds neither -amd64- nor -arm64-`,
		"oci://images.example.com/ubuntu:v1":                         `"ubuntu-v1" holds neither`,
		"/root/Ubuntu-2404-amd64.tar.gz":                             "holds neither -amd64- nor -arm64-",
		"/root/Ubuntu-2404-amd64-a.qcow2":                            "installimage unpacks only",
		"/root/search-2404-amd64-a.tar.gz":                           `because of the "arch" in it`,
	} {
		w.cluster(image(source))
		w.wantRefusedEarly(2, "storage.imagePath: ", want)
		if strings.Contains(w.render().Want(t, 0, want).Stderr, "secret@") { // as it was released, it still renders
			t.Error("the warning shows the password")
		}
		w.cluster(image(source) + templates2)
		w.render().Want(t, 2, want)
	}
	for source, want := range map[string]string{
		"/root/Debian-1300-trixie-arm64-base.tar.zst":                "path: /root/Debian",
		"oci://images.example.com/Ubuntu-2404-amd64-node:v1":         "name: Ubuntu-2404-amd64-node-v1,",
		"https://images.example.com/Ubuntu-2404.test-amd64-a.tar.xz": "name: Ubuntu-2404.test-amd64-a,",
	} {
		w.cluster(image(source) + templates2)
		template := parse(t, w.render().Want(t, 0).Stdout).one(t, "HetznerBareMetalMachineTemplate", "")
		wantWithin(t, template, "spec.template.spec.installImage.image", want)
	}

	w.cluster("kubernetes: {version: v1.34.3, managedBy: controlctl}\ncontrolPlane: {servers: [1]}\n" +
		"storage: {imagePath: /root/own.tar.gz}")
	w.bootstrap().Want(t, 2, "holds neither -amd64- nor -arm64-")
	w.wantResets(0)
}
