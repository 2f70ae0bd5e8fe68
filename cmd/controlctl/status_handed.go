package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func (a *app) handedStatus(ctx context.Context, c *config.Cluster, flags handedFlags, format ui.Format) error {
	live, _, err := a.openHanded(ctx, c, flags)
	if err != nil {
		return err
	}
	status, err := observed(a, func(o rollout.Observer) (rollout.Status, error) { return live.Status(ctx, o) })
	if err != nil {
		return err
	}
	return cmp.Or(ui.Emit(a.console, format, status, func() { printHosts(a.console, status) }), status.Err())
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
	printDisks(c, status.Disks)
	var lines []string
	for _, h := range status.Hosts {
		for _, line := range slices.Concat(h.Problems, h.Remarks) {
			lines = append(lines, h.Name()+": "+line)
		}
	}
	if len(lines) > 0 {
		c.Printf("\n")
	}
	for _, line := range lines {
		printWrapped(c, "", line)
	}
}
