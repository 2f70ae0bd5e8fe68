//go:build linux

package clusterlab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// netns names a network namespace in the fabric. The empty name is the fabric's own.
type netns string

const fabric netns = ""

func (n netns) path() string { return "/run/netns/" + string(n) }

func (n netns) create() error {
	if err := fabric.ip("netns add " + string(n)); err != nil {
		return err
	}
	if err := n.ip("link set lo up"); err != nil {
		return err
	}
	// A node needs this at every boot too, and its systemd-sysctl is masked.
	return n.do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) })
}

func (n netns) remove() error { return fabric.ip("netns delete " + string(n)) }

// ip runs commands of ip(8) in the namespace.
func (n netns) ip(commands ...string) error {
	args := []string{"-batch", "-"}
	if n != fabric {
		args = append([]string{"-netns", string(n)}, args...)
	}
	return run(func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(strings.Join(commands, "\n")) }, "ip", args...)
}

// nft changes the namespace's packet filter, with the nodes' copy of nft(8).
func (n netns) nft(script string) error {
	return n.do(func() error {
		return run(func(cmd *exec.Cmd) {
			cmd.Path, cmd.Err, cmd.Dir = "/usr/sbin/nft", nil, "/"
			cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: cache("rootfs")}
		}, "nft", script)
	})
}

// do calls f on a thread in the namespace. The sockets and processes that f makes stay there.
func (n netns) do(f func() error) error {
	if n == fabric {
		return f()
	}
	there, err := os.Open(n.path())
	if err != nil {
		return err
	}
	defer there.Close()
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread runs nothing else
		if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
			result <- err
			return
		}
		result <- f()
	}()
	return <-result
}

func run(prepare func(*exec.Cmd), program string, args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	prepare(cmd)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%q: %w: %s", cmd.Args, err, out)
	}
	return nil
}

// network is a private network. As in the clouds it is routed: a machine has no neighbour but the gateway.
// The router is a namespace that the laptop cannot reach.
type network struct {
	id    string
	whole netip.Prefix
}

func (n network) router() netns       { return netns("router-" + n.id) }
func (n network) gateway() netip.Addr { return n.whole.Addr().Next() }

func (n network) create() error {
	if err := n.router().create(); err != nil {
		return err
	}
	// What is sent to an address that nobody has gets no answer at all.
	return n.router().ip(fmt.Sprintf("address add %s/32 dev lo", n.gateway()),
		"link add void arp off up type bridge", fmt.Sprintf("route add %s dev void", n.whole))
}

// link is a machine's interface and the cable to its router.
type link struct {
	name             string
	router           netns
	address, gateway netip.Addr
	reaches          netip.Prefix
	mtu              int
	// switched marks a cable to a bridge, which leaves addresses and routes to the machine.
	switched bool
}

// port is the name of the cable's end at the router.
func (l link) port() string { return fmt.Sprintf("to%x", l.address.As4()) }

func (l link) plug(machine netns) error {
	if l.switched {
		return l.router.ip(fmt.Sprintf("link add %s up master switch type veth peer name %s netns %s", l.port(), l.name, machine))
	}
	source := l.gateway.String()
	if l.router == fabric {
		source = Laptop
	}
	err := l.router.ip(
		fmt.Sprintf("link add %s mtu %d up type veth peer name %s mtu %[2]d netns %[4]s", l.port(), l.mtu, l.name, machine),
		fmt.Sprintf("address add %s/32 dev %s", l.gateway, l.port()),
		fmt.Sprintf("route add %s/32 dev %s src %s", l.address, l.port(), source))
	if err != nil {
		return err
	}
	return machine.ip(fmt.Sprintf("address add %s/32 dev %s", l.address, l.name), "link set "+l.name+" up",
		fmt.Sprintf("route add %s/32 dev %s", l.gateway, l.name),
		fmt.Sprintf("route add %s via %s dev %s", l.reaches, l.gateway, l.name))
}

func (l link) unplug() error { return l.router.ip("link delete " + l.port()) }

// rule lets new connections in through a firewall.
type rule struct {
	protocol string
	ports    string // one port or a range, for TCP and UDP
	sources  []string
}

// firewalls returns the fabric's packet filter. It drops what no rule lets in to a guarded machine.
func firewalls(machines []machine) string {
	var rules strings.Builder
	for _, m := range machines {
		if !m.guarded {
			continue
		}
		to := "ip daddr " + m.links[0].address.String()
		for _, r := range m.rules {
			match := "ip protocol " + r.protocol
			if r.ports != "" {
				match = r.protocol + " dport " + r.ports
			}
			for _, source := range r.sources {
				if !strings.Contains(source, ":") { // the fabric has no IPv6
					fmt.Fprintf(&rules, "%s ip saddr %s %s accept; ", to, source, match)
				}
			}
		}
		fmt.Fprintf(&rules, "%s drop; ", to)
	}
	return "flush ruleset; table ip cloud { chain firewalls { type filter hook postrouting priority 0; " +
		"ct state established,related accept; " + rules.String() + "}; }"
}
