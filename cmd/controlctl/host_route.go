package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

// hostRouteCommand asks no question: it names the change, is needed when the API is down, and undoes itself.
func hostRouteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "route ID",
		Short: "Route the cluster's failover IP to a master",
		Long: `Route asks Robot to send the failover IP to a control-plane server, and waits for the switch, which
takes about two minutes. It needs no Kubernetes API.
Under Cluster API, nothing else moves the address when a master fails.`,
		Example: "  controlctl host route 1234567",
		Args:    ui.OneArgument("a Robot server number"),
	}
	change := changeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		number, err := serverNumber(args[0])
		if err != nil {
			return err
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		ip, masters := c.Kubernetes.FailoverIP, c.ControlPlane.Servers
		if !ip.IsValid() {
			return fault.Inputf("cluster %s has no failover IP", c.Name).Hintf("set kubernetes.failoverIP in the cluster file")
		}
		if !slices.Contains(masters, number) {
			return fault.Refusef("server %d is not a master of %s, and would not answer on %s", number, c.Name, ip).
				Hintf("the control plane has %s", diskplan.NameServers(masters))
		}
		api, err := robot.FromEnv()
		if err != nil {
			return err
		}
		servers, err := api.Servers(cmd.Context(), number)
		if err != nil {
			return err
		}
		target, err := api.FailoverTarget(cmd.Context(), ip.String())
		switch {
		case err != nil:
			return err
		case target == servers[number].IP:
			a.console.Printf("Nothing to do: %s is routed to server %d.\n", ip, number)
			return nil
		case change.dryRun:
			a.console.Printf("Would route %s to server %d.\n", ip, number)
			return nil
		}
		progress := a.console.Progress()
		progress.Update(ip.String(), fmt.Sprintf("routing to server %d", number))
		_, err = api.RouteFailover(cmd.Context(), ip.String(), servers[number])
		progress.Close()
		if err == nil {
			a.console.Printf("Done: %s is routed to server %d.\n", ip, number)
		}
		return err
	}
	return cmd
}
