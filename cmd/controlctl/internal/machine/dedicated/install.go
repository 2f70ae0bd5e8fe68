package dedicated

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// reboot is noted before a server leaves the rescue system, so that a later run waits for it instead of resetting it.
type reboot struct {
	Install string    `json:"install"`
	At      time.Time `json:"at"`
}

func rebootFile(server int64) string { return fmt.Sprintf("hosts/%d.reboot.json", server) }

// bootDeadline is zero where the server has not been sent into its next install.
func (s *Site) bootDeadline(m member) time.Time {
	last, _, err := state.Load[reboot](s.Fleet.State, rebootFile(m.Server))
	if err != nil || last.Install == "" || last.Install != m.Next.ID {
		return time.Time{}
	}
	return last.At.Add(s.BootTimeout)
}

func (s *Site) rebooting(m member) bool { return time.Now().Before(s.bootDeadline(m)) }

// bringUp takes a server from wherever it is to the end of its next install's first boot.
func (s *Site) bringUp(ctx context.Context, server int64, reimage bool, status func(string)) error {
	m, err := s.member(server)
	if err != nil {
		return err
	}
	host, f, err := s.visit(ctx, server)
	switch {
	case err == nil && f.marker.Install == m.Next.ID:
		return s.firstBoot(ctx, host, m, status)
	case err != nil && s.rebooting(m):
	case m.installed() && !reimage: // it was seen in its new OS a moment ago, and bootstrap does not reset it
		if err == nil {
			host.Close()
		}
		return errors.Join(errors.New("the server is no longer running its new OS"), err)
	default:
		if err := s.installFromRescue(ctx, m, host, err, reimage, status); err != nil {
			return err
		}
	}
	status("waiting for the installed OS")
	if host, err = s.awaitOS(ctx, m); err != nil {
		return err
	}
	return s.firstBoot(ctx, host, m, status)
}

// toRescue returns a login to the rescue system. host and loginErr are from a visit just before.
func (s *Site) toRescue(ctx context.Context, number int64, host *Host, loginErr error, status func(string)) (*Host, error) {
	switch {
	case loginErr == nil && host.InRescue:
		return host, nil
	case loginErr == nil:
		host.Close()
	case !mayBeBooting(loginErr):
		return nil, loginErr
	}
	if loginErr == nil || !s.Fleet.Booting(number) {
		status("activating the rescue system and resetting")
		if err := s.resetIntoRescue(ctx, number); err != nil {
			return nil, err
		}
	}
	status("waiting for the rescue system")
	server, _ := s.server(number)
	return s.Fleet.Await(ctx, server)
}

func (s *Site) resetIntoRescue(ctx context.Context, number int64) error {
	public := s.Fleet.Identity.Public
	if public == nil {
		return fault.Inputf("there is no SSH key to log in to the rescue system with").Hintf("name one with --ssh-key")
	}
	key, err := s.Fleet.Robot.EnsureKey(ctx, s.Cluster.Name, public)
	if err != nil {
		return fmt.Errorf("registering the SSH key: %w", err)
	}
	kind, err := s.Fleet.Robot.ResetType(ctx, number)
	if err != nil {
		return err
	}
	return s.Fleet.Rescue(ctx, number, key, kind)
}

// installFromRescue ends with the server on its way into the new OS.
func (s *Site) installFromRescue(ctx context.Context, m member, host *Host, loginErr error, reimage bool, status func(string)) error {
	host, err := s.toRescue(ctx, m.Server, host, loginErr, status)
	if err != nil {
		return err
	}
	defer host.Close()
	// The old OS's key stays too, since a refusal leads back there.
	if known, err := s.Fleet.KnownHosts.Keys(HostAlias(m.Server)); err == nil && !host.KeyWasKnown {
		host.KeyWasKnown = s.Fleet.KnownHosts.Trust(HostAlias(m.Server), append(known, host.HostKey)...) == nil
	}
	status("checking the disks again")
	written, err := host.step(ctx, nil, "installed", m.Next.ID)
	if err == nil && len(written) == 0 {
		written, err = s.install(ctx, host, m, reimage, status)
	}
	if err != nil {
		return err
	}
	// The rescue system's key stays until the new OS has answered, for a run that is killed before the reboot.
	keys := []ssh.PublicKey{host.HostKey}
	for line := range bytes.Lines(written) {
		if key, _, _, _, err := ssh.ParseAuthorizedKey(line); err == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 1 {
		return fault.Failf("the new OS has no SSH host key").Hintf("use an image with an SSH server")
	}
	if err := errors.Join(s.Fleet.KnownHosts.Trust(HostAlias(m.Server), keys...), s.Fleet.Forget(m.Server),
		state.Save(s.Fleet.State, rebootFile(m.Server), reboot{m.Next.ID, time.Now()})); err != nil {
		return err
	}
	status("rebooting")
	_, _ = host.step(ctx, nil, "reboot") // the connection may end first, and the wait shows whether it worked
	return nil
}

// install runs installimage on the disks as they are now, and returns the new host keys.
func (s *Site) install(ctx context.Context, host *Host, m member, reimage bool, status func(string)) ([]byte, error) {
	judged, err := s.checkBeforeInstall(ctx, host, m, reimage)
	if err != nil && reimage && fault.CodeOf(err) == fault.Refused {
		_, rebootErr := host.step(ctx, nil, "reboot")
		undone := s.editMember(m.Server, func(m *member) { m.Next = install{} })
		return nil, fault.Wrap(errors.Join(err, rebootErr, undone, s.spread(ctx))).
			Hintf("no disk was changed, and the server boots its old OS")
	}
	if err != nil {
		return nil, fault.Wrap(err).Hintf("no disk of server %d was changed", m.Server)
	}
	if reimage {
		m.Next = m.Next.approving(judged)
		if err := errors.Join(s.editMember(m.Server, func(stored *member) { stored.Next = m.Next }), s.spread(ctx)); err != nil {
			return nil, err
		}
	}
	agent, path, err := s.Fleet.upload(ctx, host)
	if err != nil {
		return nil, err
	}
	archive, err := s.payload(m, judged, host.machine, agent)
	if err != nil {
		return nil, err
	}
	status("running installimage")
	return host.step(ctx, bytes.NewReader(archive), "install", m.Next.ID, path)
}

// checkBeforeInstall takes its report over the connection that the install uses, so the kernel's names hold.
func (s *Site) checkBeforeInstall(ctx context.Context, host *Host, m member, reimage bool) (*diskplan.Host, error) {
	f, err := host.inspect(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkLetsUsIn(f.client); err != nil {
		return nil, err
	}
	judged, err := s.judge(ctx, host, false)
	if err != nil || reimage {
		return judged, err
	}
	approved := m.Next.Plan
	if judged.Plan.Digest != approved.Digest || len(judged.Plan.Destroys) > len(approved.Destroys) {
		return nil, fault.Refusef("its disks have changed since their plan was approved").Hintf("run bootstrap again to see the new plan")
	}
	return judged, nil
}

// judge takes a fresh report.
func (s *Site) judge(ctx context.Context, host *Host, staysInstalled bool) (*diskplan.Host, error) {
	r, err := s.Fleet.Report(ctx, host, diskplan.Policy(s.Cluster, host.Number))
	if err != nil {
		return nil, err
	}
	judged := diskplan.Judge(s.Cluster, host.Number, diskplan.Source{Report: r, StaysInstalled: staysInstalled})
	return judged, judged.Err()
}

// checkLetsUsIn stands in for the undo of a firewall change, which a first boot cannot have.
func (s *Site) checkLetsUsIn(client netip.Addr) error {
	client = client.Unmap()
	c := s.Cluster
	if !client.IsValid() || client.IsLoopback() || c.Network.Range.Contains(client) ||
		slices.ContainsFunc(c.Firewall.SSH, func(r config.Range) bool { return r.Contains(client) }) {
		return nil
	}
	return fault.Refusef("%s: does not include %s, the address that you connect from, "+
		"so the new OS would block this machine",
		c.Where("firewall.ssh"), client).
		Hintf("add that address")
}

// awaitOS logs in to the new OS, whose host keys are known.
func (s *Site) awaitOS(ctx context.Context, m member) (*Host, error) {
	host, timedOut, last := machine.Await(ctx, bootPoll(s.bootDeadline(m)), func(ctx context.Context) (*Host, error) {
		host, f, err := s.visit(ctx, m.Server)
		switch {
		case err == nil && f.marker.Install != m.Next.ID:
			host.Close()
			return nil, errors.New("it runs another system")
		case errors.Is(err, errHostKey):
			return nil, backoff.Permanent(err)
		}
		return host, err
	})
	if !timedOut {
		return host, last
	}
	if err := s.Fleet.State.Remove(rebootFile(m.Server)); err != nil {
		return nil, err
	}
	return nil, fault.Failf("timed out after %s waiting for the installed OS: %w", s.BootTimeout, last).
		Hintf("Hetzner's support can attach a console; run the command again to continue, or to reinstall the server")
}

// firstBoot waits for the network and the disks. Only then does the server count as installed.
func (s *Site) firstBoot(ctx context.Context, host *Host, m member, status func(string)) error {
	defer host.Close()
	if err := s.Fleet.KnownHosts.Trust(HostAlias(m.Server), host.HostKey); err != nil {
		return err
	}
	status("setting up the disks")
	if _, err := host.step(ctx, nil, "first-boot"); err != nil {
		return fault.Wrap(err).Hintf("the next run tries that again; for a server that has never joined, --force-rescue %d reinstalls it",
			m.Server)
	}
	if err := s.rename(ctx, m.Server, s.name(m.Server)); err != nil {
		return err
	}
	err := s.editMember(m.Server, func(m *member) {
		if m.Next.ID != "" {
			m.OS, m.Next = m.Next, install{}
		}
	})
	return errors.Join(err, s.Fleet.State.Remove(rebootFile(m.Server)))
}
