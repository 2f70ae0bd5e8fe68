package metal

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/test/kubelab"
)

const templates2 = "\nclusterAPI: {templates: 2}\n"

// bootSpec returns what a group's machines are made from.
func bootSpec(t *testing.T, m manifests, group string) *yaml.Node {
	t.Helper()
	if group == "control-plane" {
		return field(m.one(t, "KubeadmControlPlane", ""), "spec.kubeadmConfigSpec")
	}
	return field(m.one(t, "KubeadmConfigTemplate", "metal-"+group+"-"), "spec.template.spec")
}

// bootFiles returns, by path, the files of a machine that is made from spec while secret is in force.
func bootFiles(t *testing.T, spec, secret *yaml.Node) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, f := range field(spec, "files").Content {
		from := field(f, "contentFrom.secret")
		if get(from, "name") == "metal-ssh" {
			continue
		}
		content := cmp.Or(get(f, "content"), input.String(secret, "stringData", get(from, "key")))
		if content == "" {
			t.Errorf("the Secret lacks %s", get(from, "key"))
		}
		files[get(f, "path")] = content
	}
	return files
}

const approvalsPath = "/etc/storagectl/approvals.json"

func approvedServers(t *testing.T, document string) string {
	t.Helper()
	var names []string
	for _, host := range field(parse(t, document)[0], "hosts").Content {
		names = append(names, get(host, "name"))
	}
	return strings.Join(names, " ")
}

func TestTemplates2TakeScriptsAndApprovalsFromTheSecret(t *testing.T) {
	t.Parallel()
	const file = usual + `controlPlane: {servers: [1], taints: [{key: example.com/etcd}]}
workers: [{name: data, servers: [2, 3]}, {name: web, count: 1, serverType: cx43}]`
	w := newWorld(t, file, servers(1, 2, 3, 4)...)
	w.saveReports(1, 2, 3, 4)
	first := parse(t, w.render().Want(t, 0, "fetches the package key of its own minor",
		"take the place of kubeadm's control-plane taint", "set clusterAPI.templates: 2").Stdout)

	w.cluster(file + templates2)
	result := w.render().Want(t, 0)
	if strings.Contains(result.Stderr, "templates 1") {
		t.Errorf("it still warns: %s", result.Stderr)
	}
	second := parse(t, result.Stdout)
	secret := second.one(t, "Secret", "")
	for group, want := range map[string]string{"control-plane": "1", "data": "2 3", "web": ""} {
		spec := bootSpec(t, second, group)
		inline := func(f *yaml.Node) bool { return field(f, "content") != nil }
		if slices.ContainsFunc(field(spec, "files").Content, inline) {
			t.Errorf("%s: a file's contents are in the template", group)
		}
		if document := bootFiles(t, spec, secret)[approvalsPath]; want != "" && approvedServers(t, document) != want {
			t.Errorf("%s gets the approvals of %s, want %s", group, approvedServers(t, document), want)
		}
		// A group that has not rolled yet may need a new machine.
		old := bootSpec(t, first, group)
		for path, content := range bootFiles(t, old, first.one(t, "Secret", "")) {
			if bootFiles(t, old, secret)[path] != content {
				t.Errorf("%s: the new Secret changes %s of a machine of templates 1", group, path)
			}
		}
	}
	for _, configuration := range []string{"initConfiguration", "joinConfiguration"} {
		wantWithin(t, bootSpec(t, second, "control-plane"), configuration+".nodeRegistration.taints",
			"node-role.kubernetes.io/control-plane", "example.com/etcd")
	}

	edited := func(old, now string) manifests {
		w.cluster(strings.Replace(file, old, now, 1) + templates2)
		return parse(t, w.render().Want(t, 0).Stdout)
	}
	for old, now := range map[string]string{"2, 3": "2, 3, 4", "v0.1.0": "v0.2.0"} {
		if templates(t, edited(old, now)) != templates(t, second) {
			t.Errorf("%s changed a template", now)
		}
	}
	for _, version := range []string{"v1.34.4", "v1.35.0", "v1.34.3, containerdVersion: 2.1.4"} {
		later := edited("v1.34.3", version)
		if flat(later.one(t, "Secret", "")) != flat(secret) {
			t.Errorf("%s changed the Secret, which old machines read too", version)
		}
		for _, group := range []string{"control-plane", "data", "web"} {
			if flat(bootSpec(t, later, group)) == flat(bootSpec(t, second, group)) {
				t.Errorf("%s does not roll %s", version, group)
			}
		}
	}
}

func TestWhatClusterAPICannotApplyIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1)...)
	w.saveReports(1)
	for setting, want := range map[string]string{
		"hooks: {beforeJoin: date}":          "hooks: takes effect only with",
		"ssh: {authorizedKeys: []}":          "ssh: takes effect only with",
		"clusterAPI: {templates: 3}":         `clusterAPI.templates: want one of 1, 2, found "3"`,
		"clusterAPI: {templates: 0}":         `clusterAPI.templates: want one of 1, 2, found "0"`,
		"clusterAPI: {privateNetwork: true}": "CAPH cannot put Robot servers into a private network",
	} {
		w.cluster(oneMaster + setting)
		w.render().Want(t, 2, want)
	}
	for _, key := range []string{"kubeletArgs", "apiServerArgs"} {
		w.cluster(strings.Replace(oneMaster, "v1.34.3", "v1.34.3, "+key+": {v: 2}", 1) + templates2)
		w.render().Want(t, 2, key+": takes effect only with")
	}
	w.cluster(oneMaster + "storage: {noMirror: true, rootSize: 30, hosts: [{server: 1, exclude: [NV2-1]}]}")
	w.render().Want(t, 0, "storage.rootSize has no effect on the group control-plane")
}

func TestACloudClusterCanLeaveRoomForRobotServers(t *testing.T) {
	t.Parallel()
	const file = "kubernetes: {version: v1.34.3}\ncontrolPlane: {count: 1, serverType: cx33}\n"
	w := newWorld(t, "", servers(1)...)
	w.saveReports(1)
	network := func(more string) string {
		w.cluster(file + more)
		return get(parse(t, w.render().Want(t, 0).Stdout).one(t, "HetznerCluster", ""), "spec.hcloudNetwork")
	}
	const without = "clusterAPI: {privateNetwork: false}\n"
	if got := network("clusterAPI: {}"); !strings.Contains(got, "enabled: true") {
		t.Errorf("by default the network is %s", got)
	}
	if before, after := network(without), network(without+"workers: [{name: a, servers: [1]}]"); before != after {
		t.Errorf("a Robot server changes the network from %s to %s", before, after)
	}
}

func TestRescanRenewsTheApprovalForBothTemplates(t *testing.T) {
	t.Parallel()
	lab := kubelab.Start(t)
	lab.InstallCRDs(t, "v1beta2")
	const file = "kubernetes: {version: v1.34.3, endpoint: api.example.com}\nagent: {url: 'https://127.0.0.1:1'}\n" +
		"controlPlane: {servers: [1]}\nworkers: [{name: data, servers: [2, 3]}]"
	w := newWorld(t, file+templates2, servers(1, 2, 3)...)
	w.controlctl.Env = append(w.controlctl.Env, lab.Env(t)...)
	w.bootstrap("--apply", "--wait=false").Want(t, 0)

	const swapped = "eui.00000000000000ff"
	w.Servers[2].Disks[0].WWN = swapped
	must(t, w.Servers[2].Save())
	w.controlctl.Run(t, append([]string{"host", "rescan", "2", "--yes"}, w.Flags()...)...).Want(t, 0, "its approval in")
	stored := lab.Kubectl(t, "", "get", "-n=capi-cluster", "-o=json", "secret", "metal-storagectl").Want(t, 0)
	secret := parse(t, stored.Stdout)[0]
	for key, want := range map[string]string{"approvals.json": "1 2 3", "approvals-data.json": "2 3"} {
		document, err := base64.StdEncoding.DecodeString(input.String(secret, "data", key))
		must(t, err)
		if approvedServers(t, string(document)) != want || !strings.Contains(string(document), swapped) {
			t.Errorf("%s should approve %s with the new disk: %s", key, want, document)
		}
	}
}
