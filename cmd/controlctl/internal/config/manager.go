package config

import (
	"fmt"
)

// Manager is who runs kubeadm.
type Manager string

// The managers.
const (
	ByControlctl Manager = "controlctl"
	ByClusterAPI Manager = "clusterAPI"
	ByUser       Manager = "user"
)

const managerField = "kubernetes.managedBy"

// manager settles who runs Kubernetes.
func (k *checker) manager() {
	by := &k.Kubernetes.ManagedBy
	switch {
	case k.source.has(managerField):
		oneOf(k, managerField, by, ByControlctl, ByClusterAPI, ByUser)
	case k.Cloud.HasRobot && (len(k.Servers()) > 0 || k.source.node("clusterAPI") != nil):
		*by = ByClusterAPI
	default:
		*by = ByUser
	}
	const hetznerOnly = "Cluster API manifests are written for Hetzner only"
	switch {
	case !k.Cloud.HasRobot && *by == ByClusterAPI:
		k.problem(managerField, hetznerOnly+"; choose controlctl or user")
	case !k.Cloud.HasRobot:
		k.forbid("", hetznerOnly+"; remove it", "clusterAPI")
	case *by == ByClusterAPI:
		k.clusterAPI()
	default:
		k.forbid("", fmt.Sprintf("has no effect with managedBy: %s; remove it, or choose clusterAPI", *by), "clusterAPI")
	}
	if *by != ByClusterAPI {
		k.ClusterAPI = nil
	}
	if *by == ByUser {
		for _, g := range k.Groups() {
			k.forbid(g.Field+".", "dedicated servers need managedBy: controlctl or clusterAPI", "servers")
		}
	}
}

// forbidUnmanaged refuses the keys that only controlctl acts on.
func (k *checker) forbidUnmanaged() {
	if k.Kubernetes.ManagedBy != ByControlctl {
		const why = "takes effect only with kubernetes.managedBy: controlctl; set that, or remove this"
		k.forbid("", why, "kubernetes.apiServerArgs", "kubernetes.kubeletArgs", "hcloud.loadBalancer", "ssh", "hooks")
		if k.Kubernetes.ManagedBy != ByClusterAPI {
			k.forbid("", why, "kubernetes.podNetwork", "addons")
		}
		for _, g := range k.Groups() {
			k.forbid(g.Field+".", why, "kubeletArgs", "hooks")
		}
	}
}
