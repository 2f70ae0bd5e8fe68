package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	notInSANs     = "endpoint-not-in-sans"
	probeDeadline = 10 * time.Second
	regenerate    = "Renewing a certificate adds no SAN; it must be regenerated."
)

func (e *examination) certificates(ctx context.Context) {
	var served map[*objects.Machine]*probe
	if e.Probe {
		served = e.probeAll(ctx)
	}
	for _, g := range e.Groups {
		if !g.IsControlPlane() {
			continue
		}
		names, probed, stale := e.apiNames(g), 0, 0
		for _, m := range g.Machines {
			if p := served[m]; p != nil {
				probed++
				if !e.served(m, p, names) {
					stale++
				}
			}
		}
		e.certSANs(g, names, probed > 0 && stale == 0)
	}
}

// apiNames returns the names under which clients reach the API.
func (e *examination) apiNames(g *objects.Group) []string {
	var names []string
	if g.Cluster != nil && g.Cluster.Endpoint != "" {
		names = append(names, g.Cluster.Endpoint)
	}
	if g.BareMetal() {
		for _, ip := range slices.Concat(e.FailoverIPs, boundAddresses(g.Kubeadm)) {
			if !covers(names, ip) {
				names = append(names, ip)
			}
		}
	}
	return names
}

var (
	ipCommand    = regexp.MustCompile(`\bip +(?:-4 +)?a(?:ddr(?:ess)?)? +(?:add|replace) +['"]?([\d.]+)`)
	netplanEntry = regexp.MustCompile(`[-\[] *['"]?([\d.]+)/32`)
)

// boundAddresses finds the failover IP, for which Cluster API has no field, in the commands and
// files that bind it.
func boundAddresses(n *yaml.Node) []string {
	if n == nil {
		return nil
	}
	matches := ipCommand.FindAllStringSubmatch(n.Value, -1)
	if strings.Contains(n.Value, "addresses:") && strings.Contains(n.Value, "network:") {
		matches = append(matches, netplanEntry.FindAllStringSubmatch(n.Value, -1)...)
	}
	var found []string
	for _, match := range matches {
		if ip, err := netip.ParseAddr(match[1]); err == nil && ip.IsGlobalUnicast() && !ip.IsPrivate() {
			found = append(found, match[1])
		}
	}
	for _, child := range n.Content {
		found = append(found, boundAddresses(child)...)
	}
	return found
}

// covers reports whether a certificate with these SANs is valid for name.
func covers(sans []string, name string) bool {
	var cert x509.Certificate
	for _, san := range sans {
		if ip := net.ParseIP(san); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, san)
		}
	}
	return cert.VerifyHostname(name) == nil
}

func lacking(sans, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return covers(sans, name) })
}

func (e *examination) certSANs(g *objects.Group, names []string, servedByAll bool) {
	var sans []string
	// A malformed list covers nothing.
	input.Decode(input.Field(g.Kubeadm, "clusterConfiguration", "apiServer", "certSANs"), &sans)
	if c := g.Cluster; c != nil && (c.Endpoint == c.BalancerIP || !g.BareMetal() && !c.NoBalancer) {
		// CAPH's own balancer has no address until it exists, and keeps it; kubeadm adds that one itself.
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == c.Endpoint })
	}
	missing := lacking(sans, names)
	if len(missing) == 0 {
		return
	}
	severity, effect := Error, "kubeadm adds only the cluster's endpoint, so clients that use any other name fail "+
		"TLS verification."
	switch {
	case servedByAll:
		severity, effect = Warning, "Every node serves it today, but only certSANs keeps it in the certificates of new ones."
	case len(lacking([]string{kubeadmEndpoint(g)}, missing)) == 0:
		severity, effect = Warning, "kubeadm adds this name itself, so only a node that was made under another "+
			"endpoint lacks it; --probe finds such a node."
	}
	advice, fix := e.addSANs(g, sans, missing)
	e.add(notInSANs, severity, g.Object, fmt.Sprintf("certSANs lacks %s, under which clients reach the API. %s %s "+
		"The fix does so by rolling out the control plane.%s", strings.Join(missing, " and "), effect, regenerate, advice),
		fix).curedByUpgrade()
}

// kubeadmEndpoint returns the name that kubeadm puts in each new certificate, whatever certSANs says.
func kubeadmEndpoint(g *objects.Group) string {
	own := input.String(g.Kubeadm, "clusterConfiguration", "controlPlaneEndpoint")
	host, _, err := net.SplitHostPort(own)
	switch {
	case err == nil:
		return host
	case own != "" || g.Cluster == nil:
		return own
	}
	// Cluster API copies the HetznerCluster's endpoint to the Cluster only once, and hands that copy to kubeadm.
	return cmp.Or(input.String(g.Cluster.Node, "spec", "controlPlaneEndpoint", "host"), g.Cluster.Endpoint)
}

type probe struct {
	address string
	sans    []string
	err     error
}

func (e *examination) probeAll(ctx context.Context) map[*objects.Machine]*probe {
	probes := map[*objects.Machine]*probe{}
	var running errgroup.Group
	running.SetLimit(64)
	for _, m := range e.Machines {
		if m.Group == nil || !m.Group.IsControlPlane() || !m.Joined() || m.Deleting() {
			continue
		}
		if m.Address() == "" {
			e.notef("%s has no address, so its certificate was not probed.", m)
			continue
		}
		p := &probe{address: m.APIAddress()}
		probes[m] = p
		running.Go(func() error {
			p.sans, p.err = servedSANs(ctx, p.address)
			return nil
		})
	}
	_ = running.Wait() // each probe keeps its own error
	return probes
}

func servedSANs(ctx context.Context, address string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeDeadline)
	defer cancel()
	// Nothing is sent: the certificate is only read, whoever signed it.
	conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	cert := conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
	sans := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		sans = append(sans, ip.String())
	}
	return sans, nil
}

// served reports whether the node is known to serve every name, and adds a finding if not.
func (e *examination) served(m *objects.Machine, p *probe, names []string) bool {
	if p.err != nil {
		e.add("probe-failed", Warning, m.Object,
			fmt.Sprintf("Its certificate could not be read from %s: %v. That certificate may be out of date; "+
				"probe from where a firewall lets you through, or read it on the node.", p.address, p.err),
			line("ssh", "root@"+m.Address(),
				line("openssl", "x509", "-noout", "-ext", "subjectAltName", "-in", certificateDir(m)+"/apiserver.crt")))
		return false
	}
	missing := lacking(p.sans, names)
	if len(missing) == 0 {
		return true
	}
	// kubeadm keeps a certificate that exists, so it works in a new folder; the old pair stays until the new one is whole.
	dir := text.ShellQuote(certificateDir(m))
	script := and(`d=$(mktemp -d)`, `trap 'rm -r "$d"' EXIT`, fmt.Sprintf(`cp %s/ca.crt %[1]s/ca.key "$d"`, dir),
		line("kubeadm", "init", "phase", "certs", "apiserver", "--kubernetes-version", cmp.Or(m.Kubernetes, m.Group.Kubernetes),
			"--apiserver-cert-extra-sans", strings.Join(slices.Concat(p.sans, missing), ","))+` --cert-dir "$d"`,
		fmt.Sprintf(`mv "$d"/apiserver.key "$d"/apiserver.crt %s`, dir))
	e.add(notInSANs, Error, m.Object,
		fmt.Sprintf("The certificate that %s serves lacks %s. One such node is enough: clients fail TLS "+
			"verification whenever that name leads to it. %s kube-apiserver loads the new one without a restart.",
			p.address, strings.Join(missing, " and "), regenerate), line("ssh", "root@"+m.Address(), script))
	return false
}

func certificateDir(m *objects.Machine) string {
	return cmp.Or(input.String(m.Group.Kubeadm, "clusterConfiguration", "certificatesDir"), "/etc/kubernetes/pki")
}
