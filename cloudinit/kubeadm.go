package cloudinit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

// Role is how a node enters its cluster.
type Role int

// The roles.
const (
	Worker      Role = iota
	Master           // joins the control plane
	FirstMaster      // runs kubeadm init; it can also join, for when it replaces a lost one
)

// Cluster is what all nodes of a cluster share.
type Cluster struct {
	Name              string
	KubernetesVersion string // such as v1.34.3
	ContainerdVersion string // may be empty
	Endpoint          string // host and port of the API
	CertSANs          []string
	Pods, Services    netip.Prefix
	APIServerArgs     map[string]string
	// APITimeout, unless it is zero, is how long kubeadm tries a call. A load balancer is slow to notice a new master.
	APITimeout time.Duration
}

// Node is one machine of a cluster.
type Node struct {
	Name        string
	Role        Role
	Address     netip.Addr // private; carries the cluster's traffic
	Labels      map[string]string
	Taints      []Taint // a master also gets kubeadm's own, unless ExactTaints is set
	ExactTaints bool
	KubeletArgs map[string]string
}

// Taint is a Kubernetes taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// APIPort is where each master's API server listens.
const APIPort = 6443

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// readsV1beta4 is false for v1.30, the one release that nodes install whose kubeadm needs v1beta3.
func (c Cluster) readsV1beta4() bool { return !strings.HasPrefix(c.KubernetesVersion, "v1.30.") }

func (c Cluster) kind(kind string) typeMeta {
	if c.readsV1beta4() {
		return typeMeta{"kubeadm.k8s.io/v1beta4", kind}
	}
	return typeMeta{"kubeadm.k8s.io/v1beta3", kind}
}

type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// arguments are a list in v1beta4, and a map before.
type arguments struct {
	list   []argument
	asList bool
}

func (a arguments) MarshalJSON() ([]byte, error) {
	if a.asList {
		return json.Marshal(a.list)
	}
	byName := map[string]string{}
	for _, arg := range a.list {
		byName[arg.Name] = arg.Value
	}
	return json.Marshal(byName)
}

type registration struct {
	Name             string    `json:"name"`
	CRISocket        string    `json:"criSocket"`
	KubeletExtraArgs arguments `json:"kubeletExtraArgs"`
	Taints           []Taint   `json:"taints,omitzero"`
}

type localAPI struct {
	Endpoint struct {
		AdvertiseAddress netip.Addr `json:"advertiseAddress"`
		BindPort         int        `json:"bindPort"`
	} `json:"localAPIEndpoint"`
}

type timeouts struct {
	APICall string `json:"kubernetesAPICall"`
}

func (c Cluster) timeouts() timeouts {
	if c.APITimeout == 0 || !c.readsV1beta4() {
		return timeouts{}
	}
	return timeouts{c.APITimeout.String()}
}

// arguments returns first, and then more by their names.
func (c Cluster) arguments(more map[string]string, first ...argument) arguments {
	for _, name := range slices.Sorted(maps.Keys(more)) {
		first = append(first, argument{name, more[name]})
	}
	if len(first) == 0 {
		return arguments{}
	}
	return arguments{first, c.readsV1beta4()}
}

type initConfiguration struct {
	typeMeta
	localAPI
	NodeRegistration registration `json:"nodeRegistration"`
	Timeouts         timeouts     `json:"timeouts,omitzero"`
}

type clusterConfiguration struct {
	typeMeta
	ClusterName          string `json:"clusterName"`
	KubernetesVersion    string `json:"kubernetesVersion"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	APIServer            struct {
		CertSANs  []string  `json:"certSANs,omitempty"`
		ExtraArgs arguments `json:"extraArgs,omitzero"`
	} `json:"apiServer"`
	Networking struct {
		PodSubnet     netip.Prefix `json:"podSubnet"`
		ServiceSubnet netip.Prefix `json:"serviceSubnet"`
	} `json:"networking"`
}

type joinConfiguration struct {
	typeMeta
	Discovery struct {
		File struct {
			KubeConfigPath string `json:"kubeConfigPath"`
		} `json:"file"`
	} `json:"discovery"`
	ControlPlane     *localAPI    `json:"controlPlane,omitempty"`
	NodeRegistration registration `json:"nodeRegistration"`
	Timeouts         timeouts     `json:"timeouts,omitzero"`
}

func (n Node) localAPI() (api localAPI) {
	api.Endpoint.AdvertiseAddress, api.Endpoint.BindPort = n.Address, APIPort
	return api
}

// JoinConfig returns the contents of [JoinConfigPath]. It expects a kubeconfig in /etc/kubernetes/discovery.conf.
func JoinConfig(cluster Cluster, node Node) ([]byte, error) {
	join := joinConfiguration{typeMeta: cluster.kind("JoinConfiguration"), NodeRegistration: node.registration(cluster)}
	join.Discovery.File.KubeConfigPath = "/etc/kubernetes/discovery.conf"
	join.Timeouts = cluster.timeouts()
	if node.Role != Worker {
		join.ControlPlane = new(node.localAPI())
	}
	return yaml.Marshal(join)
}

// InitConfig returns the contents of [InitConfigPath].
func InitConfig(cluster Cluster, node Node) ([]byte, error) {
	shared := clusterConfiguration{
		typeMeta: cluster.kind("ClusterConfiguration"), ClusterName: cluster.Name,
		KubernetesVersion: cluster.KubernetesVersion, ControlPlaneEndpoint: cluster.Endpoint,
	}
	shared.APIServer.CertSANs, shared.APIServer.ExtraArgs = cluster.CertSANs, cluster.arguments(cluster.APIServerArgs)
	shared.Networking.PodSubnet, shared.Networking.ServiceSubnet = cluster.Pods, cluster.Services
	first, firstErr := yaml.Marshal(initConfiguration{
		cluster.kind("InitConfiguration"), node.localAPI(), node.registration(cluster), cluster.timeouts(),
	})
	second, secondErr := yaml.Marshal(shared)
	return bytes.Join([][]byte{first, second}, []byte("---\n")), cmp.Or(firstErr, secondErr)
}

func (n Node) registration(cluster Cluster) registration {
	args := []argument{{"node-ip", n.Address.String()}}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		labels = append(labels, key+"="+n.Labels[key])
	}
	if len(labels) > 0 {
		args = append(args, argument{"node-labels", strings.Join(labels, ",")})
	}
	// kubeadm taints a master only when it is given no taints.
	taints, own := n.Taints, Taint{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}
	switch {
	case n.Role == Worker:
	case n.ExactTaints:
		taints = append([]Taint{}, taints...)
	case !slices.ContainsFunc(taints, func(t Taint) bool { return t.Key == own.Key }):
		taints = append([]Taint{own}, taints...)
	}
	return registration{
		Name: n.Name, CRISocket: "unix:///run/containerd/containerd.sock", Taints: taints,
		KubeletExtraArgs: cluster.arguments(n.KubeletArgs, args...),
	}
}
