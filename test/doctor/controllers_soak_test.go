//go:build soak

package doctor_test

import (
	"fmt"
	"testing"

	"github.com/storagectl/storagectl/test/standin/caph"
)

func TestSoakFixesInV1beta1(t *testing.T) {
	runFixes(t, (*running).fixEverything, map[string]*running{
		"by hand":                        {Worker: 100, onlyV1beta1: true},
		"from a ClusterClass":            {Worker: 200, onlyV1beta1: true, Class: "v1beta1"},
		"from a class that is left over": {Worker: 300, Class: "v1beta1"},
	})
}

func TestSoakFixesOfASmallCluster(t *testing.T) {
	runFixes(t, (*running).fixSmallCluster, map[string]*running{
		"v1beta2": {Worker: 100, Small: true},
		"v1beta1": {Worker: 200, Small: true, onlyV1beta1: true},
	})
}

// fixSmallCluster runs the fixes that ask for a value, and leaves the node names until the nodes run.
func (c *running) fixSmallCluster() {
	c.await("no-endpoint", "Set API_HOST")
	c.await("invalid-selector", "Set HOST_SELECTOR")
	c.fixManifests("API_HOST="+caph.Address(), `HOST_SELECTOR={"matchLabels": {"pool": "data"}}`)
	c.addWorker()

	c.applyFix("unstable-hostname Cluster", "ceph osd crush rename-bucket")
	rename := c.await("unstable-hostname Machine/shop-data", "predates")
	c.reinstall(caph.Hardware{Disks: []string{"0x5001"}})
	c.gone("unstable-hostname Machine/shop-data")
	c.caph.Settle()
	old, worker := c.caph.Gone()[0], c.caph.Machines()[1]
	if want := "ceph osd crush rename-bucket " + old.Node + " " + worker.Node; rename.Fix != want {
		c.t.Errorf("the fix was %q, and the re-image called for %q", rename.Fix, want)
	}

	spare := c.Worker + 1
	c.caph.SetHardware(spare, caph.Hardware{Disks: []string{"0x5001"}})
	c.applyFix("endpoint-not-in-sans KubeadmControlPlane", "203.0.113.9")
	c.await("surge-deadlock KubeadmControlPlane", "already waits")
	c.applyFix("surge-deadlock KubeadmControlPlane", "needs a spare host", fmt.Sprint("SERVER_ID=", spare))
	c.applyFix("host-stuck", "no root device hints", "NEW_WWN=0x5001")
	c.caph.Settle()
	if master := c.caph.Machines()[1]; !master.Master || master.Server != spare {
		c.t.Errorf("want the master on the spare server %d, found %s on %d", spare, master.Name, master.Server)
	}
}
