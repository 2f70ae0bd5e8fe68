package caph

import (
	"errors"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// File returns a file of the user data as it stands there, or "".
func (m Machine) File(path string) string {
	var config struct {
		Files []struct{ Path, Content string } `json:"write_files"`
	}
	_ = yaml.Unmarshal(m.UserData, &config) // cloud-init writes no file either
	for _, file := range config.Files {
		if file.Path == path {
			return file.Content
		}
	}
	return ""
}

// node returns the Node that kubeadm and the kubelet register from the user data.
func (m Machine) node() (*core.Node, error) {
	var config struct {
		NodeRegistration *struct {
			Taints           []core.Taint
			KubeletExtraArgs []struct{ Name, Value string }
		}
	}
	documents := m.File("/run/kubeadm/kubeadm.yaml") + m.File("/run/kubeadm/kubeadm-join-config.yaml")
	for document := range strings.SplitSeq(documents, "\n---\n") {
		if err := yaml.Unmarshal([]byte(document), &config); err != nil {
			return nil, err
		}
	}
	registration := config.NodeRegistration
	if registration == nil {
		return nil, errors.New("the user data has no kubeadm configuration")
	}
	node := &core.Node{ObjectMeta: named("", m.Node), Spec: core.NodeSpec{Taints: registration.Taints}}
	node.Labels = map[string]string{core.LabelHostname: m.Node}
	for _, arg := range registration.KubeletExtraArgs {
		if arg.Name == "node-labels" {
			own, err := labels.ConvertSelectorToLabelsMap(arg.Value)
			if err != nil {
				return nil, err
			}
			node.Labels = labels.Merge(node.Labels, own)
		}
	}
	if m.Master {
		node.Labels[controlPlaneRole] = ""
	}
	if m.Master && registration.Taints == nil { // any list, even an empty one, replaces the standard taint
		node.Spec.Taints = []core.Taint{{Key: controlPlaneRole, Effect: core.TaintEffectNoSchedule}}
	}
	return node, nil
}
