package install

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/lab"
	"github.com/storagectl/storagectl/test/standin/robot"
)

// machine is a VM that controlctl has installed.
type machine struct {
	*world
	*lab.Server
}

func mirror() []lab.Disk {
	return []lab.Disk{{Kind: lab.SAS, Serial: "a"}, {Kind: lab.SAS, Serial: "b"}}
}

// installVM stops bootstrap where it turns to Kubernetes, which the guest cannot download.
func installVM(t *testing.T, l *lab.Lab, uefi bool, file string, disks ...lab.Disk) machine {
	t.Helper()
	m := machine{Server: l.Server(uefi, disks...), world: newWorld(t, oneServer)}
	m.edit("storage: {", "storage: {"+file)
	m.Robot.Add(robot.Server{Number: 1, Machine: m.Server})
	m.flags = []string{"--ssh-address=1=" + m.Address}
	const last = "waiting for the first boot to end"
	_, wait := m.start(last, "--force-rescue=1") // nothing listens at its forwarded port yet
	shown := wait()
	if t.Log(shown); !strings.Contains(shown, last) {
		t.FailNow()
	}
	return m
}

// ssh waits for a boot where need be.
func (m machine) ssh(script string) binary.Result {
	m.tb.Helper()
	for deadline := time.Now().Add(6 * time.Minute); ; time.Sleep(3 * time.Second) {
		if result := m.run("ssh", "1", "--", script); result.Code != 255 || time.Now().After(deadline) {
			return result
		}
	}
}

// wantOrderlyBoot checks by systemd's own clock that each unit had finished starting before the next began.
func (m machine) wantOrderlyBoot(pool string, orders ...[2]string) {
	m.tb.Helper()
	out := m.ssh(`systemctl start containerd controlctl-vswitch
		systemctl show -p Id,NRestarts,InactiveExitTimestampMonotonic,ActiveEnterTimestampMonotonic \
			controlctl-firewall controlctl-vswitch storagectl-carve zfs-mount containerd ssh systemd-networkd
		echo; zpool list -Ho health primary; findmnt -rno SOURCE,TARGET /var/lib/containerd; ls /var/lib/containerd
		[ -e /sys/firmware/efi ] && echo boots by UEFI || echo boots by BIOS`).
		Want(m.tb, 0, pool+"\nprimary/containerd /var/lib/containerd", "io.containerd.metadata.v1.bolt").Stdout
	m.tb.Log(out)
	field := func(unit, name string) int64 {
		for block := range strings.SplitSeq(out, "\n\n") {
			if _, rest, found := strings.Cut(block, name+"="); found && strings.Contains(block, "Id="+unit+".service") {
				value, _ := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
				return value
			}
		}
		return -1
	}
	for _, order := range append(orders, [2]string{"controlctl-firewall", "systemd-networkd"}, [2]string{"controlctl-firewall", "ssh"},
		[2]string{"controlctl-vswitch", "containerd"}) {
		done, began := field(order[0], "ActiveEnterTimestampMonotonic"), field(order[1], "InactiveExitTimestampMonotonic")
		if done <= 0 || began < done {
			m.tb.Errorf("%s was up after %d µs, and %s began after %d", order[0], done, order[1], began)
		}
	}
	m.want("restarts of containerd", int(field("containerd", "NRestarts")), 0)
}

func TestVMBootsFromItsInstalledDisks(t *testing.T) {
	t.Parallel()
	m := installVM(t, lab.New(t), true, "", mirror()...)
	m.wantOrderlyBoot("ONLINE", [2]string{"storagectl-carve", "containerd"})
	m.ssh(`test -e /sys/firmware/efi && ! test -e /post-install && grep ^root: /etc/shadow && /usr/sbin/sshd -T | grep -i password
		systemctl show -p TimeoutStartUSec containerd; ip -d address show vlan4000; ip route
		busybox ping -c 1 -W 1 10.0.0.2; true`).
		Want(t, 0, "root:*:", "passwordauthentication no", "TimeoutStartUSec=10min", "mtu 1400", "802.1Q id 4000", "10.0.1.2/24")
	m.PowerOff()
	frames, err := os.ReadFile(m.Capture)
	must(t, err)
	// A tag for VLAN 4000, and an ARP request from 10.0.1.2 for the gateway to the Cloud network.
	_, tagged, _ := bytes.Cut(frames, []byte("\x81\x00\x0f\xa0\x08\x06"))
	if len(tagged) < 28 || !bytes.Equal(tagged[14:18], []byte{10, 0, 1, 2}) || !bytes.Equal(tagged[24:28], []byte{10, 0, 1, 1}) {
		t.Errorf("no tagged request for the gateway left the server: %.28x", tagged)
	}
}
