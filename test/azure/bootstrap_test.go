package azure_test

import (
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/standin/inject"
	"github.com/storagectl/storagectl/test/tier"
)

func TestTheExampleFromBootstrapToDestroy(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(filepath.Join(tier.Root(t), "examples", "azure.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	// These machines do not boot; the cluster tier has some that do.
	file := strings.Replace(string(example), "managedBy: controlctl", "managedBy: user", 1)
	u := newUser(t, azure.Config{Work: 20 * time.Millisecond, ThrottleEvery: 7}, file)
	offline := u.run("bootstrap --dry-run --offline -o json", 0, `"kind": "availability-set"`).Stdout
	if calls := u.api.TakeCalls(); len(calls) > 0 {
		t.Errorf("--offline called %q", calls)
	}
	if online := u.look("bootstrap --dry-run -o json", 0).Stdout; online != offline {
		t.Errorf("online:\n%s\noffline:\n%s", online, offline)
	}

	u.run("bootstrap", 0, "kubeadm init")
	u.has("s acme:",
		"loadBalancers acme: 443 to controlctl-ingress:443, 6443 to controlctl-masters:6443, 80 to controlctl-ingress:80, out from controlctl-all",
		"networkSecurityGroups acme: [22] from [0.0.0.0/0], [6443] from [0.0.0.0/0], [6443] from [127.0.1.1/32], [80,443] from [0.0.0.0/0]",
		"virtualNetworks acme: 10.0.0.0/24")
	u.has("availabilitySets", "availabilitySets acme-control-plane: 3 fault domains", "availabilitySets acme-shard0: 3 fault domains")
	u.has("acme-master-2:", "networkInterfaces acme-master-2: controlctl-all, controlctl-masters", "virtualMachines acme-master-2: Standard_D2s_v5, in acme-control-plane")
	u.has("acme-node-1:", "networkInterfaces acme-node-1: controlctl-all, controlctl-ingress", "virtualMachines acme-node-1: Standard_D4s_v5")
	u.has("acme-node-2:", "networkInterfaces acme-node-2: controlctl-all", "virtualMachines acme-node-2: Standard_D4s_v5, in acme-shard0")

	u.look("bootstrap", 0)
	u.look("status", 0, "acme-node-3", "running", "via 127.0.1.1")
	u.api.Deallocate("acme", "acme-node-3")
	u.look("status", 3, "acme-node-3 is deallocated")

	u.ctl.Env = append(u.ctl.Env, "XDG_STATE_HOME="+t.TempDir())
	u.run("destroy --yes", 0)
	u.has("")
}

type node struct {
	Name, PrivateIP           string
	FaultDomain, UpdateDomain int
}

func (u *user) nodes(command string) map[string]node {
	var doc struct{ Nodes []node }
	if err := json.Unmarshal([]byte(u.run(command+" -o json", 0).Stdout), &doc); err != nil {
		u.Fatal(err)
	}
	nodes := map[string]node{}
	for _, n := range doc.Nodes {
		nodes[n.Name] = n
	}
	return nodes
}

func TestAddressesAreGivenOrAutomaticAndReachKubeadm(t *testing.T) {
	t.Parallel()
	// The given address is the first that Azure would hand out.
	u := newUser(t, azure.Config{}, edited("name: web, count: 1", "name: web, count: 2, addresses: [10.0.0.4]", "v1.34.3", "v1.34.3, port: 443"))
	nodes := u.nodes("bootstrap")
	if got := nodes["acme-node-0"].PrivateIP; got != "10.0.0.4" || len(nodes) != 3 {
		t.Errorf("got %v", nodes)
	}
	for name, n := range nodes {
		if data := u.api.UserData("acme", name); !strings.Contains(data, "value: "+n.PrivateIP+"\n") || strings.Contains(data, "storagectl") {
			t.Errorf("%s, at %q and with no data disks, got:\n%s", name, n.PrivateIP, data)
		}
	}
	if data := u.api.UserData("acme", "acme-master-0"); !strings.Contains(data, "controlPlaneEndpoint: 127.0.1.1:443") {
		t.Errorf("the endpoint is not the load balancer:\n%s", data)
	}
	u.has("loadBalancers", "loadBalancers acme: 443 to controlctl-masters:6443, out from controlctl-all")

	u.edit(small + "  - {name: new, count: 1, serverType: Standard_D2s_v5, addresses: [" + nodes["acme-master-0"].PrivateIP + "]}\n")
	u.look("bootstrap", 3, "meant for acme-node-2, is in use by acme-master-0")
}

func TestPlacementShowsTheDomainsThatAzureGave(t *testing.T) {
	t.Parallel()
	// Without Azure's answer, controlctl would count both kinds of domain up from 0.
	domains := map[string][]string{
		"uksouth":   {"update 17, fault 1", "update 18, fault 0", "update 19, fault 1"},
		"newregion": {"update 17, fault 0", "update 18, fault 1", "update 19, fault 2"},
	}
	for region, want := range map[string]int{"uksouth": 2, "newregion": 3} {
		u := newUser(t, azure.Config{}, edited("westeurope", region, "{count: 1", "{count: 3"))
		u.run("bootstrap", 0)
		u.has("availabilitySets", fmt.Sprintf("availabilitySets acme-control-plane: %d fault domains", want))
		var got []string
		for name, n := range u.nodes("placement") {
			if strings.Contains(name, "master") {
				got = append(got, fmt.Sprintf("update %d, fault %d", n.UpdateDomain, n.FaultDomain))
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, domains[region]) {
			t.Errorf("%s: got %q", region, got)
		}
	}
}

func TestWhatCanBeSeenBeforehandCreatesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.api.AddGroup("acme")
	u.api.AddPublicIP("acme", "far", "uksouth")
	for _, c := range []struct {
		old, new string
		code     int
		want     string
	}{
		{"westeurope", "westeuropa", 2, `has no region "westeuropa"`},
		{"D4s_v5", "D4s_v55", 2, `did you mean "Standard_D4s_v5"?`},
		{"D4s_v5", "M128s", 3, "NotAvailableForSubscription"},
		{"D4s_v5", "D2_v5, dataDisks: [{size: 8, type: Premium_LRS}]", 2, "does not support premium disks"},
		{"D4s_v5", "D2s_v5, dataDisks: [&d {size: 8}, *d, *d, *d, *d]", 2, "supports at most 4 data disks"},
		{"westeurope", "westeurope, image: 'a:b:c:latest'", 2, "has no image a:b:c:latest"},
		{"westeurope", "westeurope, image: 'Canonical:ubuntu-24_04-lts:server:1'", 2, "has no image"},
		{"westeurope", "uksouth, faultDomains: 3", 2, "uksouth has only 2"},
		{"westeurope", "westeurope, ingressPorts: [47500]", 2, "reserved for SSH"},
		{"westeurope", "westeurope, publicIP: near", 2, "there is no public IP"},
		{"westeurope", "westeurope, publicIP: far", 3, "far is a Standard address in uksouth"},
		{"web, count: 1", "web, count: 1000", 2, "serve at most 1000"},
		{"web, count: 1", "web, count: 251", 2, "has room for 251 nodes, not 252"},
		{"name: acme", "name: acme\nfirewall: {ssh: ['2001:db8::/32']}", 2, "no IPv4 source"},
		{"v1.34.3", "v1.29.1", 2, "cannot install v1.29.1"},
		{"westeurope", "westeurope, subscription: 99999999-2222-3333-4444-555555555555", 1, "check AZURE_SUBSCRIPTION_ID"},
	} {
		u.edit(edited(c.old, c.new))
		u.look("bootstrap", c.code, c.want)
	}

	u.edit(small)
	env := u.ctl.Env
	for _, c := range []struct {
		env  []string
		code int
		want string
	}{
		{[]string{"AZURE_SUBSCRIPTION_ID="}, 2, "no Azure subscription is named"},
		{[]string{"AZURE_RESOURCE_MANAGER_ENDPOINT=" + strings.Replace(u.api.URL, "http", "ftp", 1)}, 2, "want an https address"},
		{u.api.Env(t, map[string]string{"az": "echo 'Please run az login' >&2; exit 1"}), 1, `hint: run "az login"`},
		{u.api.Env(t, map[string]string{"az": `echo '{"accessToken": "old", "expires_on": 32503680000}'`}), 1, "InvalidAuthenticationToken"},
	} {
		u.ctl.Env = append(env[:len(env):len(env)], c.env...)
		u.look("bootstrap", c.code, c.want)
	}
}

func TestAQuotaIsNamedAndRolledBack(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{MaxVMs: 1}, small)
	u.run("bootstrap", 1, "Total Regional Cores quota", "raise the quota", "rolled back")
	u.has("")
}

func TestAFailedMachineIsProvisionedAgain(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, edited("Standard_D4s_v5", "standard_d2ps_v5")) // which needs the image for Arm
	u.api.Intercept(inject.On("PUT /virtualMachines acme-node-0", inject.FailLater))
	u.run("bootstrap --keep", 1, "AllocationFailed")
	u.api.Intercept(nil)
	u.look("status", 3, "acme-node-0 is failed")
	u.run("bootstrap", 0)
	u.has("virtualMachines acme-node", "virtualMachines acme-node-0: Standard_D2ps_v5")
}

func TestRulesFollowTheFile(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.run("bootstrap", 0)
	u.api.AddSecurityRule("acme", "acme", "5432")
	before := u.api.Summary()

	u.edit(edited("westeurope}", "westeurope, ingressPorts: [80]}\nfirewall: {api: [203.0.113.0/24, '2001:db8::/32']}", "web, count: 1", "web, labels: {node.ingress: ''}, count: 2"))
	u.api.Intercept(inject.On("PUT /virtualMachines acme-node-1", inject.Refuse))
	u.run("bootstrap", 1, "rolled back")
	u.has("", before...)

	u.api.Intercept(nil)
	u.run("bootstrap", 0)
	u.has("80",
		"loadBalancers acme: 6443 to controlctl-masters:6443, 80 to controlctl-ingress:80, out from controlctl-all",
		"networkSecurityGroups acme: [22] from [0.0.0.0/0], [5432] from [0.0.0.0/0], [6443] from [127.0.1.1/32], [6443] from [203.0.113.0/24], [80] from [0.0.0.0/0]")
	u.has("all, controlctl-ingress", "networkInterfaces acme-node-0: controlctl-all, controlctl-ingress", "networkInterfaces acme-node-1: controlctl-all, controlctl-ingress")
	u.look("bootstrap", 0)

	u.edit(edited("D4s_v5", "D2s_v5, dataDisks: [{size: 8}], addresses: [10.0.0.99]"))
	u.look("bootstrap", 3, "tcp 6443 is open to 203.0.113.0/24, and the file opens it to 0.0.0.0/0", "not confirmed")
	u.run("bootstrap --yes", 0, "keeps its size", "keeps its data disks", "keeps its address", "acme-node-1 of group web is no longer in the file")
	u.has("loadBalancers", "loadBalancers acme: 6443 to controlctl-masters:6443, out from controlctl-all")

	u.api.AddPublicIP("acme", "other", "westeurope")
	for field, change := range map[string][]string{
		"azure.region": {"westeurope", "uksouth"}, "azure.publicIP": {"westeurope", "westeurope, publicIP: other"},
		"network.subnet": {"name: acme", "name: acme\nnetwork: {subnet: 10.0.1.0/24}"},
	} {
		u.edit(edited(change...))
		u.look("bootstrap", 3, field+": cannot change")
	}
}

func TestTheNodeBinaryLinksNothingOfAzure(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]bool{"storagectl": false, "controlctl": true} {
		info, err := buildinfo.ReadFile(binary.Build(t, program))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(info.String(), "github.com/Azure"); got != want {
			t.Errorf("%s links Azure's SDK: %t", program, got)
		}
	}
}

// BenchmarkBootstrap gives each of Azure's slow operations a second.
func BenchmarkBootstrap(b *testing.B) {
	for _, nodes := range []int{2, 10, 100} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			calls := 0
			for b.Loop() {
				u := newUser(b, azure.Config{Work: time.Second}, edited("web, count: 1", fmt.Sprint("web, count: ", nodes-1)))
				u.run("bootstrap", 0)
				calls = len(u.api.TakeCalls())
			}
			b.ReportMetric(float64(calls), "calls")
		})
	}
}

func TestARunSignsInOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	log := filepath.Join(t.TempDir(), "sign-ins")
	az := `echo >>'` + log + `'; echo '{"accessToken": "` + azure.Token + `", "expires_on": 32503680000}'`
	u.ctl.Env = append(u.ctl.Env, u.api.Env(t, map[string]string{"az": az})...)
	u.run("bootstrap", 0)
	if lines, err := os.ReadFile(log); err != nil || len(lines) != 1 {
		t.Errorf("ran the Azure CLI %d times: %v", len(lines), err)
	}
}
