package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// ZoneLabel is the label that the scheduler spreads replicas by.
const ZoneLabel = "topology.kubernetes.io/zone"

const (
	maxLabel  = 63
	labelRule = `at most 63 letters and digits, with "-", "_" or "." inside`
)

var (
	dnsLabel  = regexp.MustCompile(`^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$`)
	labelName = regexp.MustCompile(`^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$`)
)

func isHostName(s string) bool {
	return len(s) <= 253 && !slices.ContainsFunc(strings.Split(s, "."), func(part string) bool { return !dnsLabel.MatchString(part) })
}

// pair checks the key and value of a label or a taint.
func (k *checker) pair(g *Group, field, key, value string) {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		name = key
	}
	topologyKeys := []string{"control-plane", "cluster", "cluster-name", "cluster-namespace"}
	switch {
	case !labelName.MatchString(name) || prefixed && !isHostName(prefix):
		k.problem(field, "the key %q is not valid; want an optional lower-case domain and slash, then %s", key, labelRule)
	case value != "" && !labelName.MatchString(value):
		k.problem(field, "the value %q is not valid; want %s", value, labelRule)
	case key == HyperShiftPrefix+"request-serving-component":
		k.problem(field, "HyperShift deletes request-serving nodes that are labelled wrongly; "+
			"use hypershift.topology: %s", DedicatedRequestServing)
	case g.HyperShift != nil && prefixed && slices.Contains(topologyKeys, strings.TrimPrefix(key, HyperShiftPrefix)):
		k.problem(field, "is set from hypershift.topology, and HyperShift deletes request-serving nodes that have it wrong; remove it")
	}
}

func (k *checker) labels(g *Group) {
	// Backwards, so that a mistake in the key "a" is not taken for the cause of one in "a.b".
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(g.Labels))) {
		field := g.Field + ".labels." + key
		k.pair(g, field, key, g.Labels[key])
		switch {
		case !kubeletMaySet(key):
			k.problem(field, "a kubelet may not set this label and would not start; "+
				"use your own domain or node.kubernetes.io/, or add it with kubectl once the node has joined")
		case key == ZoneLabel || key == "kubernetes.io/hostname":
			k.problem(field, "is set from each node's location, and a wrong value defeats spreading; remove it")
		}
	}
}

func kubeletMaySet(key string) bool {
	prefix, _, prefixed := strings.Cut(key, "/")
	within := func(domain string) bool { return prefix == domain || strings.HasSuffix(prefix, "."+domain) }
	if !prefixed || !within("kubernetes.io") && !within("k8s.io") {
		return true
	}
	return within("kubelet.kubernetes.io") || within("node.kubernetes.io") || slices.Contains([]string{
		"kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os", ZoneLabel, "topology.kubernetes.io/region",
		"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
		"failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region",
	}, key)
}

func (k *checker) taints(g *Group) {
	seen := map[Taint]bool{}
	for i := range g.Taints {
		t, field := &g.Taints[i], item(g.Field+".taints", i)
		t.Effect = cmp.Or(t.Effect, "NoSchedule")
		oneOf(k, field+".effect", &t.Effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
		k.pair(g, field, t.Key, t.Value)
		id := Taint{Key: t.Key, Effect: t.Effect}
		if seen[id] {
			k.problem(field, "a node can have only one taint with this key and effect; keep one %s", id)
		}
		seen[id] = true
	}
}
