package edits

import (
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
)

// class is what becomes of an edit to a key of a live cluster.
type class int

const (
	// applied keys are compared with the real thing by whatever acts on them, which refuses or lists what it cannot do.
	applied class = iota
	// fixed keys are recorded on the masters, and an edit is refused.
	fixed
	// perServer keys are recorded on each server, and an edit is pending until that record changes.
	perServer
	// perNode keys are perServer keys that also show in a running cluster, where an upgrade can change them.
	perNode
	// perMaster keys are perNode keys that only masters have.
	perMaster
	// synced keys are recorded on the masters, and an edit is pending until bootstrap has taken it to the cluster.
	synced
	// unused keys mean nothing to such a cluster, and are listed while the file has them.
	unused
)

// row classes a key and all below it that has no row of its own.
type row struct {
	// key starts with "group." for a key of the control plane and of each group of workers.
	key string
	// own is the class where controlctl makes the machines, and capi where Cluster API does.
	own, capi class
	// matters, unless it is nil, is false for the clusters where the key is unused.
	matters func(*config.Cluster) bool
}

// The keys that have rules of their own.
const (
	groupPrefix = "group."
	managerKey  = "kubernetes.managedBy"
)

// rows is every key of the cluster file. docs/upgrading.md has the same in words.
func rows() []row {
	return []row{
		{"apiVersion", applied, applied, nil},
		{"kind", applied, applied, nil},
		{"name", applied, applied, nil}, // another name is another cluster
		{"provisioner", applied, unused, (*config.Cluster).UsesCloud},

		{managerKey, fixed, fixed, nil},
		{"kubernetes.endpoint", fixed, fixed, nil},
		{"kubernetes.port", fixed, fixed, nil},
		{"kubernetes.podRange", fixed, fixed, nil},
		{"kubernetes.serviceRange", fixed, fixed, nil},
		{"kubernetes.failoverIP", fixed, applied, hasDedicated},
		{"kubernetes.version", perNode, applied, nil},
		{"kubernetes.containerdVersion", perServer, applied, nil},
		{"kubernetes.certSANs", perMaster, applied, nil},
		{"kubernetes.apiServerArgs", perMaster, unused, nil},
		{"kubernetes.schedulableMasters", perMaster, applied, nil},
		{"kubernetes.kubeletArgs", applied, unused, nil}, // through each group's
		{"kubernetes.podNetwork", synced, applied, nil},

		{"hcloud.location", fixed, fixed, onHetzner},
		{"hcloud.image", perServer, applied, hasHetznerCloudServers},
		{"hcloud.loadBalancer", applied, unused, nil},
		{"azure.region", applied, unused, nil},
		{"azure.subscription", applied, unused, nil},
		{"azure.resourceGroup", applied, unused, nil},
		{"azure.publicIP", applied, unused, nil},
		{"azure.ingressPorts", applied, unused, nil},
		{"azure.faultDomains", fixed, unused, onAzure},
		{"azure.image", perServer, unused, onAzure},

		{"network.range", fixed, fixed, (*config.Cluster).HasPrivateNetwork},
		{"network.subnet", fixed, fixed, (*config.Cluster).HasPrivateNetwork},
		{"network.vswitch", applied, unused, hasDedicated},
		{"firewall", applied, unused, nil},
		{"ssh.authorizedKeys", synced, unused, nil},
		{"hooks.beforeJoin", applied, unused, nil}, // through each group's
		{"addons", synced, applied, nil},
		{"clusterAPI.version", unused, applied, nil},
		{"clusterAPI.namespace", unused, fixed, nil},
		{"clusterAPI.templates", unused, applied, nil},
		{"clusterAPI.privateNetwork", unused, fixed, nil},
		{"agent", perServer, applied, (*config.Cluster).RunsAgent},
		{"storage", applied, applied, hasStorage}, // through each group's
		{"storage.ceph", synced, applied, hasDedicated},
		{"storage.zfsVolumes", synced, applied, hasStorageAddons},
		{"storage.monitoring", synced, applied, hasStorageAddons},

		{"group.name", applied, applied, nil},
		{"group.count", applied, applied, nil},
		{"group.servers", applied, applied, nil},
		{"group.serverType", applied, applied, nil},
		{"group.addresses", applied, unused, nil},
		{"group.locations", perServer, applied, onHetzner},
		{"group.availabilityGroup", perServer, applied, nil},
		{"group.labels", perNode, applied, nil},
		{"group.taints", perNode, applied, nil},
		{"group.hypershift", perServer, applied, nil},
		{"group.kubeletArgs", perNode, unused, nil},
		{"group.hooks", perNode, unused, nil},
		{"group.storage", perServer, applied, hasStorage},
		{"group.dataDisks", perServer, unused, onAzure},
	}
}

func (r row) class(c *config.Cluster) class {
	switch {
	case r.matters != nil && !r.matters(c):
		return unused
	case c.ClusterAPI != nil:
		return r.capi
	}
	return r.own
}

func onHetzner(c *config.Cluster) bool    { return c.HCloud != nil }
func onAzure(c *config.Cluster) bool      { return c.Azure != nil }
func hasDedicated(c *config.Cluster) bool { return len(c.Servers()) > 0 }
func hasStorage(c *config.Cluster) bool   { return c.Cloud.HasDataDisks || hasDedicated(c) }

func hasStorageAddons(c *config.Cluster) bool {
	return hasStorage(c) && c.Kubernetes.ManagedBy != config.ByUser
}

func hasHetznerCloudServers(c *config.Cluster) bool {
	return onHetzner(c) && slices.ContainsFunc(c.Groups(), func(g config.Group) bool { return !g.BareMetal() })
}
