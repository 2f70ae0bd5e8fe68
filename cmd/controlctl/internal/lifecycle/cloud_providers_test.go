package lifecycle_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/azure"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/hcloud"
	"github.com/storagectl/storagectl/internal/fault"
	azureapi "github.com/storagectl/storagectl/test/standin/azure"
	hcloudapi "github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/inject"
)

// standIn is a provider's API.
type standIn interface {
	Intercept(inject.Hook)
	TakeCalls() []string
	// Summary is equal for equal projects, whichever runs made them.
	Summary() []string
	Close()
}

type connect func(*config.Cluster) machine.Provider

// testCloud is what the tests in cloud_faults_test.go need to know of a provider.
type testCloud struct {
	name string
	// file is a cluster called acme, with %d for a number of workers.
	file string
	// start returns a project that holds bystanders which look as much like acme's as they can.
	start func(*testing.T) (standIn, connect)
}

func testClouds() []testCloud {
	return []testCloud{
		{"hcloud", `
apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
controlPlane: {count: 1, serverType: cx33}
workers: [{name: db, count: %d, serverType: cx43, availabilityGroup: db}]
`, startHCloud},
		{"hcloud with a balancer", `
apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: controlctl}
hcloud: {location: fsn1, loadBalancer: lb11}
controlPlane: {count: 1, serverType: cx33}
workers: [{name: db, count: %d, serverType: cx43}]
`, startHCloud},
		{"azure", `
apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
azure: {region: westeurope}
controlPlane: {count: 1, serverType: Standard_D2s_v5}
workers: [{name: db, count: %d, serverType: Standard_D4s_v5, availabilityGroup: db}]
`, startAzure},
	}
}

func startHCloud(t *testing.T) (standIn, connect) {
	api := hcloudapi.Start(hcloudapi.Config{ServerTime: 10 * time.Millisecond, ActionTime: 2 * time.Millisecond})
	for _, kind := range []string{"ssh-key", "placement-group", "firewall", "network", "server"} {
		labels := map[string]string{"provisioner": "clouster", "instance": "acme"}
		if err := api.Add(t.Context(), kind, "acme-node-9", labels); err != nil {
			t.Fatal(err)
		}
	}
	return api, connectHCloud(api, 10*time.Millisecond)
}

// hcloudWorld is an empty project whose workers are in no availability group.
func hcloudWorld(t *testing.T, config hcloudapi.Config, tick time.Duration) *world {
	file := strings.Replace(testClouds()[0].file, ", availabilityGroup: db", "", 1)
	return newWorld(t, testCloud{file: file, start: func(*testing.T) (standIn, connect) {
		api := hcloudapi.Start(config)
		return api, connectHCloud(api, tick)
	}})
}

func connectHCloud(api *hcloudapi.API, tick time.Duration) connect {
	return func(c *config.Cluster) machine.Provider {
		return hcloud.New(c, hcloud.Access{Endpoint: api.URL, Token: hcloudapi.Token, Tick: tick})
	}
}

func TestHCloudSitsOutARateLimitThatManyServersMeetAtOnce(t *testing.T) {
	// Far fewer calls are refilled while the creates queue than there are creates.
	const tick = 10 * time.Millisecond
	w := hcloudWorld(t, hcloudapi.Config{RateLimit: 30, Refill: tick, Latency: tick}, tick)
	w.mustCreate(95)
	creates := slices.DeleteFunc(w.TakeCalls(), func(call string) bool { return !strings.HasPrefix(call, "POST /servers acme") })
	if len(creates) > 130 {
		t.Errorf("asked %d times for 96 servers", len(creates))
	}
}

func TestHCloudDestroyGoesOnWhileAFirewallListsADeletedServer(t *testing.T) {
	w := hcloudWorld(t, hcloudapi.Config{ActionTime: 300 * time.Millisecond}, 50*time.Millisecond)
	empty := w.Summary()
	w.mustCreate(0)
	w.Intercept(moment{"DELETE /servers acme-master-0", 1}.hook(killed))
	if err := w.destroy(); err == nil {
		t.Fatal("the first destroy was not stopped")
	}
	w.Intercept(nil)
	if err := w.destroy(); err != nil {
		t.Fatalf("the second destroy: %v", err)
	}
	w.want(empty, "after destroy")
}

func TestHCloudGivesUpOnARateLimitThatNeverLifts(t *testing.T) {
	w := hcloudWorld(t, hcloudapi.Config{RateLimit: 1, Refill: time.Hour}, time.Millisecond)
	err := w.create(t.Context(), 1, false)
	if calls := len(w.TakeCalls()); err == nil || !strings.Contains(err.Error(), "rate_limit_exceeded") || calls > 70 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}

func startAzure(t *testing.T) (standIn, connect) {
	api := azureapi.Start(azureapi.Config{Work: time.Millisecond})
	api.AddGroup("acme-old")
	api.AddPublicIP("acme-old", "acme", "westeurope")
	return api, func(c *config.Cluster) machine.Provider {
		access := azure.Access{
			Subscription: cmp.Or(c.Azure.Subscription, azureapi.Subscription),
			Credential:   &azfake.TokenCredential{}, Endpoint: api.URL, Tick: time.Millisecond,
		}
		provider, err := azure.New(c, access, dedicated.Agents{}.Pin)
		if err != nil {
			t.Fatal(err)
		}
		return provider
	}
}

// Azure goes on deleting after the first destroy is killed, and may finish at any call of the second.
func TestAzureDestroyFinishesAKilledOne(t *testing.T) {
	const group = "DELETE /resourceGroups acme"
	for call, finishes := range map[string][]int32{
		"DELETE /virtualMachines acme-node-0": {2, 30}, "DELETE /loadBalancers acme": {2, 30}, group: {1, 2, 9, 10, 11, 12},
	} {
		for _, finish := range finishes {
			t.Run(fmt.Sprintf("%s until call %d", call, finish), func(t *testing.T) {
				w := newWorld(t, testClouds()[2])
				api, bystanders := w.standIn.(*azureapi.API), w.Summary()
				w.mustCreate(1)
				w.Intercept(moment{call, 1}.hook(func(call string, now bool) inject.Fault {
					api.Pause(true)
					return killed(call, now)
				}))
				if err := w.destroy(); err == nil {
					t.Fatal("the first destroy was not stopped")
				}
				var calls atomic.Int32
				w.Intercept(func(string) inject.Fault {
					if calls.Add(1) == finish {
						api.Pause(false)
					}
					return inject.None
				})
				if err := w.destroy(); err != nil {
					t.Fatalf("the second destroy: %v", err)
				}
				w.want(bystanders, "after destroy")
			})
		}
	}
}

func TestAzureNodesAreNotChangedWithoutAnAddressForTheAgent(t *testing.T) {
	const file = `
apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: controlctl}
azure: {region: westeurope}
controlPlane: {count: 1, serverType: Standard_D2s_v5}
workers: [{name: db, count: 1, serverType: Standard_D4s_v5, dataDisks: [{size: 64}], addresses: [10.0.0.50]}]
agent: {version: v0.1.0, url: "https://127.0.0.1:1"}
`
	w := newWorld(t, testCloud{start: startAzure})
	if err := w.open(file).CreateMachines(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	before := w.Summary()
	for want, edited := range map[string]string{
		"acme-node-0: storagectl": strings.Replace(file, "v0.1.0", "v0.2.0", 1),
		"it is deleted first":     strings.Replace(file, "D4s", "D2s", 1),
	} {
		plan, err := w.open(edited).PlanUpgradeOf(t.Context(), "acme-node-0")
		if err != nil || !strings.Contains(fmt.Sprint(plan.Updates, plan.Disturbs), want) {
			t.Errorf("want %q, got %+v, %v", want, plan, err)
		}
		_, err = w.open(strings.Replace(edited, `, url: "https://127.0.0.1:1"`, "", 1)).PlanUpgradeOf(t.Context(), "acme-node-0")
		if fault.CodeOf(err) != fault.BadInput || !strings.Contains(err.Error(), "agent.url: is not set") {
			t.Errorf("%s: without agent.url: %v", want, err)
		}
	}
	w.want(before, "after the refusals")
}
