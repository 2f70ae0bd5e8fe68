//go:build linux

package clusterlab

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

// startHetzner starts the Cloud stand-in, which pods reach at the provider's address.
func (l *Lab) startHetzner() {
	config := l.config.Cloud
	config.PublicRange = netip.MustParsePrefix(publicRange)
	l.Cloud = hcloud.Start(config)
	l.tb.Cleanup(l.Cloud.Close)
	l.offer(80, l.Cloud.URL)
	l.Controlctl.Env = append(l.Controlctl.Env, l.Cloud.Env()...)
	l.follow(source{l.Cloud.Revision, func(w *world) { hetzner{l.Cloud.Project()}.describe(w) }})
}

// offer lets nodes and pods reach a server on the laptop's loopback, at a port of the provider's address.
func (l *Lab) offer(port int, address string) {
	server, err := url.Parse(address)
	l.must(err)
	front := frontend{endpoint{fabric, netip.MustParseAddr(provider)}, port}
	stop, err := forward(front, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Host)
	})
	l.must(err)
	l.tb.Cleanup(stop)
}

// hetzner reads a project of the Cloud stand-in.
type hetzner struct{ hcloud.Project }

func (h hetzner) describe(w *world) {
	for _, n := range h.Networks {
		w.networks = append(w.networks, h.network(n.ID))
	}
	for _, s := range h.Servers {
		w.machines = append(w.machines, h.machine(s))
	}
	for _, b := range h.Balancers {
		h.route(w.routes, b)
	}
}

// network returns the zero value for one that is gone.
func (h hetzner) network(id int64) network {
	for _, n := range h.Networks {
		if n.ID == id {
			return network{strconv.FormatInt(id, 10), netip.MustParsePrefix(n.IPRange)}
		}
	}
	return network{}
}

func (h hetzner) machine(s hcloud.Server) machine {
	m := machine{id: strconv.FormatInt(s.ID, 10), name: s.Name, on: s.Status == "running", userData: s.UserData}
	m.worker, m.resets = s.Labels["type"] != "master", s.Resets
	for _, key := range h.Keys {
		if slices.Contains(s.SSHKeys, key.ID) {
			m.keys = append(m.keys, strings.TrimSpace(key.PublicKey))
		}
	}
	m.links = []link{{
		name: "eth0", router: fabric, mtu: 1500, address: netip.MustParseAddr(s.PublicNet.IPv4.IP),
		gateway: netip.MustParseAddr("172.31.1.1"), reaches: netip.MustParsePrefix("0.0.0.0/0"),
	}}
	for i, private := range s.PrivateNet {
		n := h.network(private.Network)
		m.links = append(m.links, link{
			name: "enp" + strconv.Itoa(7+i) + "s0", router: n.router(), mtu: 1450,
			address: netip.MustParseAddr(private.IP), gateway: n.gateway(), reaches: n.whole,
		})
	}
	for _, f := range h.Firewalls {
		if !slices.ContainsFunc(f.AppliedTo, func(to schema.FirewallResource) bool {
			return to.Server != nil && to.Server.ID == s.ID ||
				to.LabelSelector != nil && hcloud.Selects(to.LabelSelector.Selector, s.Labels)
		}) {
			continue
		}
		m.guarded = true
		for _, r := range f.Rules {
			if r.Direction == "in" {
				m.rules = append(m.rules, rule{r.Protocol, value(r.Port), r.SourceIPs})
			}
		}
	}
	return m
}

func (h hetzner) route(routes map[frontend][]target, b schema.LoadBalancer) {
	var fronts []endpoint
	var public, private endpoint
	var network network
	if address, err := netip.ParseAddr(b.PublicNet.IPv4.IP); err == nil && b.PublicNet.Enabled {
		public = endpoint{fabric, address}
		fronts = append(fronts, public)
	}
	if len(b.PrivateNet) > 0 && h.network(b.PrivateNet[0].Network).id != "" {
		network = h.network(b.PrivateNet[0].Network)
		private = endpoint{network.router(), netip.MustParseAddr(b.PrivateNet[0].IP)}
		fronts = append(fronts, private)
	}
	for _, service := range b.Services {
		var targets []target
		for _, address := range h.targets(b, network) {
			from := public
			if network.whole.Contains(address) {
				from = private
			}
			if from.address.IsValid() {
				to := netip.AddrPortFrom(address, uint16(service.DestinationPort))
				targets = append(targets, target{from, to, hetznerCheck(service)})
			}
		}
		for _, front := range fronts {
			routes[frontend{front, service.ListenPort}] = targets
		}
	}
}

func (h hetzner) targets(b schema.LoadBalancer, attached network) []netip.Addr {
	var addresses []netip.Addr
	for _, t := range b.Targets {
		if t.IP != nil {
			addresses = append(addresses, netip.MustParseAddr(t.IP.IP))
		}
		for _, s := range h.Servers {
			named := t.Server != nil && t.Server.ID == s.ID
			if !named && (t.LabelSelector == nil || !hcloud.Selects(t.LabelSelector.Selector, s.Labels)) {
				continue
			}
			if !t.UsePrivateIP {
				addresses = append(addresses, netip.MustParseAddr(s.PublicNet.IPv4.IP))
			}
			for _, private := range s.PrivateNet {
				if t.UsePrivateIP && h.network(private.Network) == attached {
					addresses = append(addresses, netip.MustParseAddr(private.IP))
				}
			}
		}
	}
	return addresses
}

// hetznerCheck fills in the API's defaults.
func hetznerCheck(service schema.LoadBalancerService) check {
	given := value(service.HealthCheck)
	c := check{
		port: cmp.Or(given.Port, service.DestinationPort), retries: cmp.Or(given.Retries, 3),
		interval: time.Duration(cmp.Or(given.Interval, 15)) * time.Second,
		timeout:  time.Duration(cmp.Or(given.Timeout, 10)) * time.Second,
	}
	if given.Protocol == "http" {
		web := value(given.HTTP)
		c.url, c.codes = "http://%s"+web.Path, cmp.Or(strings.Join(web.StatusCodes, " "), "2?? 3??")
		if web.TLS {
			c.url = "https://%s" + web.Path
		}
	}
	return c
}

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}
