package config

import (
	"cmp"
	"fmt"
)

// CAPI says how the manifests for Cluster API are written.
type CAPI struct {
	// Version is v1beta2 or v1beta1.
	Version   string    `json:"version"`
	Namespace string    `json:"namespace"`
	Templates Templates `json:"templates"`
	// PrivateNetwork puts the cloud servers into a Hetzner Cloud network. It is false where there are Robot servers.
	PrivateNetwork bool `json:"privateNetwork"`
}

// HasPrivateNetwork is false where Cluster API gives the nodes only public addresses.
func (c *Cluster) HasPrivateNetwork() bool { return c.ClusterAPI == nil || c.ClusterAPI.PrivateNetwork }

// Templates is a generation of the Cluster API templates. None ever changes, since that would replace machines.
type Templates int

// The generations.
const (
	// Templates1 hold their scripts, and give each node the approvals of all.
	Templates1 Templates = 1
	// Templates2 take their scripts and their group's approvals from the Secret.
	Templates2 Templates = 2
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Templates) UnmarshalText(text []byte) error {
	switch fold(string(text)) {
	case "1":
		*t = Templates1
	case "2":
		*t = Templates2
	default:
		return fmt.Errorf("want one of 1, 2, found %q", text)
	}
	return nil
}

func (k *checker) clusterAPI() {
	if k.ClusterAPI == nil {
		k.ClusterAPI = &CAPI{}
	}
	api := k.ClusterAPI
	api.Version, api.Namespace = cmp.Or(api.Version, "v1beta2"), cmp.Or(fold(api.Namespace), "capi-cluster")
	api.Templates = cmp.Or(api.Templates, Templates1)
	oneOf(k, "clusterAPI.version", &api.Version, "v1beta2", "v1beta1")
	k.match("clusterAPI.namespace", api.Namespace, dnsLabel, "at most 63 letters, digits and inner dashes")
	k.privateNetwork()
	if k.source.has("firewall") {
		k.warn("firewall", "has no effect, because Cluster API creates no firewalls")
	}
	if cp := k.ControlPlane; cp.Count > 0 && cp.Count%2 == 0 {
		k.problem(cp.sizeField(),
			"Cluster API refuses an even control plane of %d, since etcd needs a majority; use %d or %d",
			cp.Count, cp.Count-1, cp.Count+1)
	}
}

func (k *checker) privateNetwork() {
	const field = "clusterAPI.privateNetwork"
	cloudOnly := len(k.Servers()) == 0
	switch {
	case !k.source.has(field):
		k.ClusterAPI.PrivateNetwork = cloudOnly
	case k.ClusterAPI.PrivateNetwork && !cloudOnly:
		k.problem(field, "CAPH cannot put Robot servers into a private network; set it to false, or remove the servers")
	}
}
