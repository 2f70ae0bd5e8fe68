package hcloud

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

func (b *planner) rules(role placement.Role) []sdk.FirewallRule {
	const tcp, udp, icmp = sdk.FirewallRuleProtocolTCP, sdk.FirewallRuleProtocolUDP, sdk.FirewallRuleProtocolICMP
	anywhere := []config.Range{{Prefix: netip.MustParsePrefix("0.0.0.0/0")}, {Prefix: netip.MustParsePrefix("::/0")}}
	rules := []sdk.FirewallRule{rule("SSH", tcp, "22", b.cluster.Firewall.SSH), rule("ICMP", icmp, "", anywhere)}
	if role == placement.Master {
		return append(rules, rule("Kubernetes API", tcp, strconv.Itoa(cloudinit.APIPort), b.cluster.Firewall.API))
	}
	return append(rules, rule("HTTP", tcp, "80", anywhere), rule("HTTPS", tcp, "443", anywhere),
		rule("Node ports", tcp, "30000-32767", anywhere), rule("Node ports", udp, "30000-32767", anywhere))
}

func rule(description string, protocol sdk.FirewallRuleProtocol, port string, sources []config.Range) sdk.FirewallRule {
	r := sdk.FirewallRule{Direction: sdk.FirewallRuleDirectionIn, Protocol: protocol, Description: &description}
	if port != "" {
		r.Port = &port
	}
	for _, source := range sources {
		r.SourceIPs = append(r.SourceIPs, *ipNet(source.Prefix))
	}
	return r
}

// traffic names what an inbound rule lets in, and is empty for an outbound one.
func traffic(r sdk.FirewallRule) string {
	switch {
	case r.Direction != sdk.FirewallRuleDirectionIn:
		return ""
	case r.Port == nil:
		return string(r.Protocol)
	}
	return string(r.Protocol) + " " + *r.Port
}

func bySelector(selector string) []sdk.FirewallResource {
	return []sdk.FirewallResource{{Type: sdk.FirewallResourceTypeLabelSelector, LabelSelector: &sdk.FirewallResourceLabelSelector{Selector: selector}}}
}

func (b *planner) firewallSteps() machine.Stage {
	b.firewall = map[placement.Role]*want[sdk.Firewall]{}
	return machine.Stage{b.firewallStep(placement.Master), b.firewallStep(placement.Worker)}
}

func (b *planner) firewallStep(role placement.Role) machine.Step {
	c := b.cluster
	w := need(b, b.firewalls, b.found.firewalls, c.Name+"-"+string(role))
	b.firewall[role] = w
	selector := fmt.Sprintf("%s=%s,%s=%s,%s=%s", machine.ProvisionerLabel, c.Provisioner, machine.InstanceLabel, c.Name, machine.RoleLabel, role)
	for _, s := range b.servers.carrying(b.found.servers, machine.InstanceLabel, c.Name) {
		if !b.owns(s.Labels) && s.Labels[machine.ProvisionerLabel] == c.Provisioner && s.Labels[machine.RoleLabel] == string(role) {
			b.warn("server %s is not this cluster's, but has the labels that the firewall %s applies to; relabel it to spare it", s.Name, w.name)
		}
	}
	applied := func() bool {
		return slices.ContainsFunc(w.value.AppliedTo, func(r sdk.FirewallResource) bool {
			return r.LabelSelector != nil && r.LabelSelector.Selector == selector
		})
	}
	apply := func(ctx context.Context, _ func(string)) error {
		if !w.adopted || applied() {
			return nil
		}
		return b.api.act(ctx, func() ([]*sdk.Action, error) {
			return several(b.api.Firewall.ApplyResources(ctx, w.value, bySelector(selector)))
		}, sdk.ErrorCodeFirewallAlreadyApplied)
	}
	step := w.step(func(ctx context.Context) (*sdk.Firewall, []*sdk.Action, error) {
		result, _, err := b.api.Firewall.Create(ctx, sdk.FirewallCreateOpts{
			Name: w.name, Labels: b.labels(nil), Rules: b.rules(role), ApplyTo: bySelector(selector),
		})
		return result.Firewall, result.Actions, err
	}, apply)
	if w.value == nil {
		return step
	}
	if !applied() {
		step.Action, step.Do = machine.Update, apply
	}
	if rules, changed := b.merge(w.value, b.rules(role)); changed {
		step.Action, step.Undo = machine.Update, b.setRules(w.value, w.value.Rules)
		step.Do = func(ctx context.Context, status func(string)) error {
			if err := b.setRules(w.value, rules)(ctx, status); err != nil {
				return err
			}
			return apply(ctx, status)
		}
	}
	return step
}

func (b *planner) setRules(f *sdk.Firewall, rules []sdk.FirewallRule) machine.Work {
	return func(ctx context.Context, _ func(string)) error {
		return b.api.act(ctx, func() ([]*sdk.Action, error) {
			return several(b.api.Firewall.SetRules(ctx, f, sdk.FirewallSetRulesOpts{Rules: rules}))
		})
	}
}

// merge lays our rules over the firewall's, and keeps those for other ports, which someone added by hand.
func (b *planner) merge(f *sdk.Firewall, ours []sdk.FirewallRule) (rules []sdk.FirewallRule, changed bool) {
	rules = slices.Clone(f.Rules)
	for _, want := range ours {
		var had []config.Range
		for _, r := range rules {
			if traffic(r) == traffic(want) {
				had = append(had, sources(r)...)
			}
		}
		change, wider := machine.SourceChange(fmt.Sprintf("firewall %s: %s", f.Name, traffic(want)), had, sources(want))
		if change == "" {
			continue
		}
		changed = true
		rules = append(slices.DeleteFunc(rules, func(r sdk.FirewallRule) bool { return traffic(r) == traffic(want) }), want)
		if wider {
			b.Risks = append(b.Risks, change)
		} else {
			b.warn("%s", change)
		}
	}
	return rules, changed
}

func sources(r sdk.FirewallRule) (list []config.Range) {
	for _, source := range r.SourceIPs {
		list = append(list, config.Range{Prefix: prefix(&source)})
	}
	return list
}
