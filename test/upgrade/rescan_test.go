package upgrade_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/site"
)

// wantRow looks for a line of status with these columns in a row.
func (c *cluster) wantRow(code int, columns string, phrases ...string) {
	c.t.Helper()
	out := c.run("status", code, phrases...).Stdout
	if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(c.numbered(columns), " ", " +") + `$`).MatchString(out) {
		c.t.Fatalf("no row %q in\n%s", columns, out)
	}
}

func testStatusAndRescan(c *cluster) {
	t := c.t
	c.wantRow(0, `#4 data bm-shop-#4 running \w+ \w+ approved`, "v1.35.0", "2 of 2")
	c.unchanged("host rescan #4 --yes", 0, "Nothing to do")
	c.unchanged("host rescan #9 --yes", 2, "has no server #9")

	server := c.site.Servers[c.base+4]
	old, spare := server.Disks[1], site.Disks(c.base+4, image.NVMe(7))[0]
	server.Disks[1] = spare
	check(server.Save())
	c.wantRow(3, `#4 data bm-shop-#4 running \w+ \w+ differs`, "host rescan #4")
	c.unchanged("host rescan #4 --yes", 3, "still degraded", old.WWN, "storagectl replace")
	undo := c.edit("v1.35.0", "v1.35.1")
	c.unchanged("upgrade --yes", 3, "host rescan #4")
	undo()

	c.agent(c.base+4, "replace", "--old", old.WWN, "--new", spare.WWN, "--yes").Want(t, 0)
	// On images, replace leaves the md arrays to a kernel: the OS mirror is degraded until this stands in for it.
	c.unchanged("host rescan #4 --yes", 3, "the members of an md array", "storagectl replace")
	check(server.Edit(1, func(disk image.Target) error {
		const superblock, boot = "\xfc\x4e\x2b\xa9\x01\x00\x00\x00", 1 << 30
		volume := image.UEFI.OSEnd(0)
		return errors.Join(disk.Put(volume-boot+4096, []byte(superblock)), disk.Put(volume+4096, []byte(superblock)))
	}))
	c.unchanged("host rescan #4 --dry-run", 0, "rootDeviceHints, from", spare.WWN)
	c.unchanged("host rescan #4", 3, "not confirmed")
	approvals := func() []json.RawMessage {
		var document struct{ Hosts []json.RawMessage }
		check(json.Unmarshal(c.get("secrets", "shop-storagectl").Data["approvals.json"], &document))
		return append(document.Hosts[:3], document.Hosts[4:]...)
	}
	others := approvals()
	c.wantEqual("what rescan changed", c.changes(func() { c.run("host rescan #4 --yes", 0, "Done") }),
		[]string{"hetznerbaremetalhosts/" + hostName(c.base+4), "secrets/shop-storagectl"})
	c.wantEqual("the other hosts' approvals", approvals(), others)
	c.wantEqual("the hints", c.get("hetznerbaremetalhosts", hostName(c.base+4)).Spec.RootDeviceHints.Raid.WWN, []string{server.Disks[0].WWN, spare.WWN})
	c.run("doctor -f cluster.yaml", 0, "0 errors and 0 warnings")
	c.wantRow(0, `#4 data bm-shop-#4 running \w+ \w+ approved`)
	c.unchanged("upgrade --yes", 0, "is up to date")
	undo = c.edit("wipeDisks: false", "cephMinSize: 40") // which every approval holds
	c.run("bootstrap --apply --wait=false --yes", 0)
	undo()

	// Its next install finds the new disk, and its first boot the new approval.
	release := c.holdInstalls()
	c.patch(c.hostPath(c.base+4), `{"metadata": {"labels": {"storagectl/group": null}}}`)
	c.lab.Do(t, http.MethodDelete, c.path("machines", c.machineOn(c.base+4).Name), nil)
	kubelab.Eventually(t, "the host to be free", func() bool { return c.machineOn(c.base+4).Name == "" })
	c.wantRow(3, `#4 data - available \w+ unknown unknown`, "1 of 2")
	c.patch(c.hostPath(c.base+4), `{"metadata": {"labels": {"storagectl/group": "data"}}}`)
	c.awaitInstall()
	c.wantRow(3, `#4 data shop-data-\S+ image-installing \w+ unknown unknown`)
	release()
	c.caph.Settle()
	check(server.Install(image.UEFI, 50, 0, 1))
	capture := `{"device": {"protocol": "NVMe"}, "smart_status": {"passed": false},
		"nvme_smart_health_information_log": {"critical_warning": 8, "available_spare": 100, "available_spare_threshold": 10}}`
	check(os.WriteFile(filepath.Join(server.Dir, "smart.json"), []byte(capture), 0o600))
	server.Disks[0].SMART = "smart.json"
	check(server.Save())
	c.wantRow(3, `#4 data bm-shop-#4 running \w+ fail not-restored`, "server #4: disk "+server.Disks[0].WWN)
	server.Reset(nil)
	c.wantRow(3, `#4 data bm-shop-#4 running \w+ unknown unknown`, "no report: SSH does not answer")
}
