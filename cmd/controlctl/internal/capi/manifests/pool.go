package manifests

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

// pool is machines made from one set of templates: the control plane, or a MachineDeployment.
type pool struct {
	Name     string
	Group    config.Group
	Replicas int

	// Of cloud servers.
	Location, PlacementGroup string
	// Of Robot servers.
	Mirrored bool

	KubeletArgs []argument
	Taints      []config.Taint
	Untainted   bool
	CertSANs    []string
	BindPort    int // 0 for the usual one
	Boot        cloudinit.Step
	SecretFiles []secretFile

	MachineTemplate, ConfigTemplate string

	templates config.Templates
}

type argument struct{ Name, Value string }

type secretFile struct{ Path, Mode, Secret, Key string }

// generation is what differs between the values of clusterAPI.templates.
type generation struct {
	storage      func() cloudinit.Step
	install      func(kubernetes, containerd string) cloudinit.Step
	failover     func(netip.Addr) cloudinit.Step
	approvalsKey func(group string) string
}

func generationOf(c *config.Cluster) generation {
	if c.ClusterAPI.Templates == config.Templates1 {
		return generation{
			cloudinit.StorageStep, cloudinit.InstallStep, cloudinit.FailoverStep,
			func(string) string { return ApprovalsKey },
		}
	}
	return generation{
		cloudinit.SharedStorageStep, cloudinit.SharedInstallStep, cloudinit.SharedFailoverStep, GroupApprovalsKey,
	}
}

// leavesTaintToKubeadm is true of a file of the first release, which had none of these keys. kubeadm drops its
// taint from a master that has others.
func leavesTaintToKubeadm(c *config.Cluster) bool {
	return c.ClusterAPI.Templates == config.Templates1 &&
		!c.Has("kubernetes.schedulableMasters") && !c.Has("kubernetes.managedBy")
}

func (in Input) newPool(name string, g config.Group, node placement.Node) *pool {
	c, generation := in.Cluster, generationOf(in.Cluster)
	p := &pool{
		Name: name, Group: g, Taints: node.Taints, KubeletArgs: []argument{{"cloud-provider", "external"}},
		templates: c.ClusterAPI.Templates,
	}
	if g.IsControlPlane() && !leavesTaintToKubeadm(c) {
		p.Taints = placement.AllTaints(c, node)
		p.Untainted = len(p.Taints) == 0
	}
	labels := map[string]string{}
	if g.BareMetal() {
		p.Mirrored = len(in.Hosts[node.Server].OSDisks) > 1
		if !slices.ContainsFunc(g.Servers, func(server int64) bool { return !in.Hosts[server].PoolOnNVMe }) {
			labels["disk"] = "nvme"
		}
		p.add(generation.storage())
		p.SecretFiles = []secretFile{
			{cloudinit.AgentPath, "0600", ApprovalsSecret(c.Name), AgentKey},
			{cloudinit.ApprovalsPath, "0600", ApprovalsSecret(c.Name), generation.approvalsKey(g.Name)},
		}
	} else {
		p.Location, p.PlacementGroup = node.Location, in.placementGroup(node.Domain)
		p.SecretFiles = []secretFile{{"/root/.ssh/authorized_keys", "0600", sshSecret(c.Name), PublicKeyKey}}
		// A server made without a key of the project gets a root password that has to be changed first.
		p.add(cloudinit.Step{Before: []string{"usermod --password '*' root"}})
	}
	p.add(generation.install(c.Kubernetes.Version, c.Kubernetes.ContainerdVersion))
	maps.Copy(labels, node.Labels)
	if kube := c.Kubernetes; g.IsControlPlane() {
		delete(labels, config.ZoneLabel) // one template serves all locations
		p.CertSANs = append(slices.Clone(kube.CertSANs), kube.Endpoint)
		if kube.FailoverIP.IsValid() {
			p.CertSANs = append(p.CertSANs, kube.FailoverIP.String())
			p.add(generation.failover(kube.FailoverIP.Addr))
			if kube.Port != cloudinit.APIPort { // no balancer stands between to change it
				p.BindPort = kube.Port
			}
		}
		slices.Sort(p.CertSANs)
		p.CertSANs = slices.DeleteFunc(slices.Compact(p.CertSANs), func(name string) bool { return name == "" })
	}
	if len(labels) > 0 {
		p.KubeletArgs = append(p.KubeletArgs, argument{"node-labels", nodeLabels(labels)})
	}
	return p
}

func (p *pool) add(step cloudinit.Step) {
	p.Boot.Files = append(p.Boot.Files, step.Files...)
	p.Boot.Before = append(p.Boot.Before, step.Before...)
	p.Boot.After = append(p.Boot.After, step.After...)
}

// moveFiles takes the contents of the pool's files out of its templates, and puts them among those of the Secret.
func (p *pool) moveFiles(secret string, files map[string]string) {
	for _, f := range p.Boot.Files {
		key := strings.ReplaceAll(path.Base(f.Path), "@", "")
		files[key] = f.Content
		p.SecretFiles = append(p.SecretFiles, secretFile{f.Path, f.Mode, secret, key})
	}
	p.Boot.Files = nil
}

func (p *pool) write(w *writer) {
	p.MachineTemplate = p.Name + "-" + w.hash("machine-spec", p)
	w.write("machine-template", p)
	if p.Group.IsControlPlane() {
		w.write("control-plane", p)
	} else {
		p.ConfigTemplate = p.Name + "-" + w.hash("kubeadm-spec", p)
		w.write("deployment", p)
	}
	w.write("health", p)
}

// Provider starts the names of CAPH's kinds for the pool.
func (p *pool) Provider() string {
	if p.Group.BareMetal() {
		return "HetznerBareMetal"
	}
	return "HCloud"
}

// Surge is 0 on bare metal, where no spare server will come, wherever Cluster API allows that.
func (p *pool) Surge() int {
	if p.Group.BareMetal() && (!p.Group.IsControlPlane() || p.Replicas >= 3) {
		return 0
	}
	return 1
}

// Image is installimage's OS image.
func (p *pool) Image() image {
	source := p.Group.Storage.ImagePath
	if strings.HasPrefix(source, "/") {
		return image{Path: source}
	}
	return image{URL: source, Name: p.templates.ImageName(source)}
}

type image struct{ Path, URL, Name string }

// installimageSize spells a size of whole MiB for installimage, whose units are binary.
func installimageSize(size planner.Size) string {
	if int64(size)%disks.GiB == 0 {
		return fmt.Sprintf("%dG", int64(size)/disks.GiB)
	}
	return fmt.Sprintf("%dM", int64(size)/disks.MiB)
}
