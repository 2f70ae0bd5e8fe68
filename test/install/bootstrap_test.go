package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

const (
	oneServer  = "controlPlane: {servers: [1]}\n"
	twoServers = oneServer + "workers: [{name: data, servers: [2]}]\n"

	network  = "/etc/controlctl/vswitch.env"
	firewall = "/etc/controlctl/firewall.nft"
	roster   = "/etc/controlctl/roster.json"
	ownKey   = "state/controlctl/metal/id_ed25519"
)

func TestServersAreInstalledOnceAndKeepTheirAddresses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, twoServers, 1, 2, 3)
	w.run("bootstrap", "--dry-run", "--offline", "-o=json").Want(t, 0, `"vswitch"`, "bm-metal-2")
	w.run("bootstrap", "--dry-run").Want(t, 0, "create  dedicated-node  bm-metal-1")
	if _, err := os.Stat(filepath.Join(w.dir, "state")); w.writes() > 0 || err == nil {
		t.Fatal("a dry run changed something")
	}
	w.answer("y\nn\n", "bootstrap").Want(t, 3, "Layout of server 1", "install 2 servers?")
	w.want("installs without an approval", w.Servers[1].System.Count("install"), 0)

	w.await(2).bootstrap()
	w.wantInstalled(1, 2)
	w.want("resets", w.Robot.Calls("POST /reset"), 2)
	w.agent(2, "verify", "--cluster=metal").Want(t, 0)
	w.wantFile(1, network, "VLAN=4000", "MTU=1400", "ADDRESS=10.0.1.2/24")
	w.wantFile(2, network, "ADDRESS=10.0.1.3/24")
	w.wantFile(2, "config", "HOSTNAME bm-metal-2\n", "PART lvm vg0 51200M", "Ubuntu-2404-noble-")
	if v := w.Robot.VSwitches(); len(v) != 1 || !slices.Equal(v[0].Servers, []int64{1, 2}) {
		t.Errorf("the vSwitches are %+v", v)
	}

	before := w.writes()
	w.await(2).bootstrap()
	w.want("writes after a second run", w.writes(), before)
	w.run("ssh", "2").Want(t, 0, "logged in at "+w.Servers[2].Address)

	// With the state folder lost and server 2 dead, its address is still known, and it is not reset.
	must(t, os.Rename(filepath.Join(w.dir, ownKey), filepath.Join(w.dir, "key")))
	public, err := os.ReadFile(filepath.Join(w.dir, ownKey+".pub"))
	must(t, errors.Join(err, os.RemoveAll(filepath.Join(w.dir, "state"))))
	w.Servers[2].Reset(nil)
	w.refused("is called bm-metal-1 in Robot", "bootstrap")
	w.flags = []string{"--ssh-key=key"}
	w.cluster(fmt.Sprintf("%sworkers: [{name: data, servers: [3, 2]}]\nssh: {authorizedKeys: [%q]}", oneServer, strings.TrimSpace(string(public))))
	w.await(3).bootstrap("--ssh-timeout=1s")
	w.wantInstalled(1, 2, 3)
	w.want("resets of the dead server", w.Robot.Calls("POST /reset/2"), 1)
	w.wantFile(3, network, "ADDRESS=10.0.1.4/24")
	w.wantFile(1, roster, "10.0.1.4")
	w.run("status").Want(t, 3, "bm-metal-2 is not answering")

	w.edit("[3, 2]", "[3]")
	w.run("bootstrap", "--dry-run").Want(t, 0, "bm-metal-2: no longer in the file")
}

func TestAKilledRunIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"installed", "install", "installimage", "reboot", "boot", "first-boot", "put"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, oneServer, 1)
			system, arrived, dead := w.Servers[1].System, make(chan struct{}), make(chan struct{})
			system.Intercept(func(now string) error {
				if now != step {
					return nil
				}
				system.Intercept(nil)
				close(arrived)
				if <-dead; step == "installimage" || step == "boot" {
					return nil // these go on without controlctl
				}
				return errors.New("the step never arrived")
			})
			kill, wait := w.start("")
			go func() { <-arrived; kill() }()
			shown := wait()
			close(dead)
			select {
			case <-arrived:
			default:
				t.Fatalf("the run never got there:\n%s", shown)
			}
			w.bootstrap()
			w.wantInstalled(1)
			w.want("resets", w.Robot.Calls("POST /reset"), 1)
			w.want("vSwitches", len(w.Robot.VSwitches()), 1)
			w.agent(1, "verify").Want(t, 0)
		})
	}
}

// Rook and zfs-localpv are wanted once the plans show room for them, and are fetched before any server is installed.
func TestTheStorageAddonsFollowThePlans(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneServer+"workers: [{name: data, servers: [2, 3]}]", 1, 2, 3)
	w.edit(", ceph: false, zfsVolumes: false", "")
	w.run("bootstrap", "--yes").Want(t, 1, "cannot fetch the chart rook-ceph", "cannot fetch the chart zfs-localpv")
	w.want("installs", w.Servers[1].System.Count("install"), 0)
}

func TestAServerThatNeverReturnsStopsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneServer+"workers: [{name: data, servers: [2, 3]}]", 1, 2)
	w.add(site.Spec{Server: robot.Server{Number: 3}, SSH: sshhost.Config{BootTime: -1}})
	w.Servers[2].System.Intercept(func(step string) error {
		if step == "boot" {
			return errors.New("no boot device")
		}
		return nil
	})
	_, wait := w.await(2).start("bm-metal-2: failed", "--rescue-timeout=10s")
	if shown := wait(); !strings.Contains(shown, "server 3 is left out: timed out after 10s waiting for the rescue system") {
		t.Errorf("bootstrap showed:\n%s", shown)
	}
	if name, v := w.Robot.Name(2), w.Robot.VSwitches()[0]; name != "" || slices.Contains(v.Servers, 3) {
		t.Errorf("the server that did not boot is called %q, and the vSwitch has %v", name, v.Servers)
	}

	// It never joined, so the next run starts it afresh.
	w.Servers[2].System.Intercept(nil)
	w.edit("[2, 3]", "[2]")
	w.bootstrap()
	w.wantInstalled(1)
	w.want("installs of the server that did not boot", w.Servers[2].System.Count("installimage"), 2)
	w.agent(2, "verify").Want(t, 0)
}

func TestNothingIsInstalledOverALiveNodeOrChangedDisks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneServer, 1, 2)
	w.bootstrap()
	w.refused("which bootstrap never resets", "bootstrap", "--force-rescue=1")

	w.edit("name: metal", "name: other")
	w.flags = []string{"--ssh-key=" + ownKey}
	w.refused("which belongs to another cluster", "bootstrap")
	w.edit("hcloud:", "network: {vswitch: {vlan: 4001}}\nhcloud:")
	w.refused(`is a node of the cluster "metal"`, "bootstrap")

	public, err := os.ReadFile(filepath.Join(w.dir, ownKey+".pub"))
	must(t, err)
	key, _, _, _, err := ssh.ParseAuthorizedKey(public)
	must(t, err)
	two := w.Servers[2]
	two.RunOS(key)
	two.System.Put("/etc/kubernetes/kubelet.conf", "someone's")
	w.edit("servers: [1]", "servers: [2]")
	w.refused("runs a kubelet that is not this cluster's", "bootstrap")

	two.System.Intercept(func(step string) error {
		if step != "installed" {
			return nil
		}
		return errors.Join(two.Install(image.UEFI, 20, 0, 1), two.Rescue())
	})
	w.run("bootstrap", "--yes", "--force-rescue=2").Want(t, 3, "its disks have changed since their plan was approved")
	two.System.Intercept(nil)
	w.edit("hcloud:", "firewall: {ssh: [192.0.2.0/24]}\nhcloud:")
	w.run("bootstrap", "--yes").Want(t, 3, "does not include 198.51.100.7")
	w.want("installs", two.System.Count("install"), 0)
}

func TestTheInstallGoesByTheServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "controlPlane: {servers: [1], storage: {osSize: 80, rootSize: 30}}")
	s := w.add(site.Spec{Server: robot.Server{Number: 1}, Disks: []image.Disk{image.HDD(0), image.NVMe(0), image.NVMe(1)}})
	// The kernel's names differ between the scan and the install.
	s.System.Intercept(func(step string) error {
		if step != "installed" {
			return nil
		}
		s.Disks[1].Name, s.Disks[2].Name = "nvme7n1", "nvme0n1"
		return s.Save()
	})
	w.bootstrap()
	w.wantFile(1, "config", "DRIVE1 /dev/nvme7n1\nDRIVE2 /dev/nvme0n1\n", "PART lvm vg0 81920M", "LV vg0 root / ext4 30720M")
	_, pattern, _ := strings.Cut(s.System.File("config"), "PRESERVE_VG ")
	spared := regexp.MustCompilePOSIX(strings.Fields(pattern)[0])
	for _, group := range []string{"", "v", "vg", "vg0", "vg1", "xg0", "vx0", "vg00", "ceph-1f"} {
		if spared.MatchString(group) != (group != "vg0") {
			t.Errorf("the volume group %q is spared: %t", group, spared.MatchString(group))
		}
	}
}

func TestEditsOfALiveCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t, twoServers+"firewall: {api: [192.0.2.0/24], nodePorts: []}", 1, 2)
	w.await(2).bootstrap()
	w.wantFile(1, firewall, "ip saddr 192.0.2.0/24 tcp dport 6443", "ip saddr 127.77.0.2/32 tcp dport 6443", "ip6 saddr ::/0 tcp dport 22")
	if rules := w.Servers[2].System.File(firewall); strings.Contains(rules, "6443") || strings.Contains(rules, "30000") {
		t.Errorf("a worker's rules are\n%s", rules)
	}

	w.edit("nodePorts: []", `nodePorts: ["2001:db8::/32"]`)
	w.answer("n\n", "bootstrap").Want(t, 3, "node ports is open to nobody, and the file opens it to 2001:db8::/32")
	w.Servers[1].System.Put("/etc/kubernetes/kubelet.conf", "joined")
	w.bootstrap()
	w.wantFile(2, firewall, "ip6 saddr 2001:db8::/32 meta l4proto { tcp, udp } th dport 30000-32767")
	w.wantFile(1, "/etc/storagectl/failover.json", robot.Password, `"api":"10.0.1.2:6443"`)
	for _, command := range w.Servers[1].Commands() {
		if strings.Contains(command, robot.Password) {
			t.Errorf("a command line has the password: %.80s", command)
		}
	}

	for file, reason := range map[string]string{
		twoServers + "network: {vswitch: {subnet: 10.0.9.0/24}}":              "its servers cannot move",
		twoServers + "network: {vswitch: {vlan: 4009}}":                       "the VLAN of a cluster cannot change",
		"controlPlane: {servers: [2]}\nworkers: [{name: data, servers: [1]}]": "cannot change between master and worker",
	} {
		w.cluster(file)
		w.refused(reason, "bootstrap")
	}
	w.cluster("controlPlane: {count: 1, serverType: cx33}")
	w.edit(", failoverIP: "+failoverIP, "")
	w.refused("has the dedicated servers [1 2], and the file lists none", "bootstrap")
}
