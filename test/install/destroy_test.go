package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

func TestDestroyLeavesTheServersAndTheirData(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneServer+"workers: [{name: data, servers: [2, 3]}]", 1, 2, 3)
	w.await(2, 3).bootstrap()
	w.Servers[2].Reset(nil)
	w.Servers[3].RunOS()
	w.refused("node bm-metal-3: cannot be stopped", "destroy")
	w.Servers[3].System.Reset(nil)
	w.answer("no\n", "destroy").Want(t, 3, "bm-metal-1: the server is not cancelled, and keeps its ZFS and Ceph data")

	w.run("destroy", "--yes").Want(t, 0, "server 2 is not running its OS", "stay in your Robot account")
	for number, s := range w.Servers {
		if w.Robot.Name(number) != "" || number != 2 && s.System.File(roster) != "" {
			t.Errorf("server %d has its name %q or its roster", number, w.Robot.Name(number))
		}
		w.agent(number, "verify").Want(t, 0)
	}
	if v := w.Robot.VSwitches(); !v[0].Cancelled {
		t.Errorf("left: %+v", v)
	}
	w.want("resets", w.Robot.Calls("POST /reset"), 3)
	w.run("destroy", "--yes").Want(t, 0, "nothing to remove")

	// A new cluster of the name finds the data again.
	w.cluster(oneServer)
	w.bootstrap("--force-rescue=1").Want(t, 1, "keeps ZFS")
	w.agent(1, "verify").Want(t, 0)
}

func TestErasingNeedsItsFlagAndTheName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneServer)
	s := w.add(site.Spec{Server: robot.Server{Number: 1}, Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0)}})
	must(t, s.Edit(2, func(disk image.Target) error { return disk.Put(1024+56, []byte{0x53, 0xef}) }))
	w.Robot.AddVSwitch("the user's own", 4000, 1)
	w.edit("storage: {", "storage: {hosts: [{server: 1, exclude: ["+s.Disks[2].WWN+"]}], ")
	w.bootstrap()
	w.refused("--yes does not cover --erase-disks", "destroy", "--erase-disks")
	w.agent(1, "verify").Want(t, 0)

	w.answer("metal\n", "destroy", "--erase-disks").Want(t, 0, "ALL DATA ON ITS DISKS IS ERASED", "Kept vswitch")
	w.agent(1, "verify").Want(t, 3, "has not partitioned")
	magic := make([]byte, 2)
	must(t, s.Edit(2, func(disk image.Target) error { _, err := disk.Medium.ReadAt(magic, 1024+56); return err }))
	if v := w.Robot.VSwitches(); magic[0] != 0x53 || len(v) != 1 || !slices.Equal(v[0].Servers, []int64{1}) {
		t.Errorf("the excluded disk has %x, and the vSwitches are %+v", magic, v)
	}
}

func TestDedicatedMastersBehindTheCloudsBalancer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "controlPlane: {servers: [1, 2, 3]}\naddons: [{name: hcloud-ccm, enabled: false}]", 1, 2, 3)
	w.edit(", failoverIP: "+failoverIP, "")
	w.run("bootstrap", "--yes").Want(t, 2, "no Hetzner Cloud token")
	cloud := hcloud.Start(hcloud.Config{})
	defer cloud.Close()
	w.controlctl.Env = append(w.controlctl.Env, cloud.Env()...)
	w.bootstrap()
	project := cloud.Project()
	var targets []string
	for _, target := range project.Balancers[0].Targets {
		if target.IP != nil {
			targets = append(targets, target.IP.IP)
		}
	}
	if subnet := project.Networks[0].Subnets[1]; strings.Join(targets, " ") != "10.0.1.2 10.0.1.3 10.0.1.4" || subnet.VSwitchID != w.Robot.VSwitches()[0].ID {
		t.Errorf("the balancer leads to %v, and the network has %+v", targets, subnet)
	}
	w.run("destroy", "--yes").Want(t, 0)
	if left := cloud.Summary(); len(left) > 0 || !w.Robot.VSwitches()[0].Cancelled {
		t.Errorf("left: %q and %+v", left, w.Robot.VSwitches())
	}
}

func TestACloudClusterRefusesDedicatedServersBeforeAnyReset(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", 1)
	cloud := hcloud.Start(hcloud.Config{})
	defer cloud.Close()
	w.controlctl.Env = append(w.controlctl.Env, cloud.Env()...)
	const file = "{apiVersion: storagectl/v1, kind: Cluster, name: metal, hcloud: {location: fsn1},\n" +
		"controlPlane: {count: 1, serverType: cx33}, kubernetes: {version: v1.34.3}}"
	w.write("cluster.yaml", file)
	w.run("bootstrap", "--yes").Want(t, 0)
	w.edit("v1.34.3}", "v1.34.3, managedBy: controlctl}, workers: [{name: data, servers: [1]}]")
	w.refused("was created without dedicated servers", "bootstrap")
}
