package dedicated

import (
	"archive/tar"
	"bytes"
	"embed"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

//go:embed postinstall.sh
var postInstallScript string

//go:embed os
var osFiles embed.FS

// allButVG0 is for PRESERVE_VG. An earlier install's vg0 shows up again on the new array, and has to go.
const allButVG0 = `^(.{0,2}|.{4,}|[^v]..|.[^g].|..[^0])$`

type file struct {
	path    string
	mode    int64
	content string
}

// payload returns what host.sh's install step reads.
func (s *Site) payload(m member, judged *diskplan.Host, arch string, agent Agent) ([]byte, error) {
	settings, err := s.installConfig(m, judged, arch)
	if err != nil {
		return nil, err
	}
	// The script's first four lines are these.
	script := fmt.Sprintf("#!/bin/bash\nINSTALL=%s\nAGENT_SHA256=%s\nPAYLOAD_LINE=%d\n%s",
		m.Next.ID, agent.SHA256, 4+strings.Count(postInstallScript, "\n")+1, postInstallScript)
	files := []file{{"config", 0o600, settings}, {"post-install", 0o700, script}}
	for _, f := range s.osFiles(m) {
		files = append(files, file{"root" + f.path, f.mode, f.content})
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	var errs []error
	for _, f := range files {
		errs = append(errs, w.WriteHeader(&tar.Header{Name: f.path, Mode: f.mode, Size: int64(len(f.content))}))
		_, err := w.Write([]byte(f.content))
		errs = append(errs, err)
	}
	err = errors.Join(append(errs, w.Close())...)
	return archive.Bytes(), err
}

// installConfig lays the OS out as the templates for Cluster API do, which is what the planner expects.
func (s *Site) installConfig(m member, judged *diskplan.Host, arch string) (string, error) {
	image, err := s.image(m, arch)
	if err != nil {
		return "", err
	}
	var lines []string
	for i, id := range judged.Plan.OSDisks {
		d, err := judged.Source.Inventory.One(id)
		if err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprintf("DRIVE%d /dev/%s", i+1, d.Name))
	}
	mirrored := len(lines) > 1
	osMiB, rootMiB := int64(m.Next.OSSize)/disks.MiB, int64(m.Next.RootSize)/disks.MiB
	lines = append(lines, "HOSTNAME "+s.name(m.Server), "PART /boot/efi esp 512M", "PART /boot ext4 1024M")
	root := fmt.Sprintf("%dM", rootMiB)
	if rootMiB == osMiB { // md and LVM take a little of it
		root = "all"
	}
	if mirrored {
		lines = append(lines, fmt.Sprintf("PART lvm vg0 %dM", osMiB), "LV vg0 root / ext4 "+root, "SWRAID 1", "SWRAIDLEVEL 1")
	} else {
		lines = append(lines, fmt.Sprintf("PART / ext4 %dM", osMiB), "SWRAID 0")
	}
	return strings.Join(append(lines, "PRESERVE_VG "+allButVG0, "IMAGE "+image, ""), "\n"), nil
}

// image finds the default one from the architecture, which is as uname spells it.
func (s *Site) image(m member, arch string) (string, error) {
	c, image := s.Cluster, m.Next.Image
	own, other := "-amd64-", "-arm64-"
	if arch != "x86_64" {
		own, other = other, own
	}
	if !c.Has("storage.imagePath") && !c.Has(diskplan.GroupOf(c, m.Server).Field+".storage.imagePath") {
		return strings.Replace(image, other, own, 1), nil
	}
	if strings.Contains(path.Base(image), other) {
		return "", fault.Refusef("the server is %s, and the image %s is not", arch, path.Base(image)).
			Hintf("set storage.imagePath for its group, or remove it to get Ubuntu 24.04")
	}
	return image, nil
}

// osFiles returns what the new OS has at its first boot, besides the agent. None of it is secret.
func (s *Site) osFiles(m member) []file {
	const units = "/etc/systemd/system/"
	embedded := func(name string) string {
		data, _ := osFiles.ReadFile("os/" + name) // they are compiled in
		return string(data)
	}
	c, r, v := s.Cluster, s.snapshot(), s.Cluster.Network.VSwitch
	network := fmt.Sprintf("LINK=vlan%d\nVLAN=%d\nMTU=%d\nADDRESS=%s\nGATEWAY=%s\nSUBNET=%s\nRANGE=%s\n", v.VLAN, v.VLAN,
		config.VSwitchMTU, netip.PrefixFrom(m.Address, v.Subnet.Bits()), v.Gateway(), v.Subnet, c.Network.Range)
	files := []file{
		{markerPath, 0o600, string(encode(marker{Cluster: r.Cluster, ID: r.ID, Server: m.Server, Install: m.Next.ID}))},
		{rosterPath, 0o600, string(encode(r))},
		{firewallPath, 0o600, s.firewall(r, m)},
		{cloudinit.ApprovalsPath, 0o600, string(encode(report.NewApprovals(m.Next.Approval)))},
		{"/etc/controlctl/vswitch.env", 0o644, network},
		{"/root/.ssh/authorized_keys", 0o600, strings.Join(s.authorizedKeys(), "\n") + "\n"},
		{"/usr/local/sbin/controlctl-vswitch", 0o755, embedded("controlctl-vswitch")},
		{"/etc/ssh/sshd_config.d/00-controlctl.conf", 0o644, embedded("sshd.conf")},
		{"/etc/sysctl.d/99-zz-controlctl.conf", 0o644, embedded("sysctl.conf")},
		{units + "containerd.service.d/storagectl.conf", 0o644, embedded("gate.conf")},
		{units + "kubelet.service.d/storagectl.conf", 0o644, embedded("gate.conf")},
	}
	for _, unit := range []string{"controlctl-firewall", "controlctl-vswitch", "storagectl-carve", "storagectl-failover"} {
		files = append(files, file{units + unit + ".service", 0o644, embedded(unit + ".service")})
	}
	if ip := c.Kubernetes.FailoverIP; ip.IsValid() && m.master() {
		unit := cloudinit.FailoverStep(ip.Addr).Files[0]
		files = append(files, file{unit.Path, 0o644, unit.Content})
	}
	return files
}

// authorizedKeys are the cluster's own, the one that this run logs in with, and the file's.
func (s *Site) authorizedKeys() []string {
	listed := machine.AuthorizedKeys(s.Cluster)
	var own []string
	add := func(key string) {
		// A key of the file must not outlast its line there.
		has := func(line string) bool { return strings.HasPrefix(line, key) }
		if key != "" && !slices.ContainsFunc(slices.Concat(own, listed), has) {
			own = append(own, key)
		}
	}
	add(s.snapshot().Key)
	if public := s.Fleet.Identity.Public; public != nil {
		add(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))))
	}
	return append(own, listed...)
}
