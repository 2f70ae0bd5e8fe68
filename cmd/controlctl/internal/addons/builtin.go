package addons

import (
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

const (
	hetznerCharts = "https://charts.hetzner.cloud"
	// hetznerSecret is the name under which both of Hetzner's charts look for their credentials.
	hetznerSecret = "hcloud"
	system        = "kube-system"
	// providedByLabel is "cloud" or "robot" on the nodes that Hetzner's cloud controller has initialised.
	providedByLabel = "instance.hetzner.cloud/provided-by"
)

func builtIn(in Input) []*addon {
	var list []*addon
	c := in.Cluster
	if c.Kubernetes.PodNetwork == config.Flannel {
		list = append(list, flannel(c))
	}
	if c.HasCloudController() {
		list = append(list, cloudController(in))
	}
	// Volumes attach to cloud servers only.
	if c.Cloud.HasController && slices.ContainsFunc(in.Layout.Nodes, isCloudServer) {
		list = append(list, volumeDriver(in))
	}
	return list
}

func flannel(c *config.Cluster) *addon {
	// The private interface's name varies, so it is found by the route to the network's gateway.
	gateway := c.Network.Range.Addr().Next()
	settings := values{}
	if v := c.Network.VSwitch; v.Subnet.IsValid() {
		gateway = v.Gateway()
		settings["mtu"] = config.VSwitchMTU // cloud servers have more, and all pods need the same
	}
	if c.HasPrivateNetwork() {
		settings["args"] = []string{"--ip-masq", "--kube-subnet-mgr", "--iface-can-reach=" + gateway.String()}
	} else {
		settings["backend"] = "wireguard" // VXLAN on a public address would take packets from anyone
	}
	return &addon{
		Addon: config.Addon{
			Name: config.Flannel, Namespace: "kube-flannel",
			Repo: "https://flannel-io.github.io/flannel", Chart: "flannel", Version: "v0.28.11",
		},
		values: values{"podCidr": c.Kubernetes.PodRange.String(), "flannel": settings},
	}
}

// cloudController leaves routes to the pod network, and zone labels to placement.
func cloudController(in Input) *addon {
	c := in.Cluster
	is := func(value string) values { return values{"value": value} }
	env := values{
		"HCLOUD_NETWORK_ROUTES_ENABLED":       is("false"),
		"HCLOUD_INSTANCES_ZONE_LABEL_ENABLED": is("false"),
		"HCLOUD_LOAD_BALANCERS_LOCATION":      is(c.HCloud.Location),
	}
	if c.HasPrivateNetwork() {
		stored := values{"name": hetznerSecret, "key": "network"}
		env["HCLOUD_NETWORK"] = values{"valueFrom": values{"secretKeyRef": stored}}
		// The firewalls may close the node ports on the public side.
		env["HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP"] = is("true")
	}
	return &addon{
		Addon: config.Addon{
			Name: config.HCloudCCM, Namespace: system, Repo: hetznerCharts, Chart: "hcloud-cloud-controller-manager", Version: "1.35.0",
		},
		values: values{
			"networking": values{"enabled": false}, "robot": values{"enabled": len(c.Servers()) > 0},
			"additionalTolerations": append(masterTolerations(in), leavesADeadNode()),
			"env":                   env,
		},
	}
}

func volumeDriver(in Input) *addon {
	c := in.Cluster
	controller := values{
		"hcloudVolumeDefaultLocation": c.HCloud.Location, "tolerations": masterTolerations(in),
		"volumeExtraLabels": values{machine.InstanceLabel: c.Name}, // for destroy to find them
	}
	node := values{"tolerations": []toleration{{Operator: "Exists"}}}
	if len(c.Servers()) > 0 || !c.HasPrivateNetwork() { // the latter may take dedicated servers later
		notDedicated := []values{{"key": placement.DedicatedLabel, "operator": "NotIn", "values": []string{"true"}}}
		if c.ClusterAPI != nil { // only a cloud controller labels its nodes, and each of the two in its own way
			notDedicated = append(notDedicated,
				values{"key": providedByLabel, "operator": "NotIn", "values": []string{"robot"}})
		}
		affinity := values{"nodeAffinity": values{"requiredDuringSchedulingIgnoredDuringExecution": values{
			"nodeSelectorTerms": []values{{"matchExpressions": notDedicated}},
		}}}
		controller["affinity"], node["affinity"] = affinity, affinity
		// The masters may be no place for it, and every cloud group may be tainted.
		controller["tolerations"] = tolerationsFor(c, in.Layout.Nodes[slices.IndexFunc(in.Layout.Nodes, isCloudServer)])
	}
	settings := values{"controller": controller, "node": node}
	if in.wantsCeph() { // whose class is the default, since it works on every node
		settings["storageClasses"] = []values{{"name": "hcloud-volumes", "defaultStorageClass": false, "reclaimPolicy": "Delete"}}
	}
	return &addon{
		Addon:  config.Addon{Name: config.HCloudCSI, Namespace: system, Repo: hetznerCharts, Chart: "hcloud-csi", Version: "2.22.1"},
		values: settings,
	}
}

func isCloudServer(n placement.Node) bool { return n.Server == 0 }

type toleration struct {
	Key      string `json:"key,omitempty"`
	Operator string `json:"operator"`
	Effect   string `json:"effect,omitempty"`
	Seconds  int    `json:"tolerationSeconds,omitempty"`
}

// leavesADeadNode shortens Kubernetes' five minutes, during which no new node could start without the cloud controller.
func leavesADeadNode() toleration {
	return toleration{Key: "node.kubernetes.io/unreachable", Operator: "Exists", Effect: "NoExecute", Seconds: 5}
}

// masterTolerations give a controller a place even where every worker is tainted.
func masterTolerations(in Input) []toleration { return tolerationsFor(in.Cluster, in.Layout.Nodes[0]) }

func tolerationsFor(c *config.Cluster, n placement.Node) []toleration {
	list := []toleration{}
	for _, taint := range placement.AllTaints(c, n) {
		list = append(list, toleration{Key: taint.Key, Operator: "Exists", Effect: taint.Effect})
	}
	return list
}
