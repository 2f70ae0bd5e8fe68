//go:build linux

package cluster_test

import (
	"net"
	"net/netip"
	"testing"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
)

// project makes resources in the lab's cloud as someone other than controlctl.
type project struct {
	*sdk.Client
	tb      testing.TB
	network *sdk.Network
}

func cidr(text string) net.IPNet {
	prefix := netip.MustParsePrefix(text)
	return net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

func newProject(tb testing.TB, lab *clusterlab.Lab) project {
	p := project{Client: lab.Cloud.Client(), tb: tb}
	subnet := sdk.NetworkSubnet{Type: "cloud", NetworkZone: "eu-central", IPRange: new(cidr("10.0.0.0/24"))}
	network, _, err := p.Network.Create(tb.Context(), sdk.NetworkCreateOpts{
		Name: "private", IPRange: new(cidr("10.0.0.0/16")), Subnets: []sdk.NetworkSubnet{subnet},
	})
	p.must(err)
	p.network = network
	return p
}

func (p project) must(err error) {
	p.tb.Helper()
	if err != nil {
		p.tb.Fatal(err)
	}
}

func (p project) addServer(name, address, userData string, labels map[string]string) *sdk.Server {
	p.tb.Helper()
	made, _, err := p.Server.Create(p.tb.Context(), sdk.ServerCreateOpts{
		Name: name, UserData: userData, Labels: labels, Location: &sdk.Location{Name: "fsn1"},
		ServerType: &sdk.ServerType{Name: "cx33"}, Image: &sdk.Image{Name: "debian-12"},
	})
	p.must(err)
	attachment := sdk.ServerAttachToNetworkOpts{Network: p.network, IP: net.ParseIP(address)}
	_, _, err = p.Server.AttachToNetwork(p.tb.Context(), made.Server, attachment)
	p.must(err)
	return made.Server
}

// addBalancer leads from a port at 10.0.0.254 to that port of the masters, while they answer /readyz.
func (p project) addBalancer(port int, tls bool) *sdk.LoadBalancer {
	p.tb.Helper()
	ctx := p.tb.Context()
	made, _, err := p.LoadBalancer.Create(ctx, sdk.LoadBalancerCreateOpts{
		Name: "front", LoadBalancerType: &sdk.LoadBalancerType{Name: "lb11"}, Location: &sdk.Location{Name: "fsn1"},
		Services: []sdk.LoadBalancerCreateOptsService{{
			Protocol: "tcp", ListenPort: &port, DestinationPort: &port,
			HealthCheck: &sdk.LoadBalancerCreateOptsServiceHealthCheck{
				Protocol: "http", Port: &port, Interval: new(3 * time.Second), Timeout: new(2 * time.Second), Retries: new(2),
				HTTP: &sdk.LoadBalancerCreateOptsServiceHealthCheckHTTP{Path: new("/readyz"), TLS: &tls},
			},
		}},
	})
	p.must(err)
	attachment := sdk.LoadBalancerAttachToNetworkOpts{Network: p.network, IP: net.ParseIP("10.0.0.254")}
	_, _, err = p.LoadBalancer.AttachToNetwork(ctx, made.LoadBalancer, attachment)
	p.must(err)
	masters := sdk.LoadBalancerAddLabelSelectorTargetOpts{Selector: "type=master", UsePrivateIP: new(true)}
	_, _, err = p.LoadBalancer.AddLabelSelectorTarget(ctx, made.LoadBalancer, masters)
	p.must(err)
	return made.LoadBalancer
}

const webServer = `#cloud-config
bootcmd:
  - mkdir -p /srv/web && cd /srv/web && hostname >index.html && touch readyz
  - systemd-run --no-block busybox httpd -f -p 80 -h /srv/web
`

// The other tests prove little if the lab lets everything through, or if a node can reach this machine.
func TestTheLabEnforcesTheCloudsRules(t *testing.T) {
	lab := clusterlab.Start(t, clusterlab.Config{})
	p, ctx, master := newProject(t, lab), t.Context(), map[string]string{"type": "master"}
	a, b := p.addServer("a", "10.0.0.2", webServer, master), p.addServer("b", "10.0.0.3", webServer, master)
	balancer := p.addBalancer(80, false)
	public := balancer.PublicNet.IPv4.IP.String()
	// answers waits until four requests in a row get just these answers.
	answers := func(run func(string) binary.Result, address, want string) {
		t.Helper()
		lab.Eventually(2*time.Minute, func() binary.Result {
			return run(`got=$(for _ in 1 2 3 4; do curl -sm 1 ` + address + ` || echo none; done | sort -u | xargs)
				echo "$got"; [ "$got" = "` + want + `" ]`)
		})
	}
	answers(lab.Shell, public, "a b")
	answers(lab.Node("a").Run, "10.0.0.254", "a b")
	lab.Shell("curl -sm 1 10.0.0.2").Want(t, 7)

	lab.Node("a").Run(`! test -w /proc/sys/vm/swappiness && ! test -w /sys/kernel && test -z "$(find /dev -type b)" &&
		ip link show enp7s0`).Want(t, 0, "mtu 1450")

	answers(lab.Shell, a.PublicNet.IPv4.IP.String(), "a")
	_, _, err := p.Firewall.Create(ctx, sdk.FirewallCreateOpts{
		Name: "laptop",
		Rules: []sdk.FirewallRule{
			{Direction: "in", Protocol: "tcp", Port: new("80"), SourceIPs: []net.IPNet{cidr(clusterlab.Laptop + "/32")}},
		},
		ApplyTo: []sdk.FirewallResource{{Type: "server", Server: &sdk.FirewallResourceServer{ID: a.ID}}},
	})
	p.must(err)
	lab.Node("b").Run("curl -sm 1 "+a.PublicNet.IPv4.IP.String()).Want(t, 28)
	answers(lab.Shell, a.PublicNet.IPv4.IP.String(), "a")

	lab.Node("a").Run("rm /srv/web/readyz && touch /kept").Want(t, 0)
	answers(lab.Shell, public, "b")
	lab.Node("a").CutPower()
	lab.Node("a").RestorePower()
	_, _, err = p.Server.Poweroff(ctx, b)
	p.must(err)
	answers(lab.Shell, public, "a")
	lab.Node("a").Run("test -e /kept").Want(t, 0)

	_, _, err = p.LoadBalancer.DisablePublicInterface(ctx, balancer)
	p.must(err)
	answers(lab.Node("a").Run, "10.0.0.254", "a")
	lab.Shell("curl -sm 1 "+public).Want(t, 28)
}
