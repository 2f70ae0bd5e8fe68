package hcloud

import (
	"net/http"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

var portRange = regexp.MustCompile(`^\d{1,5}(-\d{1,5})?$`)

func validRules(rules []schema.FirewallRule) bool {
	return len(rules) <= 50 && !slices.ContainsFunc(rules, func(rule schema.FirewallRule) bool {
		hasPorts := rule.Protocol == "tcp" || rule.Protocol == "udp"
		return hasPorts != (rule.Port != nil && portRange.MatchString(*rule.Port)) ||
			len(rule.SourceIPs) > 100 || (rule.Direction == "in") != (len(rule.SourceIPs) > 0) ||
			slices.ContainsFunc(rule.SourceIPs, func(source string) bool {
				prefix, err := netip.ParsePrefix(source)
				return err != nil || prefix != prefix.Masked()
			})
	})
}

// firewallBody is any of the requests about a firewall.
type firewallBody struct {
	Name       string
	Labels     *map[string]string
	Rules      []schema.FirewallRule
	ApplyTo    []schema.FirewallResource `json:"apply_to"`
	RemoveFrom []schema.FirewallResource `json:"remove_from"`
}

func (a *API) createFirewall(r *request) reply {
	return decode(r, func(body firewallBody) reply {
		return a.firewalls.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			switch {
			case !validRules(body.Rules):
				return invalid("rules", "are malformed")
			case len(a.firewalls.rows) >= maxOfAKind:
				return overQuota("firewall_limit")
			}
			f := &schema.Firewall{ID: a.newID(), Name: body.Name, Labels: labels, Created: time.Now(), Rules: body.Rules}
			a.firewalls.add(f.ID, f.Name, labels, f)
			actions := a.apply(r, f, body.ApplyTo)
			return reply{http.StatusCreated, schema.FirewallCreateResponse{Firewall: *f, Actions: actions}}
		})
	})
}

func (a *API) firewallAction(r *request, f *schema.Firewall, command string, end func(bool)) []schema.Action {
	return []schema.Action{a.start(r, command, schema.ActionResourceReference{ID: f.ID, Type: "firewall"}, a.config.ActionTime, end)}
}

func (a *API) apply(r *request, f *schema.Firewall, targets []schema.FirewallResource) []schema.Action {
	f.AppliedTo = append(f.AppliedTo, targets...)
	return a.firewallAction(r, f, "apply_firewall", func(ok bool) {
		if !ok {
			lift(f, targets)
		}
	})
}

func among(targets []schema.FirewallResource) func(schema.FirewallResource) bool {
	return func(target schema.FirewallResource) bool {
		return slices.ContainsFunc(targets, func(t schema.FirewallResource) bool { return reflect.DeepEqual(t, target) })
	}
}

func lift(f *schema.Firewall, targets []schema.FirewallResource) {
	f.AppliedTo = slices.DeleteFunc(f.AppliedTo, among(targets))
}

func actionList(actions []schema.Action) reply {
	return reply{http.StatusCreated, schema.FirewallActionSetRulesResponse{Actions: actions}}
}

func (a *API) setRules(r *request, f *schema.Firewall) reply {
	return decode(r, func(body firewallBody) reply {
		if !validRules(body.Rules) {
			return invalid("rules", "are malformed")
		}
		return actionList(a.firewallAction(r, f, "set_firewall_rules", onSuccess(func() { f.Rules = body.Rules })))
	})
}

func (a *API) applyFirewall(r *request, f *schema.Firewall) reply {
	return decode(r, func(body firewallBody) reply {
		if slices.ContainsFunc(body.ApplyTo, among(f.AppliedTo)) {
			return failure(422, "firewall_already_applied", "the firewall was already applied to the resource")
		}
		return actionList(a.apply(r, f, body.ApplyTo))
	})
}

func (a *API) removeFirewall(r *request, f *schema.Firewall) reply {
	return decode(r, func(body firewallBody) reply {
		if !slices.ContainsFunc(body.RemoveFrom, among(f.AppliedTo)) {
			return failure(404, "firewall_resource_not_found", "the firewall is not applied to the resource")
		}
		return actionList(a.firewallAction(r, f, "remove_firewall", onSuccess(func() { lift(f, body.RemoveFrom) })))
	})
}

func (a *API) deleteFirewall(_ *request, f *schema.Firewall) reply {
	if len(f.AppliedTo) > 0 || a.busy(f.ID) {
		return failure(422, "resource_in_use", "firewall with ID %d is still in use", f.ID)
	}
	return a.firewalls.remove(f.ID)
}

func serverTarget(id int64) []schema.FirewallResource {
	return []schema.FirewallResource{{Type: "server", Server: &schema.FirewallResourceServer{ID: id}}}
}
