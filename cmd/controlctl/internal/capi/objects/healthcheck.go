package objects

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// HealthCheck is a MachineHealthCheck.
type HealthCheck struct {
	kube.Object
	// StartupTimeout is nil where it is unset, and zero where it is turned off.
	StartupTimeout *time.Duration

	clusterName string
	selector    labels.Selector
}

func readHealthCheck(o kube.Object) (*HealthCheck, error) {
	var doc struct {
		Spec struct {
			ClusterName string   `json:"clusterName"`
			Selector    Selector `json:"selector"`
			Timeout     string   `json:"nodeStartupTimeout"`
			Checks      struct {
				Seconds *int32 `json:"nodeStartupTimeoutSeconds"`
			} `json:"checks"`
		} `json:"spec"`
	}
	if err := kube.Decode(o, &doc); err != nil {
		return nil, err
	}
	spec := doc.Spec
	h := &HealthCheck{Object: o, clusterName: spec.ClusterName, selector: spec.Selector.ofKubernetes()}
	if spec.Checks.Seconds != nil {
		h.StartupTimeout = new(time.Duration(*spec.Checks.Seconds) * time.Second)
	} else if spec.Timeout != "" {
		timeout, err := time.ParseDuration(spec.Timeout)
		if err != nil {
			return nil, fault.Inputf("%s: nodeStartupTimeout %q is not a duration", o, spec.Timeout).
				Hintf("write it as 60m, for example")
		}
		h.StartupTimeout = &timeout
	}
	return h, nil
}

// Covers reports whether the health check watches the group's machines, present or to come.
func (h *HealthCheck) Covers(g *Group) bool {
	if h.Namespace != g.Namespace || g.ClusterName != "" && h.clusterName != g.ClusterName {
		return false
	}
	next := labels.Merge(g.MachineLabels, labels.Set{ClusterLabel: h.clusterName})
	return h.selector.Matches(next) ||
		slices.ContainsFunc(g.Machines, func(m *Machine) bool { return h.selector.Matches(labels.Set(m.Labels)) })
}
