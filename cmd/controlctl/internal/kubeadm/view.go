package kubeadm

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
)

// View is a cluster as it is now, beside its file. Every plan and refusal follows from one, without I/O.
type View struct {
	Cluster  *config.Cluster
	Endpoint machine.Endpoint
	Identity remote.Identity
	Nodes    []*Seen
	Members  []Member

	live liveConfig
}

// Seen is one machine of a [View].
type Seen struct {
	Machine
	// Silent is why it could not be asked, or nil.
	Silent error
	// Volumes names the claims whose data is on this node alone, and Unmanaged the pods that nothing would start again.
	Volumes, Unmanaged []string
	Certificates       []Certificate

	facts  *facts
	object *corev1.Node
	// etcdFails is set for a master whose member is not healthy.
	etcdFails bool
	installed
}

// installed is what a node has of Kubernetes.
type installed struct {
	kubelet, containerd string
	// images are the versions in the control plane's manifests, and apiArgs the arguments that it was last given.
	images  []string
	apiArgs arguments
	// changing names the steps that began and did not end.
	changing []string
}

// Certificate is one of a master's.
type Certificate struct {
	Node string `json:"node"`
	// File is under /etc/kubernetes.
	File    string    `json:"file"`
	Expires time.Time `json:"expires"`
	// Authority marks those that kubeadm cannot renew.
	Authority bool `json:"authority,omitempty"`

	parsed *x509.Certificate
}

// RenewalNotice is how long before its end a certificate is warned of and renewed.
const RenewalNotice = 30 * 24 * time.Hour

// EndsSoon reports whether the certificate is within [RenewalNotice] of its end.
func (c Certificate) EndsSoon() bool { return time.Until(c.Expires) < RenewalNotice }

// Survey asks all the machines at once what they have. It waits for the steps of an earlier run, and needs no API.
func Survey(ctx context.Context, machines []Machine) []*Seen {
	nodes := make([]*Seen, len(machines))
	var asking sync.WaitGroup
	for i, m := range machines {
		n := &Seen{Machine: m}
		nodes[i] = n
		asking.Go(func() { n.Silent = m.with(ctx, func(host Host) error { return n.ask(ctx, host) }) })
	}
	asking.Wait()
	return nodes
}

func (n *Seen) ask(ctx context.Context, host Host) error {
	f, err := inspect(ctx, host, n.User)
	if err != nil {
		return err
	}
	err = n.askVersions(ctx, host)
	if err == nil {
		n.facts = f
	}
	return err
}

// Certificates returns those of each machine, and none for one that does not answer. It waits for no other run.
func Certificates(ctx context.Context, machines []Machine) [][]Certificate {
	all := make([][]Certificate, len(machines))
	var asking sync.WaitGroup
	for i, m := range machines {
		asking.Go(func() {
			n := &Seen{Machine: m}
			if m.with(ctx, func(host Host) error { return n.askVersions(ctx, host) }) == nil {
				all[i] = n.Certificates
			}
		})
	}
	asking.Wait()
	return all
}

func (n *Seen) askVersions(ctx context.Context, host Host) error {
	out, err := step(ctx, host, nil, "versions")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(out)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "changing":
			n.changing = append(n.changing, value)
		case "kubelet":
			n.kubelet = value
		case "containerd":
			n.containerd = strings.TrimPrefix(value, "v")
		case "image":
			n.images = append(n.images, value)
		case "init":
			n.apiArgs = argumentsIn(value)
		case "certificate":
			n.addCertificate(value)
		}
	}
	return nil
}

// argumentsIn returns none for a file that cannot be read, which makes an upgrade set them again.
func argumentsIn(initConfig string) arguments {
	data, _ := base64.StdEncoding.DecodeString(initConfig)
	_, cluster, _ := bytes.Cut(data, []byte("\n---\n"))
	var given liveConfig
	_ = yaml.Unmarshal(cluster, &given)
	return given.APIServer.ExtraArgs
}

// addCertificate passes over a file that holds none.
func (n *Seen) addCertificate(line string) {
	file, encoded, _ := strings.Cut(line, " ")
	data, _ := base64.StdEncoding.DecodeString(encoded)
	block, _ := pem.Decode(data)
	if block == nil {
		return
	}
	if c, err := x509.ParseCertificate(block.Bytes); err == nil {
		n.Certificates = append(n.Certificates, Certificate{Node: n.Name, File: file, Expires: c.NotAfter, Authority: c.IsCA, parsed: c})
	}
}

func (n *Seen) certificate(file string) *x509.Certificate {
	for _, c := range n.Certificates {
		if c.File == file {
			return c.parsed
		}
	}
	return nil
}

// Joined reports whether the node answers and belongs to a cluster.
func (n *Seen) Joined() bool { return n.facts.member() }

// Ready reports whether the node is running. Kubernetes takes most of a minute to notice that one is not.
func (n *Seen) Ready() bool {
	stopped := n.Down != nil || n.Unreachable() && n.etcdFails
	return n.object != nil && problemOf(n.object) == "" && !stopped
}

// Registered reports whether the cluster has a Node for it.
func (n *Seen) Registered() bool { return n.object != nil }

// Unreachable reports whether nothing runs there that we can hear, as opposed to something that turns us away.
func (n *Seen) Unreachable() bool { return n.Down != nil || errors.Is(n.Silent, remote.ErrNoAnswer) }

// Dead reports whether the node neither answers us nor reports to the cluster.
func (n *Seen) Dead() bool { return n.Silent != nil && !n.Ready() }

// Restoring returns the checksum of the snapshot that the node has begun to restore, or "".
func (n *Seen) Restoring() string {
	if n.facts == nil {
		return ""
	}
	return n.facts.restoring
}

// Trusts reports whether the node has that certificate authority, or none.
func (n *Seen) Trusts(authority []byte) bool {
	has := n.certificate("pki/ca.crt")
	block, _ := pem.Decode(authority)
	return has == nil || block != nil && bytes.Equal(block.Bytes, has.Raw)
}

// Node returns nil where there is no machine of that name.
func (v *View) Node(name string) *Seen {
	for _, n := range v.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// Complete adds what the cluster says of itself to a view that has its nodes.
func (cp *ControlPlane) Complete(ctx context.Context, v *View) error {
	// Another master may have upgraded the cluster since cp connected.
	if err := cp.readLive(ctx); err != nil {
		return err
	}
	core := cp.API.CoreV1()
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the nodes: %w", err)
	}
	volumes, err := core.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the volumes: %w", err)
	}
	pods, err := core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return fmt.Errorf("listing the pods: %w", err)
	}
	v.take(nodes.Items, volumes.Items, pods.Items)
	v.live = cp.live
	v.Members, err = cp.Members(ctx)
	for _, n := range v.Nodes {
		n.etcdFails = slices.ContainsFunc(v.Members, func(m Member) bool { return v.isMember(m, n) && m.Problem != "" })
	}
	return err
}

func (v *View) take(nodes []corev1.Node, volumes []corev1.PersistentVolume, pods []corev1.Pod) {
	byName := map[string]*Seen{}
	for _, n := range v.Nodes {
		byName[n.Name] = n
	}
	for i := range nodes {
		if n := byName[nodes[i].Name]; n != nil {
			n.object = &nodes[i]
		}
	}
	for _, volume := range volumes {
		claim := volume.Spec.ClaimRef
		given := volume.Status.Phase == corev1.VolumeReleased &&
			volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		if n := byName[homeOf(volume)]; n != nil && claim != nil && !given {
			n.Volumes = append(n.Volumes, fmt.Sprintf("%s/%s (%s)", claim.Namespace, claim.Name, volume.Name))
		}
	}
	for _, pod := range pods {
		managed := metav1.GetControllerOf(&pod) != nil || pod.Annotations[corev1.MirrorPodAnnotationKey] != ""
		if n := byName[pod.Spec.NodeName]; n != nil && !managed {
			n.Unmanaged = append(n.Unmanaged, pod.Namespace+"/"+pod.Name)
		}
	}
}

// homeOf returns the one value that a volume's affinity allows. Each driver has its own key for a node's name.
func homeOf(volume corev1.PersistentVolume) string {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return ""
	}
	term := affinity.Required.NodeSelectorTerms[0]
	for _, rule := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		zonal := strings.HasSuffix(rule.Key, "/zone") || strings.HasSuffix(rule.Key, "/region")
		if rule.Operator == corev1.NodeSelectorOpIn && len(rule.Values) == 1 && !zonal {
			return rule.Values[0]
		}
	}
	return ""
}

func (v *View) machines() []Machine {
	machines := make([]Machine, len(v.Nodes))
	for i, n := range v.Nodes {
		machines[i] = n.Machine
	}
	return machines
}
