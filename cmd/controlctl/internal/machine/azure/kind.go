package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// kind is how to handle the resources of one type, whose SDK model is T.
type kind[T any] struct {
	name   string
	pace   pace
	get    func(ctx context.Context, name string) (T, error)
	list   func(ctx context.Context) (byName, error)
	put    func(ctx context.Context, name string, value T) (poller, error)
	delete func(ctx context.Context, name string) (poller, error)
	// adopt, unless it is nil, copies the parts that [resource.settings] spells out.
	adopt func(into, from *T)
}

// byName holds resources under their names in lower case.
type byName map[string]*resource

func (b byName) get(name string) *resource { return b[strings.ToLower(name)] }

// poller waits for an operation to end. It is nil for one that is done at once.
type poller func(context.Context) error

func started[R any](p *runtime.Poller[R], err error) (poller, error) {
	return func(ctx context.Context) error {
		_, err := p.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: pollInterval})
		return err
	}, err
}

func finished[R any](_ R, err error) (poller, error) { return nil, err }

// client is what the SDK's clients for one resource group have in common.
type client[T, Got, Page, GetOptions, ListOptions, Put, PutOptions, Deleted, DeleteOptions any] interface {
	Get(ctx context.Context, group, name string, options *GetOptions) (Got, error)
	NewListPager(group string, options *ListOptions) *runtime.Pager[Page]
	BeginCreateOrUpdate(ctx context.Context, group, name string, value T, options *PutOptions) (*runtime.Poller[Put], error)
	BeginDelete(ctx context.Context, group, name string, options *DeleteOptions) (*runtime.Poller[Deleted], error)
}

func bind[T, A, B, C, D, E, F, G, H any](p *Provider, name string, c client[T, A, B, C, D, E, F, G, H], adopt func(into, from *T)) kind[T] {
	group := p.cluster.Azure.ResourceGroup
	return kind[T]{
		name: name, pace: p.pace, adopt: adopt,
		get: func(ctx context.Context, name string) (value T, err error) {
			got, err := c.Get(ctx, group, name, nil)
			if err != nil {
				return value, err
			}
			return convert[T](got)
		},
		list: func(ctx context.Context) (byName, error) { return listByName(ctx, name, c.NewListPager(group, nil)) },
		put: func(ctx context.Context, name string, value T) (poller, error) {
			return started(c.BeginCreateOrUpdate(ctx, group, name, value, nil))
		},
		delete: func(ctx context.Context, name string) (poller, error) {
			return started(c.BeginDelete(ctx, group, name, nil))
		},
	}
}

func (p *Provider) bindKinds() {
	p.addresses = bind(p, "public-ip", p.api.addresses, nil)
	p.networks = bind(p, "virtual-network", p.api.networks, nil)
	p.firewalls = bind(p, "security-group", p.api.firewalls, adoptSecurityRules)
	p.balancers = bind(p, "load-balancer", p.api.balancers, adoptBalancerRules)
	p.nics = bind(p, "network-interface", p.api.nics, adoptPools)
	p.machines = bind(p, "virtual-machine", p.api.machines, nil)

	group, balancer := p.cluster.Azure.ResourceGroup, p.cluster.Name
	groups, sets, rules := p.api.groups, p.api.sets, p.api.forwards
	p.groups = kind[armresources.ResourceGroup]{
		name: "resource-group", pace: p.pace,
		get: func(ctx context.Context, name string) (armresources.ResourceGroup, error) {
			got, err := groups.Get(ctx, name, nil)
			return got.ResourceGroup, err
		},
		put: func(ctx context.Context, name string, value armresources.ResourceGroup) (poller, error) {
			return finished(groups.CreateOrUpdate(ctx, name, value, nil))
		},
		delete: func(ctx context.Context, name string) (poller, error) {
			return started(groups.BeginDelete(ctx, name, nil))
		},
	}
	p.sets = kind[armcompute.AvailabilitySet]{
		name: "availability-set", pace: p.pace,
		get: func(ctx context.Context, name string) (armcompute.AvailabilitySet, error) {
			got, err := sets.Get(ctx, group, name, nil)
			return got.AvailabilitySet, err
		},
		list: func(ctx context.Context) (byName, error) {
			return listByName(ctx, p.sets.name, sets.NewListPager(group, nil))
		},
		put: func(ctx context.Context, name string, value armcompute.AvailabilitySet) (poller, error) {
			return finished(sets.CreateOrUpdate(ctx, group, name, value, nil))
		},
		delete: func(ctx context.Context, name string) (poller, error) {
			return finished(sets.Delete(ctx, group, name, nil))
		},
	}
	p.forwards = kind[armnetwork.InboundNatRule]{
		pace: p.pace,
		get: func(ctx context.Context, name string) (armnetwork.InboundNatRule, error) {
			got, err := rules.Get(ctx, group, balancer, name, nil)
			return got.InboundNatRule, err
		},
		put: func(ctx context.Context, name string, value armnetwork.InboundNatRule) (poller, error) {
			return started(rules.BeginCreateOrUpdate(ctx, group, balancer, name, value, nil))
		},
		delete: func(ctx context.Context, name string) (poller, error) {
			return started(rules.BeginDelete(ctx, group, balancer, name, nil))
		},
	}
}

func listAll[Item, Page any](ctx context.Context, what string, pager *runtime.Pager[Page]) ([]Item, error) {
	var all []Item
	for pager.More() {
		page, err := pager.NextPage(ctx)
		err = explain(err)
		if hasCode(err, "ResourceGroupNotFound") { // a deletion that a killed run began has just ended
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("listing %ss: %w", what, err)
		}
		items, err := convert[struct{ Value []Item }](page)
		if err != nil {
			return nil, err
		}
		all = append(all, items.Value...)
	}
	return all, nil
}

func listByName[Page any](ctx context.Context, what string, pager *runtime.Pager[Page]) (byName, error) {
	all, err := listAll[*resource](ctx, what, pager)
	found := byName{}
	for _, r := range all {
		found[strings.ToLower(r.Name)] = r
	}
	return found, err
}

// find returns nil where there is no such resource.
func (k kind[T]) find(ctx context.Context, name string) (*resource, T, error) {
	value, err := k.get(ctx, name)
	err = explain(err)
	if absent(err) {
		return nil, value, nil
	} else if err != nil {
		return nil, value, err
	}
	r, err := convert[*resource](value)
	return r, value, err
}

// settled is find, once Azure has stopped working on the resource.
func (k kind[T]) settled(ctx context.Context, name string) (r *resource, value T, err error) {
	err = k.pace.while(ctx, func() (bool, error) {
		r, value, err = k.find(ctx, name)
		return r.busy(), err
	})
	return r, value, err
}

// lastLook is settled for a removal, which must go on where it can: if the resource cannot be read, it tries the list.
func (k kind[T]) lastLook(ctx context.Context, name string) (*resource, error) {
	r, _, err := k.settled(ctx, name)
	if err == nil || k.list == nil {
		return r, err
	}
	listErr := k.pace.while(ctx, func() (bool, error) {
		all, err := k.list(ctx)
		r = all.get(name)
		return r.busy(), err
	})
	if listErr != nil {
		return r, err
	}
	return r, nil
}

// write creates the resource or, given the one that was read, replaces it unless it has changed since.
func (k kind[T]) write(ctx context.Context, name string, value T, read *resource) error {
	return operate(ctx, func(ctx context.Context) (poller, error) {
		if read != nil && read.Etag != "" {
			ctx = policy.WithHTTPHeader(ctx, http.Header{"If-Match": {read.Etag}})
		}
		return k.put(ctx, name, value)
	})
}

func (k kind[T]) remove(ctx context.Context, name string) error {
	err := operate(ctx, func(ctx context.Context) (poller, error) { return k.delete(ctx, name) })
	if err == nil || absent(err) {
		return nil
	}
	// The deletion may have worked although its reply was lost.
	if left, lookErr := k.lastLook(ctx, name); lookErr == nil && left == nil {
		return nil
	}
	return err
}

// removeIf deletes the resource only if a fresh look shows that it is ours.
func (k kind[T]) removeIf(ctx context.Context, name string, ours func(*resource) bool) error {
	if have, err := k.lastLook(ctx, name); err != nil || !ours(have) {
		return cmp.Or(err, machine.ErrAbsent)
	}
	return k.remove(ctx, name)
}

// operate lets the request itself run to its answer even when ctx ends, so that a rollback sees its effect.
func operate(ctx context.Context, begin func(context.Context) (poller, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	request, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestDeadline)
	defer cancel()
	wait, err := begin(request)
	if err == nil && wait != nil {
		err = wait(ctx)
	}
	return explain(err)
}
