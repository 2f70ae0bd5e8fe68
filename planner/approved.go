package planner

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// Approved is [Build] for a machine that may create partitions only if the plan has the approved digest;
// "" stands for no approval. What is on the disks already comes back without one.
func Approved(m disks.Machine, policy Policy, digest string) Plan {
	plan := Build(m, policy)
	if plan.Digest == digest {
		return plan
	}
	difference := fmt.Sprintf("the plan for these disks (%s) is not the approved one (%s)", plan.Digest, digest)
	if digest == "" {
		difference = "no approval names a disk of this machine"
	}
	if !plan.Has(Keep) && !plan.Has(Restore) {
		plan.Refusals = append(plan.Refusals, Refusal{
			Code: NotApproved, Message: difference,
			Hint: `compare "storagectl plan show" with what was approved; ` +
				`if the disks or sizes changed on purpose, approve the new plan`,
		})
		return plan
	}
	if plan.Has(Create) {
		policy.RestoreOnly = true
		plan = Build(m, policy)
	}
	plan.Warnings = append(slices.Clip(plan.Warnings), difference+"; what is on the disks is kept, and nothing new is created")
	return plan
}
