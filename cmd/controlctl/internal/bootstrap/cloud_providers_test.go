package bootstrap_test

import (
	"strings"
	"testing"
	"time"

	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/azure"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/cluster"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/provision"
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

type connect func(*cluster.Cluster) provision.Provider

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
	return api, func(c *cluster.Cluster) provision.Provider {
		return hcloud.New(c, hcloud.Access{Endpoint: api.URL, Token: hcloudapi.Token, Tick: 10 * time.Millisecond})
	}
}

func TestHCloudGivesUpOnARateLimitThatNeverLifts(t *testing.T) {
	api := hcloudapi.Start(hcloudapi.Config{RateLimit: 1, Refill: time.Hour})
	defer api.Close()
	w := &world{standIn: api, t: t, file: testClouds()[0].file, stateDir: t.TempDir(), connect: func(c *cluster.Cluster) provision.Provider {
		return hcloud.New(c, hcloud.Access{Endpoint: api.URL, Token: hcloudapi.Token, Tick: time.Millisecond})
	}}
	err := w.create(t.Context(), 1, false)
	if calls := len(api.TakeCalls()); err == nil || !strings.Contains(err.Error(), "rate_limit_exceeded") || calls > 70 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}

func startAzure(t *testing.T) (standIn, connect) {
	api := azureapi.Start(azureapi.Config{Work: time.Millisecond})
	api.AddGroup("acme-old")
	api.AddPublicIP("acme-old", "acme", "westeurope")
	return api, func(c *cluster.Cluster) provision.Provider {
		access := azure.Access{Subscription: azureapi.Subscription, Credential: &azfake.TokenCredential{}, Endpoint: api.URL, Tick: time.Millisecond}
		provider, err := azure.New(c, access, nil)
		if err != nil {
			t.Fatal(err)
		}
		return provider
	}
}
