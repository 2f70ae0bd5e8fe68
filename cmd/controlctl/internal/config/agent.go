package config

import (
	"net/url"
	"regexp"

	"github.com/storagectl/storagectl/internal/fault"
)

// reservedName matches the names that are set aside for examples and tests, and that nobody can register.
var reservedName = regexp.MustCompile(`(?i)(?:^|\.)(?:example\.(?:com|net|org|edu)|example|invalid|test)\.?$`)

// CheckAgentURL is for a run after which a node downloads the agent. Other commands do not need the address.
func (c *Cluster) CheckAgentURL() error {
	const (
		field = "agent.url"
		hint  = `put the releases that "make dist" builds on a web server that the nodes reach, and set agent.url`
	)
	if c.Agent.URL == "" {
		return fault.Inputf("%s: is not set, so nodes cannot download storagectl", c.Where(field)).Hintf(hint)
	}
	address, err := url.Parse(c.Agent.URL)
	if err == nil && reservedName.MatchString(address.Hostname()) {
		return fault.Inputf("%s: %s is a placeholder, so nodes cannot download storagectl",
			c.Where(field), address.Hostname()).Hintf(hint)
	}
	return err
}
