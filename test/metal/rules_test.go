package metal

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/input"
)

// shapes are cluster files that between them take every branch of the templates.
func shapes() map[string]string {
	shapes := map[string]string{
		"metal": usual + `controlPlane: {servers: [1, 2, 3]}
storage: {osSize: 80, rootSize: 50}
workers:
- {name: data, servers: [4], labels: {tier: "1.30"}, taints: [{key: example.com/db, effect: NoSchedule}]}
- {name: web, count: 12, serverType: cx43, hypershift: {topology: shared-everything}}
- {name: edge, count: 2, serverType: cx43, locations: [fsn1, hel1], availabilityGroup: edge}
`,
		"small": `kubernetes: {version: v1.34.3, endpoint: "api.example.com:443", failoverIP: ` + failoverIP + `}
controlPlane: {servers: [1]}
storage:
  noMirror: true
  imagePath: https://images.example.com/Ubuntu-2404-amd64-node.tar.gz
  hosts: [{server: 1, exclude: [NV2-1]}]
`,
		"cloud": `kubernetes: {version: v1.34.3}
controlPlane: {count: 3, serverType: cx33, locations: [fsn1, nbg1, hel1]}
workers: [{name: a-very-long-name-for-one-group, count: 1, serverType: cx43}, {name: none, count: 0, serverType: cx43}]
`,
	}
	for name, file := range maps.Clone(shapes) {
		shapes[name+underTemplates2] = file
	}
	return shapes
}

const underTemplates2 = " under templates 2"

func versions() []string { return []string{"v1beta2", "v1beta1"} }

func (w *world) renderShape(shape, version, namespace string) string {
	w.tb.Helper()
	generation := 1
	if strings.HasSuffix(shape, underTemplates2) {
		generation = 2
	}
	w.cluster(fmt.Sprintf("%sclusterAPI: {version: %s, namespace: %s, templates: %d}",
		shapes()[shape], version, namespace, generation))
	return w.render().Want(w.tb, 0).Stdout
}

func either(o *yaml.Node, paths ...string) string {
	for _, path := range paths {
		if value := get(o, path); value != "" {
			return value
		}
	}
	return ""
}

func surge(o *yaml.Node) string {
	return either(o, "spec.rollout.strategy.rollingUpdate", "spec.rolloutStrategy.rollingUpdate", "spec.strategy.rollingUpdate")
}

func subset(a, b *yaml.Node) bool {
	for key, value := range input.Entries(a) {
		if other := input.Field(b, key.Value); other == nil || other.Value != value.Value {
			return false
		}
	}
	return true
}

// brokenRules applies what the webhooks and controllers of Cluster API and CAPH enforce, and their CRDs do not.
func brokenRules(m manifests) (broken []string) {
	names, serverIDs := map[string]bool{}, map[string]bool{}
	for _, o := range m {
		kind, name := get(o, "kind"), get(o, "metadata.name")
		rule := func(holds bool, what string) {
			if !holds {
				broken = append(broken, fmt.Sprintf("%s %s: %s", kind, name, what))
			}
		}
		rule(!names[kind+name], "defined twice")
		names[kind+name] = true
		rule(!slices.Contains(dangling(m, field(o, "spec")), true), "refers to an object that is absent")
		switch kind {
		case "HetznerBareMetalHost":
			rule(!serverIDs[get(o, "spec.serverID")], "serverID is not unique")
			serverIDs[get(o, "spec.serverID")] = true
			raid := field(o, "spec.rootDeviceHints.raid.wwn")
			rule((raid == nil) != (get(o, "spec.rootDeviceHints.wwn") == "") && (raid == nil || len(raid.Content) > 1), "wants either wwn or two in raid.wwn")
			rule(field(o, "spec.status") == nil && field(o, "spec.consumerRef") == nil, "sets what CAPH owns")
			takers := slices.DeleteFunc(m.all("HetznerBareMetalMachineTemplate"), func(t *yaml.Node) bool {
				return !subset(field(t, "spec.template.spec.hostSelector.matchLabels"), field(o, "metadata.labels"))
			})
			rule(len(takers) == 1, "is not selected by exactly one group")
			rule(len(takers) != 1 || (get(takers[0], "spec.template.spec.installImage.swraid") == "1") == (raid != nil), "its hints do not fit swraid")
		case "HetznerBareMetalMachineTemplate":
			image := field(o, "spec.template.spec.installImage.image")
			rule(get(image, "path") != "" || get(image, "name") != "" && imageURL.MatchString(get(image, "url")), "wants a path, or a name and an archive's URL")
		case "HetznerCluster":
			balanced := get(o, "spec.controlPlaneLoadBalancer.enabled") != "false"
			rule(balanced && get(o, "spec.controlPlaneLoadBalancer.region") != "" || !balanced && get(o, "spec.controlPlaneEndpoint.host") != "", "wants a balancer's region or an endpoint")
			rule(get(o, "spec.controlPlaneEndpoint.port") != "", "has no controlPlaneEndpoint, so CAPH makes no balancer")
			host := field(o, "spec.controlPlaneEndpoint.host")
			rule(host == nil || host.Value != "", "has an empty host, which conflicts with the one that CAPH sets")
			rule(get(o, "spec.controlPlaneRegions") != "[]", "has no region")
		case "HCloudMachineTemplate":
			groups := get(m.all("HetznerCluster")[0], "spec.hcloudPlacementGroups")
			rule(strings.Contains(groups, "name: "+get(o, "spec.template.spec.placementGroupName")+","), "its placement group is not the cluster's")
		case "KubeadmControlPlane":
			replicas, _ := strconv.Atoi(get(o, "spec.replicas"))
			rule(replicas%2 == 1, "replicas are even")
			rule(surge(o) == "{maxSurge: 1}" || surge(o) == "{maxSurge: 0}" && replicas >= 3, "maxSurge must be 1, or 0 from three replicas up")
			rule(strings.HasPrefix(get(o, "spec.version"), "v"), "the version lacks its v")
		case "MachineDeployment":
			rule(len(name) <= 63, "the name is no label value")
			rule(subset(field(o, "spec.selector.matchLabels"), field(o, "spec.template.metadata.labels")), "the selector misses the template")
			rule(surge(o) != "{maxSurge: 0, maxUnavailable: 0}", "can never roll")
		}
		if files := cmp.Or(field(o, "spec.kubeadmConfigSpec.files"), field(o, "spec.template.spec.files")); files != nil {
			paths := map[string]bool{}
			for _, file := range files.Content {
				rule(!paths[get(file, "path")] && (field(file, "content") == nil) != (field(file, "contentFrom") == nil), "a file is there twice, or has two sources")
				paths[get(file, "path")] = true
				if from := field(file, "contentFrom.secret"); get(from, "name") == "metal-storagectl" {
					content := input.String(m.all("Secret")[0], "stringData", get(from, "key"))
					rule(content != "" && secretKey.MatchString(get(from, "key")), "a file's key is not in the Secret")
					rule(!jinjaTag.MatchString(content), "Jinja would act on a file")
				}
			}
		}
	}
	return broken
}

var (
	imageURL  = regexp.MustCompile(`^oci://|\.(tar|tar\.gz|tar\.bz2?|tar\.xz|tgz|tbz|txz)$`)
	secretKey = regexp.MustCompile(`^[\w.-]+$`)
	jinjaTag  = regexp.MustCompile(`\{[{%#]`)
)

// dangling has an entry for each reference under n, which is true where its object is absent.
func dangling(m manifests, n *yaml.Node) (absent []bool) {
	if kind := get(n, "kind"); kind != "" {
		return []bool{!slices.ContainsFunc(m.all(kind), func(o *yaml.Node) bool {
			return get(o, "metadata.name") == get(n, "name") && strings.HasPrefix(get(o, "apiVersion"), either(n, "apiVersion", "apiGroup"))
		})}
	}
	for _, value := range input.Entries(n) {
		absent = append(absent, dangling(m, value)...)
	}
	return absent
}

func TestRulesThatOnlyWebhooksEnforce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1, 2, 3, 4)...)
	w.saveReports(1, 2, 3, 4)
	for shape := range shapes() {
		for _, version := range versions() {
			if broken := brokenRules(parse(t, w.renderShape(shape, version, "ns"))); broken != nil {
				t.Errorf("%s, %s: %q", shape, version, broken)
			}
		}
	}
	good := w.renderShape("metal", "v1beta2", "ns")
	for from, to := range map[string]string{
		"serverID: 2": "serverID: 1", "    raid:": "    wwn: x\n    raid:", "maxSurge: 0": "maxSurge: 5", "replicas: 3": "replicas: 2",
		"swraid: 1": "swraid: 0", "maxUnavailable: 1": "maxUnavailable: 0", "    kind: HetznerCluster": "    kind: Other", `group: "data"`: `group: "x"`,
	} {
		if brokenRules(parse(t, strings.Replace(good, from, to, 1))) == nil {
			t.Errorf("the rules let %q through", to)
		}
	}
	w.cluster(usual + "controlPlane: {servers: [1, 2]}")
	w.render().Want(t, 2, "even control plane")
	w.cluster(oneMaster)
	w.render().Want(t, 0, "allows maxSurge: 0 only from three masters up")
}

func TestManifestsSuitFiniteHardware(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1, 2, 3, 4)...)
	w.saveReports(1, 2, 3, 4)
	for _, version := range versions() {
		m := parse(t, w.renderShape("metal", version, "ns"))
		for _, c := range []struct{ kind, name, surge, startup string }{
			{"KubeadmControlPlane", "metal-control-plane", "{maxSurge: 0}", "3600"},
			{"MachineDeployment", "metal-data", "{maxSurge: 0, maxUnavailable: 1}", "3600"},
			{"MachineDeployment", "metal-web-2", "{maxSurge: 1, maxUnavailable: 0}", "900"},
			{"MachineDeployment", "metal-edge-hel1", "{maxSurge: 1, maxUnavailable: 0}", "900"},
		} {
			startup := either(m.one(t, "MachineHealthCheck", c.name), "spec.checks.nodeStartupTimeoutSeconds", "spec.nodeStartupTimeout")
			if got := surge(m.one(t, c.kind, c.name)); got != c.surge || strings.TrimSuffix(startup, "s") != c.startup {
				t.Errorf("%s %s rolls with %s and waits %s", version, c.name, got, startup)
			}
		}
		wantWithin(t, m.one(t, "Cluster", ""), "metadata.annotations", "constant-bare-metal-hostname: true")
		wantWithin(t, m.one(t, "KubeadmControlPlane", ""), "spec", "maxRetry: 2", "certSANs: ["+failoverIP+"]")
		wantWithin(t, m.one(t, "HetznerBareMetalMachineTemplate", "metal-data"), "spec.template.spec.installImage", "swraid: 1, swraidLevel: 1",
			"fileSystem: esp, size: 512M", "mount: /boot, fileSystem: ext4, size: 1024M", "fileSystem: vg0, size: 80G", "mount: /, filesystem: ext4, size: 50G", "cloud-init")
		wantWithin(t, m.one(t, "KubeadmConfigTemplate", "metal-data"), "spec.template.spec", "disk=nvme,tier=1.30", "{key: example.com/db, effect: NoSchedule}",
			"preKubeadmCommands: [/usr/local/sbin/storagectl-first-boot || exit 1, /usr/local/sbin/install-kubernetes || exit 1]")
		wantWithin(t, m.one(t, "KubeadmConfigTemplate", "metal-web-2"), "spec.template.spec.joinConfiguration",
			"hypershift.openshift.io/control-plane=true", "{key: hypershift.openshift.io/control-plane, value: true, effect: NoSchedule}")
		wantField(t, m.one(t, "MachineDeployment", "metal-edge-hel1"), "spec.template.spec.failureDomain", "hel1")

		small := parse(t, w.renderShape("small", version, "ns")).one(t, "KubeadmControlPlane", "")
		wantWithin(t, small, "spec.kubeadmConfigSpec", "certSANs: ["+failoverIP+", api.example.com]", "bindPort: 443")
	}
}
