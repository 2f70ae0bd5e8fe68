// Package azure creates and removes a cluster's resources on Azure.
//
// Start with [FromEnv] and [New]. A resource is ours only if it is tagged with the cluster's id.
// Azure's create also overwrites, so nothing is written without a fresh look at what has the name.
package azure

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"
	"golang.org/x/sync/semaphore"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// Access is the way to a subscription. The zero value is enough for [Provider.Outline].
type Access struct {
	Subscription string
	Credential   azcore.TokenCredential
	// Endpoint is Resource Manager's, and empty for the public cloud.
	Endpoint string
	// Tick is the unit of all waits, a second unless it is set.
	Tick   time.Duration
	Debugf func(format string, args ...any)
}

// FromEnv uses azidentity's default chain, which asks nothing before the first request.
func FromEnv(c *config.Cluster) (Access, error) {
	access := Access{
		Subscription: cmp.Or(c.Azure.Subscription, strings.TrimSpace(os.Getenv("AZURE_SUBSCRIPTION_ID"))),
		Endpoint:     strings.TrimRight(strings.TrimSpace(os.Getenv("AZURE_RESOURCE_MANAGER_ENDPOINT")), "/"),
	}
	if access.Subscription == "" {
		return access, fault.Inputf("no Azure subscription is named").
			Hintf(`set AZURE_SUBSCRIPTION_ID or azure.subscription; "az account show --query id" prints it`)
	}
	if access.Endpoint != "" && !strings.HasPrefix(access.Endpoint, "https://") && !onLoopback(access.Endpoint) {
		return access, fault.Inputf("AZURE_RESOURCE_MANAGER_ENDPOINT: want an https address, since it is sent your token")
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return access, signInFailure(err)
	}
	access.Credential = credential
	return access, nil
}

// onLoopback is true for a local proxy or stand-in, which may do without TLS.
func onLoopback(endpoint string) bool {
	u, err := url.Parse(endpoint)
	if err != nil {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "http" && addr.IsLoopback()
}

// PinAgent says which storagectl the nodes with data disks download, and warns of what is left open.
type PinAgent func(*config.Cluster) (cloudinit.Agent, []string)

// Provider is a [machine.Provider] for one resource group.
type Provider struct {
	cluster      *config.Cluster
	subscription string
	pinAgent     PinAgent
	pace         pace
	// slots bounds the steps at work, whose polling counts against the subscription's rate limit.
	slots *semaphore.Weighted

	api clients

	groups    kind[armresources.ResourceGroup]
	addresses kind[armnetwork.PublicIPAddress]
	networks  kind[armnetwork.VirtualNetwork]
	firewalls kind[armnetwork.SecurityGroup]
	balancers kind[armnetwork.LoadBalancer]
	nics      kind[armnetwork.Interface]
	forwards  kind[armnetwork.InboundNatRule]
	sets      kind[armcompute.AvailabilitySet]
	machines  kind[armcompute.VirtualMachine]
}

const (
	parallelSteps = 50
	// pollInterval applies where Azure names none.
	pollInterval = 5 * time.Second
	// requestDeadline covers a request with its retries.
	requestDeadline = 5 * time.Minute
)

// New returns the provider for c. It calls no API.
func New(c *config.Cluster, access Access, pinAgent PinAgent) (*Provider, error) {
	p := &Provider{
		cluster: c, subscription: access.Subscription, pinAgent: pinAgent,
		pace: pace(cmp.Or(access.Tick, time.Second)), slots: semaphore.NewWeighted(parallelSteps),
	}
	options := &arm.ClientOptions{ClientOptions: policy.ClientOptions{
		Retry:     policy.RetryOptions{MaxRetries: 5, TryTimeout: 2 * time.Minute, RetryDelay: time.Duration(p.pace)},
		Telemetry: policy.TelemetryOptions{ApplicationID: "controlctl"},
	}}
	if access.Endpoint != "" {
		options.Cloud.Services = map[cloud.ServiceName]cloud.ServiceConfiguration{
			cloud.ResourceManager: {Endpoint: access.Endpoint, Audience: access.Endpoint},
		}
		options.InsecureAllowCredentialWithHTTP = onLoopback(access.Endpoint)
	}
	if access.Debugf != nil {
		options.PerRetryPolicies = []policy.Policy{logger(access.Debugf)}
	}
	var err error
	if p.api, err = newClients(access, options); err != nil {
		return nil, err
	}
	p.bindKinds()
	return p, nil
}

// logger writes no headers and no bodies, so no token and no user data.
type logger func(format string, args ...any)

func (debugf logger) Do(request *policy.Request) (*http.Response, error) {
	response, err := request.Next()
	if raw := request.Raw(); err != nil {
		debugf("%s %s: %v", raw.Method, raw.URL.Path, err)
	} else {
		debugf("%s %s: %s", raw.Method, raw.URL.Path, response.Status)
	}
	return response, err
}

// id spells a resource's ID, or with more parts a child's.
func (p *Provider) id(resourceType string, parts ...string) *string {
	return new("/subscriptions/" + p.subscription + "/resourceGroups/" + p.cluster.Azure.ResourceGroup +
		"/providers/" + resourceType + "/" + strings.Join(parts, "/"))
}

// Credentials implements [machine.Provider]. No built-in add-on calls Azure.
func (*Provider) Credentials() machine.Credentials { return machine.Credentials{} }
