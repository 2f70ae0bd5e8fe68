package azure

import (
	"context"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"

	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	computefake "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	networkfake "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"
	resourcesfake "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3/fake"
)

// fake returns the SDK's fake for a collection, wired to the state, and the client method that the call stands for.
func (c *call) fake(collection, name string) (policy.Transporter, string) {
	method := map[string]string{http.MethodGet: "Get", http.MethodPut: "CreateOrUpdate", http.MethodDelete: "Delete"}[c.request.Method]
	if name == "" {
		method = "NewListPager"
	}
	slow := method
	if c.request.Method != http.MethodGet {
		slow = "Begin" + method
	}
	switch collection {
	case "publicIPAddresses":
		var s networkfake.PublicIPAddressesServer
		wire(c, c.addresses, &s.Get, &s.NewListPager, &s.BeginCreateOrUpdate, &s.BeginDelete)
		return networkfake.NewPublicIPAddressesServerTransport(&s), "PublicIPAddressesClient." + slow
	case "virtualNetworks":
		var s networkfake.VirtualNetworksServer
		wire(c, c.networks, &s.Get, &s.NewListPager, &s.BeginCreateOrUpdate, &s.BeginDelete)
		return networkfake.NewVirtualNetworksServerTransport(&s), "VirtualNetworksClient." + slow
	case "networkSecurityGroups":
		var s networkfake.SecurityGroupsServer
		wire(c, c.firewalls, &s.Get, &s.NewListPager, &s.BeginCreateOrUpdate, &s.BeginDelete)
		return networkfake.NewSecurityGroupsServerTransport(&s), "SecurityGroupsClient." + slow
	case "loadBalancers":
		var s networkfake.LoadBalancersServer
		wire(c, c.balancers, &s.Get, &s.NewListPager, &s.BeginCreateOrUpdate, &s.BeginDelete)
		return networkfake.NewLoadBalancersServerTransport(&s), "LoadBalancersClient." + slow
	case "networkInterfaces":
		var s networkfake.InterfacesServer
		wire(c, c.nics, &s.Get, &s.NewListPager, &s.BeginCreateOrUpdate, &s.BeginDelete)
		return networkfake.NewInterfacesServerTransport(&s), "InterfacesClient." + slow
	case "virtualMachines":
		var s computefake.VirtualMachinesServer
		wire(c, c.machines, &s.Get, &s.NewListPager, &s.BeginCreateOrUpdate, &s.BeginDelete)
		return computefake.NewVirtualMachinesServerTransport(&s), "VirtualMachinesClient." + slow
	case "instanceView":
		return computefake.NewVirtualMachinesServerTransport(c.instanceViewFake()), "VirtualMachinesClient.InstanceView"
	case "start":
		return computefake.NewVirtualMachinesServerTransport(c.powerFake()), "VirtualMachinesClient.BeginStart"
	case "restart":
		return computefake.NewVirtualMachinesServerTransport(c.powerFake()), "VirtualMachinesClient.BeginRestart"
	case "inboundNatRules":
		return networkfake.NewInboundNatRulesServerTransport(c.natRulesFake()), "InboundNatRulesClient." + slow
	case "availabilitySets":
		return computefake.NewAvailabilitySetsServerTransport(c.setsFake()), "AvailabilitySetsClient." + method
	case "resourceGroups":
		if method == "Delete" {
			method = slow
		}
		return resourcesfake.NewResourceGroupsServerTransport(c.groupsFake()), "ResourceGroupsClient." + method
	case "resources":
		var s resourcesfake.Server
		wireList(c, &s.NewListByResourceGroupPager, c.contents)
		return resourcesfake.NewServerTransport(&s), "Client.NewListByResourceGroupPager"
	case "skus":
		return computefake.NewResourceSKUsServerTransport(c.skusFake()), "ResourceSKUsClient.NewListPager"
	case "versions":
		return computefake.NewVirtualMachineImagesServerTransport(imagesFake()), "VirtualMachineImagesClient.List"
	}
	return nil, ""
}

// embed puts a model, or what it points to, into the response type that embeds it. Going through the
// SDK's JSON instead would cost more than the rest of the call.
func embed[R, T any](model T) (response R) {
	if value := reflect.Indirect(reflect.ValueOf(model)); value.Type().Name() != "" { // a deletion has none
		reflect.ValueOf(&response).Elem().FieldByName(value.Type().Name()).Set(value)
	}
	return response
}

func reply[R, T any](value T, err error) (r azfake.Responder[R], e azfake.ErrorResponder) {
	if err != nil {
		e.SetError(err)
	} else {
		r.SetResponse(http.StatusOK, embed[R](value), nil)
	}
	return r, e
}

func accept[R, T any](status int, value T, err error) (r azfake.PollerResponder[R], e azfake.ErrorResponder) {
	if err != nil {
		e.SetError(err)
	} else {
		r.SetTerminalResponse(status, embed[R](value), nil)
	}
	return r, e
}

// page gives few items at a time, so that every list has to be followed.
func page[R, T any](c *call, all []T, err error) (r azfake.PagerResponder[R]) {
	const size = 8
	if err != nil {
		r.AddError(err)
		return r
	}
	query := c.request.URL.Query()
	skip, _ := strconv.Atoi(query.Get("$skiptoken"))
	var body R
	set := func(field string, value reflect.Value) { reflect.ValueOf(&body).Elem().FieldByName(field).Set(value) }
	set("Value", reflect.ValueOf(all[min(skip, len(all)):min(skip+size, len(all))]))
	if query.Set("$skiptoken", strconv.Itoa(skip+size)); skip+size < len(all) {
		set("NextLink", reflect.ValueOf(new(c.URL+(&url.URL{Path: c.request.URL.Path, RawQuery: query.Encode()}).String())))
	}
	r.AddPage(http.StatusOK, body, nil)
	return r
}

func wireGet[T, R, O any](c *call, t *table[T], get *func(context.Context, string, string, *O) (azfake.Responder[R], azfake.ErrorResponder)) {
	*get = func(_ context.Context, group, name string, _ *O) (azfake.Responder[R], azfake.ErrorResponder) {
		return reply[R](t.get(c, group, name))
	}
}

func wireList[T, R, O any](c *call, list *func(string, *O) azfake.PagerResponder[R], items func(group string) []T) {
	*list = func(group string, _ *O) azfake.PagerResponder[R] { return page[R](c, items(group), c.needGroup(group)) }
}

func lister[T any](s *state, t *table[T]) func(string) []*T {
	return func(group string) (all []*T) {
		for _, e := range slices.DeleteFunc(t.sorted(), func(e *entry[T]) bool { return !under(e.id, groupID(group)) }) {
			all = append(all, t.show(s, e))
		}
		return all
	}
}

func wire[T, Got, GetOptions, Page, ListOptions, Put, PutOptions, Deleted, DeleteOptions any](c *call, t *table[T],
	get *func(context.Context, string, string, *GetOptions) (azfake.Responder[Got], azfake.ErrorResponder),
	list *func(string, *ListOptions) azfake.PagerResponder[Page],
	put *func(context.Context, string, string, T, *PutOptions) (azfake.PollerResponder[Put], azfake.ErrorResponder),
	remove *func(context.Context, string, string, *DeleteOptions) (azfake.PollerResponder[Deleted], azfake.ErrorResponder),
) {
	wireGet(c, t, get)
	wireList(c, list, lister(&c.state, t))
	*put = func(_ context.Context, group, name string, value T, _ *PutOptions) (azfake.PollerResponder[Put], azfake.ErrorResponder) {
		made, err := t.put(c, group, name, &value)
		return accept[Put](http.StatusCreated, made, err)
	}
	*remove = func(_ context.Context, group, name string, _ *DeleteOptions) (azfake.PollerResponder[Deleted], azfake.ErrorResponder) {
		status, err := t.delete(c, group, name)
		return accept[Deleted](status, struct{}{}, err)
	}
}

func (c *call) setsFake() *computefake.AvailabilitySetsServer {
	type (
		put     = armcompute.AvailabilitySetsClientCreateOrUpdateResponse
		deleted = armcompute.AvailabilitySetsClientDeleteResponse
	)
	s := &computefake.AvailabilitySetsServer{
		CreateOrUpdate: func(_ context.Context, group, name string, value armcompute.AvailabilitySet,
			_ *armcompute.AvailabilitySetsClientCreateOrUpdateOptions,
		) (azfake.Responder[put], azfake.ErrorResponder) {
			return reply[put](c.sets.put(c, group, name, &value))
		},
		Delete: func(_ context.Context, group, name string, _ *armcompute.AvailabilitySetsClientDeleteOptions) (azfake.Responder[deleted], azfake.ErrorResponder) {
			_, err := c.sets.delete(c, group, name)
			return reply[deleted](struct{}{}, err)
		},
	}
	wireGet(c, c.sets, &s.Get)
	wireList(c, &s.NewListPager, lister(&c.state, c.sets))
	return s
}

func (c *call) groupsFake() *resourcesfake.ResourceGroupsServer {
	type (
		got     = armresources.ResourceGroupsClientGetResponse
		put     = armresources.ResourceGroupsClientCreateOrUpdateResponse
		deleted = armresources.ResourceGroupsClientDeleteResponse
	)
	return &resourcesfake.ResourceGroupsServer{
		Get: func(_ context.Context, name string, _ *armresources.ResourceGroupsClientGetOptions) (azfake.Responder[got], azfake.ErrorResponder) {
			return reply[got](c.groups.get(c, name, name))
		},
		CreateOrUpdate: func(_ context.Context, name string, value armresources.ResourceGroup,
			_ *armresources.ResourceGroupsClientCreateOrUpdateOptions,
		) (azfake.Responder[put], azfake.ErrorResponder) {
			return reply[put](c.groups.put(c, "", name, &value))
		},
		BeginDelete: func(_ context.Context, name string, _ *armresources.ResourceGroupsClientBeginDeleteOptions) (azfake.PollerResponder[deleted], azfake.ErrorResponder) {
			status, err := c.groups.delete(c, name, name)
			return accept[deleted](status, struct{}{}, err)
		},
	}
}

func (c *call) natRulesFake() *networkfake.InboundNatRulesServer {
	type (
		put     = armnetwork.InboundNatRulesClientCreateOrUpdateResponse
		deleted = armnetwork.InboundNatRulesClientDeleteResponse
	)
	return &networkfake.InboundNatRulesServer{
		BeginCreateOrUpdate: func(_ context.Context, group, balancer, name string, rule armnetwork.InboundNatRule,
			_ *armnetwork.InboundNatRulesClientBeginCreateOrUpdateOptions,
		) (azfake.PollerResponder[put], azfake.ErrorResponder) {
			rule.Name = &name
			return accept[put](http.StatusCreated, rule, c.setNATRule(group, balancer, name, &rule))
		},
		BeginDelete: func(_ context.Context, group, balancer, name string,
			_ *armnetwork.InboundNatRulesClientBeginDeleteOptions,
		) (azfake.PollerResponder[deleted], azfake.ErrorResponder) {
			return accept[deleted](http.StatusAccepted, struct{}{}, c.setNATRule(group, balancer, name))
		},
		Get: func(_ context.Context, group, balancer, name string, _ *armnetwork.InboundNatRulesClientGetOptions) (
			azfake.Responder[armnetwork.InboundNatRulesClientGetResponse], azfake.ErrorResponder,
		) {
			return reply[armnetwork.InboundNatRulesClientGetResponse](c.natRule(c.balancers.id(group, balancer) + "/inboundNatRules/" + name))
		},
	}
}
