package addons_test

import (
	"strings"
	"testing"
)

// handed is a file's header under Cluster API.
const handed = "apiVersion: storagectl/v1\nkind: Cluster\nname: metal\nhcloud: {location: fsn1}\n" +
	"kubernetes: {version: v1.34.3, managedBy: clusterAPI, endpoint: 203.0.113.99}\n"

func TestValuesUnderClusterAPI(t *testing.T) {
	const cloud, metal = "controlPlane: {count: 1, serverType: cx33}\n", "controlPlane: {servers: [1]}\n"
	const network = "hcloud-ccm values env HCLOUD_NETWORK"
	const privateTargets = "hcloud-ccm values env HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP"
	for file, wants := range map[string]map[string]string{
		cloud: {
			"flannel values flannel args": "--iface-can-reach=10.0.0.1", "flannel values flannel backend": "absent",
			network: `"key":"network"`, privateTargets: "true", "hcloud-ccm values robot enabled": "false",
			"hcloud-csi chart": "hcloud-csi",
		},
		cloud + "clusterAPI: {privateNetwork: false}": {
			"flannel values flannel": `{"backend":"wireguard"}`, network: "absent", privateTargets: "absent",
		},
		// Its kubelets wait for a cloud controller, although it has no cloud server and no balancer.
		metal: {
			"flannel values flannel": `{"backend":"wireguard"}`, network: "absent", privateTargets: "absent",
			"hcloud-ccm values robot enabled": "true", "hcloud-csi chart": "absent",
		},
		metal + "workers: [{name: web, count: 1, serverType: cx43}]": {
			"hcloud-csi values node affinity":       `provided-by","operator":"NotIn","values":["robot"]}`,
			"hcloud-csi values controller affinity": "provided-by",
		},
	} {
		all := documents(t, plan(t, handed+file, nil))
		for path, want := range wants {
			if got := at(t, all, path); !strings.Contains(got, want) {
				t.Errorf("with %s: %s is %s, want %s in it", file, path, got, want)
			}
		}
	}
}
