package hcloud

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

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
	ingress, nodePorts, suffix := b.cluster.Firewall.Ingress, b.cluster.Firewall.NodePorts, ""
	if role == placement.Master {
		rules = append(rules, rule("Kubernetes API", tcp, strconv.Itoa(cloudinit.APIPort), b.cluster.Firewall.API))
		suffix = onMasters
		if !b.cluster.Kubernetes.SchedulableMasters {
			ingress, nodePorts = nil, nil
		}
	}
	return append(rules, rule("HTTP"+suffix, tcp, "80", ingress), rule("HTTPS"+suffix, tcp, "443", ingress),
		rule("Node ports"+suffix, tcp, "30000-32767", nodePorts), rule("Node ports"+suffix, udp, "30000-32767", nodePorts))
}

// onMasters ends the descriptions of the rules that masters have only while they run pods.
const onMasters = " (schedulable masters)"

// closed reports whether a rule of ours lets nobody in, which a firewall says by not having it.
func closed(r sdk.FirewallRule) bool { return len(r.SourceIPs) == 0 }

func forSchedulableMasters(r sdk.FirewallRule) bool {
	return r.Description != nil && strings.HasSuffix(*r.Description, onMasters)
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
	return []sdk.FirewallResource{{Type: sdk.FirewallResourceTypeLabelSelector,
		LabelSelector: &sdk.FirewallResourceLabelSelector{Selector: selector}}}
}

func (b *planner) firewallSteps() machine.Stage {
	b.firewall = map[placement.Role]*want[sdk.Firewall]{}
	return machine.Stage{b.firewallStep(placement.Master), b.firewallStep(placement.Worker)}
}

func (b *planner) firewallStep(role placement.Role) machine.Step {
	c := b.cluster
	w := need(b, b.firewalls, b.found.firewalls, c.Name+"-"+string(role))
	b.firewall[role] = w
	selector := fmt.Sprintf("%s=%s,%s=%s,%s=%s", machine.ProvisionerLabel, c.Provisioner, machine.InstanceLabel, c.Name,
		machine.RoleLabel, role)
	for _, s := range b.servers.carrying(b.found.servers, machine.InstanceLabel, c.Name) {
		if !b.owns(s.Labels) && s.Labels[machine.ProvisionerLabel] == c.Provisioner && s.Labels[machine.RoleLabel] == string(role) {
			b.warn("server %s is not this cluster's, but has the labels that the firewall %s applies to; "+
				"relabel it to keep the firewall off it", s.Name, w.name)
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
			Name: w.name, Labels: b.labels(nil), Rules: slices.DeleteFunc(b.rules(role), closed), ApplyTo: bySelector(selector),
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
		// What someone has opened by hand on masters that run no pods is not ours to close.
		retired := forSchedulableMasters(want) && !b.cluster.Kubernetes.SchedulableMasters
		replaced := func(r sdk.FirewallRule) bool {
			return traffic(r) == traffic(want) && (!retired || forSchedulableMasters(r))
		}
		var had []config.Range
		for _, r := range rules {
			if replaced(r) {
				had = append(had, sources(r)...)
			}
		}
		change, wider := machine.SourceChange(fmt.Sprintf("firewall %s: %s", f.Name, traffic(want)), had, sources(want))
		if change == "" {
			continue
		}
		rules, changed = slices.DeleteFunc(rules, replaced), true
		if !closed(want) {
			rules = append(rules, want)
		}
		switch {
		case retired: // adding the first workers is enough for this, while the masters may still serve the traffic
			b.Risks = append(b.Risks, change+", since kubernetes.schedulableMasters is now false")
		case wider:
			b.Risks = append(b.Risks, change)
		default:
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
