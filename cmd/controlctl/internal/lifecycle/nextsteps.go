package lifecycle

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/text"
)

// NextStep is something that is left for the user to do, in a shell on the laptop.
type NextStep struct {
	What     string   `json:"what"`
	Commands []string `json:"commands"`
}

// nextSteps are only the joins of the new nodes where a complete cluster has grown, and else all steps.
func (c *Cloud) nextSteps(layout *placement.Layout, before placement.Facts, nodes []machine.Node) []NextStep {
	var old, added []placement.Node
	for _, n := range layout.Nodes {
		if n.Exists && slices.ContainsFunc(before.Existing, func(e placement.Existing) bool { return e.Name == n.Name }) {
			old = append(old, n)
		} else {
			added = append(added, n)
		}
	}
	if len(added) > 0 && len(old) > 0 && old[0].Role == placement.Master {
		return c.joins(old[0].Name, added)
	}
	first := layout.Nodes[max(0, slices.IndexFunc(layout.Nodes, placement.Node.StandsInForEndpoint))].Name
	start := NextStep{"Start the control plane", []string{
		c.remote(first, text.ShellQuote("cloud-init status --wait; sudo kubeadm init --config "+cloudinit.InitConfigPath)),
	}}
	rest := slices.DeleteFunc(slices.Clone(layout.Nodes), func(n placement.Node) bool { return n.Name == first })
	return slices.Concat([]NextStep{start}, c.joins(first, rest), []NextStep{c.kubeconfig(first, nodes), {
		fmt.Sprintf("Install a CNI that uses the nodes' private addresses and the pod range %s, such as Cilium",
			c.Cluster.Kubernetes.PodRange),
		[]string{"cilium install --set ipam.mode=kubernetes"},
	}})
}

func (c *Cloud) joins(master string, nodes []placement.Node) []NextStep {
	var steps []NextStep
	for _, kind := range []struct {
		role         placement.Role
		what, invite string
	}{{placement.Master, "Join the other masters, one at a time", " invite master"}, {placement.Worker, "Join the workers", " invite"}} {
		var names []string
		for _, n := range nodes {
			if n.Role == kind.role {
				names = append(names, n.Name)
			}
		}
		if len(names) > 0 {
			steps = append(steps, NextStep{kind.what, []string{
				"for node in " + strings.Join(names, " ") + "; do",
				"  " + c.remote(master, "sudo "+cloudinit.JoinPath+kind.invite) + " |",
				"    " + c.remote(`"$node"`, "sudo "+cloudinit.JoinPath+" accept"),
				"done",
			}})
		}
	}
	return steps
}

func (c *Cloud) kubeconfig(master string, nodes []machine.Node) NextStep {
	file := c.Cluster.Name + ".kubeconfig"
	step := NextStep{"Fetch the kubeconfig", []string{
		"(umask 077; " + c.remote(master, "sudo cat /etc/kubernetes/admin.conf") + " >" + file + ")",
		`export KUBECONFIG="$PWD/` + file + `"`,
	}}
	i := slices.IndexFunc(nodes, func(n machine.Node) bool { return n.Name == master && n.PublicIP != "" })
	if i >= 0 && c.Cluster.Kubernetes.Endpoint == "" {
		// The file names the private address, and the certificate cannot name the public one.
		server := "https://" + net.JoinHostPort(nodes[i].PublicIP, strconv.Itoa(cloudinit.APIPort))
		step.Commands = append(step.Commands,
			"kubectl config set-cluster "+c.Cluster.Name+" --server "+text.ShellQuote(server)+" --tls-server-name kubernetes")
	}
	return step
}

// remote spells the command that runs a command on a node; both are already quoted for the shell.
func (c *Cloud) remote(node, command string) string {
	return text.ShellJoin(append([]string{"controlctl", "ssh"}, c.Flags...)) + " " + node + " -- " + command
}
