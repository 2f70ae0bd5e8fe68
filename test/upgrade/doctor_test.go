package upgrade_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
	"github.com/storagectl/storagectl/test/standin/site"
)

// fixOf waits for a finding, and returns its fix.
func (c *cluster) fixOf(code string) (fix string) {
	c.t.Helper()
	kubelab.Eventually(c.t, "doctor to find "+code, func() bool {
		command, args := c.command([]string{"doctor", "-n", c.namespace, "-o", "json"})
		var report struct{ Findings []struct{ Code, Fix string } }
		check(json.Unmarshal([]byte(command.Run(c.t, args...).Stdout), &report))
		for _, f := range report.Findings {
			if f.Code == code {
				fix = f.Fix
			}
		}
		return fix != ""
	})
	return fix
}

// runFix runs a fix in the cluster file's folder, and answers its question. Commands that log in to servers
// get the lab's flags.
func (c *cluster) runFix(fix string) binary.Result {
	c.t.Helper()
	command, flags := c.command([]string{"host"})
	dir := c.t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\n[ \"$2\" = retry ] || set -- \"$@\" %s\nexec %s \"$@\"\n",
		strings.Join(flags[1:], " "), command.Path)
	check(os.WriteFile(filepath.Join(dir, "controlctl"), []byte(wrapper), 0o755))
	command.Path, command.Stdin = "sh", "y\n"
	return command.Run(c.t, "-c", "PATH="+dir+":$PATH; "+fix)
}

// testDoctorsFixes needs a cluster that has just been made.
func testDoctorsFixes(c *cluster) {
	t := c.t
	// A Machine's first boot is settled when the Machine is made, so the one that waits for server 7 has the
	// old disks in it.
	server := c.site.Servers[c.base+7]
	dying := server.Disks[1].WWN
	c.caph.SetHardware(c.base+7, caph.Hardware{
		Disks:     []string{server.Disks[0].WWN, dying},
		CheckDisk: "check-disk failed!\n" + dying + " (/dev/sdb): 5 Reallocated FAILING_NOW 9",
	})
	c.lab.Do(t, http.MethodDelete, c.path("machines", c.machineOn(c.base+7).Name), nil)
	fix := c.fixOf("check-disk")
	// CAPH's remediation gives up the Machine that met the error.
	c.lab.Do(t, http.MethodDelete, c.path("machines", c.machineOn(c.base+7).Name), nil)
	kubelab.Eventually(t, "a Machine to wait for the host", func() bool {
		machines := c.lab.Kubectl(t, "", "get", "hetznerbaremetalmachines", "-n", c.namespace, "-o", "json")
		return strings.Contains(machines.Stdout, "NoAvailableHost")
	})
	c.unchanged("upgrade --yes", 3, "check-disk", "FAILING_NOW")
	undo := c.edit("#6, #7", "#6")
	c.run("upgrade --dry-run", 0)
	undo()

	server.Disks = site.Disks(c.base+7, image.NVMe(6), image.NVMe(7))
	check(server.Save())
	c.boot(c.base + 7)
	c.caph.SetHardware(c.base+7, caph.Hardware{Disks: []string{server.Disks[0].WWN, server.Disks[1].WWN}})
	// The server comes back with a new host key, which the operator has to confirm.
	c.runFix(fix).Want(t, 3, c.numbered("--accept-host-key #7"))
	c.runFix(strings.Replace(fix, " && ", c.numbered(" --accept-host-key #7 && "), 1)).Want(t, 0, "delete Machine")
	c.caph.Settle()
	approvals := c.machineOn(c.base + 7).File("/etc/storagectl/approvals.json")
	if strings.Contains(approvals, dying) || !strings.Contains(approvals, server.Disks[1].WWN) {
		t.Errorf("server 7 was installed under the old approval:\n%s", approvals)
	}
	c.run("doctor -f cluster.yaml", 0, "0 errors and 0 warnings")

	// Replicas that were raised by hand are an error that the upgrade itself cures.
	c.caph.Gone()
	c.patch(c.path("machinedeployments", "shop-web"), `{"spec": {"replicas": 3}}`)
	c.runFix(c.fixOf("too-few-hosts")).Want(t, 0)
	c.caph.Settle()
	c.run("doctor -f cluster.yaml", 0, "0 errors and 0 warnings")
	if gone := c.removed(); slices.ContainsFunc(gone, func(server int64) bool { return server != 0 }) {
		t.Errorf("the fix took servers %v", gone)
	}
}
