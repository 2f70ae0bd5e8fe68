package upgrade_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/image"
)

// controllers stands in for Cluster API and CAPH with maxSurge: 0. A group replaces one machine at a
// time, oldest first; an install erases the OS disks' tables, and the first boot runs the real agent.
type controllers struct {
	machines []*machine
	made     int
	// removed has the servers in the order in which their machines went.
	removed []int64
	// onRemove is called just before a machine goes.
	onRemove func(*machine)
}

type machine struct {
	name, group, revision, template string
	server                          int64
	running                         bool
}

type ref struct{ Name string }

// object has the fields of all the kinds that the stand-in reads.
type object struct {
	Kind     string
	Metadata struct {
		Name, ResourceVersion string
		Generation            int
		Labels, Annotations   map[string]string
	}
	Data   map[string][]byte
	Status struct{ ObservedGeneration int }
	Spec   struct {
		templateSpec
		ServerID        int64
		RootDeviceHints struct{ Raid struct{ WWN []string } }
		Replicas        int
		Template        struct{ Spec templateSpec }
		MachineTemplate struct {
			InfrastructureRef ref
			Spec              templateSpec
		}
	}
}

type templateSpec struct {
	Version           string
	InfrastructureRef ref
	Bootstrap         json.RawMessage
	KubeadmConfigSpec json.RawMessage
	HostSelector      struct{ MatchLabels map[string]string }
	InstallImage      struct{ Partitions []struct{ Size string } }
}

func (o object) version() string { return cmp.Or(o.Spec.Version, o.Spec.Template.Spec.Version) }

func (o object) template() string {
	return cmp.Or(o.Spec.MachineTemplate.InfrastructureRef, o.Spec.MachineTemplate.Spec.InfrastructureRef, o.Spec.Template.Spec.InfrastructureRef).Name
}

func (o object) revision() string {
	return o.version() + o.template() + string(o.Spec.KubeadmConfigSpec) + string(o.Spec.Template.Spec.Bootstrap)
}

func (c *cluster) path(resource string, name ...string) string {
	root := "/apis/cluster.x-k8s.io/" + c.version
	switch {
	case resource == "secrets":
		root = "/api/v1"
	case strings.HasPrefix(resource, "hetzner"):
		root = "/apis/infrastructure.cluster.x-k8s.io/v1beta1"
	case resource == "kubeadmcontrolplanes":
		root = "/apis/controlplane.cluster.x-k8s.io/" + c.version
	case resource == "kubeadmconfigtemplates":
		root = "/apis/bootstrap.cluster.x-k8s.io/" + c.version
	}
	return strings.Join(append([]string{root, "namespaces", c.namespace, resource}, name...), "/")
}

func (c *cluster) list(resource string) []object {
	var list struct{ Items []object }
	check(json.Unmarshal(c.lab.Do(c.t, http.MethodGet, c.path(resource), nil), &list))
	return list.Items
}

func (c *cluster) get(resource, name string) (o object) {
	check(json.Unmarshal(c.lab.Do(c.t, http.MethodGet, c.path(resource, name), nil), &o))
	return o
}

func (c *cluster) patch(path, format string, args ...any) {
	c.lab.Do(c.t, http.MethodPatch, path, fmt.Appendf(nil, format, args...))
}

func hostName(server int64) string { return fmt.Sprint("bm-shop-", server) }

func (c *cluster) hostPath(server int64) string {
	return c.path("hetznerbaremetalhosts", hostName(server))
}

func (c *cluster) machineOn(server int64) *machine {
	if i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.server == server }); i >= 0 {
		return c.machines[i]
	}
	return nil
}

func (c *cluster) settle() {
	for c.reconcile() {
		continue
	}
}

// reconcile takes one step in each group, and reports whether there was any to take.
func (c *cluster) reconcile() (acted bool) {
	// Groups first: a machine that was marked before its group shrank must be seen as marked.
	groups := append(c.list("kubeadmcontrolplanes"), c.list("machinedeployments")...)
	live := map[string]object{}
	for _, o := range c.list("machines") {
		live[o.Metadata.Name] = o
	}
	for _, g := range groups {
		own := func() []*machine {
			return slices.DeleteFunc(slices.Clone(c.machines), func(m *machine) bool { return m.group != g.Metadata.Name })
		}
		stepped := c.step(g, own(), live)
		if !stepped && g.Status.ObservedGeneration == g.Metadata.Generation {
			continue
		}
		acted = acted || stepped
		updated, field := 0, map[string]string{"v1beta1": "updatedReplicas", "v1beta2": "upToDateReplicas"}[c.version]
		for _, m := range own() {
			if m.revision == g.revision() {
				updated++
			}
		}
		c.patch(c.path(strings.ToLower(g.Kind)+"s", g.Metadata.Name, "status"), `{"status": {"observedGeneration": %d, %q: %d}}`, g.Metadata.Generation, field, updated)
	}
	return acted
}

func (c *cluster) step(g object, own []*machine, live map[string]object) bool {
	find := func(match func(*machine) bool) *machine {
		if i := slices.IndexFunc(own, match); i >= 0 {
			return own[i]
		}
		return nil
	}
	deleted := find(func(m *machine) bool { return live[m.name].Kind == "" })
	installing := find(func(m *machine) bool { return !m.running })
	marked := find(func(m *machine) bool {
		return live[m.name].Metadata.Annotations["cluster.x-k8s.io/delete-machine"] != ""
	})
	outdated := find(func(m *machine) bool { return m.revision != g.revision() })
	switch {
	case deleted != nil:
		c.remove(deleted)
	case installing != nil:
		c.install(installing)
	case len(own) > g.Spec.Replicas:
		c.remove(cmp.Or(marked, own[0]))
	case len(own) < g.Spec.Replicas:
		return c.create(g)
	case outdated != nil:
		c.remove(outdated)
	default:
		return false
	}
	return true
}

func (c *cluster) remove(m *machine) {
	if c.onRemove != nil {
		c.onRemove(m)
	}
	c.lab.Do(c.t, http.MethodDelete, c.path("machines")+"?fieldSelector=metadata.name="+m.name, nil)
	c.patch(c.hostPath(m.server), `{"spec": {"consumerRef": null, "status": {"provisioningState": ""}}}`)
	c.site.Servers[m.server].Reset(nil)
	c.machines, c.removed = slices.DeleteFunc(c.machines, func(other *machine) bool { return other == m }), append(c.removed, m.server)
}

func (c *cluster) create(g object) bool {
	group := c.get("hetznerbaremetalmachinetemplates", g.template()).Spec.Template.Spec.HostSelector.MatchLabels["storagectl/group"]
	hosts := c.list("hetznerbaremetalhosts")
	i := slices.IndexFunc(hosts, func(h object) bool {
		return h.Metadata.Labels["storagectl/group"] == group && c.machineOn(h.Spec.ServerID) == nil
	})
	if i < 0 {
		return false
	}
	c.made++ // in the name, because the API server's times have whole seconds
	m := &machine{
		name: fmt.Sprintf("%s-%03d", g.Metadata.Name, c.made), group: g.Metadata.Name, revision: g.revision(), template: g.template(),
		server: hosts[i].Spec.ServerID,
	}
	c.machines = append(c.machines, m)
	label, api := `"cluster.x-k8s.io/deployment-name": "`+m.group+`"`, `"apiGroup": "infrastructure.cluster.x-k8s.io"`
	if g.Kind == "KubeadmControlPlane" {
		label = `"cluster.x-k8s.io/control-plane": ""`
	}
	if c.version == "v1beta1" {
		api = `"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1"`
	}
	c.patch(c.hostPath(m.server), `{"spec": {"consumerRef": {"name": %q}, "status": {"hetznerClusterRef": "shop", "provisioningState": "image-installing",
		"ipv4": %q, "conditions": [{"type": "ProvisionSucceeded", "status": "False", "lastTransitionTime": %q}]}}}`, m.name, address(m.server), minutesAgo(12))
	c.lab.Create(c.t, fmt.Appendf(nil, `{"apiVersion": "cluster.x-k8s.io/%s", "kind": "Machine",
		"metadata": {"name": %q, "namespace": %q, "labels": {%s}}, "status": {"phase": "Provisioning"},
		"spec": {"clusterName": "shop", "version": %q, "bootstrap": {"dataSecretName": "none"},
		"infrastructureRef": {%s, "kind": "HetznerBareMetalMachine", "name": %[2]q}}}`, c.version, m.name, c.namespace, label, g.version(), api))
	return true
}

func (c *cluster) install(m *machine) {
	server, hints := c.site.Servers[m.server], c.get("hetznerbaremetalhosts", hostName(m.server)).Spec.RootDeviceHints.Raid.WWN
	var osDisks []int
	for _, wwn := range hints {
		osDisks = append(osDisks, slices.IndexFunc(server.Disks, func(d image.Disk) bool { return d.WWN == wwn }))
	}
	size := c.get("hetznerbaremetalmachinetemplates", m.template).Spec.Template.Spec.InstallImage.Partitions[2].Size
	check(server.Install(image.UEFI, must(strconv.ParseInt(strings.TrimSuffix(size, "G"), 10, 64)), osDisks...))
	approvals := filepath.Join(c.dir, "approvals.json")
	check(os.WriteFile(approvals, c.get("secrets", "shop-storagectl").Data["approvals.json"], 0o600))
	c.agent(m.server, "plan", "execute", "--approved", approvals).Want(c.t, 0)
	c.boot(m.server)

	m.running = true
	c.patch(c.hostPath(m.server), `{"spec": {"status": {"provisioningState": "provisioned", "hardwareDetails": {"storage": [{"wwn": %q}, {"wwn": %q}]}}}}`,
		server.Disks[0].WWN, server.Disks[1].WWN)
	c.patch(c.path("machines", m.name, "status"), `{"status": {"phase": "Running", "lastUpdated": %q, "nodeRef": {"name": %q}}}`, minutesAgo(185), hostName(m.server))
}

// boot starts a server's OS with a new host key.
func (c *cluster) boot(server int64) {
	key, _, _, _, err := ssh.ParseAuthorizedKey(c.get("secrets", "shop-ssh").Data["ssh-publickey"])
	check(err)
	c.site.Servers[server].RunOS(key)
}
