//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"
)

// robotEndpoint is where the lab's pods find the Robot stand-in.
const robotEndpoint = "http://192.0.2.1:81"

type dedicatedServer struct {
	Number int64  `json:"server_number"`
	Name   string `json:"server_name"`
	IP     string `json:"server_ip"`
}

// dedicated returns the server that Robot has under a node's name. It spares Robot's hourly limit.
func (c *controller) dedicated(ctx context.Context, name string) (server dedicatedServer, found bool, err error) {
	if os.Getenv("ROBOT_ENABLED") != "true" {
		return server, false, nil
	}
	if server, found = c.robot[name]; found || time.Since(c.robotRead) < 3*time.Second {
		return server, found, nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, robotEndpoint+"/server", nil)
	if err != nil {
		return server, false, err
	}
	request.SetBasicAuth(os.Getenv("ROBOT_USER"), os.Getenv("ROBOT_PASSWORD"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return server, false, err
	}
	defer response.Body.Close()
	var list []struct{ Server dedicatedServer }
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return server, false, fmt.Errorf("listing Robot's servers: %s: %w", response.Status, err)
	}
	c.robot, c.robotRead = map[string]dedicatedServer{}, time.Now()
	for _, item := range list {
		c.robot[item.Server.Name] = item.Server
	}
	server, found = c.robot[name]
	return server, found, nil
}

// initializeDedicated passes the kubelet's own private address on, since Robot knows none.
func (c *controller) initializeDedicated(ctx context.Context, n node, server dedicatedServer) error {
	addresses := []address{{"Hostname", server.Name}, {"ExternalIP", server.IP}}
	if given := n.Metadata.Annotations[providedIP]; given != "" {
		addresses = append([]address{{"InternalIP", given}}, addresses...)
	}
	n.Metadata.Labels["instance.hetzner.cloud/provided-by"] = "robot"
	return c.admit(ctx, n, fmt.Sprint("hrobot://", server.Number), addresses)
}
