package azure

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"

	"github.com/storagectl/storagectl/internal/fault"
)

// clients are made one by one. A package that so much as mentions a ClientFactory compiles the pagers
// and pollers of its hundreds of clients.
type clients struct {
	groups    *armresources.ResourceGroupsClient
	contents  *armresources.Client
	addresses *armnetwork.PublicIPAddressesClient
	networks  *armnetwork.VirtualNetworksClient
	firewalls *armnetwork.SecurityGroupsClient
	balancers *armnetwork.LoadBalancersClient
	nics      *armnetwork.InterfacesClient
	forwards  *armnetwork.InboundNatRulesClient
	sets      *armcompute.AvailabilitySetsClient
	machines  *armcompute.VirtualMachinesClient
	sizes     *armcompute.ResourceSKUsClient
	images    *armcompute.VirtualMachineImagesClient
}

// connection is what the clients share, and the first error in making one.
type connection struct {
	subscription string
	credential   azcore.TokenCredential
	options      *arm.ClientOptions
	err          error
}

func connect[C any](c *connection, newClient func(string, azcore.TokenCredential, *arm.ClientOptions) (*C, error)) *C {
	client, err := newClient(c.subscription, c.credential, c.options)
	c.err = cmp.Or(c.err, err)
	return client
}

func newClients(access Access, options *arm.ClientOptions) (clients, error) {
	if access.Credential == nil { // offline; the SDK would want a subscription
		return clients{}, nil
	}
	c := &connection{subscription: access.Subscription, credential: &signIn{credential: access.Credential}, options: options}
	all := clients{
		groups:    connect(c, armresources.NewResourceGroupsClient),
		contents:  connect(c, armresources.NewClient),
		addresses: connect(c, armnetwork.NewPublicIPAddressesClient),
		networks:  connect(c, armnetwork.NewVirtualNetworksClient),
		firewalls: connect(c, armnetwork.NewSecurityGroupsClient),
		balancers: connect(c, armnetwork.NewLoadBalancersClient),
		nics:      connect(c, armnetwork.NewInterfacesClient),
		forwards:  connect(c, armnetwork.NewInboundNatRulesClient),
		sets:      connect(c, armcompute.NewAvailabilitySetsClient),
		machines:  connect(c, armcompute.NewVirtualMachinesClient),
		sizes:     connect(c, armcompute.NewResourceSKUsClient),
		images:    connect(c, armcompute.NewVirtualMachineImagesClient),
	}
	return all, c.err
}

// signIn gives all clients one token, since each may cost a run of the Azure CLI, and errors their hint.
type signIn struct {
	credential azcore.TokenCredential
	mu         sync.Mutex
	token      azcore.AccessToken
}

func (s *signIn) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	const renewal = 5 * time.Minute // when the SDK asks for the next token
	s.mu.Lock()
	defer s.mu.Unlock()
	if options.Claims == "" && time.Until(s.token.ExpiresOn) > renewal {
		return s.token, nil
	}
	token, err := s.credential.GetToken(ctx, options)
	if err != nil {
		return token, cmp.Or(ctx.Err(), signInFailure(err))
	}
	s.token = token
	return token, nil
}

func signInFailure(err error) error {
	return fault.Failf("cannot sign in to Azure: %s", oneLine(err.Error())).
		Hintf(`run "az login", or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET`)
}
