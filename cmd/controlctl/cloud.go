package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/azure"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/bootstrap"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/cluster"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/fleet"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/provision"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// provider returns c's cloud. Offline it needs no credentials, and can only outline.
func (a *app) provider(c *cluster.Cluster, offline bool) (provision.Provider, error) {
	if c.Azure != nil {
		return a.azure(c, offline)
	}
	if offline {
		return hcloud.New(c, hcloud.Access{}), nil
	}
	access, err := hcloud.FromEnv()
	access.Debugf = a.debugf
	return hcloud.New(c, access), err
}

func (a *app) azure(c *cluster.Cluster, offline bool) (_ provision.Provider, err error) {
	var access azure.Access
	if !offline {
		if access, err = azure.FromEnv(c); err != nil {
			return nil, err
		}
	}
	access.Debugf = a.debugf
	return azure.New(c, access, func(c *cluster.Cluster) (cloudinit.Agent, []string) {
		agents, _ := fleet.FindAgents() // fails only for a path that was named
		return agents.Pin(c)
	})
}

// cloud returns the flow for a cluster that controlctl creates itself.
func (a *app) cloud(c *cluster.Cluster, offline bool) (*bootstrap.Cloud, error) {
	if c.ClusterAPI != nil {
		return nil, fault.Refusef("cluster %s: its machines are Cluster API's, and this command is for those that controlctl creates", c.Name).
			Hintf("work on them with kubectl, in the namespace %s of the management cluster", c.ClusterAPI.Namespace)
	}
	dir, err := a.state(c.Name)
	if err != nil {
		return nil, err
	}
	provider, err := a.provider(c, offline)
	if err != nil {
		return nil, err
	}
	cloud := &bootstrap.Cloud{Cluster: c, Provider: provider, State: dir, Console: a.flowConsole()}
	if file, err := filepath.Abs(a.file); err == nil && a.file != "-" {
		cloud.Flags = []string{"-f", file}
	}
	if a.stateDir != "" {
		cloud.Flags = append(cloud.Flags, "--state-dir", filepath.Dir(dir.Path()))
	}
	return cloud, nil
}

// loadCloud is cloud for the cluster file.
func (a *app) loadCloud() (*bootstrap.Cloud, error) {
	c, err := a.cluster()
	if err != nil {
		return nil, err
	}
	return a.cloud(c, false)
}

func (a *app) printPlan(resources []provision.Resource) {
	tones := map[provision.Action]ui.Tone{provision.Create: ui.Good, provision.Update: ui.Notice, provision.Keep: ui.Faint, provision.Delete: ui.Bad}
	table := a.console.Table("ACTION", "KIND", "NAME")
	for _, r := range resources {
		table.StyledRow(a.console.Paint(tones[r.Action], string(r.Action)), a.console.Paint(ui.Plain, r.Kind), a.console.Paint(ui.Plain, r.Name))
	}
	table.Print()
}

// changes sums up what a run did, as in "8 resources created".
func changes(resources []provision.Resource) string {
	counts := map[provision.Action]int{}
	for _, r := range resources {
		counts[r.Action]++
	}
	var parts []string
	for _, action := range []provision.Action{provision.Create, provision.Update, provision.Delete} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%s %sd", text.Count(counts[action], "resource"), action))
		}
	}
	if len(parts) == 0 {
		return "nothing to change"
	}
	return strings.Join(parts, ", ")
}

func (a *app) printNodes(nodes []provision.Node) {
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
