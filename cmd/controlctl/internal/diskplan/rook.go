package diskplan

import (
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

type rookNode struct {
	Name    string       `json:"name"`
	Devices []rookDevice `json:"devices"`
}

type rookDevice struct {
	Name string `json:"name"`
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
				Nodes      []rookNode `json:"nodes"`
			} `json:"storage"`
		} `json:"spec"`
	}
	names := map[int64]string{}
	for _, n := range layout.Nodes {
		names[n.Server] = n.Name
	}
	nodes := []rookNode{}
	for _, h := range r.Hosts() {
		node := rookNode{Name: names[h.Server]}
		for _, d := range h.Plan.Disks {
			if p, found := d.Partition(disks.RoleCeph); !found {
				continue
			} else if path := stablePath(d, p); path != "" {
				node.Devices = append(node.Devices, rookDevice{path})
			} else {
				warnings = append(warnings, fmt.Sprintf("server %d: disk %s is left out, since no stable path leads to its Ceph partition", h.Server, d.ID))
			}
		}
		if len(node.Devices) > 0 {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) < 3 {
		warnings = append(warnings, fmt.Sprintf("Ceph wants three hosts, and the plans give it %s", text.Count(len(nodes), "host")))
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
