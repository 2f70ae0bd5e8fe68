package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Range is a range of addresses. In the file a single address stands for a range of one.
type Range struct{ netip.Prefix }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Range) UnmarshalText(text []byte) error {
	s := fold(string(text))
	if addr, err := netip.ParseAddr(s); err == nil {
		s += "/" + strconv.Itoa(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return fmt.Errorf("%q is not an address range; write it as 10.0.0.0/16", text)
	}
	if prefix != prefix.Masked() {
		return fmt.Errorf("%s is not the first address of its range; write %s for the range or %s for the one address",
			prefix, prefix.Masked(), prefix.Addr())
	}
	r.Prefix = prefix
	return nil
}

// Covers reports whether all of inner lies within r.
func (r Range) Covers(inner Range) bool { return r.Bits() <= inner.Bits() && r.Contains(inner.Addr()) }

// OpenToAll reports whether a list of sources lets every IPv4 and IPv6 address in.
func OpenToAll(sources []Range) bool {
	return !slices.ContainsFunc(ranges("0.0.0.0/0", "::/0"), func(all Range) bool { return !slices.Contains(sources, all) })
}

func ranges(written ...string) []Range {
	list := make([]Range, len(written))
	for i, s := range written {
		list[i].Prefix = netip.MustParsePrefix(s)
	}
	return list
}

// Address is an IPv4 address.
type Address struct{ netip.Addr }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Address) UnmarshalText(text []byte) error {
	addr, err := netip.ParseAddr(fold(string(text)))
	if err != nil || !addr.Is4() {
		return fmt.Errorf("%q is not an IPv4 address", text)
	}
	a.Addr = addr
	return nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *FailoverIP) UnmarshalText(text []byte) error {
	switch s := fold(string(text)); s {
	case "true", "yes", "on":
		f.isEndpoint = true
	case "false", "no", "off":
	default:
		var err error
		if f.Addr, err = netip.ParseAddr(s); err != nil {
			return fmt.Errorf("want true, false or an address, found %q", text)
		}
	}
	return nil
}

func (k *checker) network() {
	n := &k.Network
	if !n.Range.IsValid() {
		n.Range = ranges("10.0.0.0/16")[0]
		if n.Subnet.IsValid() && !n.Range.Covers(n.Subnet) {
			n.Range.Prefix = netip.PrefixFrom(n.Subnet.Addr(), min(n.Subnet.Bits(), 16)).Masked()
		}
	}
	if !n.Subnet.IsValid() {
		n.Subnet.Prefix = netip.PrefixFrom(n.Range.Addr(), max(n.Range.Bits(), 24))
	}
	private := ranges("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
	switch {
	case !slices.ContainsFunc(private, func(r Range) bool { return r.Covers(n.Range) }):
		k.problem(k.rangeField(), "want a range within 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16")
	case !n.Range.Covers(n.Subnet):
		k.problem("network.subnet", "%s is not within the range %s", n.Subnet, n.Range)
	case n.Subnet.Bits() > 29:
		k.problem("network.subnet", "%s is too small; want at least a /29", n.Subnet)
	}
	k.sources("firewall.ssh", &k.Firewall.SSH)
	k.sources("firewall.api", &k.Firewall.API)
	k.sources("firewall.ingress", &k.Firewall.Ingress)
	k.sources("firewall.nodePorts", &k.Firewall.NodePorts)
}

// rangeField is the field that the network's range comes from.
func (k *checker) rangeField() string {
	if k.source.has("network.range") {
		return "network.range"
	}
	return "network.subnet"
}

func (k *checker) sources(field string, list *[]Range) {
	const most = 100 // in one rule of a Hetzner firewall
	*list = unique(*list)
	switch {
	case !k.source.has(field):
		*list = ranges("0.0.0.0/0", "::/0")
	case len(*list) == 0 && (field == "firewall.ssh" || field == "firewall.api"):
		k.problem(field, "is empty, which would lock everyone out; name a range, or remove it to allow all")
	case len(*list) > most:
		k.problem(field, "has %d ranges, and a firewall rule allows at most %d; use wider ones", len(*list), most)
	}
	k.noBlanks(field)
}

// clusterRanges gives pods and services ranges that avoid the network and each other.
func (k *checker) clusterRanges() {
	kube := &k.Kubernetes
	for _, r := range []struct {
		field        string
		value, other *Range
		choices      []Range
	}{
		{"kubernetes.podRange", &kube.PodRange, &kube.ServiceRange, ranges("10.244.0.0/16", "172.20.0.0/16", "192.168.0.0/16", "100.64.0.0/16")},
		{"kubernetes.serviceRange", &kube.ServiceRange, &kube.PodRange, ranges("10.96.0.0/12", "172.21.0.0/16", "192.168.0.0/16", "100.96.0.0/16")},
	} {
		for _, choice := range r.choices {
			if !r.value.IsValid() && !choice.Overlaps(k.Network.Range.Prefix) && !choice.Overlaps(r.other.Prefix) {
				*r.value = choice
			}
		}
		switch {
		case !r.value.IsValid():
			k.problem(r.field, "missing, and every usual range is taken; name one")
		case !r.value.Addr().Is4() || r.value.Bits() > 24:
			k.problem(r.field, "want an IPv4 range of at least a /24, found %s", r.value)
		case r.value.Overlaps(k.Network.Range.Prefix):
			k.problem(r.field, "%s overlaps the network %s; move one of them", r.value, k.Network.Range)
		case r.value == &kube.ServiceRange && r.value.Overlaps(r.other.Prefix):
			k.problem(r.field, "%s overlaps the pod range %s; move one of them", r.value, r.other)
		}
	}
}

func (k *checker) endpoint() {
	kube := &k.Kubernetes
	kube.Endpoint = strings.TrimSuffix(strings.TrimPrefix(fold(kube.Endpoint), "https://"), "/")
	if host, written, err := net.SplitHostPort(kube.Endpoint); err == nil {
		port, _ := strconv.Atoi(written)
		if !isPort(port) || cmp.Or(kube.Port, port) != port {
			k.problem("kubernetes.endpoint", "%q is not a port, or not the one in kubernetes.port", written)
		}
		kube.Endpoint, kube.Port = host, port
	}
	kube.Port = cmp.Or(kube.Port, 6443)
	if !isPort(kube.Port) {
		k.problem("kubernetes.port", "want a port from 1 to 65535, found %d", kube.Port)
	}
	if kube.Endpoint != "" && !isHost(kube.Endpoint) {
		k.problem("kubernetes.endpoint", "%q is neither a host name nor an address", kube.Endpoint)
	}
	for i, name := range kube.CertSANs {
		kube.CertSANs[i] = fold(name)
		if !isHost(strings.TrimPrefix(kube.CertSANs[i], "*.")) {
			k.problem(item("kubernetes.certSANs", i), "%q is neither a host name nor an address", name)
		}
	}
	k.failoverIP()
}

func (k *checker) failoverIP() {
	const field = "kubernetes.failoverIP"
	kube := &k.Kubernetes
	ip := &kube.FailoverIP
	if !ip.isEndpoint && !ip.IsValid() {
		return
	}
	if ip.isEndpoint {
		ip.Addr, _ = netip.ParseAddr(kube.Endpoint)
	}
	switch {
	case !k.ControlPlane.BareMetal():
		k.problem(field, "a failover IP can be routed only to a control plane of Robot servers; remove it")
	case !ip.IsValid():
		k.problem(field, "true needs an address in kubernetes.endpoint; where that is a name, write the failover address here")
	case !ip.Is4():
		k.problem(field, "want an IPv4 address, found %q", ip.Addr)
	}
	kube.Endpoint = cmp.Or(kube.Endpoint, ip.String())
}

func isPort(n int) bool { return n > 0 && n < 1<<16 }

func isHost(s string) bool {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Zone() == ""
	}
	return isHostName(s) && strings.Trim(s, "0123456789.") != "" // not a mistyped address
}
