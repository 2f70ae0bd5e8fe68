package diskplan

import (
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// RookNode is an entry in a CephCluster's list of nodes.
type RookNode struct {
	Name    string       `json:"name"`
	Devices []RookDevice `json:"devices"`
}

// RookDevice is a Ceph partition, by a path that follows the hardware.
type RookDevice struct {
	Name   string `json:"name"`
	Config struct {
		DeviceClass disks.Type `json:"deviceClass"`
	} `json:"config"`
}

// CephDevices returns the Ceph partitions of a plan, and a warning for each that Rook could not find again.
func CephDevices(plan planner.Plan) (devices []RookDevice, warnings []string) {
	for _, d := range plan.Disks {
		p, found := d.Partition(disks.RoleCeph)
		if !found {
			continue
		}
		device := RookDevice{Name: stablePath(d, p)}
		device.Config.DeviceClass = d.Type
		if device.Name != "" {
			devices = append(devices, device)
		} else {
			warnings = append(warnings, fmt.Sprintf("disk %s is left out, since no stable path leads to its Ceph partition", d.ID))
		}
	}
	return devices, warnings
}

var cephPath = regexp.MustCompile(`^/dev/disk/(?:by-id/(?:nvme-(?:eui|nvme|uuid)\.|wwn-).*-part(?:[5-9]|\d\d+)|by-partuuid/.+)$`)

// IsCephPath reports whether [CephDevices] could have given a device that name.
func IsCephPath(name string) bool { return cephPath.MatchString(name) }

// Plans returns the hosts' plans by server.
func (r *Review) Plans() map[int64]planner.Plan {
	plans := map[int64]planner.Plan{}
	for _, h := range r.Hosts() {
		plans[h.Server] = h.Plan
	}
	return plans
}

// Rook returns the storage part of a CephCluster, with every Ceph partition by a path that follows the hardware.
func (r *Review) Rook(layout *placement.Layout) (document []byte, warnings []string, err error) {
	if err := r.Complete(); err != nil {
		return nil, nil, err
	}
	var cephCluster struct {
		Spec struct {
			Storage struct {
				// Both stay off, or Rook would take a partition that is meant for ZFS.
				AllNodes   bool       `json:"useAllNodes"`
				AllDevices bool       `json:"useAllDevices"`
				Nodes      []RookNode `json:"nodes"`
			} `json:"storage"`
		} `json:"spec"`
	}
	names := map[int64]string{}
	for _, n := range layout.Nodes {
		names[n.Server] = n.Name
	}
	nodes := []RookNode{}
	for _, h := range r.Hosts() {
		devices, leftOut := CephDevices(h.Plan)
		if len(devices) > 0 {
			nodes = append(nodes, RookNode{names[h.Server], devices})
		}
		for _, warning := range leftOut {
			warnings = append(warnings, fmt.Sprintf("server %d: %s", h.Server, warning))
		}
	}
	if len(nodes) < 3 {
		warnings = append(warnings, fmt.Sprintf("Ceph needs three hosts, and the plans give it %s", text.Count(len(nodes), "host")))
	}
	cephCluster.Spec.Storage.Nodes = nodes
	document, err = yaml.Marshal(cephCluster)
	return document, warnings, err
}

func stablePath(d planner.Disk, p planner.Partition) string {
	switch {
	case d.WWN != "" && d.Type == disks.NVMe && !strings.HasPrefix(d.WWN, "0x"):
		return fmt.Sprintf("/dev/disk/by-id/nvme-%s-part%d", d.WWN, p.Number)
	case d.WWN != "":
		return fmt.Sprintf("/dev/disk/by-id/wwn-%s-part%d", d.WWN, p.Number)
	case d.Table == disks.GPT && p.GUID != "": // a restore puts the same GUID back
		return "/dev/disk/by-partuuid/" + p.GUID
	}
	return ""
}
