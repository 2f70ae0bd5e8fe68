package main

import (
	"context"
	"maps"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// capiLogins returns SSH access to the machines that Cluster API has made. It needs no credentials of Hetzner's.
func (a *app) capiLogins(ctx context.Context, c *config.Cluster, flags capiFlags) (*lifecycle.Cloud, error) {
	dir, err := a.state(c.Name)
	if err != nil {
		return nil, err
	}
	tunnels, err := flags.fleet.tunnels()
	if err != nil {
		return nil, err
	}
	client, err := kube.Connect(*flags.kube)
	if err != nil {
		return nil, err
	}
	known := remote.NewKnownHosts(dir)
	servers := &dedicated.Fleet{State: dir, KnownHosts: known, AcceptHostKey: flags.fleet.acceptHostKey}
	live, err := rollout.Open(ctx, c, client, servers)
	if err != nil {
		return nil, err
	}
	nodes, err := live.Logins()
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, fault.Failf("cluster %s: no machine has started its OS yet", c.Name).
			Hintf(`"controlctl status" shows their progress`)
	}
	addresses := maps.Clone(tunnels)
	for name, address := range tunnels {
		server, err := serverNumber(name)
		for _, node := range nodes {
			if err == nil && node.Server == server {
				addresses[node.Name] = address
			}
		}
	}
	return &lifecycle.Cloud{
		Cluster: c, Handed: nodes, State: dir, KnownHosts: known, Console: a.flowConsole(),
		SSHKey: flags.fleet.key, Addresses: addresses,
	}, nil
}
