package ui

import "github.com/storagectl/storagectl/planner"

// Change draws the disks of a change, and lists its steps.
func (c *Console) Change(change planner.Change) {
	if len(change.Steps) == 0 {
		c.Printf("The disks need no further change.\n")
		return
	}
	if len(change.Disks) > 0 {
		c.Disks("", change.Disks)
	}
	c.Printf("Steps:\n")
	for _, step := range change.Steps {
		c.Printf("  - %s\n", step)
	}
}
