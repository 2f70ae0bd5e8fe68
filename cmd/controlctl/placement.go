package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func placementCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "placement",
		Short: "Show the failure domains, and what fails with each",
		Long: "Show the failure domains with their nodes, and what fails with each: etcd's quorum, a whole\n" +
			"availability group or a hosted cluster's front end. It makes no API calls; existing servers and Robot's data\n" +
			"centres are as bootstrap last saw them.",
		Example: "  controlctl placement\n  controlctl placement -o json | jq '.nodes[] | {name, labels, taints}'",
	}
	format := ui.FormatFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		c, err := a.cluster()
		if err != nil {
			return err
		}
		layout, err := a.layout(c)
		if err != nil {
			return err
		}
		doc := struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			*placement.Layout
			Domains []placement.Domain `json:"domains"`
		}{config.APIVersion, "Placement", layout, layout.Domains()}
		return ui.Emit(a.console, *format, doc, func() { drawDomains(a.console, layout.Nodes, doc.Domains) })
	}
	return cmd
}

// layout places the nodes by what the state folder remembers, and prints the warnings.
func (a *app) layout(c *config.Cluster) (*placement.Layout, error) {
	dir, err := a.state(c.Name)
	if err != nil {
		return nil, err
	}
	facts, _, err := state.Load[placement.Facts](dir, placement.FactsFile)
	if err != nil {
		return nil, err
	}
	layout, err := placement.Build(c, facts)
	if err == nil {
		a.warn(layout.Warnings)
	}
	return layout, err
}

func drawDomains(console *ui.Console, nodes []placement.Node, domains []placement.Domain) {
	byName := map[string]placement.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	losses := console.Table("IF THIS IS LOST", "NODES", "WHAT FAILS")
	for _, d := range domains {
		title := string(d.Kind) + " " + d.Name
		if d.Kind == placement.Unplaced {
			title = "nodes that are not spread"
		}
		if d.Name == byName[d.Nodes[0]].Domain {
			console.Printf("%s\n", console.Paint(ui.Strong, title))
			drawNodes(console, d.Nodes, byName)
		}
		if d.HostLoss != nil {
			losses.StyledRow(lossRow(console, "one host of "+title, 1, *d.HostLoss)...)
			title = "all of " + title
		}
		losses.StyledRow(lossRow(console, title, len(d.Nodes), d.Loss)...)
	}
	losses.Print()
}

func drawNodes(console *ui.Console, names []string, byName map[string]placement.Node) {
	table := console.Table()
	for i, name := range names {
		n, branch := byName[name], "├─ "
		if i == len(names)-1 {
			branch = "└─ "
		}
		place, copies := n.Location, ""
		if n.Slot != nil {
			place = fmt.Sprintf("fault domain %d, update domain %d", n.FaultDomain, n.UpdateDomain)
		}
		if n.AvailabilityGroup != "" {
			copies = "availability group " + n.AvailabilityGroup
		}
		notes := slices.DeleteFunc([]string{copies, string(n.Topology)}, func(s string) bool { return s == "" })
		table.StyledRow(console.Paint(ui.Plain, branch+name), console.Paint(ui.Accent, n.Group),
			console.Paint(ui.Plain, place), console.Paint(ui.Faint, strings.Join(notes, ", ")))
	}
	table.Print()
	console.Printf("\n")
}

func lossRow(console *ui.Console, what string, nodes int, loss placement.Loss) []ui.Styled {
	var taken []string
	if loss.EtcdQuorum {
		taken = append(taken, "etcd's quorum")
	}
	for _, group := range loss.AvailabilityGroups {
		taken = append(taken, "availability group "+group)
	}
	for _, hosted := range loss.FrontEnds {
		taken = append(taken, "the front end of "+hosted)
	}
	answer := console.Paint(ui.Good, "nothing vital")
	if len(taken) > 0 {
		answer = console.Paint(ui.Notice, strings.Join(taken, ", "))
	}
	return []ui.Styled{console.Paint(ui.Plain, what), console.Paint(ui.Plain, fmt.Sprint(nodes)), answer}
}
