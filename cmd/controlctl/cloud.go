package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/azure"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// provider returns c's cloud. Offline it needs no credentials, and supports only a dry run.
func (a *app) provider(c *config.Cluster, offline bool) (machine.Provider, error) {
	if c.Cloud.Provider == config.OnAzure {
		return a.azure(c, offline)
	}
	return a.hcloud(c, offline)
}

func (a *app) hcloud(c *config.Cluster, offline bool) (*hcloud.Provider, error) {
	if offline {
		return hcloud.New(c, hcloud.Access{}), nil
	}
	access, err := hcloud.FromEnv()
	access.Debugf = a.debugf
	return hcloud.New(c, access), err
}

func (a *app) azure(c *config.Cluster, offline bool) (_ machine.Provider, err error) {
	var access azure.Access
	if !offline {
		if access, err = azure.FromEnv(c); err != nil {
			return nil, err
		}
	}
	access.Debugf = a.debugf
	return azure.New(c, access, func(c *config.Cluster) (cloudinit.Agent, []string) {
		agents, _ := dedicated.FindAgents() // fails only for a path that was named
		return agents.Pin(c)
	})
}

// cloud returns the flow for a cluster that controlctl creates itself.
func (a *app) cloud(c *config.Cluster, access *fleetFlags, offline bool) (*lifecycle.Cloud, error) {
	if c.ClusterAPI != nil {
		return nil, fault.Refusef("cluster %s: its machines are managed by Cluster API, "+
			"and this command is for those that controlctl creates", c.Name).
			Hintf("work on them with kubectl, in the namespace %s of the management cluster", c.ClusterAPI.Namespace)
	}
	dir, err := a.state(c.Name)
	if err != nil {
		return nil, err
	}
	cloud := &lifecycle.Cloud{Cluster: c, State: dir, KnownHosts: remote.NewKnownHosts(dir), Console: a.flowConsole()}
	if len(c.Servers()) > 0 {
		cloud.Site, err = a.site(c, access, offline)
		if err == nil {
			cloud.Provider, cloud.KnownHosts = cloud.Site, cloud.Site.Fleet.KnownHosts
		}
	} else if err = dedicated.CheckNoneLeft(c, dir); err == nil {
		cloud.Provider, err = a.provider(c, offline)
	}
	if err != nil {
		return nil, err
	}
	cloud.SSHKey = access.key
	if c.Cloud.HasScheduledEvents && !offline {
		if cloud.Agents, err = dedicated.FindAgents(*access.agents...); err != nil {
			return nil, err
		}
	}
	if cloud.Addresses, err = access.tunnels(); err != nil {
		return nil, err
	}
	if file, err := filepath.Abs(a.file); err == nil && a.file != "-" {
		cloud.Flags = []string{"-f", file}
	}
	if a.stateDir != "" {
		cloud.Flags = append(cloud.Flags, "--state-dir", filepath.Dir(dir.Path()))
	}
	return cloud, nil
}

// loadCloud is cloud for the cluster file.
func (a *app) loadCloud(access *fleetFlags) (*lifecycle.Cloud, error) {
	c, err := a.cluster()
	if err != nil {
		return nil, err
	}
	return a.cloud(c, access, false)
}

func (a *app) printPlan(resources []machine.Resource) {
	tones := map[machine.Action]ui.Tone{
		machine.Create: ui.Good, machine.Update: ui.Notice, machine.Keep: ui.Faint, machine.Delete: ui.Bad,
	}
	table := a.console.Table("ACTION", "KIND", "NAME")
	for _, r := range resources {
		table.StyledRow(a.console.Paint(tones[r.Action], string(r.Action)), a.console.Paint(ui.Plain, r.Kind),
			a.console.Paint(ui.Plain, r.Name))
	}
	table.Print()
}

const noChange = "nothing to change"

// changes sums up what a run did, as in "8 resources created".
func changes(resources []machine.Resource) string {
	counts := map[machine.Action]int{}
	for _, r := range resources {
		counts[r.Action]++
	}
	var parts []string
	for _, action := range []machine.Action{machine.Create, machine.Update, machine.Delete} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%s %sd", text.Count(counts[action], "resource"), action))
		}
	}
	if len(parts) == 0 {
		return noChange
	}
	return strings.Join(parts, ", ")
}

func (a *app) printNodes(nodes []machine.Node) {
	if len(nodes) == 0 {
		return
	}
	table := a.console.Table("NODE", "STATE", "GROUP", "TYPE", "LOCATION", "DOMAIN", "PRIVATE", "PUBLIC")
	for _, n := range nodes {
		if n.Slot != nil {
			n.Domain += fmt.Sprintf(" (fault %d, update %d)", n.Slot.FaultDomain, n.Slot.UpdateDomain)
		}
		public := n.PublicIP
		if n.Via != "" {
			public = "via " + n.Via
		}
		table.Row(n.Name, n.State, n.Group, n.ServerType, n.Location, n.Domain, n.PrivateIP, public)
	}
	a.console.Printf("\n")
	table.Print()
}
