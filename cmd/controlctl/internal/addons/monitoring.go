package addons

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/packaging"
)

const (
	exporterName      = "storagectl-exporter"
	exporterNamespace = "storagectl"
	// agentPath is where every node with disks has storagectl. It is a static program, so any image can run it.
	agentPath  = "/usr/local/bin/storagectl"
	emptyImage = "registry.k8s.io/pause:3.10"
	// operatorGroup has the kinds of the Prometheus operator, which a cluster may lack.
	operatorGroup = "monitoring.coreos.com"
)

// monitoring returns the exporter with its alert rules, or nil.
func (s *Set) monitoring() (*addon, error) {
	in, c := s.in, s.in.Cluster
	if !c.Storage.Monitoring {
		return nil, nil
	}
	nodes := slices.Concat(slices.DeleteFunc(slices.Clone(in.Layout.Nodes), isCloudServer), in.dataDiskNodes())
	if len(nodes) == 0 {
		s.Warnings = append(s.Warnings, c.Where("storage.monitoring")+": has no effect, since no node has disks to watch")
		return nil, nil
	}
	shipped, shippedErr := packaging.Files.ReadFile("kubernetes/daemonset.yaml")
	monitor, monitorErr := packaging.Files.ReadFile("kubernetes/podmonitor.yaml")
	rules, rulesErr := packaging.Files.ReadFile("prometheus/disks.rules.yaml")
	namespace, daemonSet, _ := bytes.Cut(shipped, []byte("---\n"))
	daemonSet, err := runningTheAgent(daemonSet, nodes)
	objects := fmt.Appendf(nil, "%s---\n%s---\n%s---\napiVersion: %s/v1\nkind: PrometheusRule\n"+
		"metadata: {name: storagectl-disks, namespace: %s}\nspec:\n", namespace, daemonSet, monitor, operatorGroup, exporterNamespace)
	for line := range bytes.Lines(rules) {
		objects = fmt.Appendf(objects, "  %s", line)
	}
	return &addon{Addon: config.Addon{Name: exporterName, Namespace: exporterNamespace}, own: objects},
		errors.Join(shippedErr, monitorErr, rulesErr, err)
}

// runningTheAgent has the DaemonSet run the node's own storagectl, so that nobody has to publish an image.
func runningTheAgent(shipped []byte, nodes []placement.Node) ([]byte, error) {
	var set appsv1.DaemonSet
	if err := yaml.UnmarshalStrict(shipped, &set); err != nil {
		return nil, err
	}
	pod := &set.Spec.Template.Spec
	pod.Affinity = &corev1.Affinity{
		NodeAffinity: requiring(labelled(corev1.LabelHostname, corev1.NodeSelectorOpIn, names(nodes)...)),
	}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "agent", VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: agentPath, Type: new(corev1.HostPathFile)},
	}})
	exporter := &pod.Containers[0]
	exporter.Image, exporter.Command = emptyImage, []string{"/storagectl"}
	exporter.VolumeMounts = append(exporter.VolumeMounts, corev1.VolumeMount{Name: "agent", MountPath: "/storagectl", ReadOnly: true})
	written, err := yaml.Marshal(set)
	written, _, _ = bytes.Cut(written, []byte("\nstatus:\n"))
	return append(written, '\n'), err
}
