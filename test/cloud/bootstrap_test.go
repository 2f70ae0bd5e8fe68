package cloud_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

func rules(f schema.Firewall) []string {
	var lines []string
	for _, r := range f.Rules {
		port := ""
		if r.Port != nil {
			port = " " + *r.Port
		}
		lines = append(lines, fmt.Sprint(r.Direction, " ", r.Protocol, port, " ", r.SourceIPs))
	}
	slices.Sort(lines)
	return lines
}

func (l *laptop) firewall(name string) schema.Firewall {
	firewalls := l.api.Project().Firewalls
	return firewalls[slices.IndexFunc(firewalls, func(f schema.Firewall) bool { return f.Name == name })]
}

func TestBootstrapCreatesTheCluster(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{ServerTime: 300 * time.Millisecond}, sized(3, 2))
	r := l.run("bootstrap", "--debug").Want(t, 0, "debug: POST /v1/servers: 201", "server acme-node-1: created", "10.0.0.2; this is not highly available",
		"10 resources created", "kubeadm init --config", "for node in acme-master-1 acme-master-2;", "for node in acme-node-0 acme-node-1;", "CNI")
	if strings.Contains(r.Stdout+r.Stderr, "\x1b") {
		t.Error("escape codes off a terminal")
	}
	var order []string
	for _, call := range l.changes() {
		order = append(order, strings.Fields(call)[1])
	}
	equal(t, "order", slices.Compact(order)[:5], []string{"/ssh_keys", "/placement_groups", "/firewalls", "/networks", "/servers"})
	equal(t, "servers", l.summary("server"), []string{
		"server acme-master-0: running cx33 in fsn1 [acme 10.0.0.2], 1 firewalls",
		"server acme-master-1: running cx33 in fsn1 [acme 10.0.0.3], 1 firewalls",
		"server acme-master-2: running cx33 in fsn1 [acme 10.0.0.4], 1 firewalls",
		"server acme-node-0: running cx43 in fsn1 [acme 10.0.0.5], 1 firewalls",
		"server acme-node-1: running cx43 in fsn1 [acme 10.0.0.6], 1 firewalls",
	})
	equal(t, "network", l.summary("network"), []string{"network acme: 10.0.0.0/16 [{cloud 10.0.0.0/24 eu-central 10.0.0.1 0}], 5 servers"})

	const all = " [0.0.0.0/0 ::/0]"
	p := l.api.Project()
	for role, want := range map[string][]string{
		"master": {"in icmp" + all, "in tcp 22" + all, "in tcp 6443" + all},
		"node":   {"in icmp" + all, "in tcp 22" + all, "in tcp 30000-32767" + all, "in tcp 443" + all, "in tcp 80" + all, "in udp 30000-32767" + all},
	} {
		f, s := l.firewall("acme-"+role), l.server("acme-"+role+"-1")
		equal(t, "rules", rules(f), want)
		equal(t, "selector", f.AppliedTo[0].LabelSelector.Selector, "provisioner=clouster,instance=acme,type="+role)
		equal(t, "firewall at creation", s.PublicNet.Firewalls[0].ID, f.ID)
		equal(t, "key", s.SSHKeys, []int64{p.Keys[0].ID})
		equal(t, "labels", []string{s.Labels["type"], s.Labels["group"]}, []string{role, map[string]string{"master": "control-plane", "node": "web"}[role]})
	}
	id := p.Keys[0].Labels["cluster-id"]
	for _, labels := range []map[string]string{p.Keys[0].Labels, p.Groups[0].Labels, p.Firewalls[1].Labels, p.Networks[0].Labels, p.Servers[4].Labels} {
		if labels["provisioner"] != "clouster" || labels["instance"] != "acme" || labels["cluster-id"] != id || id == "" {
			t.Errorf("labels %v", labels)
		}
	}

	private, err := os.ReadFile(l.state("id_ed25519"))
	l.must(err)
	signer, err := ssh.ParsePrivateKey(private)
	l.must(err)
	equal(t, "public key", p.Keys[0].PublicKey+"\n", string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	equal(t, "key type", signer.PublicKey().Type(), "ssh-ed25519")
	before := stateFiles(l)
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")
	if after := stateFiles(l); !maps.Equal(before, after) {
		t.Errorf("the second run wrote to the state folder: %v, then %v", before, after)
	}
}

// stateFiles checks the files' modes and contents, and returns when each was written.
func stateFiles(l *laptop) map[string]time.Time {
	entries, err := os.ReadDir(l.state())
	l.must(err)
	written := map[string]time.Time{}
	for _, entry := range entries {
		info, err := entry.Info()
		l.must(err)
		data, err := os.ReadFile(l.state(entry.Name()))
		l.must(err)
		if info.Mode() != 0o600 || strings.Contains(string(data), hcloud.Token) {
			l.tb.Errorf("%s has mode %v, or holds the token", entry.Name(), info.Mode())
		}
		if entry.Name() != "lock" {
			written[entry.Name()] = info.ModTime()
		}
	}
	return written
}

func TestDryRun(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	resources := []string{
		"ssh-key acme", "placement-group acme", "firewall acme-master", "firewall acme-node", "network acme", "server acme-master-0", "server acme-node-0",
	}
	check := func(action string, more ...string) {
		var want []string
		for _, r := range resources {
			want = append(want, action+" "+r)
		}
		want = append(want, more...)
		equal(t, "plan", plan(t, l.readOnly("bootstrap", "--dry-run", "-o", "json")), want)
		offline := l.Command
		offline.Env = append(slices.Clone(l.Env), "HCLOUD_TOKEN=")
		equal(t, "offline plan", plan(t, offline.Run(t, "bootstrap", "--dry-run", "--offline", "-o", "json")), want)
		equal(t, "offline calls", len(l.api.TakeCalls()), 0)
	}
	check("create")
	if _, err := os.Stat(l.state()); !os.IsNotExist(err) {
		t.Errorf("a dry run made the state folder: %v", err)
	}
	l.readOnly("bootstrap", "--offline").Want(t, 2, "add --dry-run")
	l.bootstrap()
	l.write("cluster.yaml", sized(1, 2))
	check("keep", "create server acme-node-1")
}

func TestPlacementGroups(t *testing.T) {
	t.Parallel()
	file := sized(3, 9) + `  - {name: db, count: 2, serverType: cax21, availabilityGroup: shard0}
  - {name: edge, count: 3, serverType: cx23, locations: [fsn1, nbg1, hel1]}
`
	l := newLaptop(t, hcloud.Config{}, file)
	l.bootstrap()
	equal(t, "groups", l.summary("placement-group"), []string{
		"placement-group acme-2: 5 servers", "placement-group acme-shard0: 2 servers", "placement-group acme: 10 servers",
	})
	for name, want := range map[string]string{
		"master-2": "acme fsn1 x86", "node-6": "acme fsn1 x86", "node-7": "acme-2 fsn1 x86", "node-10": "acme-shard0 fsn1 arm", "node-13": "acme-2 hel1 x86",
	} {
		s := l.server("acme-" + name)
		equal(t, name, s.PlacementGroup.Name+" "+s.Location.Name+" "+s.Image.Architecture, want)
	}

	// An earlier group grows, and the later ones keep their names, places and addresses.
	before := l.summary("server")
	l.write("cluster.yaml", strings.Replace(file, "count: 9", "count: 15", 1))
	r := l.bootstrap("7 resources created", "for node in acme-node-14 ")
	if strings.Contains(r.Stdout, "kubeadm init") {
		t.Errorf("a cluster that has grown is not initialised again:\n%s", r.Stdout)
	}
	for _, line := range before {
		if !slices.Contains(l.summary("server"), line) {
			t.Errorf("changed: %s", line)
		}
	}
	equal(t, "the last server's group", l.server("acme-node-19").PlacementGroup.Name, "acme-3")

	l.write("cluster.yaml", file)
	l.readOnly("bootstrap").Want(t, 0, "server acme-node-19 of group web is no longer in the file")
	l.readOnly("status").Want(t, 0, "surplus")
	l.write("cluster.yaml", strings.Replace(file, "count: 2,", "count: 11,", 1))
	l.readOnly("bootstrap").Want(t, 3, "shard0", "10")
}

func TestAmong200Servers(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 3))
	for i := range 200 {
		l.add("server", fmt.Sprintf("other-%d", i), map[string]string{"provisioner": "clouster", "instance": "other"})
	}
	before := l.api.Summary()
	l.bootstrap("9 resources created") // ours are on the fifth page
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")
	l.run("destroy", "--yes").Want(t, 0, "9 resources deleted")
	equal(t, "project", l.api.Summary(), before)
	l.add("server", "acme-node-2", nil)
	l.readOnly("bootstrap").Want(t, 3, "server acme-node-2: the name is taken")
}

func TestSettings(t *testing.T) {
	t.Parallel()
	file := strings.NewReplacer("fsn1", "ash, image: 900", "cx", "ccx", "43", "23", "v1.34.3", "v1.34.3, endpoint: api.example.com").Replace(sized(1, 1))
	l := newLaptop(t, hcloud.Config{}, file+`provisioner: ours
network: {range: 10.244.0.0/16, subnet: 10.244.8.0/24}
firewall: {ssh: [198.51.100.7], api: [203.0.113.0/24, "2001:db8::/32"]}
`)
	l.add("network", "blue", map[string]string{"provisioner": "clouster", "instance": "blue"})
	if r := l.bootstrap("10.244.0.0/16 overlaps the project's blue (10.0.0.0/8)"); strings.Contains(r.Stderr, "not highly available") {
		t.Errorf("warned although there is an endpoint:\n%s", r.Stderr)
	}
	equal(t, "network", l.summary("network acme"), []string{"network acme: 10.244.0.0/16 [{cloud 10.244.8.0/24 us-east 10.244.0.1 0}], 2 servers"})
	f := l.firewall("acme-master")
	equal(t, "rules", rules(f), []string{"in icmp [0.0.0.0/0 ::/0]", "in tcp 22 [198.51.100.7/32]", "in tcp 6443 [203.0.113.0/24 2001:db8::/32]"})
	equal(t, "selector", f.AppliedTo[0].LabelSelector.Selector, "provisioner=ours,instance=acme,type=master")
	master := l.server("acme-master-0")
	equal(t, "image", master.Image.ID, hcloud.SnapshotID)
	contains(t, nodeFiles(t, master)[initFile], "controlPlaneEndpoint: api.example.com:6443", "podSubnet: 172.20.0.0/16", "advertiseAddress: 10.244.8.2")

	l.write("cluster.yaml", file+"provisioner: ours\n")
	l.readOnly("bootstrap", "--yes").Want(t, 3, "network acme: exists as 10.244.0.0/16", "cannot be moved")
}

func TestFirewallsFollowTheFile(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.bootstrap()
	f := sdk.FirewallFromSchema(l.firewall("acme-master"))
	byHand := f.Rules[0]
	byHand.Port = new("9100")
	_, _, err := l.api.Client().Firewall.SetRules(t.Context(), f, sdk.FirewallSetRulesOpts{Rules: append(f.Rules, byHand)})
	l.must(err)
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")
	open := rules(l.firewall("acme-master"))

	l.write("cluster.yaml", sized(1, 0)+"firewall: {ssh: [198.51.100.0/24]}\n")
	l.bootstrap("2 resources updated")
	equal(t, "narrowed", rules(l.firewall("acme-master")), []string{open[0], "in tcp 22 [198.51.100.0/24]", open[2], "in tcp 9100 [0.0.0.0/0 ::/0]"})

	l.write("cluster.yaml", sized(1, 0))
	l.readOnly("bootstrap").Want(t, 3, "tcp 22 is open to 198.51.100.0/24, and the file opens it to 0.0.0.0/0, ::/0", "not confirmed")
	l.run("bootstrap", "--yes").Want(t, 0)
	equal(t, "widened", rules(l.firewall("acme-master")), open)
}

func TestRepairs(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(3, 1))
	l.readOnly("status").Want(t, 3, "has no servers here", "missing")
	l.bootstrap()
	l.readOnly("status", "-o", "json").Want(t, 0, `"healthy": true`, `"privateIP": "10.0.0.5"`)

	// The first master is lost and a worker is stopped; meanwhile a load balancer took the next address.
	_, _, err := l.api.Client().Server.DeleteWithResult(t.Context(), &sdk.Server{ID: l.server("acme-master-0").ID})
	l.must(err)
	_, _, err = l.api.Client().Server.Poweroff(t.Context(), &sdk.Server{ID: l.server("acme-node-0").ID})
	l.must(err)
	l.api.AddLoadBalancer("ingress", l.api.Project().Networks[0].ID, "10.0.0.6")
	l.readOnly("status").Want(t, 3, "server acme-master-0 is missing; acme-node-0 is off")

	l.write("cluster.yaml", sized(3, 2))
	r := l.bootstrap("for node in acme-master-0;", "acme-master-1 -- sudo /usr/local/sbin/kubeadm-join invite master")
	if strings.Contains(r.Stdout, "kubeadm init") {
		t.Errorf("a new first master must join the cluster, not start another:\n%s", r.Stdout)
	}
	equal(t, "first master", l.server("acme-master-0").PrivateNet[0].IP, "10.0.0.2")
	equal(t, "new worker", l.server("acme-node-1").PrivateNet[0].IP, "10.0.0.7")
	equal(t, "stopped worker", l.server("acme-node-0").Status, "off")
}

func TestRateLimitIsSatOut(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{RateLimit: 6, Refill: 250 * time.Millisecond}, sized(1, 0))
	l.run("bootstrap", "--debug").Want(t, 0, "6 resources created")
	if calls := l.api.TakeCalls(); len(calls) > 40 {
		t.Errorf("hammered the API with %d calls", len(calls))
	}
}
