package kubeadm

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/storagectl/storagectl/cloudinit"
)

// Change is how a node that has joined differs from the file, in what can be changed in place.
type Change struct {
	*Seen
	// ControlPlane is set where a master's own pods get another version or other arguments, and Kubelet where
	// the kubelet gets another version, which requires a drain.
	ControlPlane, Kubelet bool
	Names, Renew          bool
	Containerd, Arguments bool
	Marks, Keys, Uncordon bool
	// Hook cannot be changed in place, since it runs once for each install.
	Hook bool

	// Disturbs says what restarts, and Updates what changes unnoticed by any pod.
	Disturbs, Updates []string
	// was and want are what it last joined with, and what it would now.
	was, want registration
	evicts    bool
}

// Any reports whether there is anything to do.
func (c *Change) Any() bool { return len(c.Disturbs)+len(c.Updates) > 0 }

// DisturbsPods reports whether [Work.Update] may touch what runs on the node.
func (c *Change) DisturbsPods() bool { return c.Kubelet || c.Containerd || c.Arguments || c.evicts }

// Upgrades reports whether the node gets another version of Kubernetes.
func (c *Change) Upgrades(version string) bool {
	return c.Kubelet || slices.ContainsFunc(c.images, func(has string) bool { return has != version })
}

// Unfinished reports whether an earlier run stopped in the middle of this node, which should then go first.
func (c *Change) Unfinished() bool { return len(c.changing) > 0 || c.Uncordon }

func (c *Change) disturb(field *bool, differs bool, format string, args ...any) {
	if differs {
		*field, c.Disturbs = true, append(c.Disturbs, fmt.Sprintf(format, args...))
	}
}

func (c *Change) update(field *bool, differs bool, what string) {
	if differs {
		*field, c.Updates = true, append(c.Updates, what)
	}
}

// Compare returns what a node that has joined needs. renew asks for new certificates although they do not end soon.
// A node that is leaving gets only what keeps the control plane at one version.
func (v *View) Compare(n *Seen, renew, leaving bool) (*Change, error) {
	c, k := &Change{Seen: n}, v.Cluster.Kubernetes
	if n.master() {
		old := slices.IndexFunc(n.images, func(has string) bool { return has != k.Version })
		if old >= 0 {
			c.disturb(&c.ControlPlane, true, "the control plane goes from %s to %s", n.images[old], k.Version)
		}
		c.disturb(&c.ControlPlane, !leaving && !maps.Equal(n.apiArgs, k.APIServerArgs), "kubernetes.apiServerArgs has changed")
		unfinished := slices.Contains(n.changing, "control-plane") || v.live.Version != k.Version
		c.disturb(&c.ControlPlane, !c.ControlPlane && unfinished, "an upgrade of the control plane is unfinished")
	}
	if leaving {
		return c, nil
	}
	if n.master() {
		v.compareCertificates(c, renew)
	}
	running := n.kubelet
	if n.object != nil && running == k.Version {
		running = n.object.Status.NodeInfo.KubeletVersion
	}
	outdated := running != k.Version || slices.Contains(n.changing, "kubelet")
	c.disturb(&c.Kubelet, outdated, "the kubelet goes from %s to %s", running, k.Version)
	has, _, _ := strings.Cut(strings.NewReplacer("~", "-", "+", "-").Replace(n.containerd), "-")
	c.disturb(&c.Containerd, k.ContainerdVersion != "" && (has != k.ContainerdVersion || slices.Contains(n.changing, "containerd")),
		"containerd goes from %s to %s", has, k.ContainerdVersion)

	_, keysDiffer, _ := n.facts.wantedKeys(v.Cluster, v.Identity)
	c.update(&c.Keys, keysDiffer, "authorised keys")
	c.update(&c.Uncordon, n.object != nil && n.object.Annotations[cordonMark] != "", "uncordon, after an earlier run")
	g, _ := v.Cluster.Group(n.Group)
	c.Hook = g.Hooks.BeforeJoin != "" && hookSum(g.Hooks.BeforeJoin) != n.facts.hook
	return c, v.compareRegistration(c)
}

func (v *View) compareCertificates(c *Change, renew bool) {
	due := slices.ContainsFunc(c.Certificates, func(c Certificate) bool { return c.EndsSoon() && !c.Authority })
	c.disturb(&c.Renew, renew || due || slices.Contains(c.changing, "renew"), "its certificates are renewed")
	serving := c.certificate("pki/apiserver.crt")
	if serving == nil {
		return
	}
	has := slices.Clone(serving.DNSNames)
	for _, ip := range serving.IPAddresses {
		has = append(has, ip.String())
	}
	endpoint, _, _ := net.SplitHostPort(v.live.Endpoint)
	wanted := append(v.shared().CertSANs, endpoint, c.Name)
	lacks := slices.ContainsFunc(v.Cluster.Kubernetes.CertSANs, func(name string) bool { return !slices.Contains(has, name) })
	// Addresses come and go with the masters, so only a name counts as one too many.
	surplus := slices.ContainsFunc(serving.DNSNames, func(name string) bool {
		return !slices.Contains(wanted, name) && name != "kubernetes" && !strings.HasPrefix(name, "kubernetes.default")
	})
	c.update(&c.Names, lacks || surplus, "the names in the API's certificate")
}

func (v *View) compareRegistration(c *Change) error {
	now, err := cloudinit.JoinConfig(v.shared(), c.own(v.Cluster))
	if err != nil {
		return err
	}
	c.want, _ = readRegistration(now)
	known := false
	c.was, known = readRegistration(c.facts.joinConfig)
	if !known {
		c.was = registration{Args: arguments{"node-ip": c.want.Args["node-ip"]}}
	}
	c.disturb(&c.Arguments, !maps.Equal(c.was.Args, c.want.Args), "kubeletArgs has changed")
	if c.object == nil {
		return nil
	}
	marked := c.object.DeepCopy()
	c.mark(marked)
	c.evicts = slices.ContainsFunc(marked.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectNoExecute && !slices.ContainsFunc(c.object.Spec.Taints, sameTaint(t))
	})
	c.disturb(&c.Marks, c.evicts, "a new NoExecute taint evicts the pods that do not tolerate it")
	c.update(&c.Marks, c.was.labels != c.want.labels || !maps.Equal(marked.Labels, c.object.Labels), "labels")
	c.update(&c.Marks, !slices.Equal(c.was.Taints, c.want.Taints) || len(marked.Spec.Taints) != len(c.object.Spec.Taints), "taints")
	return nil
}

func sameTaint(t corev1.Taint) func(corev1.Taint) bool {
	return func(other corev1.Taint) bool { return t.MatchTaint(&other) && t.Value == other.Value }
}

// mark gives a Node the file's labels and taints, takes off those that have left it, and leaves all others alone.
func (c *Change) mark(object *corev1.Node) {
	if object.Labels == nil {
		object.Labels = map[string]string{}
	}
	for label := range strings.SplitSeq(c.was.labels, ",") {
		key, _, _ := strings.Cut(label, "=")
		delete(object.Labels, key)
	}
	for label := range strings.SplitSeq(c.want.labels, ",") {
		if key, value, found := strings.Cut(label, "="); found {
			object.Labels[key] = value
		}
	}
	ours := slices.Concat(c.was.Taints, c.want.Taints)
	object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, func(has corev1.Taint) bool {
		return slices.ContainsFunc(ours, func(t cloudinit.Taint) bool { return t.Key == has.Key && t.Effect == string(has.Effect) })
	})
	for _, t := range c.want.Taints {
		object.Spec.Taints = append(object.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
}

// flags returns kubeadm-flags.env with the file's arguments in place of those that the node had from it.
func (c *Change) flags(file string) string {
	const variable = "KUBELET_KUBEADM_ARGS="
	wanted := maps.Clone(c.want.Args)
	if c.want.labels != "" {
		wanted["node-labels"] = c.want.labels
	}
	var flags []string
	for flag := range strings.FieldsSeq(strings.Trim(strings.TrimPrefix(strings.TrimSpace(file), variable), `"`)) {
		name, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		_, had := c.was.Args[name]
		if _, has := wanted[name]; !had && !has && name != "node-labels" {
			flags = append(flags, flag)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		flags = append(flags, "--"+name+"="+wanted[name])
	}
	return variable + `"` + strings.Join(flags, " ") + "\"\n"
}

func (v *View) shared() cloudinit.Cluster {
	all := shared(v.Cluster, v.Endpoint, v.machines())
	all.Endpoint = cmp.Or(v.live.Endpoint, all.Endpoint)
	return all
}
