package scan

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Describes reports whether [Parse] takes the document.
func Describes(doc *yaml.Node) bool {
	return input.Field(doc, "blockdevices") != nil || input.String(doc, "kind") == "HetznerBareMetalHost" || hostStorage(doc) != nil
}

// Parse reads a machine from "lsblk -J" output, or from a HetznerBareMetalHost or its hardware details.
// name is what messages call the file.
func Parse(name string, doc *yaml.Node) (disks.Machine, error) {
	if devices := input.Field(doc, "blockdevices"); devices != nil {
		return parseLsblk(name, devices)
	}
	return parseHost(name, doc)
}

func hardwareDetails(doc *yaml.Node) *yaml.Node {
	return cmp.Or(input.Field(doc, "spec", "status", "hardwareDetails"),
		input.Field(doc, "status", "hardwareDetails"), input.Field(doc, "hardwareDetails"), doc)
}

func hostStorage(doc *yaml.Node) *yaml.Node {
	if storage := input.Field(hardwareDetails(doc), "storage"); storage != nil && storage.Kind == yaml.SequenceNode {
		return storage
	}
	return nil
}

func parseHost(name string, doc *yaml.Node) (disks.Machine, error) {
	if hostStorage(doc) == nil {
		return disks.Machine{}, fault.Inputf("%s: the host %s has no hardwareDetails, "+
			"which CAPH fills in only once a Machine has claimed it",
			name, input.String(doc, "metadata", "name")).
			Hintf(`save the host again later, or run "storagectl report" on it in rescue`)
	}
	var details struct {
		NICs []struct {
			SpeedMbps int `json:"speedMbps"`
		} `json:"nics"`
		Storage []struct {
			Name      string `json:"name"`
			SizeBytes int64  `json:"sizeBytes"`
			Model     string `json:"model"`
			Serial    string `json:"serialNumber"`
			WWN       string `json:"wwn"`
			Rota      bool   `json:"rota"`
		} `json:"storage"`
	}
	if err := input.Decode(hardwareDetails(doc), &details).Err(name); err != nil {
		return disks.Machine{}, err
	}
	m := disks.Machine{RecordsUnknown: true,
		Notes: []string{"a HetznerBareMetalHost does not say what its disks hold: " +
			"this plan assumes that they are blank, and the node checks before it writes"}}
	for _, nic := range details.NICs {
		m.NICMbps = max(m.NICMbps, nic.SpeedMbps)
	}
	for _, s := range details.Storage {
		reason := skipReason(s.Name)
		if reason == "" && s.SizeBytes == 0 {
			reason = "it has no sizeBytes"
		}
		if reason != "" {
			m.Skipped = append(m.Skipped, disks.Skipped{Name: s.Name, Reason: reason})
			continue
		}
		d := newDisk(s.Name)
		d.WWN, d.Serial, d.Model, d.SizeBytes = cleanWWN(s.WWN), strings.TrimSpace(s.Serial), strings.TrimSpace(s.Model), s.SizeBytes
		d.Type = diskType(strings.HasPrefix(s.Name, "nvme"), s.Rota)
		m.Disks = append(m.Disks, d)
	}
	return m, nil
}
