package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func statusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's machines, and what is missing",
		Long: `Show the cluster's machines, and what is missing. The exit code is 3 where the cluster is not healthy.
Where controlctl manages Kubernetes, it also shows the nodes, etcd and the add-ons.
Under Cluster API it shows the nodes and the add-ons, and for each host its phase and time in it, its disks' health,
and whether its layout is the approved one.`,
	}
	format, access := ui.FormatFlag(cmd), newCAPIFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := a.cluster()
		if err != nil {
			return err
		}
		if c.ClusterAPI != nil {
			return a.capiStatus(cmd.Context(), c, access, *format)
		}
		return a.cloudStatus(cmd.Context(), c, access.fleet, *format)
	}
	return cmd
}

func (a *app) cloudStatus(ctx context.Context, c *config.Cluster, access *fleetFlags, format ui.Format) error {
	cloud, err := a.cloud(c, access, false)
	if err != nil {
		return err
	}
	status, err := cloud.Status(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(ui.Emit(a.console, format, status, func() {
		a.console.Printf("Cluster %s (id %s)\n\n", status.Name, cmp.Or(status.ID, "not yet given"))
		table := a.console.Table("KIND", "NAME", "STATE")
		for _, r := range status.Resources {
			if !status.ShowsAsNode(r) {
				table.Row(r.Kind, r.Name, string(r.State))
			}
		}
		table.Print()
		a.printNodes(status.Nodes)
		if status.Kubernetes != nil && len(status.Kubernetes.Nodes) > 0 {
			printKubernetes(a.console, status.Kubernetes)
		}
		printDisks(a.console, status.Disks)
	}), status.Err())
}

func printKubernetes(c *ui.Console, status *lifecycle.KubernetesStatus) {
	etcd := map[string]string{}
	for _, m := range status.Etcd {
		etcd[m.Name] = cmp.Or(m.Problem, "healthy")
		if m.Leader {
			etcd[m.Name] = "healthy, leader"
		}
	}
	nodes := c.Table("NODE", "VERSION", "ETCD", "KUBERNETES")
	for _, n := range status.Nodes {
		nodes.Row(n.Name, n.Version, etcd[n.Name], cmp.Or(n.Problem, "Ready"))
	}
	c.Printf("\n")
	nodes.Print()
	printAddons(c, status.Addons)
}

func printAddons(c *ui.Console, list []addons.Status) {
	if len(list) == 0 {
		return
	}
	installed := c.Table("ADD-ON", "NAMESPACE", "VERSION", "STATE")
	for _, a := range list {
		installed.Row(a.Name, a.Namespace, a.Version, a.State)
	}
	c.Printf("\n")
	installed.Print()
}
