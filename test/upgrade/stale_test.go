package upgrade_test

import (
	"slices"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
)

// refusesAReportFromBeforeTheInstall has save put reports of server 4's disks, while blank, into the folder.
func (c *cluster) refusesAReportFromBeforeTheInstall(folder string, save func(string)) {
	blank := image.Machine{Dir: c.t.TempDir(), Disks: slices.Clone(c.site.Servers[c.base+4].Disks)}
	check(blank.Rescue())
	take := func(osSize string) {
		save(binary.Command{Path: c.storagectl}.Run(c.t, "report", "--os-size", osSize, "--images", blank.Dir).Want(c.t, 0).Stdout)
	}
	take("50")
	c.unchanged("upgrade --yes --reports "+folder, 3, "server #4 runs a node, and its report shows no ZFS or Ceph partition")
	take("100")
	undo := c.edit("servers: [#4, #5]", "servers: [#4, #5], storage: {osSize: 100}")
	c.unchanged("upgrade --yes --reports "+folder, 3, "server #4: the OS grows from 50 GiB to 100 GiB")
	undo()
}
