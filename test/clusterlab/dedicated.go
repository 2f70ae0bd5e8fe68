//go:build linux

package clusterlab

import (
	"cmp"
	"context"
	"crypto/ed25519"
	_ "embed" // for the installer's part
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/installimage"
	"github.com/storagectl/storagectl/test/standin/site"
)

//go:embed disks.sh
var installerDisks string

// Server is a dedicated server. It begins switched off, with blank disks. Its rescue system and its installed OS are
// nodes, and [Lab.Node] finds the OS by its host name. The disks are image files, so it has no md, LVM or ZFS.
type Server struct {
	// IP is its public address.
	IP string
	// Disks is what the agent sees there.
	Disks *image.Machine

	account *Account
	number  int64

	mu sync.Mutex
	// running is what the lab has been told to run, and next what follows once that is off.
	running, next *machine
	os            *machine
	boots         int
}

func (s *Server) dir(name ...string) string {
	return filepath.Join(append([]string{s.account.lab.dir, fmt.Sprint("server-", s.number)}, name...)...)
}

// Installs counts how often the installer has begun to write.
func (s *Server) Installs() int {
	lines, _ := os.ReadFile(s.dir("installs")) // absent before the first
	return strings.Count(string(lines), "\n")
}

// HoldInstaller makes the installer wait at its first write, until it is called with false.
func (s *Server) HoldInstaller(hold bool) { s.flag("hold", hold) }

// BreakPostInstall makes the installer's image one in which a post-install script fails.
func (s *Server) BreakPostInstall(broken bool) { s.flag("break-post-install", broken) }

func (s *Server) flag(name string, set bool) {
	err := os.RemoveAll(s.dir(name))
	if set {
		err = os.WriteFile(s.dir(name), nil, 0o644)
	}
	s.account.lab.must(err)
}

// Reset implements the Robot stand-in's Machine.
func (s *Server) Reset(rescue []ssh.PublicKey) []ssh.PublicKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.takeInstall(); err != nil {
		s.account.lab.tb.Error(err)
	}
	if s.running, s.next = nil, s.os; rescue == nil {
		return nil
	}
	// None of these can fail for Ed25519.
	public, private, _ := ed25519.GenerateKey(nil)
	hostKey, _ := ssh.NewPublicKey(public)
	block, _ := ssh.MarshalPrivateKey(private, "")
	var authorized []byte
	for _, key := range rescue {
		authorized = append(authorized, ssh.MarshalAuthorizedKey(key)...)
	}
	s.next = s.machine("rescue", nil, func(upper string) error {
		return writeFiles(upper, map[string]string{
			"etc/hostname": "rescue\n", "etc/hosts": "127.0.0.1 localhost rescue\n",
			"etc/ssh/rescue_key": string(pem.EncodeToMemory(block)), "root/.ssh/authorized_keys": string(authorized),
			"etc/ssh/sshd_config.d/rescue.conf": "HostKey /etc/ssh/rescue_key\n", "etc/cloud/cloud-init.disabled": "",
			installimage.Path: installimage.Script, filepath.Dir(installimage.Path) + "/disks.sh": installerDisks,
			installimage.Image: "",
		}, 0o700, "kubelet", "containerd")
	})
	s.next.binds = append(s.next.binds, cache("system")+":srv/system", cache("rootfs")+":srv/rootfs")
	s.next.rebooted = func() { s.Reset(nil) }
	return []ssh.PublicKey{hostKey}
}

// takeInstall makes what the installer has left the server's OS.
func (s *Server) takeInstall() error {
	layout, err := os.ReadFile(s.dir("new", "layout"))
	if err != nil {
		return nil //nolint:nilerr // nothing was installed
	}
	var name, first, second string
	var mib int64
	if _, err := fmt.Sscan(string(layout), &name, &mib, &first, &second); err != nil {
		return err
	}
	var drives []int
	for _, drive := range []string{first, second} {
		drives = append(drives, slices.IndexFunc(s.Disks.Disks, func(d image.Disk) bool { return "/dev/"+d.Name == drive }))
	}
	kept := s.dir(fmt.Sprint("os-", s.boots))
	s.os = s.machine(name, drives, func(upper string) error {
		if err := os.Rename(filepath.Join(kept, "upper"), upper); err != nil {
			return err
		}
		hosts, err := os.ReadFile(filepath.Join(upper, "etc/hosts"))
		return errors.Join(err, writeFiles(upper, map[string]string{"etc/hosts": string(hosts) + downloadSites}, 0o644))
	})
	return errors.Join(os.Rename(s.dir("new"), kept), s.Disks.Install(image.UEFI, mib>>10, drives...))
}

// machine returns a system whose root is on those disks, and whose own files fill writes.
func (s *Server) machine(name string, root []int, fill func(upper string) error) *machine {
	const images = "STORAGECTL_IMAGES=/srv/server/disks"
	s.boots++
	return &machine{
		id: fmt.Sprintf("robot%d-%d", s.number, s.boots), name: name, binds: []string{s.dir() + ":srv/server"},
		seed: func(upper string) error {
			return errors.Join(fill(upper), writeFiles(upper, map[string]string{
				"etc/environment": images + "\n", "etc/resolv.conf": "nameserver " + provider + "\n",
				"etc/systemd/system.conf.d/lab.conf": "[Manager]\nDefaultEnvironment=" + images + "\n",
			}, 0o644))
		},
		booting: func(inside netns) (stop func(), err error) {
			for i := range s.Disks.Disks {
				s.Disks.Disks[i].Root = slices.Contains(root, i)
			}
			if err := s.Disks.Save(); err != nil {
				return nil, err
			}
			// The mover is given the laptop's address for Robot, which is on loopback.
			robot := netip.MustParseAddrPort(strings.TrimPrefix(s.account.URL, "http://"))
			return forward(frontend{endpoint{inside, robot.Addr()}, int(robot.Port())}, func(ctx context.Context) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", robot.String())
			})
		},
	}
}

// writeFiles also masks units.
func writeFiles(root string, files map[string]string, mode os.FileMode, masked ...string) (err error) {
	for path, content := range files {
		path = filepath.Join(root, path)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode))
	}
	units := filepath.Join(root, "etc/systemd/system")
	for _, unit := range masked {
		err = errors.Join(err, os.MkdirAll(units, 0o755), os.Symlink("/dev/null", filepath.Join(units, unit+".service")))
	}
	return err
}

func (s *Server) uplink() link {
	return link{
		name: "eth0", router: fabric, mtu: 1500, address: netip.MustParseAddr(s.IP),
		gateway: netip.MustParseAddr("172.31.1.1"), reaches: netip.MustParsePrefix("0.0.0.0/0"),
	}
}

// state changes whenever describe would say something new.
func (s *Server) state() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(cmp.Or(s.running, &machine{}).id, s.next != nil, s.boots)
}

// describe shows the server switched off once between two systems, since both have its address.
func (s *Server) describe(w *world, vlan int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	show := func(m machine, on bool) {
		m.on, m.links = on, []link{s.uplink()}
		if vlan != 0 {
			// This machine's kernel has no 802.1Q, so the VLAN's interface comes ready-made, and without an address.
			m.links = append(m.links, link{name: fmt.Sprint("vlan", vlan), router: switchNet, mtu: 1500, address: s.uplink().address, switched: true})
		}
		w.machines = append(w.machines, m)
	}
	if s.running != nil {
		show(*s.running, true)
	}
	if s.os != nil && s.os != s.running {
		show(*s.os, false)
	}
	if s.next != nil {
		s.running, s.next = s.next, nil
	}
}

func (a *Account) newServer(number int64, ip string) *Server {
	s := &Server{IP: ip, account: a, number: number}
	s.Disks = &image.Machine{Dir: s.dir("disks"), NICMbps: 1000, Firmware: image.UEFI.Firmware(), Disks: site.Disks(number)}
	a.lab.must(s.Disks.Save())
	return s
}
