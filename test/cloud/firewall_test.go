package cloud_test

import (
	"net"
	"strings"
	"testing"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

// served returns who may reach a firewall's ports, besides those of SSH and the API.
func (l *laptop) served(firewall string) map[string]string {
	ports := map[string]string{}
	for _, rule := range l.firewall(firewall).Rules {
		if rule.Port != nil && *rule.Port != "22" && *rule.Port != "6443" {
			ports[rule.Protocol+" "+*rule.Port] = strings.Join(rule.SourceIPs, " ")
		}
	}
	return ports
}

func TestIngressAndNodePorts(t *testing.T) {
	t.Parallel()
	const office, all = "203.0.113.0/24", "0.0.0.0/0 ::/0"
	l := newLaptop(t, hcloud.Config{}, sized(1, 1)+"firewall: {ingress: ["+office+"], nodePorts: []}\n")
	l.bootstrap()
	equal(t, "workers", l.served("acme-node"), map[string]string{"tcp 80": office, "tcp 443": office})
	equal(t, "masters", l.served("acme-master"), map[string]string{})
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")

	l.edit(sized(1, 1), "firewall.ingress", "[]")
	l.readOnly("bootstrap").Want(t, 3, "tcp 30000-32767 is open to nobody, and the file opens it to 0.0.0.0/0", "not confirmed")
	l.run("bootstrap", "--yes").Want(t, 0, "tcp 80 is open to "+office+", and the file opens it to nobody")
	equal(t, "workers", l.served("acme-node"), map[string]string{"tcp 30000-32767": all, "udp 30000-32767": all})
}

func TestMastersServeOnlyWhileTheyAreSchedulable(t *testing.T) {
	t.Parallel()
	const all = "0.0.0.0/0 ::/0"
	l := newLaptop(t, hcloud.Config{}, "")
	l.edit(sized(1, 0), "kubernetes.managedBy", "user", "firewall.nodePorts", "[]")
	l.bootstrap()
	equal(t, "masters", l.served("acme-master"), map[string]string{"tcp 80": all, "tcp 443": all})

	l.edit(sized(1, 1), "kubernetes.managedBy", "user", "firewall.nodePorts", "[]")
	l.readOnly("bootstrap").Want(t, 3, "since kubernetes.schedulableMasters is now false", "not confirmed")
	l.run("bootstrap", "--yes").Want(t, 0)
	equal(t, "masters", l.served("acme-master"), map[string]string{})

	f := sdk.FirewallFromSchema(l.firewall("acme-master"))
	_, office, _ := net.ParseCIDR("203.0.113.0/24")
	byHand := sdk.FirewallRule{Direction: "in", Protocol: "tcp", Port: new("443"), Description: new("HTTPS"), SourceIPs: []net.IPNet{*office}}
	_, _, err := l.api.Client().Firewall.SetRules(t.Context(), f, sdk.FirewallSetRulesOpts{Rules: append(f.Rules, byHand)})
	l.must(err)
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")
}
