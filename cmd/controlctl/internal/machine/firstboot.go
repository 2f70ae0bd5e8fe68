package machine

import (
	"net/netip"
	"regexp"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// installable is what has packages, and works with containerd 2: the releases from v1.30 on.
var installable = regexp.MustCompile(`^v1\.[3-9]\d\.\d+$`)

// UserData returns what node runs at first boot, with address as its private one. fallback is the
// API's address where the file names no endpoint; it is also put in the API's certificate.
func UserData(c *config.Cluster, node placement.Node, address, fallback netip.Addr, steps ...cloudinit.Step) (string, error) {
	k := c.Kubernetes
	if !installable.MatchString(k.Version) {
		return "", fault.Inputf("%s: cloud servers cannot install %s", c.Where("kubernetes.version"), k.Version).
			Hintf("name a final release from v1.30.0 on")
	}
	shared := Shared(c, netip.AddrPortFrom(fallback, cloudinit.APIPort).String())
	if k.ManagedBy == config.ByControlctl {
		return cloudinit.InstallUserData(shared, AuthorizedKeys(c), steps...)
	}
	if named, ok := NamedEndpoint(c); ok {
		shared.Endpoint = named.Internal
	}
	shared.CertSANs = append([]string{fallback.String()}, k.CertSANs...)
	own := Own(c, node, address)
	if node.StandsInForEndpoint() {
		own.Role = cloudinit.FirstMaster
	}
	return cloudinit.UserData(shared, own, steps...)
}

// Shared returns what kubeadm is told on every node of c.
func Shared(c *config.Cluster, endpoint string) cloudinit.Cluster {
	k := c.Kubernetes
	return cloudinit.Cluster{
		Name: c.Name, KubernetesVersion: k.Version, ContainerdVersion: k.ContainerdVersion, Endpoint: endpoint,
		CertSANs: k.CertSANs, Pods: k.PodRange.Prefix, Services: k.ServiceRange.Prefix, APIServerArgs: k.APIServerArgs,
	}
}

// Own returns what kubeadm is told of one node.
func Own(c *config.Cluster, node placement.Node, address netip.Addr) cloudinit.Node {
	g, _ := c.Group(node.Group)
	own := cloudinit.Node{Name: node.Name, Address: address, Labels: node.Labels, ExactTaints: true, KubeletArgs: g.KubeletArgs}
	for _, taint := range placement.AllTaints(c, node) {
		own.Taints = append(own.Taints, cloudinit.Taint(taint))
	}
	if node.Role == placement.Master {
		own.Role = cloudinit.Master
	}
	return own
}

// KeyMark ends the lines of a node's authorized_keys that come from the cluster file.
const KeyMark = " controlctl-managed"

// AuthorizedKeys returns those lines.
func AuthorizedKeys(c *config.Cluster) []string {
	var lines []string
	for _, key := range c.SSH.AuthorizedKeys {
		lines = append(lines, key+KeyMark)
	}
	return lines
}
