// Package hypershift writes the manifests that put hosted control planes on the nodes meant for them.
package hypershift

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

type object struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
}

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type priorityClass struct {
	object
	Value            int    `json:"value"`
	PreemptionPolicy string `json:"preemptionPolicy"`
}

type hostedCluster struct {
	object
	Spec struct {
		NodeSelector map[string]string `json:"nodeSelector,omitempty"`
		Tolerations  []toleration      `json:"tolerations,omitempty"`
	} `json:"spec"`
}

type toleration struct {
	Key      string `json:"key"`
	Operator string `json:"operator"`
	Value    string `json:"value,omitempty"`
	Effect   string `json:"effect"`
}

// Manifests returns HyperShift's priority classes, and the placement fields of each HostedCluster.
func Manifests(layout *placement.Layout) ([]byte, error) {
	var (
		out []byte
		err error
	)
	// The values and policies are HyperShift's own: both are immutable, and its installer applies them too.
	for _, class := range []struct {
		name       string
		value      int
		preemption string
	}{
		{"hypershift-operator", 100003000, "PreemptLowerPriority"},
		{"hypershift-etcd", 100002000, "Never"},
		{"hypershift-api-critical", 100001000, "Never"},
		{"hypershift-control-plane", 100000000, "Never"},
	} {
		head := object{"scheduling.k8s.io/v1", "PriorityClass", metadata{Name: class.name}}
		if out, err = appendDocument(out, "", priorityClass{head, class.value, class.preemption}); err != nil {
			return nil, err
		}
	}
	for _, h := range layout.HostedClusters {
		doc := hostedCluster{object: object{"hypershift.openshift.io/v1beta1", "HostedCluster",
			metadata{h.Name, h.Namespace, h.Annotations}}}
		doc.Spec.NodeSelector = h.NodeSelector
		for _, taint := range h.Tolerates {
			doc.Spec.Tolerations = append(doc.Spec.Tolerations, toleration{taint.Key, "Equal", taint.Value, taint.Effect})
		}
		comment := "# Placement only: merge it into the HostedCluster, or add it with kubectl apply --server-side.\n"
		if !h.HighlyAvailable {
			comment += "# Its nodes were not checked for three zones; with fewer it needs " +
				"controllerAvailabilityPolicy: SingleReplica.\n"
		}
		if out, err = appendDocument(out, comment, doc); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func appendDocument[T priorityClass | hostedCluster](out []byte, comment string, doc T) ([]byte, error) {
	data, err := yaml.Marshal(doc)
	return fmt.Appendf(out, "---\n%s%s", comment, data), err
}
