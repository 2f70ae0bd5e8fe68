package addons

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// cephHosts is how many hosts hold a copy of each object, and run a monitor.
const cephHosts = 3

func hasCeph(plan planner.Plan) bool {
	devices, _ := diskplan.CephDevices(plan)
	return len(devices) > 0
}

// wantsCeph reports whether Rook is installed, or may be once the remaining plans are known.
func (in Input) wantsCeph() bool {
	hosts, unknown := in.nodesWith(hasCeph)
	return in.cephIsOn() && len(hosts)+len(unknown) >= cephHosts
}

func (in Input) cephIsOn() bool {
	return in.Cluster.Storage.Ceph && !in.Cluster.Addon(config.RookCeph).Disabled()
}

// cephNodes has an entry, which may list no device, for each dedicated server whose plan is known.
func (in Input) cephNodes() (nodes []diskplan.RookNode, warnings []string) {
	for _, n := range in.Layout.Nodes {
		plan, known := in.Plans[n.Server]
		if !known {
			continue
		}
		devices, leftOut := diskplan.CephDevices(plan)
		nodes = append(nodes, diskplan.RookNode{Name: n.Name, Devices: devices})
		for _, warning := range leftOut {
			warnings = append(warnings, fmt.Sprintf("server %d: %s", n.Server, warning))
		}
	}
	return nodes, warnings
}

// rook returns Rook's operator with our CephCluster, and its volume driver; or says why there are none.
func (s *Set) rook() ([]*addon, error) {
	in, c := s.in, s.in.Cluster
	if !in.cephIsOn() {
		return nil, nil
	}
	hosts, _ := in.nodesWith(hasCeph)
	nodes, warnings := in.cephNodes()
	s.Warnings = append(s.Warnings, warnings...)
	if !in.wantsCeph() {
		if len(hosts) > 0 || c.Has("storage.ceph") {
			s.Warnings = append(s.Warnings, fmt.Sprintf("Rook is left out: Ceph keeps %d copies on as many hosts, and the "+
				"plans have Ceph partitions on %s; add servers or disks, or set storage.ceph to false",
				cephHosts, text.Count(len(hosts), "host")))
		}
		return nil, nil
	}
	namespace, tolerations := cmp.Or(c.Addon(config.RookCeph).Namespace, config.RookCeph), in.dedicatedTolerations()
	var listed []diskplan.RookNode
	for _, n := range nodes {
		if len(n.Devices) > 0 {
			listed = append(listed, n)
		}
	}
	const provisioner = "rook-csi-rbd-provisioner"
	objects, err := fill("ceph.yaml", struct {
		Namespace, MonitorStore string
		Tolerations             []toleration
		Dedicated               *corev1.NodeAffinity
		Nodes                   []diskplan.RookNode
		Secrets                 map[string]string
	}{namespace, disks.MonitorStorePath, tolerations, onDedicated(c), listed, map[string]string{
		"provisioner": provisioner, "controller-expand": provisioner, "controller-publish": provisioner,
		"node-stage": "rook-csi-rbd-node",
	}})
	operator := &addon{
		Addon: config.Addon{
			Name: config.RookCeph, Namespace: namespace,
			Repo: "https://charts.rook.io/release", Chart: "rook-ceph", Version: "v1.20.6",
		},
		values: values{
			"tolerations": tolerations, "ceph-csi-operator": values{"controllerManager": values{"tolerations": tolerations}},
		},
		own: objects, createOnly: true, tentative: len(hosts) < cephHosts,
	}
	driver := cephDriver(namespace, tolerations)
	driver.tentative = operator.tentative
	return []*addon{operator, driver}, err
}

// onDedicated keeps the monitors where their store outlives a re-image.
func onDedicated(c *config.Cluster) *corev1.NodeAffinity {
	if c.ClusterAPI == nil {
		return requiring(labelled(placement.DedicatedLabel, corev1.NodeSelectorOpIn, "true"))
	}
	// There the label depends on which of the two cloud controllers the user runs.
	return requiring(labelled(placement.DedicatedLabel, corev1.NodeSelectorOpNotIn, "false"),
		labelled(providedByLabel, corev1.NodeSelectorOpNotIn, "cloud"))
}

// cephDriver has the names that Rook expects, and runs the driver for block volumes alone.
func cephDriver(namespace string, tolerations []toleration) *addon {
	drivers := values{}
	for _, kind := range []string{"cephfs", "nfs", "nvmeof"} {
		drivers[kind] = values{"enabled": false, "name": namespace + "." + kind + ".csi.ceph.com"}
	}
	drivers["rbd"] = values{
		"enabled": true, "name": namespace + ".rbd.csi.ceph.com",
		"nodePlugin":       values{"tolerations": []toleration{{Operator: "Exists"}}},
		"controllerPlugin": values{"tolerations": tolerations, "replicas": 2},
	}
	return &addon{
		Addon: config.Addon{
			Name: config.CephCSI, Namespace: namespace,
			Repo: "https://ceph.github.io/ceph-csi-operator", Chart: "ceph-csi-drivers", Version: "1.0.4",
		},
		values: values{"drivers": drivers, "operatorConfig": values{"namespace": namespace, "driverSpecDefaults": values{
			"imageSet":         values{"name": "rook-csi-operator-image-set-configmap"},
			"nodePlugin":       values{"priorityClassName": "system-node-critical"},
			"controllerPlugin": values{"priorityClassName": "system-cluster-critical"},
		}}},
	}
}
