package machine

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"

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
	endpoint := netip.AddrPortFrom(fallback, cloudinit.APIPort).String()
	if k.Endpoint != "" {
		endpoint = net.JoinHostPort(k.Endpoint, strconv.Itoa(k.Port))
	}
	own := cloudinit.Node{Name: node.Name, Address: address, Labels: node.Labels}
	for _, taint := range node.Taints {
		own.Taints = append(own.Taints, cloudinit.Taint(taint))
	}
	if node.Role == placement.Master {
		own.Role = cloudinit.Master
	}
	if node.StandsInForEndpoint() {
		own.Role = cloudinit.FirstMaster
	}
	return cloudinit.UserData(cloudinit.Cluster{
		Name: c.Name, KubernetesVersion: k.Version, ContainerdVersion: k.ContainerdVersion, Endpoint: endpoint,
		CertSANs: append([]string{fallback.String()}, k.CertSANs...), Pods: k.PodRange.Prefix, Services: k.ServiceRange.Prefix,
	}, own, steps...)
}
