// Package report holds the documents that cross from one machine to another: what a node reports, and
// what an operator has approved for it.
//
// Start with [Load] or [Parse], which read a machine from any of the forms that people save.
package report

import (
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

// Report is what "storagectl report" prints.
type Report struct {
	APIVersion   string `json:"apiVersion"`
	Kind         string `json:"kind"`
	AgentVersion string `json:"agentVersion"`
	// Inventory includes what was found where the plan would put partitions.
	Inventory disks.Machine  `json:"inventory"`
	Health    []smart.Health `json:"health,omitempty"`
	Policy    planner.Policy `json:"policy"`
	Plan      planner.Plan   `json:"plan"`
}

// Inventory is what "storagectl inventory" prints.
type Inventory struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	disks.Machine
}

// The kinds of document.
const (
	KindReport    = "Report"
	KindInventory = "Inventory"
	KindApprovals = "Approvals"
	kindPlan      = "Plan"
)

// Load is [Parse] for the file at path, or for stdin where that is "-".
func Load(path string, stdin io.Reader) (Report, error) {
	data, err := input.Read(path, stdin)
	if err != nil {
		return Report{}, err
	}
	return Parse(input.Name(path), data)
}

// Parse reads one machine from a report, an inventory, "lsblk -J" output or a HetznerBareMetalHost.
// From all but a report it fills in the inventory alone. name is what messages call the file.
func Parse(name string, data []byte) (Report, error) {
	docs, err := input.Parse(name, data)
	if err != nil {
		return Report{}, err
	}
	objects := input.Objects(docs)
	machines := slices.DeleteFunc(slices.Clone(objects), func(n *yaml.Node) bool {
		kind := input.String(n, "kind")
		return kind != KindReport && kind != KindInventory && !scan.Describes(n)
	})
	switch {
	case len(machines) > 1:
		return Report{}, fault.Inputf("%s describes %d machines, from lines %d and %d on",
			name, len(machines), machines[0].Line, machines[1].Line).
			Hintf("give one machine at a time")
	case len(machines) == 0 && len(objects) > 0 && input.String(objects[0], "kind") == kindPlan:
		return Report{}, fault.Inputf("%s is a plan, which does not say what the disks hold", name).
			Hintf(`save the output of "storagectl report"`)
	case len(machines) == 0:
		return Report{}, fault.Inputf("%s is neither a storagectl report, nor lsblk's JSON, nor a HetznerBareMetalHost", name).
			Hintf(`save the output of "storagectl report" or of "lsblk -J -b -O"`)
	}
	r, err := parseMachine(name, machines[0])
	if err != nil {
		return Report{}, err
	}
	for _, d := range r.Inventory.Disks {
		if err := d.Validate(); err != nil {
			return Report{}, fault.Inputf("%s: %w", name, err).Hintf("save the file again")
		}
	}
	r.Inventory = r.Inventory.Merged()
	return r, nil
}

func parseMachine(name string, n *yaml.Node) (r Report, err error) {
	switch input.String(n, "kind") {
	case KindReport:
		err = decode(name, n, &r)
		if err == nil && input.Field(n, "inventory", "disks") == nil {
			err = fault.Inputf("%s: the report has no inventory", name).Hintf("take the report again")
		}
	case KindInventory:
		var inventory Inventory
		err = decode(name, n, &inventory)
		r.Inventory = inventory.Machine
	default:
		r.Inventory, err = scan.Parse(name, n)
	}
	return r, err
}

// decode skips unknown keys, since later releases add fields within a version.
func decode[T any](name string, n *yaml.Node, doc *T) error {
	if version := input.String(n, "apiVersion"); version != planner.APIVersion {
		return fault.Inputf("%s has the apiVersion %q, and this release reads %s", name, version, planner.APIVersion).
			Hintf("use the release that wrote it")
	}
	return input.Decode(n, doc).Err(name)
}
