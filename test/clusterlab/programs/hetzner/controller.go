//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

type controller struct {
	cloud    *hcloud.Client
	kube     *kube
	network  *hcloud.Network   // nil without HCLOUD_NETWORK
	balanced map[string]string // what each Service's load balancer was last made from
	swept    time.Time
	// robot has the dedicated servers by name, as of robotRead.
	robot     map[string]dedicatedServer
	robotRead time.Time
}

func control(ctx context.Context, cloud *hcloud.Client) error {
	k, err := newKube()
	if err != nil {
		return err
	}
	c := &controller{cloud: cloud, kube: k, balanced: map[string]string{}}
	if err := c.findNetwork(ctx, os.Getenv("HCLOUD_NETWORK")); err != nil {
		return err
	}
	for ticks := time.Tick(time.Second); ; {
		if err := c.pass(ctx); err != nil {
			log.Print(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func (c *controller) findNetwork(ctx context.Context, nameOrID string) error {
	if nameOrID == "" {
		return nil
	}
	if os.Getenv("ROBOT_ENABLED") == "true" && os.Getenv("HCLOUD_NETWORK_ROUTES_ENABLED") != "false" {
		return errors.New("dedicated servers do not go with routes; set HCLOUD_NETWORK_ROUTES_ENABLED=false")
	}
	networks, err := c.cloud.Network.All(ctx)
	for _, network := range networks {
		if network.Name == nameOrID || strconv.FormatInt(network.ID, 10) == nameOrID {
			c.network = network
			return nil
		}
	}
	return errors.Join(fmt.Errorf("there is no network %s", nameOrID), err)
}

func (c *controller) pass(ctx context.Context) error {
	nodes, err := list[node](ctx, c.kube, "nodes")
	if err != nil {
		return err
	}
	errs := []error{c.followServers(ctx, nodes)}
	services, err := list[service](ctx, c.kube, "services")
	for _, s := range services {
		errs = append(errs, c.balance(ctx, s, nodes))
	}
	return errors.Join(append(errs, err)...)
}

func uninitialized(t taint) bool { return t.Key == "node.cloudprovider.kubernetes.io/uninitialized" }

func (n node) isNew() bool { return slices.ContainsFunc(n.Spec.Taints, uninitialized) }

func (n node) isDown() bool { return !slices.Contains(n.Status.Conditions, condition{"Ready", "True"}) }

// serverID is zero for a node that the controller has not initialized.
func (n node) serverID() int64 {
	id, _ := strconv.ParseInt(strings.TrimPrefix(n.Spec.ProviderID, "hcloud://"), 10, 64)
	return id
}

// followServers initializes new nodes, and deletes those that are down and have no server.
func (c *controller) followServers(ctx context.Context, nodes []node) error {
	sweep := time.Since(c.swept) > 5*time.Second && slices.ContainsFunc(nodes, node.isDown)
	if !sweep && !slices.ContainsFunc(nodes, node.isNew) {
		return nil
	}
	c.swept = time.Now()
	servers, err := c.cloud.Server.All(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, n := range nodes {
		i := slices.IndexFunc(servers, func(s *hcloud.Server) bool {
			return s.ID == n.serverID() || n.Spec.ProviderID == "" && s.Name == n.Metadata.Name
		})
		server, dedicated := dedicatedServer{}, false
		if i < 0 && (n.isNew() || n.isDown()) {
			if server, dedicated, err = c.dedicated(ctx, n.Metadata.Name); err != nil {
				return err
			}
		}
		switch {
		case dedicated && n.isNew():
			errs = append(errs, c.initializeDedicated(ctx, n, server))
		case dedicated:
		case i >= 0 && n.isNew():
			errs = append(errs, c.initialize(ctx, n, servers[i]))
		case i < 0 && n.isDown() && (!n.isNew() || c.robot == nil):
			_, err := c.kube.call(ctx, http.MethodDelete, "nodes/"+n.Metadata.Name, nil)
			errs = append(errs, err)
		case n.isNew():
			errs = append(errs, fmt.Errorf("no server has the name of the node %s", n.Metadata.Name))
		}
	}
	return errors.Join(errs...)
}

const providedIP = "alpha.kubernetes.io/provided-node-ip"

func (c *controller) initialize(ctx context.Context, n node, server *hcloud.Server) error {
	addresses := []address{{"Hostname", server.Name}, {"ExternalIP", server.PublicNet.IPv4.IP.String()}}
	for _, private := range server.PrivateNet {
		if c.network != nil && private.Network.ID == c.network.ID {
			addresses = slices.Insert(addresses, 0, address{"InternalIP", private.IP.String()})
		}
	}
	given := n.Metadata.Annotations[providedIP]
	if given != "" && !slices.ContainsFunc(addresses, func(a address) bool { return a.Address == given }) {
		return fmt.Errorf("the node %s has --node-ip %s, which is none of %v", n.Metadata.Name, given, addresses)
	}
	labels := n.Metadata.Labels
	labels["instance.hetzner.cloud/provided-by"] = "cloud"
	labels["node.kubernetes.io/instance-type"] = server.ServerType.Name
	labels["topology.kubernetes.io/region"] = server.Location.Name
	if os.Getenv("HCLOUD_INSTANCES_ZONE_LABEL_ENABLED") != "false" {
		centres := map[string]string{"fsn1": "dc14", "nbg1": "dc3", "hel1": "dc2"}
		labels["topology.kubernetes.io/zone"] = server.Location.Name + "-" + cmp.Or(centres[server.Location.Name], "dc1")
	}
	return c.admit(ctx, n, fmt.Sprint("hcloud://", server.ID), addresses)
}

func (c *controller) admit(ctx context.Context, n node, providerID string, addresses []address) (err error) {
	n.Spec.ProviderID, n.Spec.Taints = providerID, slices.DeleteFunc(n.Spec.Taints, uninitialized)
	n.Status.Addresses, n.Status.Conditions = addresses, nil
	status := node{Metadata: n.Metadata, Status: n.Status}
	n.Metadata.ResourceVersion, err = patch(ctx, c.kube, "nodes/"+n.Metadata.Name+"/status", status)
	if err != nil {
		return err
	}
	_, err = patch(ctx, c.kube, "nodes/"+n.Metadata.Name, n)
	return err
}
