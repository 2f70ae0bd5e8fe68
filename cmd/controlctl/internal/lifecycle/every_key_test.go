package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/handover"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterfile"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

// otherValues has new values for the keys whose schema lists none, by the end of their paths.
func otherValues() map[string][]string {
	const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	all := site.Disks(2, fourDisks()...)
	disk := all[0].WWN
	office, sum := []string{"[203.0.113.0/24]"}, []string{strings.Repeat("a", 64)}
	return map[string][]string{
		"name": {"other"}, "provisioner": {"other"},
		"kubernetes.version": {"v1.34.4"}, "containerdVersion": {"2.1.4"}, "endpoint": {"api.example.com"}, "port": {"8443"},
		"failoverIP": {"false"}, "certSANs": {"[more.example.com]"}, "podRange": {"10.200.0.0/16"}, "serviceRange": {"10.201.0.0/16"},
		"apiServerArgs": {"{audit-log-maxage: 7}"}, "kubeletArgs": {"{max-pods: 220}"}, "beforeJoin": {"sysctl -w vm.swappiness=1"},
		"location": {"nbg1"}, "hcloud.image": {"debian-13"}, "loadBalancer": {"lb21"},
		"region": {"northeurope"}, "subscription": {"99999999-2222-3333-4444-555555555555"}, "resourceGroup": {"other"},
		"azure.image": {"Canonical:ubuntu-22_04-lts:server:latest"}, "publicIP": {"other"}, "ingressPorts": {"[8080]"}, "faultDomains": {"2"},
		"network.range": {"10.0.0.0/15"}, "network.subnet": {"10.0.4.0/24"}, "vswitch.vlan": {"4001"}, "vswitch.subnet": {"10.0.9.0/24"},
		"firewall.ssh": office, "firewall.api": office, "firewall.ingress": office, "firewall.nodePorts": {"[]"},
		"authorizedKeys": {"[" + publicKey + "]"},
		"repo":           {"https://mirror.example.com"}, "chart": {"other"}, "addons.[].version": {"2.0.0"}, "namespace": {"other"},
		"values": {"{replicas: 2}"}, "manifests": {"."},
		"url": {"https://127.0.0.1:2"}, "agent.version": {"v0.2.0"}, "amd64": sum, "arm64": sum,
		"zfsOn":  {"slowest"}, // auto comes to fastest on these servers
		"osSize": {"60"}, "rootSize": {"40"}, "zfsPoolSize": {"100"}, "cephMinSize": {"20"}, "imagePath": {"/root/Ubuntu-2404-amd64-other.tar.zst"},
		"server": {"1"}, "osDisks": {"[" + disk + ", " + all[2].WWN + "]"}, "exclude": {"[]"}, "waive": {"[" + disk + ":pending-sectors]"},
		"count": {"1", "5"}, "serverType": {"cx23", "Standard_D2_v5"}, "servers": {"[4]", "[2, 3, 4]"}, "locations": {"[fsn1, hel1]"},
		"labels": {"{tier: other}"}, "key": {"other"}, "value": {"other"}, "addresses": {"[10.0.0.99]"}, "size": {"512"},
		"availabilityGroup": {"other"}, "hostedCluster": {"clusters/green"}, "hostedClusters": {"[clusters/green]"},
	}
}

func fourDisks() []image.Disk {
	return []image.Disk{image.NVMe(0), image.NVMe(1), image.NVMe(2), image.NVMe(3)}
}

func valuesFor(key clusterfile.Key) []string {
	for end := key.Path; end != ""; _, end, _ = strings.Cut(end, ".") {
		if values := otherValues()[end]; values != nil {
			return values
		}
	}
	return key.Choices
}

// sight is what a dry run shows.
type sight struct {
	refusal error
	// plan is what it would do, and listed what it says that it will not.
	plan, listed string
}

// mode starts a live cluster from a file, and returns a way to hold other files against it.
type mode struct {
	name, file string
	start      func(t *testing.T, file string) func(file string) sight
}

func modes() []mode {
	file := func(manager, provider, controlPlane, workers string) string {
		const tainted = "taints: [{key: k, value: v, effect: NoSchedule}]"
		return fmt.Sprintf("apiVersion: storagectl/v1\nkind: Cluster\nname: acme\nkubernetes: {version: v1.34.3, managedBy: %s}\n%s\n"+
			"controlPlane: {%s, %s}\nworkers: [{name: a, %s, %s, hypershift: {topology: shared-everything}}]\n",
			manager, provider, controlPlane, tainted, workers, tainted)
	}
	const (
		hetzner, servers = "hcloud: {location: fsn1}", "count: 3, serverType: cx33"
		agent            = "\nagent: {url: 'https://127.0.0.1:1', version: v0.1.0}"
		azure            = "azure: {region: westeurope, ingressPorts: [80, 30080]}" + agent
		vms              = "count: 3, serverType: Standard_D2s_v5, dataDisks: [{size: 256}, {size: 256}]"
	)
	last := func(server int64) string { return site.Disks(server, fourDisks()...)[3].WWN }
	metal := hetzner + agent + fmt.Sprintf("\nstorage: {hosts: [{server: 2, exclude: [%s]}, {server: 3, exclude: [%s]}]}", last(2), last(3))
	return []mode{
		{"user on Hetzner", file("user", hetzner, servers, servers), ownMachines(startHCloud)},
		{"user on Azure", file("user", azure, vms, vms), ownMachines(startAzure)},
		{"controlctl on Hetzner", file("controlctl", hetzner, servers, servers) +
			"addons: [{name: extra, repo: 'https://charts.example.com', version: 1.0.0}]", ownMachines(startHCloud)},
		{"controlctl on Azure", file("controlctl", azure, vms, vms) + "addons: [{name: extra, manifests: testdata}]", ownMachines(startAzure)},
		{"controlctl on dedicated servers", file("controlctl, podNetwork: none, endpoint: 203.0.113.99, failoverIP: true",
			strings.Replace(metal, "storage: {", "storage: {ceph: false, zfsVolumes: false, ", 1),
			"servers: [1]", "servers: [2, 3]"), installed},
		{"clusterAPI in the cloud", file("clusterAPI", hetzner, servers, servers), handed},
		{"clusterAPI on dedicated servers", file("clusterAPI, endpoint: 203.0.113.99, failoverIP: true",
			metal, "servers: [1]", "servers: [2, 3]"), handed},
	}
}

func ownMachines(start func(*testing.T) (standIn, connect)) func(*testing.T, string) func(string) sight {
	return func(t *testing.T, file string) func(string) sight {
		w := newWorld(t, testCloud{start: start})
		if err := w.open(file).CreateMachines(t.Context(), false); err != nil {
			t.Fatal(err)
		}
		return func(file string) sight {
			cloud := w.open(file)
			if cloud.Cluster.ClusterAPI != nil {
				run := handover.Handover{Cluster: cloud.Cluster, Console: cloud.Console, Fleet: &dedicated.Fleet{State: cloud.State}}
				_, err := run.Preview(t.Context(), true)
				return sight{refusal: err}
			}
			outcome, err := cloud.Preview(t.Context())
			return sight{err, fmt.Sprintf("%#v", outcome.Resources), fmt.Sprint(outcome.Pending, cloud.Cluster.Warnings)}
		}
	}
}

// handed has the program write the manifests. With those and the saved reports it can show the rest offline.
func handed(t *testing.T, file string) func(string) sight {
	dir := t.TempDir()
	var specs []site.Spec
	for _, number := range []int64{1, 2, 3} {
		specs = append(specs, site.Spec{Server: robot.Server{Number: number}, Disks: fourDisks()})
	}
	account, err := site.Start(dir, specs...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Close)
	account.Robot.AddFailover("203.0.113.99", 0)
	controlctl := binary.Command{Path: binary.Build(t, "controlctl"), Dir: dir, Env: account.Env()}
	if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := []string{"bootstrap", "--yes", "--agent", binary.Build(t, "storagectl")}
	if strings.Contains(file, "servers:") {
		flags = append(flags, account.Flags()...)
	}
	controlctl.Run(t, flags...).Want(t, 0)
	var first *sight
	return func(file string) sight {
		run := controlctl
		run.Stdin = file
		dry := run.Run(t, "bootstrap", "--dry-run", "--offline", "-f", "-")
		if refusal := refusalOf(dry); refusal != nil {
			return sight{refusal: refusal}
		}
		var listed []string
		for line := range strings.Lines(dry.Stderr) {
			if strings.Contains(line, "pending: ") || strings.Contains(line, "has no effect") {
				listed = append(listed, line)
			}
		}
		seen := sight{plan: dry.Stdout, listed: fmt.Sprint(listed)}
		if first == nil || first.listed == seen.listed { // else it is settled, and two runs are saved
			seen.plan += run.Run(t, "render", "-f", "-").Stdout + run.Run(t, "render", "--format=hypershift", "-f", "-").Stdout
			addons := run.Run(t, "render", "--format=addons", "-f", "-")
			seen.plan += addons.Stdout + addons.Stderr + run.Run(t, "placement", "-o=json", "-f", "-").Stdout
		}
		if first == nil {
			first = &seen
		}
		return seen
	}
}

// settings returns what a file comes to, or "" for one that cannot be read.
func settings(t *testing.T, file string) string {
	c, err := config.Parse("cluster.yaml", []byte(file))
	if err != nil {
		return ""
	}
	data, err := json.Marshal(c)
	if err != nil {
		t.Error(err)
	}
	return fmt.Sprint(string(data), c.Warnings)
}

func TestNoEditIsIgnored(t *testing.T) {
	keys := clusterfile.Keys(t)
	var mu sync.Mutex
	tried, tally := map[string]bool{}, map[string]int{}
	for _, m := range modes() {
		t.Run(m.name, func(t *testing.T) {
			base := clusterfile.Set(t, m.file, "kind", "Cluster") // laid out as the edited files are
			look := m.start(t, base)
			before := look(base)
			if before.refusal != nil || before != look(base) || strings.Contains(before.listed, "bootstrap") {
				t.Fatalf("with no edit: %+v", before)
			}
			var g errgroup.Group
			g.SetLimit(4)
			for key, edited := range editsOf(t, base, keys) {
				g.Go(func() error {
					outcome := judge(before, look(edited))
					if outcome == "ignored" && isPermission(key) {
						outcome = "applied"
					}
					if !slices.Contains([]string{"applied", "pending", "refused"}, outcome) {
						t.Errorf("%s: %s; see its class in config/edits/classes.go", key, outcome)
					}
					mu.Lock()
					defer mu.Unlock()
					path, _, _ := strings.Cut(key, ":")
					tried[path] = true
					tally[outcome]++
					return nil
				})
			}
			_ = g.Wait() // the cases report for themselves
		})
	}
	t.Logf("%d keys; edits: %v", len(keys), tally)
	for _, key := range keys {
		if !tried[key.Path] && !slices.Contains([]string{"apiVersion", "kind", "controlPlane.name"}, key.Path) { // these have one value
			t.Errorf("%s could be changed in no mode; give it a value in otherValues", key.Path)
		}
	}
}

// isPermission is true of the keys that show only once a disk fails or holds foreign data, as in test/metal.
func isPermission(key string) bool {
	return strings.Contains(key, ".waive:") || strings.Contains(key, ".wipeDisks:")
}

// editsOf returns the files that differ from base in one key, by "KEY: VALUE". The reader refuses the others.
func editsOf(t *testing.T, base string, keys []clusterfile.Key) map[string]string {
	files, unchanged := map[string]string{}, settings(t, base)
	for _, key := range keys {
		for _, value := range valuesFor(key) {
			edited := clusterfile.Set(t, base, key.Path, value)
			if now := settings(t, edited); now != "" && now != unchanged {
				files[key.Path+": "+value] = edited
			}
		}
	}
	return files
}

func judge(before, after sight) string {
	switch {
	case after.refusal != nil && fault.CodeOf(after.refusal) == fault.Failed && !strings.Contains(after.refusal.Error(), "ubscription"):
		return "failed: " + after.refusal.Error()
	case after.refusal != nil:
		return "refused"
	case after.listed != before.listed:
		return "pending"
	case after.plan != before.plan:
		return "applied"
	}
	return "ignored"
}
