// Package diskplan turns what is known of each server's disks into plans that an operator can approve.
//
// Start with [Build]. It plans as if every host were about to be re-imaged, so a report from the rescue
// system and one from an installed OS give the same result.
package diskplan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

// Review is the plans of a cluster's Robot servers.
type Review struct {
	Groups []Group `json:"groups"`

	cluster *config.Cluster
}

// Group is the hosts of one group, in order of their numbers.
type Group struct {
	Name  string  `json:"name"`
	Hosts []*Host `json:"hosts"`
}

// Build judges every server of c that has a source, and then the groups as wholes.
func Build(c *config.Cluster, sources map[int64]Source) *Review {
	r := &Review{cluster: c, Groups: []Group{}}
	for _, g := range c.Groups() {
		group := Group{Name: g.Name}
		for _, server := range slices.Sorted(slices.Values(g.Servers)) {
			if source, known := sources[server]; known {
				group.Hosts = append(group.Hosts, Judge(c, server, source))
			}
		}
		if len(group.Hosts) > 0 {
			group.checkShapes()
			r.Groups = append(r.Groups, group)
		}
	}
	r.checkDisksAreDistinct()
	return r
}

// Hosts returns the hosts of all groups.
func (r *Review) Hosts() []*Host {
	var hosts []*Host
	for _, g := range r.Groups {
		hosts = append(hosts, g.Hosts...)
	}
	return hosts
}

// checkDisksAreDistinct matters because a node finds its approval by its disks.
func (r *Review) checkDisksAreDistinct() {
	owners := map[[2]string]int64{}
	for _, h := range r.Hosts() {
		for _, d := range h.Plan.Disks {
			key := [2]string{disks.FoldID(d.ID), disks.FoldID(d.Serial)}
			if owner := owners[key]; owner != 0 && owner != h.Server && d.ID != "" {
				h.stop(fault.Refusef("disk %s is also in the report of server %d", d.ID, owner).
					Hintf("one of the two reports is a copy, or older than a move of that disk; take both again"))
				break
			}
			owners[key] = h.Server
		}
	}
}

// Err returns all that stands in the way of an approval, or nil.
func (r *Review) Err() error {
	var errs []error
	for _, h := range r.Hosts() {
		errs = append(errs, h.Err())
	}
	return errors.Join(errs...)
}

// Warnings says each thing once, with the servers that it holds for.
func (r *Review) Warnings() []string {
	var warnings []string
	servers := map[string][]int64{}
	for _, h := range r.Hosts() {
		for _, warning := range h.Warnings {
			if servers[warning] == nil {
				warnings = append(warnings, warning)
			}
			servers[warning] = append(servers[warning], h.Server)
		}
	}
	for i, warning := range warnings {
		warnings[i] = NameServers(servers[warning]) + ": " + warning
	}
	return warnings
}

// NameServers gives "server 1" or "servers 1, 2".
func NameServers(servers []int64) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(servers), "[]"), " ", ", ")
	if len(servers) == 1 {
		return "server " + list
	}
	return "servers " + list
}

// Complete returns an error unless every server of the cluster can be approved.
func (r *Review) Complete() error {
	if known, all := len(r.Hosts()), len(r.cluster.Servers()); known < all {
		return fmt.Errorf("only %d of the cluster's %d servers have a report", known, all)
	}
	return r.Err()
}
