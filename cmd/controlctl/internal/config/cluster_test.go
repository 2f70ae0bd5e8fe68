package config_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

// file returns a small valid file, with each line of changes in place of the line that has its key.
func file(changes string) string {
	lines := map[string]string{}
	for line := range strings.Lines("apiVersion: storagectl/v1\nkind: Cluster\nname: acme\nkubernetes: {version: v1.34.3}\n" +
		"hcloud: {location: fsn1}\ncontrolPlane: {count: 3, serverType: cx33}\n" + changes) {
		key, _, _ := strings.Cut(line, ":")
		lines[key] = strings.TrimSpace(line)
	}
	return strings.Join(slices.Sorted(maps.Values(lines)), "\n")
}

const (
	onAzure = "hcloud:\nazure: {region: westeurope}\n"
	onMetal = "controlPlane: {servers: [1, 2, 3]}\n"
)

func managed(fields string) string {
	return "kubernetes: {version: v1.34.3, managedBy: controlctl, " + fields + "}\n"
}

func worker(fields string) string {
	return "workers: [{name: w, count: 2, serverType: cx43, " + fields + "}]"
}

func parse(t *testing.T, text string) *config.Cluster {
	t.Helper()
	c, err := config.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return c
}

func TestEachMistakeIsOneErrorOnItsField(t *testing.T) {
	for changes, want := range map[string]string{
		"apiVersion: storagectl/v2": `apiVersion: unknown value "storagectl/v2"`,
		"kind:":                     "kind: missing",
		"name: ../x":                "name: want at most 40",
		"name: \"a\\n$(id)\"":       `found "a\n$(id)"`,
		"provisioner: a b":          "provisioner: want at most 63",
		"wokers: []":                `wokers: unknown key; did you mean "workers"?`,
		"kubernetes:":               "kubernetes.version: missing",
		"kubernetes: 1.34":          "kubernetes: want keys with values",
		"hcloud:":                   "hcloud: missing",
		"hcloud: {location: fsn2}":  `hcloud.location: unknown value "fsn2"; did you mean "fsn1"?`,
		"azure: {region: eastus}":   "azure: a cluster has only one provider",

		"kubernetes: {version: latest}":                                         "kubernetes.version: want a version",
		"kubernetes: {version: 1.34.3, endpoint: 10.0.0.300}":                   "kubernetes.endpoint: \"10.0.0.300\" is neither",
		"kubernetes: {version: 1.34.3, endpoint: 'a:1', port: 2}":               "not the one in kubernetes.port",
		"kubernetes: {version: 1.34.3, certSANs: ['a b']}":                      "kubernetes.certSANs[0]",
		"kubernetes: {version: 1.34.3, podRange: 10.0.0.0/8}":                   "kubernetes.podRange: 10.0.0.0/8 overlaps the network",
		"kubernetes: {version: 1.34.3, failoverIP: 203.0.113.9}":                "only to a control plane of Robot servers",
		onMetal + "kubernetes: {version: 1.34.3, endpoint: a, failoverIP: yes}": "true needs an address",
		"network: {range: 8.8.0.0/16}":                                          "network.range: want a range within",
		"network: {range: 10.0.0.1/16}":                                         "write 10.0.0.0/16 for the range",
		"network: {range: 10.0.0.0/16, subnet: 10.1.0.0/24}":                    "network.subnet: 10.1.0.0/24 is not within",
		"firewall: {ssh: []}":                                                   "would lock everyone out",
		"firewall: {api: [~]}":                                                  "firewall.api[0]: is empty",
		"agent: {url: 'https://me:secret@example.com'}":                         "agent.url: want an http or https address with no credentials",
		"agent: {sha256: {arm64: abc}}":                                         "agent.sha256.arm64: want 64 hex digits",

		"controlPlane:": "controlPlane: missing",
		"controlPlane: {count: 0, serverType: a}":                       "controlPlane.count: want 1 to 5000",
		"controlPlane: {count: three, serverType: a}":                   `controlPlane.count: want a number, found "three"`,
		"controlPlane: {count: 1, serverType: a, availabilityGroup: x}": "is for worker groups",
		"controlPlane: {servers: [1, 2]}":                               "controlPlane.servers: Cluster API refuses an even control plane",
		"controlPlane: {servers: [1], serverType: a}":                   "controlPlane.serverType: is for cloud servers",
		onMetal + "workers: [{name: a, servers: [4, 3]}]":               "workers[0].servers[1]: server 3 is already in controlPlane",
		"workers: [{name: a, servers: [1]}, {name: A, servers: [2]}]":   `workers[1].name: workers[0] is already called "a"`,
		"workers: [{name: a, serverType: b}]":                           "workers[0].count: missing",
		worker("locations: [nbg1, ash]"):                                "workers[0].locations[1]: ash is in the network zone us-east",
		worker("availabilityGroup: 2"):                                  "starting with a letter",
		worker("dataDisks: [{size: 1}]"):                                "is for Azure only",

		worker("labels: {node-role.kubernetes.io/worker: ''}"): "a kubelet may not set",
		worker("labels: {role.kubernetes.io/infra: ''}"):       "a kubelet may not set",
		worker("labels: {x.k8s.io/a: b}"):                      "a kubelet may not set",
		worker("labels: {topology.kubernetes.io/zone: a}"):     "a wrong value defeats spreading",
		worker("labels: {a: 'b,c=d'}"):                         `workers[0].labels.a: the value "b,c=d" is not valid`,
		worker("taints: [{key: a, effect: NoShedule}]"):        `did you mean "NoSchedule"?`,
		worker("taints: [{key: a}, {key: a, value: b}]"):       "workers[0].taints[1]: a node can have only one taint",

		worker("labels: {hypershift.openshift.io/request-serving-component: 'true'}"):                             "HyperShift deletes",
		worker("labels: {hypershift.openshift.io/cluster: a}, hypershift: {topology: dedicated-request-serving}"): "HyperShift deletes",
		worker("hypershift: {topology: shared}"):                                                                  "want one of shared-everything",
		worker("hypershift: {topology: shared-nothing}"):                                                          "exactly one hosted cluster",
		worker("hypershift: {topology: shared-nothing, hostedCluster: blue}"):                                     "write it as clusters/blue",
		worker("hypershift: {topology: shared-nothing, hostedCluster: a/" + strings.Repeat("b", 62) + "}"):        "longer than 63",
		worker("hypershift: {topology: shared-everything, hostedClusters: [a-b/c, a/b.c]}"):                       "would share the namespace a-b-c",

		onMetal + "storage: {osSize: all}":                                            "storage.osSize: want a size of at least 1 GiB",
		onAzure + "storage: {osSize: 20}":                                             "the image needs 30 GiB",
		onMetal + "storage: {osSize: big}":                                            `storage.osSize: "big" is not a size`,
		onMetal + "storage: {osSize: 40, rootSize: 50}":                               "storage.rootSize: 50 GiB does not fit",
		onMetal + "storage: {zfsOn: quickest}":                                        "storage.zfsOn: want one of auto",
		onMetal + "storage: {poolLayout: stripe}":                                     "only Azure's data disks",
		onMetal + "storage: {imagePath: '/a b'}":                                      "storage.imagePath",
		onMetal + "storage: {hosts: [{server: 9}]}":                                   "no group has server 9",
		onMetal + "storage: {hosts: [{server: 1, waive: [S1]}]}":                      "is not a waiver",
		onMetal + "storage: {hosts: [{server: 1, osDisks: [0xAB], exclude: [ab]}]}":   "is also excluded",
		"storage: {rootSize: 50}\ncontrolPlane: {servers: [1], storage: {osSize: 9}}": "controlPlane.storage.rootSize: 50 GiB does not fit",

		"kubernetes: {version: 1.34.3, managedBy: me}":                               "want one of controlctl, clusterAPI, user",
		"hooks: {beforeJoin: x}":                                                     "hooks: takes effect only with kubernetes.managedBy: controlctl",
		worker("kubeletArgs: {v: 2}"):                                                "workers[0].kubeletArgs: takes effect only with",
		onMetal + "kubernetes: {version: 1.34.3, managedBy: user}":                   "controlPlane.servers: dedicated servers need managedBy",
		managed("") + "clusterAPI: {namespace: a}":                                   "clusterAPI: has no effect with managedBy: controlctl",
		managed("kubeletArgs: {--node-ip: 10.0.0.9}"):                                "is set by controlctl",
		managed("kubeletArgs: {v: '2 --x'}"):                                         "cannot contain spaces",
		managed("apiServerArgs: {'a b': c}"):                                         "is not the name of an argument",
		managed("apiServerArgs: {v: 1, --v: 2}"):                                     "is given twice",
		managed("endpoint: a") + "hcloud: {location: fsn1, loadBalancer: lb21}":      "no load balancer is made where",
		managed("") + "ssh: {authorizedKeys: [id_ed25519.pub]}":                      "ssh.authorizedKeys[0]: want one public key",
		managed("") + "addons: [{name: flanel}]":                                     `did you mean "flannel"?`,
		managed("") + "addons: [{name: x, repo: 'https://a'}]":                       "addons[0].version: missing",
		managed("") + "addons: [{name: flannel, repo: 'https://me:secret@a'}]":       "with no credentials",
		onAzure + "storage: {zfsPoolSize: 64}\n" + worker("dataDisks: [{size: 64}]"): "is too small for the zfsPoolSize",

		onAzure + onMetal:          "Robot servers cannot join a cluster on Azure",
		onAzure + "clusterAPI: {}": "for Hetzner only",
		onAzure + "azure: {region: a1b, ingressPorts: [46999, 47000, 48000]}": "azure.ingressPorts[1]: port 47000 is within 47000 to 47999",
		onAzure + "azure: {region: a1b, ingressPorts: [47999]}":               "reserved for SSH",
		onAzure + "azure: {region: a1b, ingressPorts: [6443]}":                "is the API's",
		onAzure + "azure: {region: a1b, publicIP: 203.0.113.9}":               "not its address",
		onAzure + "workers: [{name: a, count: 998, serverType: b}]":           "workers[0].count: brings the cluster to 1001 nodes",
		onAzure + worker("addresses: [10.0.0.3]"):                             "Azure reserves the first four",
		onAzure + worker("addresses: [10.0.0.255]"):                           "Azure reserves the first four",
		onAzure + worker("addresses: [10.0.1.4]"):                             "is not in the subnet",
		onAzure + worker("addresses: [10.0.0.4, 10.0.0.4]"):                   "is already given",
		onAzure + worker("dataDisks: [{size: 1.5}]"):                          "want a whole number of GiB",
	} {
		_, err := config.Parse("c.yaml", []byte(file(changes)))
		if got := fmt.Sprint(err); fault.CodeOf(err) != fault.BadInput || !strings.Contains(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "secret") {
			t.Errorf("%s\n got: %v\nwant one error with: %s", changes, err, want)
		}
	}
}

func TestAllMistakesAtOnceWithTheirLines(t *testing.T) {
	_, err := config.Parse("c.yaml", []byte(`apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
hcloud:
  locaton: fsn1
controlPlane: {count: 3, serverType: cx33}
workers:
  - name: web
    count: -1
`))
	want := `c.yaml:5: hcloud.location: missing; want one of ash, fsn1, hel1, hil, nbg1, sin
c.yaml:6: hcloud.locaton: unknown key; did you mean "location"?
c.yaml:9: workers[0].serverType: missing; want a server type such as cx33
c.yaml:10: workers[0].count: want 0 to 5000 nodes, found -1`
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" {
		t.Error(diff)
	}
}

func TestDocumentsThatAreNotOneCluster(t *testing.T) {
	for text, want := range map[string]string{
		file("") + "\n---\n" + file(""):                       "more than one cluster, on lines 1 and 8",
		"apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster": "is not a cluster file",
		"[1, 2]": "is not a cluster file",
	} {
		if _, err := config.Parse("c.yaml", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSpellingsGiveOneResult(t *testing.T) {
	plain := file(onMetal + "kubernetes: {version: v1.30.0, endpoint: api.example.com}\n" +
		`storage: {osSize: 80, hosts: [{server: 1, exclude: ["0x5000c500a0000002"]}]}`)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"PowerShell":      utf16,
		"other documents": "\ufeffapiVersion: v1\nkind: Secret\n---\n" + plain,
		"loose values": strings.NewReplacer("v1.30.0", "1.30", "fsn1", "FSN1", "80", "80gb", `"`, "", "[1,", `["1",`,
			"Cluster", "cluster", "api.example.com", "'https://API.example.com:6443/'").Replace(plain),
	} {
		if diff := cmp.Diff(parse(t, plain), parse(t, text), cmpopts.IgnoreFields(config.Cluster{}, "source", "Warnings"),
			cmpopts.EquateComparable(netip.Prefix{}, config.FailoverIP{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestDefaults(t *testing.T) {
	storage := func(s config.Storage) string {
		return fmt.Sprint(s.OSSize.String(), " ", s.RootSize.String(), " ", s.ZFSPoolSize.String(), " ", s.OSOn, " ", s.NoMirror)
	}
	ranges := func(c *config.Cluster) string {
		return fmt.Sprint(c.Network.Range, c.Network.Subnet, c.Kubernetes.PodRange, c.Kubernetes.ServiceRange)
	}
	cloud := parse(t, file(worker("labels: {node.kubernetes.io/pool: a, kubernetes.io: b}")))
	metal := parse(t, file(onMetal+"kubernetes: {version: v1.34.3, endpoint: 203.0.113.99, failoverIP: true}\nstorage: {osSize: 80, noMirror: true}\n"+
		"workers: [{name: a, servers: [4]}, {name: b, servers: [5], storage: {osSize: 0.5T, zfsPoolSize: 0, noMirror: false}}]"))
	azure := parse(t, file(onAzure+"azure: {region: West Europe}\nworkers: [{name: a, count: 997, serverType: b}]"))
	for _, c := range []struct{ got, want string }{
		{fmt.Sprintf("%s %v %v %v", cloud.Provisioner, cloud.ClusterAPI, cloud.Workers[0].Locations, cloud.Firewall.SSH), "clouster <nil> [fsn1] [0.0.0.0/0 ::/0]"},
		{ranges(cloud), "10.0.0.0/16 10.0.0.0/24 10.244.0.0/16 10.96.0.0/12"},
		{ranges(parse(t, file("network: {range: 10.0.0.0/8}"))), "10.0.0.0/8 10.0.0.0/24 172.20.0.0/16 172.21.0.0/16"},
		{ranges(parse(t, file("network: {subnet: 10.100.4.0/22}"))), "10.100.0.0/16 10.100.4.0/22 10.244.0.0/16 172.21.0.0/16"},
		{fmt.Sprint(*metal.ClusterAPI, metal.Kubernetes.FailoverIP, metal.ControlPlane.Count), "{v1beta2 capi-cluster 1 false} 203.0.113.99 3"},
		{fmt.Sprint(*parse(t, file("clusterAPI:")).ClusterAPI), "{v1beta2 capi-cluster 1 true}"},
		{storage(metal.ControlPlane.Storage), "80 80 220 fastest true"},
		{storage(metal.Workers[0].Storage), "80 80 220 slowest true"},
		{storage(metal.Workers[1].Storage), "512 512 0 slowest false"},
		{azure.Azure.Region + " " + azure.Azure.ResourceGroup + " " + azure.Workers[0].Storage.ZFSPoolSize.String(), "westeurope acme all"},
		{fmt.Sprint(parse(t, file("kubernetes: {version: 1.30}")).Warnings), "[c.yaml:5: kubernetes.version: names no patch release, so v1.30.0 is used]"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}
