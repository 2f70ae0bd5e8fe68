//go:build linux

package clusterlab

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

const (
	// FailoverIP is the account's. A switch takes two seconds.
	FailoverIP = "203.0.113.99"
	// switchNet has the bridge that carries the account's one live vSwitch.
	switchNet netns = "vswitch"
)

// Account is a Robot account whose servers are in the lab.
type Account struct {
	*robot.Robot
	Servers map[int64]*Server

	lab       *Lab
	simulated *site.Site
	seen      string
	revision  int64
}

// Dedicated gives the lab a Robot account with these servers. It can be called once, on Hetzner.
func (l *Lab) Dedicated(numbers ...int64) *Account {
	l.tb.Helper()
	binary.Build(l.tb, "storagectl") // controlctl finds it beside itself
	simulated, err := site.Start(l.tb.TempDir())
	l.must(err)
	a := &Account{Robot: simulated.Robot, Servers: map[int64]*Server{}, lab: l, simulated: simulated}
	a.AddFailover(FailoverIP, 2*time.Second)
	for _, number := range numbers {
		a.Servers[number] = a.newServer(number, a.freeIP())
		a.Add(robot.Server{Number: number, IP: a.Servers[number].IP, Machine: a.Servers[number]})
	}
	l.must(switchNet.create())
	l.must(switchNet.ip("link add switch up type bridge"))
	l.tb.Cleanup(simulated.Close)
	l.hasSwitch = true
	l.offer(81, a.URL)
	l.Controlctl.Env = append(l.Controlctl.Env, a.Env()...)
	l.follow(source{a.poll, a.describe})
	return a
}

func (a *Account) freeIP() string {
	return fmt.Sprint("203.0.113.", 100+len(a.Servers)+len(a.simulated.Servers))
}

// Simulate adds workers that cost this machine little: see [site.System]. Given an invitation, such a worker takes
// the time of join and then registers a Ready Node. The cluster must be at the failover IP, with no cloud controller.
func (a *Account) Simulate(cluster string, times site.Times, join time.Duration, numbers ...int64) {
	l := a.lab
	for _, number := range numbers {
		ip := a.freeIP()
		l.must(fabric.ip("route replace local " + ip + " dev lo"))
		l.tb.Cleanup(func() { l.must(fabric.ip("route delete local " + ip + " dev lo")) })
		outside := link{router: fabric, gateway: netip.MustParseAddr(Laptop)}
		w := worker{lab: l, life: l.tb.Context(), joinTime: join, ownProvider: true}
		w.name, w.links = fmt.Sprintf("bm-%s-%d", cluster, number), []link{outside, outside}
		l.must(a.simulated.Add(site.Spec{
			Server: robot.Server{Number: number, IP: ip}, SSH: sshhost.Config{Listen: ip + ":22", BootTime: times.Boot},
			System: &site.System{Times: times, Kubeadm: func(_ string, stdin []byte, _ io.Writer) error { return w.run(bytes.NewReader(stdin)) }},
		}))
	}
}

func (a *Account) vSwitch() robot.VSwitch {
	live := slices.DeleteFunc(a.VSwitches(), func(v robot.VSwitch) bool { return v.Cancelled })
	return append(live, robot.VSwitch{})[0]
}

// holder returns the uplink of the server that the failover IP leads to, if that has power.
func (a *Account) holder() (link, bool) {
	s := a.Servers[a.Routed(FailoverIP)]
	if s == nil {
		return link{}, false
	}
	_, err := net.InterfaceByName(s.uplink().port())
	return s.uplink(), err == nil
}

func (a *Account) poll() int64 {
	holder, powered := a.holder()
	states := []string{fmt.Sprint(a.vSwitch(), holder, powered)}
	for _, s := range a.Servers {
		states = append(states, s.state())
	}
	slices.Sort(states)
	if now := strings.Join(states, " "); now != a.seen {
		a.seen = now
		a.revision++
	}
	return a.revision
}

func (a *Account) describe(w *world) {
	v := a.vSwitch()
	for number, s := range a.Servers {
		vlan := 0
		if slices.Contains(v.Servers, number) {
			vlan = v.VLAN
		}
		s.describe(w, vlan)
	}
	w.after = append(w.after, a.routeFailover, func() error { return a.joinCloud(v) })
}

// routeFailover may lose a race with a power cut, which the next revision corrects.
func (a *Account) routeFailover() error {
	if holder, powered := a.holder(); powered {
		_ = fabric.ip(fmt.Sprintf("route replace %s/32 via %s dev %s onlink src %s", FailoverIP, holder.address, holder.port(), Laptop))
	}
	return nil
}

// joinCloud plugs the router of the Cloud network that names the vSwitch into it.
func (a *Account) joinCloud(v robot.VSwitch) error {
	project := hetzner{a.lab.Cloud.Project()}
	for _, n := range project.Networks {
		for _, subnet := range n.Subnets {
			network := project.network(n.ID)
			router, port := network.router(), fmt.Sprint("cloud", n.ID)
			if v.ID == 0 || subnet.VSwitchID != v.ID || !slices.Contains(a.lab.networks, network) || switchNet.ip("link show "+port) == nil {
				continue
			}
			if err := switchNet.ip(fmt.Sprintf("link add %s up master switch type veth peer name vswitch netns %s", port, router)); err != nil {
				return err
			}
			gateway := fmt.Sprintf("%s/%d", subnet.Gateway, netip.MustParsePrefix(subnet.IPRange).Bits())
			return router.ip("address add "+gateway+" dev vswitch", "link set vswitch mtu 1400 up")
		}
	}
	return nil
}
