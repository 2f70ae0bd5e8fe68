package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

// The rescue system's stock image. Its OpenZFS is new enough for containerd's overlayfs.
const defaultImage = "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst"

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
}

type argument struct{ Name, Value string }

type secretFile struct{ Path, Secret, Key string }

func (in Input) newPool(name string, g config.Group, node placement.Node) *pool {
	c := in.Cluster
	p := &pool{Name: name, Group: g, Taints: node.Taints, KubeletArgs: []argument{{"cloud-provider", "external"}}}
	// A file of the first release, which had neither key, leaves a master's taint to kubeadm, which drops it beside others.
	if g.IsControlPlane() && (c.Has("kubernetes.schedulableMasters") || c.Has("kubernetes.managedBy")) {
		p.Taints = placement.AllTaints(c, node)
		p.Untainted = len(p.Taints) == 0
	}
	labels := map[string]string{}
	if g.BareMetal() {
		p.Mirrored = len(in.Hosts[node.Server].OSDisks) > 1
		if !slices.ContainsFunc(g.Servers, func(server int64) bool { return !in.Hosts[server].PoolOnNVMe }) {
			labels["disk"] = "nvme"
		}
		p.add(cloudinit.StorageStep())
		p.SecretFiles = []secretFile{
			{cloudinit.AgentPath, ApprovalsSecret(c.Name), AgentKey}, {cloudinit.ApprovalsPath, ApprovalsSecret(c.Name), ApprovalsKey},
		}
	} else {
		p.Location, p.PlacementGroup = node.Location, in.placementGroup(node.Domain)
		p.SecretFiles = []secretFile{{"/root/.ssh/authorized_keys", sshSecret(c.Name), PublicKeyKey}}
		// A server made without a key of the project gets a root password that has to be changed first.
		p.add(cloudinit.Step{Before: []string{"usermod --password '*' root"}})
	}
	p.add(cloudinit.InstallStep(c.Kubernetes.Version, c.Kubernetes.ContainerdVersion))
	maps.Copy(labels, node.Labels)
	if kube := c.Kubernetes; g.IsControlPlane() {
		delete(labels, config.ZoneLabel) // one template serves all locations; the cloud controller sets it
		p.CertSANs = append(slices.Clone(kube.CertSANs), kube.Endpoint)
		if kube.FailoverIP.IsValid() {
			p.CertSANs = append(p.CertSANs, kube.FailoverIP.String())
			p.add(cloudinit.FailoverStep(kube.FailoverIP.Addr))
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
	source := cmp.Or(p.Group.Storage.ImagePath, defaultImage)
	if strings.HasPrefix(source, "/") {
		return image{Path: source}
	}
	name, _, _ := strings.Cut(path.Base(source), ".t")
	return image{URL: source, Name: strings.NewReplacer(":", "-", "@", "-").Replace(name)}
}

type image struct{ Path, URL, Name string }

// installimageSize spells a size of whole MiB for installimage, whose units are binary.
func installimageSize(size planner.Size) string {
	if int64(size)%disks.GiB == 0 {
		return fmt.Sprintf("%dG", int64(size)/disks.GiB)
	}
	return fmt.Sprintf("%dM", int64(size)/disks.MiB)
}
