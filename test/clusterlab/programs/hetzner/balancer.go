//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	serviceLabel = "hcloud-ccm/service-uid"
	finalizer    = "service.kubernetes.io/load-balancer-cleanup"
)

// setting returns a Service's annotation, or else the controller's default for it.
func (s service) setting(name string) string {
	return cmp.Or(s.Metadata.Annotations["load-balancer.hetzner.cloud/"+name],
		os.Getenv("HCLOUD_LOAD_BALANCERS_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
}

// balance gives a Service of type LoadBalancer its load balancer, and takes it away again.
func (c *controller) balance(ctx context.Context, s service, nodes []node) error {
	wanted := s.Spec.Type == "LoadBalancer" && s.Metadata.DeletionTimestamp == ""
	if !wanted && !slices.Contains(s.Metadata.Finalizers, finalizer) {
		return nil
	}
	var servers []int64
	for _, n := range nodes {
		_, excluded := n.Metadata.Labels["node.kubernetes.io/exclude-from-external-load-balancers"]
		if !excluded && n.serverID() != 0 {
			servers = append(servers, n.serverID())
		}
	}
	inputs := fmt.Sprint(wanted, servers)
	if c.balanced[s.Metadata.UID] == inputs {
		return nil
	}
	selector := hcloud.ListOpts{LabelSelector: serviceLabel + "=" + s.Metadata.UID}
	found, err := c.cloud.LoadBalancer.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: selector})
	if err != nil {
		return err
	}
	update := service{Metadata: s.Metadata}
	update.Metadata.Finalizers = slices.DeleteFunc(s.Metadata.Finalizers, func(f string) bool { return f == finalizer })
	switch {
	case wanted && len(found) == 0:
		return c.create(ctx, s) // the next pass does the rest
	case wanted:
		update.Metadata.Finalizers = append(update.Metadata.Finalizers, finalizer)
		update.Status.LoadBalancer.Ingress = []ingress{{found[0].PublicNet.IPv4.IP.String()}}
		err = c.aim(ctx, found[0], servers, s.setting("use-private-ip") == "true")
	case len(found) > 0:
		_, _, err = c.cloud.LoadBalancer.DeleteWithResult(ctx, found[0])
	}
	if err != nil {
		return err
	}
	// A patch of the status takes the metadata too.
	_, err = patch(ctx, c.kube, "namespaces/"+s.Metadata.Namespace+"/services/"+s.Metadata.Name+"/status", update)
	if err == nil {
		c.balanced[s.Metadata.UID] = inputs
	}
	return err
}

func (c *controller) create(ctx context.Context, s service) error {
	options := hcloud.LoadBalancerCreateOpts{
		Name:             cmp.Or(s.setting("name"), ("a" + strings.ReplaceAll(s.Metadata.UID, "-", ""))[:32]),
		LoadBalancerType: &hcloud.LoadBalancerType{Name: cmp.Or(s.setting("type"), "lb11")},
		Labels:           map[string]string{serviceLabel: s.Metadata.UID},
		Network:          c.network,
	}
	switch {
	case s.setting("location") != "":
		options.Location = &hcloud.Location{Name: s.setting("location")}
	case s.setting("network-zone") != "":
		options.NetworkZone = hcloud.NetworkZone(s.setting("network-zone"))
	default:
		return fmt.Errorf("the Service %s has neither a location nor a network zone", s.Metadata.Name)
	}
	for _, port := range s.Spec.Ports {
		options.Services = append(options.Services, hcloud.LoadBalancerCreateOptsService{
			Protocol: hcloud.LoadBalancerServiceProtocolTCP, ListenPort: &port.Port, DestinationPort: &port.NodePort,
		})
	}
	result, _, err := c.cloud.LoadBalancer.Create(ctx, options)
	return c.await(ctx, result.Action, err)
}

// aim makes the servers the load balancer's only targets.
func (c *controller) aim(ctx context.Context, balancer *hcloud.LoadBalancer, servers []int64, private bool) error {
	var errs []error
	for _, target := range balancer.Targets {
		if i := slices.Index(servers, target.Server.Server.ID); i >= 0 {
			servers = slices.Delete(servers, i, i+1)
			continue
		}
		action, _, err := c.cloud.LoadBalancer.RemoveServerTarget(ctx, balancer, target.Server.Server)
		errs = append(errs, c.await(ctx, action, err))
	}
	for _, id := range servers {
		target := hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: id}, UsePrivateIP: &private}
		action, _, err := c.cloud.LoadBalancer.AddServerTarget(ctx, balancer, target)
		errs = append(errs, c.await(ctx, action, err))
	}
	return errors.Join(errs...)
}

func (c *controller) await(ctx context.Context, action *hcloud.Action, err error) error {
	if err != nil {
		return err
	}
	return c.cloud.Action.WaitFor(ctx, action)
}
