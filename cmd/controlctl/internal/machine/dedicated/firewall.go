package dedicated

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// firewallTrial is how long new rules last unless a login through them keeps them.
const firewallTrial = time.Minute

// The hook comes before address translation, since a NodePort's packets never reach the input hook.
// Making the table before deleting it lets one transaction load or replace it.
const ruleset = `# Written by controlctl from the cluster file's firewall section.
table inet controlctl
delete table inet controlctl
table inet controlctl {
	chain prerouting {
		type filter hook prerouting priority -150; policy accept;
		iifname "e*" jump public
		iifname "bond*" jump public
	}
	chain public {
		ct state established,related accept
		meta l4proto { 1, 58 } accept comment "ICMP and ICMPv6, whose names need /etc/protocols"
		udp sport 67 udp dport 68 accept
%s		drop
	}
}
`

// firewall returns a member's nftables rules.
func (s *Site) firewall(r roster, m member) string {
	f := s.Cluster.Firewall
	var rules strings.Builder
	allow := func(what string, sources []config.Range) {
		for _, source := range sources {
			family := "ip6"
			if source.Addr().Is4() {
				family = "ip"
			}
			fmt.Fprintf(&rules, "\t\t%s saddr %s %s accept\n", family, source, what)
		}
	}
	allow("tcp dport 22", f.SSH)
	if m.master() {
		allow(fmt.Sprint("tcp dport ", cloudinit.APIPort), slices.Concat(f.API, s.publicPeers(r)))
	}
	if !m.master() || s.Cluster.Kubernetes.SchedulableMasters {
		allow("tcp dport { 80, 443 }", f.Ingress)
		allow("meta l4proto { tcp, udp } th dport 30000-32767", f.NodePorts)
	}
	return fmt.Sprintf(ruleset, &rules)
}

// publicPeers are the nodes' public addresses, where the nodes reach the API from outside.
func (s *Site) publicPeers(r roster) []config.Range {
	if s.Cluster.Kubernetes.Endpoint == "" || config.OpenToAll(s.Cluster.Firewall.API) {
		return nil
	}
	s.mu.Lock()
	addresses := slices.Clone(s.cloudIPs)
	s.mu.Unlock()
	for _, m := range r.Members {
		if m.current().ID != "" {
			addresses = append(addresses, m.PublicIP)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	var peers []config.Range
	for _, address := range addresses {
		peers = append(peers, config.Range{Prefix: netip.PrefixFrom(address, address.BitLen())})
	}
	return peers
}

// changeFirewall stores new rules only once a fresh login has got through them.
func (s *Site) changeFirewall(ctx context.Context, host *Host, rules string) error {
	if _, err := host.step(ctx, strings.NewReader(rules), "try-firewall", fmt.Sprint(firewallTrial.Seconds())); err != nil {
		return err
	}
	server, _ := s.server(host.Number)
	again, err := s.Fleet.Connect(ctx, server)
	if err != nil {
		// The old connection is established, so it still passes. Failing that, the server's timer does the same.
		_, undoErr := host.step(ctx, nil, "undo-firewall")
		return errors.Join(fault.Refusef("the new firewall rules blocked our SSH login, so the old ones were restored: %w", err).
			Hintf("add this machine's address to firewall.ssh"), undoErr)
	}
	defer again.Close()
	_, err = again.step(ctx, nil, "keep-firewall")
	return err
}

// widenings describes each change of the file that lets in someone whom the servers keep out.
func widenings(had, want config.Firewall) []string {
	var risks []string
	note := func(rule string, had, want []config.Range) {
		if change, wider := machine.SourceChange(rule, had, want); wider {
			risks = append(risks, "on the dedicated servers, "+change)
		}
	}
	note("SSH", had.SSH, want.SSH)
	note("the Kubernetes API", had.API, want.API)
	note("ingress", had.Ingress, want.Ingress)
	note("the range of node ports", had.NodePorts, want.NodePorts)
	return risks
}
