package main

import (
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/robot"
)

// site returns the provider of a cluster with dedicated servers. Offline it needs no credentials.
func (a *app) site(c *config.Cluster, access *fleetFlags, offline bool) (*dedicated.Site, error) {
	fleet, err := a.fleet(c, access)
	if err != nil {
		return nil, err
	}
	tunnels, _ := access.tunnels() // fleet has checked them
	for _, server := range c.Servers() {
		if address := tunnels[placement.DedicatedName(c.Name, server)]; address != "" {
			fleet.Addresses[server] = address
		}
	}
	if !offline {
		if fleet.Robot, err = robot.FromEnv(); err != nil {
			return nil, err
		}
		fleet.Robot.Debugf = a.debugf
	}
	site := dedicated.NewSite(c, a.flowConsole(), fleet)
	site.SSHKey = access.key
	// The box is part of a question, and standard output may be in use for JSON or YAML.
	site.Show = func(review *diskplan.Review) {
		drawReview(ui.NewConsole("controlctl", nil, a.console.Err, a.console.Err), review)
	}
	if c.UsesCloud() {
		site.Cloud, err = a.hcloud(c, offline)
	}
	return site, err
}
