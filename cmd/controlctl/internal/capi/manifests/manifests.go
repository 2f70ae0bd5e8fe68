// Package manifests writes a cluster's manifests for Cluster API and its Hetzner provider, CAPH.
//
// Start with [Render]. It does no I/O. A change to a template re-images every machine made from it, so
// templates say nothing of a single host or of the agent, and their names end in a hash of their contents.
package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// The keys of the approvals Secret.
const (
	// ApprovalsKey has every host's approval. controlctl goes by it, and so does a machine of templates 1, which
	// may still be remediated while the cluster moves to 2.
	ApprovalsKey = "approvals.json"
	AgentKey     = "agent.env"
)

// GroupApprovalsKey has the part of [ApprovalsKey] that a group's machines get under templates 2.
func GroupApprovalsKey(group string) string { return "approvals-" + group + ".json" }

// ApprovalsSecret names the Secret that holds what varies between hosts and releases.
func ApprovalsSecret(clusterName string) string { return clusterName + "-storagectl" }

// Host is what was decided for a Robot server.
type Host struct {
	// Name is that of its HetznerBareMetalHost where one exists, since CAPH allows no second.
	Name string
	// OSDisks are WWNs as lsblk spells them.
	OSDisks         []string
	PoolOnNVMe      bool
	IgnoreCheckDisk bool
}

// Input is all that the manifests depend on.
type Input struct {
	Cluster *config.Cluster
	Layout  *placement.Layout
	// Hosts has every Robot server of the cluster. Those of a group have equally many OS disks.
	Hosts map[int64]Host
	Agent cloudinit.Agent
	// Approvals are named by their servers' numbers.
	Approvals []report.Approval
}

// Render returns the manifests as YAML documents, each after those that it needs. They hold no credentials.
func Render(in Input) ([]byte, error) {
	c := in.Cluster
	w := newWriter(c)
	pools, err := in.pools()
	if err != nil {
		return nil, err
	}
	files, err := approvalFiles(c, in.Approvals)
	if err != nil {
		return nil, err
	}
	if len(c.Servers()) > 0 {
		files[AgentKey] = in.Agent.File()
	}
	if c.ClusterAPI.Templates != config.Templates1 {
		for _, p := range pools {
			p.moveFiles(ApprovalsSecret(c.Name), files)
		}
	}
	if err := checkRendered(c, files); err != nil {
		return nil, err
	}
	if len(files) > 0 {
		w.write("node-files", secretData{ApprovalsSecret(c.Name), files})
	}
	w.write("cluster", in.cluster(pools[0].Name))
	for _, g := range c.Groups() {
		for _, server := range slices.Sorted(slices.Values(g.Servers)) {
			h := in.Hosts[server]
			h.Name = cmp.Or(h.Name, fmt.Sprintf("bm-%s-%d", c.Name, server))
			h.OSDisks = slices.Sorted(slices.Values(h.OSDisks))
			w.write("host", hostData{h, server, g.Name})
		}
	}
	for _, p := range pools {
		p.write(w)
	}
	return w.out.Bytes(), w.err
}

type secretData struct {
	Name  string
	Files map[string]string
}

type hostData struct {
	Host
	Server int64
	Group  string
}

type clusterData struct {
	ControlPlane    string
	Regions         []string
	LoadBalancer    bool
	PrivateNetwork  bool
	NetworkZone     string
	PlacementGroups []string
}

func (in Input) cluster(controlPlane string) clusterData {
	c := in.Cluster
	_, notAnAddress := netip.ParseAddr(c.Kubernetes.Endpoint)
	data := clusterData{
		ControlPlane: controlPlane,
		Regions:      c.ControlPlane.Locations,
		// Cloud masters come and go, so a name can only lead to a balancer.
		LoadBalancer:   c.Kubernetes.Endpoint == "" || !c.ControlPlane.BareMetal() && notAnAddress != nil,
		PrivateNetwork: c.ClusterAPI.PrivateNetwork,
		NetworkZone:    config.NetworkZone(c.HCloud.Location),
	}
	if len(data.Regions) == 0 {
		data.Regions = []string{c.HCloud.Location}
	}
	for _, domain := range in.Layout.CloudDomains() {
		data.PlacementGroups = append(data.PlacementGroups, in.placementGroup(domain))
	}
	return data
}

// placementGroup leaves out the cluster's name, which CAPH puts back.
func (in Input) placementGroup(domain string) string {
	return strings.TrimPrefix(domain, in.Cluster.Name+"-")
}

// pools gives each group one pool, and a cloud group one for each placement group and location.
func (in Input) pools() ([]*pool, error) {
	var pools []*pool
	named := map[string]*pool{}
	for _, g := range in.Cluster.Groups() {
		for _, node := range in.Layout.Group(g.Name) {
			name := in.poolName(g, node)
			p := named[name]
			if p == nil {
				p = in.newPool(name, g, node)
				named[name], pools = p, append(pools, p)
			}
			if p.Group.Name != g.Name {
				return nil, fault.Inputf("%s: groups %s and %s would both have a MachineDeployment %s",
					in.Cluster.Where(g.Field+".name"), p.Group.Name, g.Name, name).Hintf("rename one of them")
			}
			p.Replicas++
		}
	}
	return pools, nil
}

// poolName stays the same when the group grows or spreads to further locations.
func (in Input) poolName(g config.Group, node placement.Node) string {
	c := in.Cluster
	name := c.Name + "-" + g.Name
	if !g.BareMetal() && !g.IsControlPlane() {
		if shard := placement.Index(node.Domain); g.AvailabilityGroup == "" && shard > 1 {
			name += fmt.Sprintf("-%d", shard)
		}
		if node.Location != c.HCloud.Location {
			name += "-" + node.Location
		}
	}
	// It is a label's value, and with Cluster API's two suffixes a host name.
	const longest = 51
	if len(name) > longest {
		name = strings.TrimRight(name[:longest-hashLength-1], "-") + "-" + hash(name)
	}
	return name
}

func nodeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// JinjaSafe escapes the braces in JSON that would start a tag of Jinja, which Cluster API passes a
// node's files through. They can stand only in a string.
func JinjaSafe(document string) string {
	return strings.NewReplacer("{{", `\u007b\u007b`, "{%", `\u007b%`, "{#", `\u007b#`).Replace(document)
}
