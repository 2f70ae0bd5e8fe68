package dedicated

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/failover"
)

// outdated returns the files that a member should have and has not, by path.
func (s *Site) outdated(r roster, m member, f facts) map[string]string {
	files := map[string]string{rosterPath: string(encode(r))}
	// A server that has left the file keeps its rules and its mover until it is removed.
	if slices.Contains(s.Cluster.Servers(), m.Server) {
		files[firewallPath] = s.firewall(r, m)
	}
	// Any sooner, a master that answers on the failover IP would ask itself to be let in.
	if s.Cluster.Kubernetes.FailoverIP.IsValid() && m.master() && f.joined {
		files[failover.ConfigPath] = string(encode(s.mover(r, m)))
	}
	maps.DeleteFunc(files, func(path, content string) bool {
		return f.sums[path] == fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	})
	return files
}

func (s *Site) mover(r roster, own member) failover.Config {
	login := s.Fleet.Robot.Credentials()
	settings := failover.Config{
		IP: s.Cluster.Kubernetes.FailoverIP.Addr, Server: own.Server, CAFile: "/etc/kubernetes/pki/ca.crt",
		Robot: failover.Login{Endpoint: s.Fleet.Robot.Endpoint(), User: login.User, Password: login.Password},
	}
	for _, m := range r.Members {
		if m.master() && m.installed() {
			settings.Masters = append(settings.Masters, failover.Master{
				Server: m.Server, PublicIP: m.PublicIP,
				API: netip.AddrPortFrom(m.Address, cloudinit.APIPort), Mover: netip.AddrPortFrom(m.Address, failover.Port),
			})
		}
	}
	return settings
}

// Align brings the firewall rules, the mover's settings, the roster and the name in Robot of each installed server
// into line. It writes nothing that already matches, and passes over a server that does not answer.
func (s *Site) Align(ctx context.Context) error { return s.alignAll(ctx, true) }

func (s *Site) alignAll(ctx context.Context, firewall bool) error {
	s.spreading.Lock()
	defer s.spreading.Unlock()
	r := s.snapshot()
	return errors.Join(machine.Each(s.reachable(r), func(m member) error {
		if err := s.align(ctx, r, m, firewall); err != nil {
			return fmt.Errorf("node %s: %w", s.name(m.Server), err)
		}
		return nil
	})...)
}

func (s *Site) align(ctx context.Context, r roster, m member, firewall bool) error {
	host, f, err := s.enter(ctx, m.Server)
	if err != nil {
		return context.Cause(ctx) // whatever needs the server says that it is down
	}
	defer host.Close()
	files := s.outdated(r, m, f)
	if !firewall {
		delete(files, firewallPath)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		switch path {
		case firewallPath:
			err = s.changeFirewall(ctx, host, files[path])
		case failover.ConfigPath:
			_, err = host.step(ctx, strings.NewReader(files[path]), "mover", path)
		default:
			_, err = host.step(ctx, strings.NewReader(files[path]), "put", path)
		}
		if err != nil {
			return err
		}
	}
	return s.rename(ctx, m.Server, s.name(m.Server))
}

// BeforeInit routes the failover IP, if there is one, to the master that is about to start the control plane.
func (s *Site) BeforeInit(ctx context.Context, node placement.Node, status func(string)) error {
	ip := s.Cluster.Kubernetes.FailoverIP
	if !ip.IsValid() || node.Server == 0 {
		return nil
	}
	status("routing the failover IP")
	server, _ := s.server(node.Server)
	if _, err := s.Fleet.Robot.RouteFailover(ctx, ip.String(), server); err != nil {
		return err
	}
	host, _, err := s.enter(ctx, node.Server)
	if err != nil {
		return err
	}
	defer host.Close()
	_, err = host.step(ctx, nil, "failover-ip")
	return err
}
