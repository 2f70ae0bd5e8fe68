package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func (a *app) capiStatus(ctx context.Context, c *config.Cluster, flags capiFlags, format ui.Format) error {
	live, _, err := a.openCAPI(ctx, c, flags)
	if err != nil {
		return err
	}
	layout, err := a.layout(c)
	if err != nil {
		return err
	}
	set, err := addons.Plan(addons.Input{Cluster: c, Layout: layout})
	if err != nil {
		return err
	}
	status, err := withProgress(a, func(p machine.Progress) (rollout.Status, error) { return live.Status(ctx, set, p) })
	if err != nil {
		return err
	}
	return cmp.Or(ui.Emit(a.console, format, status, func() { printHosts(a.console, status) }), status.Err())
}

func printReadiness(c *ui.Console, nodes []kubeadm.NodeStatus) {
	if len(nodes) == 0 {
		return
	}
	table := c.Table("NODE", "VERSION", "KUBERNETES")
	for _, n := range nodes {
		table.Row(n.Name, n.Version, cmp.Or(n.Problem, "Ready"))
	}
	c.Printf("\n")
	table.Print()
}

func printHosts(c *ui.Console, status rollout.Status) {
	c.Printf("Cluster %s\n\n", status.Name)
	groups := c.Table("GROUP", "KUBERNETES", "HEALTHY AND UP TO DATE")
	for _, g := range status.Groups {
		groups.Row(g.Name, g.Kubernetes, fmt.Sprintf("%d of %d", g.Current, g.Replicas))
	}
	groups.Print()
	c.Printf("\n")
	hosts := c.Table("SERVER", "GROUP", "NODE", "PHASE", "FOR", "DISKS", "LAYOUT")
	for _, h := range status.Hosts {
		server, since := "", ""
		if h.Server != 0 {
			server = fmt.Sprint(h.Server)
		}
		if !h.Since.IsZero() {
			since = age(time.Since(h.Since))
		}
		hosts.Row(server, h.Group, cmp.Or(h.Node, h.Machine), h.Phase, since, string(h.Health), string(h.Layout))
	}
	hosts.Print()
	own := status.Kubernetes
	printReadiness(c, own.Nodes)
	printAddons(c, own.Addons)
	printDisks(c, status.Disks)
	var lines []string
	if own.Problem != "" {
		lines = append(lines, "Kubernetes: "+own.Problem)
	}
	for _, h := range status.Hosts {
		for _, line := range slices.Concat(h.Problems, h.Remarks) {
			lines = append(lines, h.Name()+": "+line)
		}
	}
	if len(lines) > 0 {
		c.Printf("\n")
	}
	for _, line := range lines {
		c.Paragraph("", line)
	}
}
