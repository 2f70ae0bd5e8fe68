package rollout

import (
	"cmp"
	"path"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
)

// Logins returns the machines that have an OS and an address. It forgets the host keys of the servers that have
// been installed since they were last seen, so that any SSH client trusts the new key on first use.
func (c *Cluster) Logins() ([]machine.Node, error) {
	var nodes []machine.Node
	var hosts []*objects.Host
	for _, g := range c.own.Groups {
		for _, m := range g.Machines {
			// The provider's ID is in the host key's alias, since CAPH may make a Machine's server again.
			node := machine.Node{ID: path.Base(m.ProviderID), PublicIP: m.Address(), User: "root"}
			node.Name, node.Group = cmp.Or(m.Node, m.Infrastructure.Name), g.Name
			if node.PublicIP == "" || m.BareMetal() && (m.Host == nil || !hasItsOS(m.Host)) {
				continue
			}
			if m.Host != nil {
				node.Server, hosts = m.Host.ServerID, append(hosts, m.Host)
			}
			nodes = append(nodes, node)
		}
	}
	if err := c.expectNewKeys(hosts); err != nil || len(hosts) == 0 {
		return nodes, err
	}
	for _, h := range hosts {
		if !slices.Contains(c.fleet.AcceptHostKey, h.ServerID) {
			continue
		}
		if err := c.fleet.KnownHosts.Trust(dedicated.HostAlias(h.ServerID)); err != nil {
			return nil, err
		}
	}
	return nodes, c.rememberInstalls(hosts, nil)
}

// hasItsOS is true from the first boot on, which is when a login tells why a node does not join.
func hasItsOS(h *objects.Host) bool {
	return h.State == objects.Provisioned || h.State == "ensure-provisioned"
}
