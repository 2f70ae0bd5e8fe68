// Package site stands in for an account of dedicated servers: Robot, and for each server an SSH host
// whose disks are image files.
//
// Start with [Start]. It needs no root, and everything listens on loopback.
package site

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

// Spec describes a server.
type Spec struct {
	robot.Server
	// Disks are two NVMe disks if there are none.
	Disks []image.Disk
	// SSH needs no folders.
	SSH sshhost.Config
	// System, unless it is nil, lets the server be installed.
	System *System
}

// Server is a running server, which begins switched off with blank disks.
type Server struct {
	*sshhost.Host
	*image.Machine
	System *System
}

// Site is a running account.
type Site struct {
	Robot   *robot.Robot
	Servers map[int64]Server
	// Cloud is an empty project, for the token that CAPH needs.
	Cloud *hcloud.API

	dir   string
	flags []string
}

// Start runs the servers, with their files under dir.
func Start(dir string, specs ...Spec) (*Site, error) {
	s := &Site{Robot: robot.Start(), Cloud: hcloud.Start(hcloud.Config{}), Servers: map[int64]Server{}, dir: dir}
	for _, spec := range specs {
		if err := s.Add(spec); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Disks returns the disks with WWNs and serials that no other server has.
func Disks(server int64, disks ...image.Disk) []image.Disk {
	if disks = slices.Clone(disks); len(disks) == 0 {
		disks = []image.Disk{image.NVMe(0), image.NVMe(1)}
	}
	for i, d := range disks {
		if n := len(d.WWN); n > 8 {
			disks[i].WWN = fmt.Sprintf("%s%06x%s", d.WWN[:n-8], server&0xffffff, d.WWN[n-2:])
		}
		disks[i].Serial = fmt.Sprintf("%s-%d", d.Serial, server)
	}
	return disks
}

// Add puts one more server into the account.
func (s *Site) Add(spec Spec) error {
	dir := filepath.Join(s.dir, fmt.Sprint(spec.Number))
	machine := &image.Machine{Dir: filepath.Join(dir, "disks"), NICMbps: 1000, Disks: Disks(spec.Number, spec.Disks...)}
	spec.SSH.Home, spec.SSH.Images = filepath.Join(dir, "root"), machine.Dir
	if err := errors.Join(machine.Save(), os.MkdirAll(spec.SSH.Home, 0o700)); err != nil {
		return err
	}
	if spec.System != nil {
		spec.SSH.Handle = spec.System.handle
	}
	host, err := sshhost.Start(spec.SSH)
	if err != nil {
		return err
	}
	s.Servers[spec.Number] = Server{host, machine, spec.System}
	if spec.Machine = host; spec.System != nil {
		spec.Machine, spec.System.server = spec.System, s.Servers[spec.Number]
	}
	s.Robot.Add(spec.Server)
	s.flags = append(s.flags, fmt.Sprintf("--ssh-address=%d=%s", spec.Number, host.Address))
	return nil
}

// Flags tell controlctl where SSH reaches each server.
func (s *Site) Flags() []string { return slices.Clone(s.flags) }

// Env points controlctl at the stand-in, and away from the user's own state, keys and clusters.
func (s *Site) Env() []string {
	return append(slices.Concat(s.Robot.Env(), s.Cloud.Env()), "XDG_STATE_HOME="+filepath.Join(s.dir, "state"), "SSH_AUTH_SOCK=",
		"KUBECONFIG="+filepath.Join(s.dir, "no-kubeconfig"))
}

// CloudToken is passed on to CAPH's Secret.
const CloudToken = hcloud.Token

// Close stops everything.
func (s *Site) Close() {
	s.Robot.Close()
	s.Cloud.Close()
	for _, server := range s.Servers {
		server.Close()
	}
}
