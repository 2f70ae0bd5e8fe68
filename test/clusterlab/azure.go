//go:build linux

package clusterlab

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/standin/events"
)

func (l *Lab) startAzure() {
	config := *l.config.Azure
	config.PublicRange, config.BeforeReply = netip.MustParsePrefix(publicRange), l.catchUp
	l.Azure = azure.Start(config)
	l.tb.Cleanup(l.Azure.Close)
	l.Events = events.Start()
	l.tb.Cleanup(l.Events.Close)
	binary.Build(l.tb, "storagectl") // controlctl finds it beside itself
	l.Controlctl.Env = append(l.Controlctl.Env, l.Azure.Env(l.tb, nil)...)
	l.follow(source{l.Azure.Revision, func(w *world) { describeAzure(w, l.Azure.Machines(), l.Events.Listener.Addr()) }})
}

func describeAzure(w *world, vms []azure.Machine, scheduledEvents net.Addr) {
	for _, vm := range vms {
		n := network{fmt.Sprintf("%x", vm.Network.Addr().As4()), vm.Network}
		if !slices.Contains(w.networks, n) {
			w.networks = append(w.networks, n)
		}
		metadata := n.gateway().Next().Next() // in place of the real service, at an address that Azure reserves
		w.machines = append(w.machines, machine{
			id: vm.ID, name: vm.Name, on: vm.Running, userData: vm.CustomData, user: vm.Admin, keys: vm.Keys,
			files: map[string]string{"etc/default/storagectl-maintenance": "ARGS=--endpoint=http://" + metadata.String() + "\n"},
			links: []link{{
				name: "eth0", router: n.router(), mtu: 1500, address: vm.Address, gateway: n.gateway(),
				reaches: netip.MustParsePrefix("0.0.0.0/0"),
			}},
		})
		outside, downloads := endpoint{fabric, netip.MustParseAddr("192.0.2.2")}, netip.MustParseAddr(provider)
		w.routes[frontend{endpoint{n.router(), metadata}, 80}] = []target{
			{from: outside, to: netip.MustParseAddrPort(scheduledEvents.String())},
		}
		if vm.Outbound.IsValid() {
			w.routes[frontend{endpoint{n.router(), downloads}, 443}] = []target{{from: outside, to: netip.AddrPortFrom(downloads, 443)}}
		}
		// The public IP is in the fabric for the laptop, and in the router for the VMs, which come from their
		// outbound address. A rule forwards only for the sides that the security group admits.
		sides := map[netns]netip.Addr{fabric: netip.MustParseAddr(Laptop), n.router(): vm.Outbound}
		for _, f := range vm.Forwards {
			from := endpoint{n.router(), n.gateway().Next()} // an address that Azure reserves
			to := target{from, netip.AddrPortFrom(vm.Address, uint16(f.Port)), azureCheck(f)}
			for side, source := range sides {
				if source.IsValid() && vm.Admits(source, f.Port) {
					front := frontend{endpoint{side, f.From.Addr()}, int(f.From.Port())}
					w.routes[front] = append(w.routes[front], to)
				}
			}
		}
	}
}

func azureCheck(f azure.Forward) check {
	c := check{port: f.ProbePort, interval: f.ProbeInterval, timeout: f.ProbeInterval}
	switch {
	case f.ProbeTLS:
		c.url, c.codes = "https://%s"+f.ProbePath, "200"
	case f.ProbePath != "":
		c.url, c.codes = "http://%s"+f.ProbePath, "200"
	}
	return c
}
