package metal

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

// templates returns all that a change to which would re-image a machine.
func templates(t *testing.T, m manifests) string {
	t.Helper()
	kcp := m.one(t, "KubeadmControlPlane", "")
	all := get(kcp, "spec.kubeadmConfigSpec") + get(kcp, "spec.machineTemplate")
	for _, o := range m {
		if kind := get(o, "kind"); strings.HasSuffix(kind, "Template") {
			all += flat(o)
		} else if kind == "MachineDeployment" {
			all += get(o, "spec.template")
		}
	}
	return all
}

func TestOnlyTheApprovalsAndTheHostsVary(t *testing.T) {
	t.Parallel()
	const workers = "workers: [{name: data, servers: [4, 5]}, {name: web, count: 2, serverType: cx43}]"
	w := newWorld(t, threeMasters+workers, servers(1, 2, 3, 4, 5, 6)...)
	w.saveReports(1, 2, 3, 4, 5, 6)
	first := w.render().Want(t, 0).Stdout

	s := w.Servers[4]
	s.Disks[0].Name, s.Disks[1].Name = s.Disks[1].Name, s.Disks[0].Name
	slices.Reverse(s.Disks)
	w.saveReports(4)
	w.cluster(strings.NewReplacer("1, 2, 3", "3, 1, 2", "4, 5", "5, 4").Replace(threeMasters + workers))
	if w.render().Want(t, 0).Stdout != first {
		t.Error("kernel names, or the order of disks or servers, changed the manifests")
	}

	s.Disks[0].WWN, s.Disks[0].Serial, s.Disks[0].File, s.Disks[0].Bytes = "eui.00000000000000ff", "NEW", "new.img", 500107862016
	w.saveReports(4)
	w.cluster(strings.NewReplacer("4, 5", "4, 5, 6", "v0.1.0", "v0.2.0", "count: 2", "count: 3").Replace(threeMasters + workers))
	later := parse(t, w.render().Want(t, 0).Stdout)
	if templates(t, later) != templates(t, parse(t, first)) {
		t.Error("a new host, a swapped disk or a new agent changed a template")
	}
	w.wantHints(later, 4, 0, 1)
	wantField(t, later.one(t, "MachineDeployment", "metal-data"), "spec.replicas", "3")
	wantWithin(t, later.one(t, "Secret", ""), "stringData", "eui.00000000000000ff", "/download/v0.2.0")
}

// A name ends in the hash of the contents. If this fails, the release would re-image every user's machines.
func TestTemplatesStayTheSameFromReleaseToRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1, 2, 3, 4)...)
	w.saveReports(1, 2, 3, 4)
	for version, masters := range map[string]string{"v1beta2": "ce9f3c53", "v1beta1": "dbf9e597"} {
		w.cluster(threeMasters + "workers: [{name: data, servers: [4]}, {name: web, count: 1, serverType: cx43}]\nclusterAPI: {version: " + version + "}")
		m := parse(t, w.render().Want(t, 0).Stdout)
		var names []string
		for _, o := range slices.Concat(m.all("HetznerBareMetalMachineTemplate"), m.all("HCloudMachineTemplate"), m.all("KubeadmConfigTemplate")) {
			names = append(names, get(o, "metadata.name"))
		}
		if got, want := strings.Join(names, " "), "metal-control-plane-a5941232 metal-data-c19ad2d7 metal-web-85c6abba metal-data-b7d02998 metal-web-47692fb9"; got != want {
			t.Errorf("%s: the templates are %s, and were %s", version, got, want)
		}
		spec := get(m.one(t, "KubeadmControlPlane", ""), "spec.kubeadmConfigSpec")
		if got := fmt.Sprintf("%.4x", sha256.Sum256([]byte(spec))); got != masters {
			t.Errorf("%s: the masters' kubeadmConfigSpec has the hash %s, and had %s", version, got, masters)
		}
	}
}

func TestWhatStopsAnApproval(t *testing.T) {
	t.Parallel()
	edit := func(w *world, disk int, change func(image.Target) error) { must(w.tb, w.Servers[3].Edit(disk, change)) }
	for name, c := range map[string]struct {
		file    string
		change  func(w *world)
		phrases []string
	}{
		"a failing disk":      {change: func(w *world) { w.giveHealth(3, 0, manyPending) }, phrases: []string{"not healthy enough", "529", "storage.hosts[].waive"}},
		"a warning, for etcd": {change: func(w *world) { w.giveHealth(3, 2, onceTooHot) }, phrases: []string{"not healthy enough for a control-plane", "failed-in-the-past"}},
		"no WWN":              {change: func(w *world) { w.Servers[3].Disks[2].WWN = "0x0000000000000000" }, phrases: []string{"has no usable WWN"}},
		"a shared WWN": {
			file:   "storage: {hosts: [{server: 3, exclude: [HD1-3]}]}",
			change: func(w *world) { w.Servers[3].Disks[0].WWN = w.Servers[3].Disks[2].WWN }, phrases: []string{"shares its WWN"},
		},
		"another shape": {
			change:  func(w *world) { w.Servers[3].Disks[1].Type = disks.SSD },
			phrases: []string{"server 3: it is not like the rest of group control-plane: it has 1 × ssd 3726 GiB (Ceph) where server 1 has 1 × hdd 3726 GiB (Ceph)"},
		},
		"foreign data": {change: func(w *world) { edit(w, 0, func(d image.Target) error { return d.PutExt4(0) }) }, phrases: []string{"ext4", "storage.hosts[].exclude"}},
		"an OS on excluded disks": {
			file: "storage: {hosts: [{server: 3, exclude: [HD1-3, HD2-3]}]}",
			change: func(w *world) {
				must(w.tb, errors.Join(w.Servers[3].Install(image.UEFI, 50, 0, 1), w.Servers[3].Rescue()))
			},
			phrases: []string{"holds a system that can boot, and CAPH refuses"},
		},
		"an array over half the OS disks": {
			change: func(w *world) {
				must(w.tb, errors.Join(w.Servers[3].Install(image.UEFI, 50, 2), w.Servers[3].Rescue()))
			},
			phrases: []string{"an md array (nvme0n1) differ from the OS disks"},
		},
		"a larger OS over data": {
			file: "storage: {osSize: 80}", change: func(w *world) { w.carve(3, "--cluster=metal", "--zfs-on=slowest") },
			phrases: []string{"would overwrite", "keep storage.osSize at 50 or below"},
		},
		"a copied report": {change: func(w *world) { w.Servers[3].Disks = w.Servers[2].Disks }, phrases: []string{"is also in the report of server 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			specs := servers(1, 2, 3)
			for i := range specs {
				specs[i].Disks = mixedDisks()
			}
			w := newWorld(t, threeMasters+c.file, specs...)
			c.change(w)
			w.saveReports(1, 2, 3)
			if result := w.render().Want(t, 3, c.phrases...); result.Stdout != "" {
				t.Errorf("it printed %s", result.Stdout)
			}
		})
	}
}

func TestIgnoreCheckDiskIsSetOnlyWhereCAPHWouldStopWhatWePass(t *testing.T) {
	t.Parallel()
	specs := servers(1, 2, 3, 4)
	for i := range specs {
		specs[i].Disks = mixedDisks()
	}
	w := newWorld(t, oneMaster+`workers: [{name: a, servers: [2, 3, 4]}]
storage: {hosts: [{server: 1, waive: ["NV1-1:failed-in-the-past"]}]}`, specs...)
	w.giveHealth(1, 2, onceTooHot) // waived
	w.giveHealth(2, 0, onceTooHot) // passes for a worker
	w.giveHealth(3, 2, onceTooHot) // no OS disk, so CAPH does not look
	w.saveReports(1, 2, 3, 4)
	m := parse(t, w.render().Want(t, 0, "so the host gets ignore-check-disk").Stdout)
	for i, host := range m.all("HetznerBareMetalHost") {
		if got := strings.Contains(get(host, "metadata.annotations"), "capi.syself.com/ignore-check-disk: true"); got != (i < 2) {
			t.Errorf("server %d: ignore-check-disk is %t", i+1, got)
		}
	}
	if !strings.Contains(approvalsOf(t, m), "failed-in-the-past=") {
		t.Error("the approval lacks the waiver, limited to today's value")
	}
	w.render("--format=plan").Want(t, 0, "[failed-in-the-past, waived]", "health warn")
}

// registeredHost is a HetznerBareMetalHost as CAPH leaves it, with two hard drives and two NVMe disks.
func registeredHost(name, namespace string, server int, hints string) string {
	return fmt.Sprintf(`apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata: {name: %s, namespace: %s}
spec:
  serverID: %[3]d
  rootDeviceHints: %[4]s
  status:
    hetznerClusterRef: metal
    errorCount: 0
    hardwareDetails:
      storage:
      - {name: sda, sizeBytes: 4000787030016, rota: true, serialNumber: A%[3]d, wwn: "0x50000000000%[3]d000a"}
      - {name: sdb, sizeBytes: 4000787030016, rota: true, serialNumber: B%[3]d, wwn: "0x50000000000%[3]d000b"}
      - {name: nvme0n1, sizeBytes: 512110190592, serialNumber: C%[3]d, wwn: eui.%[3]d00c}
      - {name: nvme1n1, sizeBytes: 512110190592, serialNumber: D%[3]d, wwn: eui.%[3]d00d}
`, name, namespace, server, hints)
}

func TestReportsMustBeAFolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneMaster)
	w.write("1.json", "{}")
	for _, command := range []string{"render", "upgrade"} {
		w.controlctl.Run(t, command, "--reports=1.json").Want(t, 2, "1.json is not a folder")
		w.controlctl.Run(t, command, "--reports=repotrs").Want(t, 2, "cannot read the reports in repotrs")
	}
}

func TestRenderReadsLsblkAndRegisteredHosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneMaster+"workers: [{name: a, servers: [2]}]")
	w.write("reports/notes.txt", "")
	w.render().Want(t, 2, "server 1 has no report", "server 2 has no report")
	w.write("reports/1.json", `{"blockdevices": [
		{"name": "sdb", "type": "disk", "size": 960197124096, "rota": false, "tran": "sata", "serial": "{{ 7*7 }}\n$(id)", "wwn": "0x5002538000000002"},
		{"name": "sda", "type": "disk", "size": "960197124096", "rota": "0", "tran": "sata", "serial": "b", "wwn": "0x5002538000000001"},
		{"name": "sdc", "type": "disk", "size": 960197124096, "rota": true, "tran": "sata", "serial": "{% raw %}{{ 7*7 }}\"\n$(id)", "wwn": null}]}`)
	w.write("reports/2.yaml", registeredHost("rack-7", "old", 2, "{raid: {wwn: [eui.200d, eui.200c]}}"))
	result := w.render().Want(t, 0, "the health of the disks is not known", "- \"0x5002538000000001\"\n      - \"0x5002538000000002\"")
	m := parse(t, result.Stdout)
	wantField(t, m.one(t, "HetznerBareMetalHost", "rack-7"), "spec", "{serverID: 2, rootDeviceHints: {raid: {wwn: [eui.200c, eui.200d]}}}")
	for _, tag := range []string{"{{", "{%", "{#"} {
		if strings.Contains(result.Stdout, tag) {
			t.Errorf("Cluster API's Jinja would act on %s", tag)
		}
	}
	if !strings.Contains(get(parse(t, approvalsOf(t, m))[0], "hosts"), "{% raw %}{{ 7*7 }}") {
		t.Error("the serial did not survive")
	}
	w.render("--format=rook").Want(t, 0, "name: bm-metal-2", "useAllDevices: false", "Ceph needs three hosts",
		"/dev/disk/by-id/wwn-0x500000000002000a-part6", "/dev/disk/by-id/nvme-eui.200c-part6", "/dev/disk/by-partuuid/")

	w.write("reports/2.yaml", registeredHost("rack-7", "old", 2, "{raid: {wwn: [eui.200c, eui.dead]}}"))
	w.render().Want(t, 3, "rootDeviceHints name eui.dead", "host rescan 2")
	w.write("reports/2.yaml", registeredHost("rack-7", "old", 3, "{}"))
	w.render().Want(t, 2, "describes server 3")
	must(t, os.Remove(filepath.Join(w.dir, "reports/2.yaml")))
	w.render("--from", w.write("hosts.yaml", registeredHost("rack-8", "old", 2, "{}"))).Want(t, 0, `name: "rack-8"`, `- "0x500000000002000a"`)
}

func TestEveryPublicLsblkFileGivesManifestsOrAReason(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(tier.Corpus(t, "lsblk", "*.json"))
	must(t, err)
	w := newWorld(t, oneMaster)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		w.write("reports/1.json", string(data))
		if r := w.render(); r.Code == 0 {
			parse(t, r.Stdout).one(t, "HetznerBareMetalHost", "")
		} else if r.Code == 1 || !strings.Contains(r.Stderr, "hint:") {
			t.Errorf("%s: exit %d: %s", filepath.Base(path), r.Code, r.Stderr)
		}
	}
}

func TestWhichAgentTheNodesDownload(t *testing.T) {
	t.Parallel()
	const file = "kubernetes: {version: v1.34.3}\ncontrolPlane: {servers: [1]}\nagent: {url: 'https://127.0.0.1:1/r'%s}"
	w := newWorld(t, "", servers(1)...)
	w.saveReports(1)
	pin := func(settings string, result func(binary.Result), args ...string) string {
		w.cluster(fmt.Sprintf(file, settings))
		r := w.render(args...).Want(t, 0)
		result(r)
		return input.String(parse(t, r.Stdout).one(t, "Secret", ""), "stringData", "agent.env")
	}
	warns := func(phrases ...string) func(binary.Result) { return func(r binary.Result) { r.Want(t, 0, phrases...) } }

	// The binaries under test have no version, unless the checkout is at a tag.
	if version := w.controlctl.Run(t, "version").Stdout; strings.Contains(version, "-") || strings.Contains(version, "devel") {
		if got := pin("", warns("development build", "checksums.txt")); got != "FOLDER=https://127.0.0.1:1/r/latest/download\nSHA256_X86_64=''\nSHA256_ARM64=''\n" {
			t.Error(got)
		}
	}
	given := strings.Repeat("ab", 32)
	if got := pin(", version: v9.9.9, sha256: {amd64: "+given+"}", warns("v9.9.9 for arm64")); !strings.Contains(got, "/download/v9.9.9\nSHA256_X86_64="+given) {
		t.Error(got)
	}

	build := binary.Command{Path: "go", Dir: tier.Root(t), Env: []string{"CGO_ENABLED=0"}}
	build.Run(t, "build", "-ldflags=-s -w -X github.com/storagectl/storagectl/internal/buildinfo.version=v9.9.9", "-o", w.dir+"/agent", "./cmd/storagectl").Want(t, 0)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(w.read("agent"))))
	if got := pin(", version: v9.9.9", warns(), "--agent=agent"); !strings.Contains(got, sum) {
		t.Errorf("the local agent's sum is not pinned: %s", got)
	}
	if got := pin(", version: v9.9.8", warns("checksums.txt"), "--agent=agent"); strings.Contains(got, sum) {
		t.Errorf("the sum of another version is pinned: %s", got)
	}
}
