package upgrade_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/ceph"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/tier"
)

// rook is a cluster whose server #4 has its disks changed.
type rook struct {
	*cluster
	// lab is the workload cluster, and namespace is Rook's in it.
	lab       *kubelab.Lab
	namespace string
	ceph      *ceph.Cluster
	server    site.Server
	osds      int
}

func (r *rook) deployment(id int) string {
	return fmt.Sprintf("/apis/apps/v1/namespaces/%s/deployments/rook-ceph-osd-%d", r.namespace, id)
}

func startRook(c *cluster) *rook {
	t := c.t
	c.tools = t.TempDir()
	r := &rook{cluster: c, ceph: must(ceph.Start(c.tools)), server: c.site.Servers[c.base+4]}
	r.lab, r.namespace = c.caph.Workload, c.caph.Workload.Namespace(t)
	t.Cleanup(r.ceph.Close)
	r.ceph.Stopped = func(id int) bool {
		return strings.Contains(string(r.lab.Do(t, http.MethodGet, r.deployment(id), nil)), `"replicas":0`)
	}
	for crd := range strings.SplitSeq(string(must(os.ReadFile(tier.Corpus(t, "addons", "rook-1.20.6.crds.yaml")))), "\n---\n") {
		if strings.Contains(crd, "name: cephclusters.ceph.rook.io") {
			r.lab.Kubectl(t, crd, "create", "-f", "-").Want(t, 0)
		}
	}
	kubelab.Eventually(t, "Rook's CRD", func() bool { return r.lab.Kubectl(t, "", "get", "cephclusters").Code == 0 })
	for document := range strings.SplitSeq(c.run("render --format=addons", 0, "chart: rook-ceph", "chart: zfs-localpv").Stdout, "\n---\n") {
		if strings.Contains(document, "kind: CephCluster") {
			document = strings.Replace(document, `namespace: "rook-ceph"`, "namespace: "+r.namespace, 1)
			r.lab.Kubectl(t, document, "create", "--validate=strict", "-f", "-").Want(t, 0)
		}
	}
	r.lab.Create(t, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Pod", "status": {"phase": "Running"},
		"metadata": {"name": "operator", "namespace": %q, "labels": {"app": "rook-ceph-operator"}},
		"spec": {"containers": [{"name": "rook", "image": "rook"}]}}`, r.namespace))
	for _, server := range []int64{5, 6} {
		r.runOSD(c.base + server)
	}
	return r
}

func (r *rook) runOSD(server int64) (id int, uuid string) {
	id, uuid = r.osds, fmt.Sprintf("%036d", r.osds)
	r.osds++
	r.ceph.With(func(s *ceph.State) { s.OSDs[id] = &ceph.OSD{UUID: uuid, Up: true, Needed: true} })
	r.lab.Create(r.t, fmt.Appendf(nil, `{"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": {"name": "rook-ceph-osd-%d", "namespace": %q, "labels": {"app": "rook-ceph-osd", "ceph_daemon_id": "%[1]d"}},
		"spec": {"selector": {"matchLabels": {"osd": "%[1]d"}}, "template": {"metadata": {"labels": {"osd": "%[1]d"}},
		"spec": {"nodeSelector": {"kubernetes.io/hostname": %[3]q}, "containers": [{"name": "osd", "image": "ceph"}]}}}}`,
		id, r.namespace, hostName(server)))
	return id, uuid
}

// fill writes to a partition of the server's ith disk.
func (r *rook) fill(i int, role disks.Role, put func(image.Target, disks.Extent) error) {
	var plan planner.Plan
	check(json.Unmarshal([]byte(r.agent(r.base+4, "plan", "show", "-o=json").Stdout), &plan))
	d := plan.Disks[slices.IndexFunc(plan.Disks, func(d planner.Disk) bool { return d.WWN == r.server.Disks[i].WWN })]
	p, _ := d.Partition(role)
	check(r.server.Edit(i, func(disk image.Target) error { return put(disk, p.Extent) }))
}

// makeOSD does what Rook does with a new partition on the server's ith disk.
func (r *rook) makeOSD(i int) int {
	id, uuid := r.runOSD(r.base + 4)
	r.fill(i, disks.RoleCeph, func(disk image.Target, e disks.Extent) error { return disk.PutBlueStore(e, uuid) })
	return id
}

func (r *rook) insert(d image.Disk) image.Disk {
	d = site.Disks(r.base+4, d)[0]
	r.server.Disks = append(r.server.Disks, d)
	check(r.server.Save())
	return d
}

func (r *rook) wantListed(d image.Disk, want bool) {
	r.t.Helper()
	list := r.lab.Do(r.t, http.MethodGet, "/apis/ceph.rook.io/v1/namespaces/"+r.namespace+"/cephclusters/rook-ceph", nil)
	r.wantEqual("Rook lists "+d.Serial, strings.Contains(string(list), d.WWN+"-part6"), want)
}

func (r *rook) wantOSD(id int, want string) {
	r.t.Helper()
	got := "purged"
	r.ceph.With(func(s *ceph.State) {
		if osd := s.OSDs[id]; osd != nil {
			got = map[bool]string{true: "out", false: "in"}[osd.Out]
		}
	})
	deployments := r.lab.Do(r.t, http.MethodGet, "/apis/apps/v1/namespaces/"+r.namespace+"/deployments", nil)
	r.wantEqual(fmt.Sprint("osd.", id), got, want)
	r.wantEqual("it has a Deployment", strings.Contains(string(deployments), fmt.Sprintf(`"rook-ceph-osd-%d"`, id)), want != "purged")
}

func (r *rook) recover(id int) { r.ceph.With(func(s *ceph.State) { s.OSDs[id].Needed = false }) }

func (r *rook) wantApproved() {
	r.t.Helper()
	r.wantRow(0, `#4 data bm-shop-#4 running \w+ \w+ approved`)
}

func testDiskCommands(c *cluster) {
	r := startRook(c)
	first := r.insert(image.HDD(0))

	// A rescan alone approves the disk, and says what carves it.
	c.run("host rescan #4 --yes", 0, "host add-disk #4")
	r.wantApproved()
	add := "host add-disk #4 --disk " + first.Serial
	c.unchanged(add, 3, "a Ceph partition of 3726 GiB", "not confirmed")
	r.wantListed(first, false)
	c.run(add+" --yes", 0)
	r.wantListed(first, true)
	osd := r.makeOSD(2)

	retire := "host retire-disk #4 --yes --disk "
	c.unchanged(retire+r.server.Disks[0].Serial, 3, "half of the OS mirror")
	c.unchanged(retire+first.Serial, 3, "is the last OSD of bm-shop-#4")
	r.ceph.With(func(s *ceph.State) { s.Degraded = true })
	c.unchanged("host replace-disk #4 --yes --disk "+first.Serial, 3, "Ceph cannot do without osd.2")
	r.ceph.With(func(s *ceph.State) { s.Degraded = false })
	r.wantOSD(osd, "in")

	second := r.swapVanished(first, osd)
	osd, _ = r.makeOSD(2), r.makeOSD(0)
	c.run(retire+second.Serial+" --timeout 1ms", 1, "its data is not yet elsewhere")
	r.wantOSD(osd, "out")
	r.wantListed(second, true)
	r.recover(osd)
	c.run(retire+second.Serial, 0, "is still in the server")
	r.wantOSD(osd, "purged")
	r.wantListed(second, false)
	r.wantApproved()

	r.growAndSwapAnOSDisk()
}

// swapVanished takes the server's third disk away, and kills the run that replaces it while Ceph recovers.
func (r *rook) swapVanished(old image.Disk, osd int) image.Disk {
	r.server.Disks = r.server.Disks[:2]
	check(r.server.Save())
	r.ceph.With(func(s *ceph.State) { s.OSDs[osd].Up = false })
	_, table, _ := strings.Cut(r.run("status", 3).Stdout, "FINDING\n")
	r.wantEqual("the first row", strings.Fields(table)[:5], []string{"fail", fmt.Sprint(r.base + 4), old.WWN, old.Serial, "Ceph"})

	replace := "host replace-disk #4 --yes --disk " + old.Serial
	run := r.background(strings.Fields(replace)...)
	await := func(phrase string) {
		kubelab.Eventually(r.t, phrase, func() bool { return strings.Contains(run.said(), phrase) || run.ended() })
	}
	await("for the new disk")
	ticket, staying, _ := strings.Cut(run.said(), "must stay")
	r.wantEqual("the ticket is for the old disk", strings.Contains(ticket, old.Serial) && strings.Contains(staying, r.server.Disks[0].Serial), true)
	fresh := r.insert(image.HDD(1))
	await("to have the data of osd.2 elsewhere")
	check(run.cmd.Process.Kill())
	r.wantListed(old, false)
	r.wantListed(fresh, true)
	r.recover(osd)
	r.run(replace, 0, "osd.2 is purged")
	r.wantOSD(osd, "purged")
	r.wantApproved()
	return fresh
}

func (r *rook) growAndSwapAnOSDisk() {
	slow := r.insert(image.HDD(2))
	a, b := r.insert(image.NVMe(2)), r.insert(image.NVMe(3))
	r.unchanged("host grow-pool #4 --yes --disk "+a.Serial+" --disk "+slow.Serial, 3, "these disks are slower")
	r.server.Disks = slices.Delete(r.server.Disks, 3, 4)
	check(r.server.Save())
	r.wantEqual("what growing changed", r.changes(func() {
		r.run("host grow-pool #4 --yes --zfs-pool-size 100 --disk "+a.Serial+" --disk "+b.Serial, 0)
	}), []string{"hetznerbaremetalhosts/" + hostName(r.base+4), "secrets/shop-storagectl"})
	r.wantListed(a, true)

	old, fresh := r.server.Disks[1], site.Disks(r.base+4, image.NVMe(7))[0]
	r.server.Disks[1] = fresh
	check(r.server.Save())
	replace := "host replace-disk #4 --yes --disk " + old.WWN
	// On images there is no md to join the arrays, so the approval waits until the test has stood in for it.
	r.run(replace, 3, "the boot loader", "their approval could not be updated")
	check(r.server.Edit(1, func(disk image.Target) error {
		const superblock, boot = "\xfc\x4e\x2b\xa9\x01\x00\x00\x00", 1 << 30
		volume := image.UEFI.OSEnd(0)
		return errors.Join(disk.Put(volume-boot+4096, []byte(superblock)), disk.Put(volume+4096, []byte(superblock)))
	}))
	r.run(replace, 0)
	hints := r.get("hetznerbaremetalhosts", hostName(r.base+4)).Spec.RootDeviceHints.Raid.WWN
	r.wantEqual("the hints", hints, []string{r.server.Disks[0].WWN, fresh.WWN})
	r.wantOSD(r.osds-1, "in")
	r.wantApproved()
	r.unchanged("upgrade --yes", 0, "is up to date")
}
