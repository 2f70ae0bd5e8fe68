package manifests

import (
	"errors"
	"fmt"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	// CAPH writes a dedicated server's user data with one SSH command, which sshd hands to the shell as one
	// argument. Linux takes none longer than this.
	largestUserData = 131071
	// What the user data holds besides approvals: at least the scripts, and at most a master's certificates too.
	leastOtherUserData = 7 << 10
	mostOtherUserData  = 32 << 10

	largestPlainApprovals = 64 << 10
	// largestGroup can be checked before any disk is known. Compressed, that many approvals of ten disks fit.
	largestGroup = 500

	largestSecret = 1 << 20
	// otherSecretData is room for the scripts and the agent's address.
	otherSecretData = 12 << 10
)

const (
	moveToTemplates2 = `set clusterAPI.templates: 2; on a live cluster ` +
		`"controlctl upgrade" then replaces every machine once`
	splitCluster = "put further servers into another cluster"
	splitGroup   = "put further servers into another group"
)

// inUserData is the size of a file once Cluster API has indented its lines.
func inUserData(file string) int { return len(file) + 6*strings.Count(file, "\n") }

func secretSize(files map[string]string) (size int) {
	for _, content := range files {
		size += len(content)
	}
	return size
}

// checkCounts refuses more servers than can work, whatever disks they turn out to have.
func checkCounts(c *config.Cluster) error {
	var errs []error
	var smallest []report.Approval
	for _, g := range c.Groups() {
		if len(g.Servers) > largestGroup && c.ClusterAPI.Templates != config.Templates1 {
			errs = append(errs, fault.Inputf("%s: a group can have at most %d servers, since each gets the approvals of all "+
				"in its user data, and this one has %d",
				c.Where(g.Field+".servers"), largestGroup, len(g.Servers)).Hintf(splitGroup))
		}
		for _, server := range g.Servers {
			smallest = append(smallest, smallestApproval(c, g, server))
		}
	}
	files, err := approvalFiles(c, smallest)
	if err != nil {
		return err
	}
	const room = largestUserData - leastOtherUserData
	if size := inUserData(files[ApprovalsKey]); size > room && c.ClusterAPI.Templates == config.Templates1 {
		return fault.Inputf("%s: under templates 1 each server gets the approvals of all %d, and CAPH cannot "+
			"write user data of more than %d bytes, which is at most %d servers",
			c.Where("clusterAPI.templates"), len(smallest), largestUserData, len(smallest)*room/size).Hintf(moveToTemplates2)
	}
	return errors.Join(append(errs, checkSecret(c, files))...)
}

func smallestApproval(c *config.Cluster, g config.Group, server int64) report.Approval {
	const wwn = "0x5000000000000000"
	a := report.Approval{
		Name: fmt.Sprint(server), DiskIDs: []string{wwn, wwn}, Policy: new(g.Storage.Policy(c.Name)),
		Digest: "sha256:" + strings.Repeat("0", 64),
	}
	if g.Storage.NoMirror {
		a.DiskIDs = a.DiskIDs[:1]
	}
	return a
}

func checkSecret(c *config.Cluster, files map[string]string) error {
	size := secretSize(files)
	if size <= largestSecret {
		return nil
	}
	return fault.Refusef("the Secret %s needs at least %d KiB for the approvals of %d servers, and a Secret holds 1 MiB",
		ApprovalsSecret(c.Name), size>>10, len(c.Servers())).Hintf(splitCluster)
}

// checkSizes goes by the real approvals.
func checkSizes(c *config.Cluster, files map[string]string) error {
	errs := []error{checkSecret(c, files)}
	for _, g := range c.Groups() {
		if size := inUserData(files[GroupApprovalsKey(g.Name)]); size > largestUserData-mostOtherUserData {
			errs = append(errs, fault.Refusef("%s: the approvals of these %d servers take %d KiB even when compressed, "+
				"and the user data that CAPH can write has room for %d KiB", c.Where(g.Field+".servers"), len(g.Servers),
				size>>10, (largestUserData-mostOtherUserData)>>10).Hintf(splitGroup))
		}
	}
	return errors.Join(errs...)
}

func sizeWarnings(c *config.Cluster, files map[string]string) []string {
	var warnings []string
	size := inUserData(files[ApprovalsKey])
	if size > largestUserData-mostOtherUserData && c.ClusterAPI.Templates == config.Templates1 {
		warnings = append(warnings, fmt.Sprintf("%s: under templates 1 each server gets all approvals, "+
			"which take %d bytes; CAPH installs no server once they and up to %d KiB of scripts and certificates "+
			"pass %d bytes; %s",
			c.Where("clusterAPI.templates"), size, mostOtherUserData>>10, largestUserData, moveToTemplates2))
	}
	if size := secretSize(files) + otherSecretData; size > largestSecret*4/5 {
		warnings = append(warnings, fmt.Sprintf("the Secret %s takes about %d KiB of the 1 MiB that a Secret holds; %s",
			ApprovalsSecret(c.Name), size>>10, splitCluster))
	}
	return warnings
}
