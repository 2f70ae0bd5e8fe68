package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// SSH says who may log in to the nodes besides the holder of the state folder.
type SSH struct {
	// AuthorizedKeys are lines of authorized_keys, without options.
	AuthorizedKeys []string `json:"authorizedKeys"`
}

// Hooks are the user's shell scripts, which run on a node as root.
type Hooks struct {
	// BeforeJoin runs once for each install of a node, before kubeadm.
	BeforeJoin string `json:"beforeJoin"`
}

// The pod networks.
const (
	Flannel      = "flannel"
	NoPodNetwork = "none"
)

// nodeSettings checks what goes onto the nodes.
func (k *checker) nodeSettings() {
	kube := &k.Kubernetes
	kube.PodNetwork = cmp.Or(kube.PodNetwork, Flannel)
	oneOf(k, "kubernetes.podNetwork", &kube.PodNetwork, Flannel, NoPodNetwork)
	// A file from before managedBy keeps its tainted masters.
	if !k.source.has("kubernetes.schedulableMasters") && k.source.has(managerField) && kube.ManagedBy != ByClusterAPI {
		kube.SchedulableMasters = !slices.ContainsFunc(k.Workers, func(g Group) bool { return g.Count > 0 })
	}
	kube.APIServerArgs = k.arguments("kubernetes.apiServerArgs", kube.APIServerArgs, map[string]string{
		"advertise-address": "each master's private address", "secure-port": "kubernetes.port",
		"service-cluster-ip-range": "kubernetes.serviceRange", "etcd-servers": "each master's own etcd",
	})
	kube.KubeletArgs = k.kubeletArgs("kubernetes.kubeletArgs", kube.KubeletArgs)
	k.groupSettings(&k.ControlPlane)
	for i := range k.Workers {
		k.groupSettings(&k.Workers[i])
	}
	k.authorizedKeys()
}

func (k *checker) groupSettings(g *Group) {
	own := k.kubeletArgs(g.Field+".kubeletArgs", g.KubeletArgs)
	g.KubeletArgs = maps.Clone(k.Kubernetes.KubeletArgs)
	maps.Copy(g.KubeletArgs, own)
	if !k.source.has(g.Field + ".hooks.beforeJoin") {
		g.Hooks = k.Hooks
	}
}

func (k *checker) kubeletArgs(field string, args map[string]string) map[string]string {
	for name, value := range args {
		// systemd splits the kubelet's arguments at spaces, and kubeadm does not quote them.
		if strings.ContainsAny(value, " \t\"'\\") {
			k.problem(field+"."+name, "a kubelet argument cannot contain spaces, quotes or backslashes; remove them")
		}
	}
	return k.arguments(field, args, map[string]string{
		"node-ip": "each node's private address", "node-labels": "a group's labels", "register-with-taints": "a group's taints",
		"hostname-override": "each node's name", "cloud-provider": "the add-on hcloud-ccm",
	})
}

var argumentName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// arguments returns args without leading dashes. ours says where those that controlctl sets come from.
func (k *checker) arguments(field string, args, ours map[string]string) map[string]string {
	clean := map[string]string{}
	for _, written := range slices.Sorted(maps.Keys(args)) {
		name, at := strings.TrimPrefix(written, "--"), field+"."+written
		_, twice := clean[name]
		switch {
		case !argumentName.MatchString(name):
			k.problem(at, "is not the name of an argument; write it as max-pods: 220")
		case ours[name] != "":
			k.problem(at, "is set by controlctl, from %s; remove it", ours[name])
		case twice:
			k.problem(at, "is given twice; keep one")
		case !k.source.has(at):
			k.problem(at, `has no value; give one, such as true or ""`)
		case strings.ContainsAny(args[written], "\r\n"):
			k.problem(at, "contains a line break; write the value on one line")
		}
		clean[name] = args[written]
	}
	return clean
}

func (k *checker) authorizedKeys() {
	const field = "ssh.authorizedKeys"
	for i, line := range k.SSH.AuthorizedKeys {
		line = strings.TrimSpace(line)
		// No message shows the text, which may be a private key.
		key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil || len(options) > 0 || strings.ContainsAny(line, "\r\n") {
			k.problem(item(field, i), `want one public key without options, as in a .pub file: "ssh-ed25519 AAAA... name"`)
			continue
		}
		k.SSH.AuthorizedKeys[i] = strings.TrimSpace(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment)
	}
	k.SSH.AuthorizedKeys = unique(k.SSH.AuthorizedKeys)
}
