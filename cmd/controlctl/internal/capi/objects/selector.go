package objects

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// Selector is a label selector, in Kubernetes' spelling or CAPH's.
type Selector struct {
	Labels      map[string]string `json:"matchLabels"`
	Expressions []struct {
		Key      string   `json:"key"`
		Operator string   `json:"operator"`
		Values   []string `json:"values"`
	} `json:"matchExpressions"`
}

// Matches reports whether labels meet the selector. Like CAPH, it passes over an unknown operator.
func (s Selector) Matches(labels map[string]string) bool {
	for name, want := range s.Labels {
		if value, found := labels[name]; !found || value != want {
			return false
		}
	}
	for _, e := range s.Expressions {
		value, found := labels[e.Key]
		listed, met := found && slices.Contains(e.Values, value), true
		switch strings.ToLower(e.Operator) {
		case "in", "=", "==":
			met = listed
		case "notin", "!=":
			met = !listed
		case "exists":
			met = found
		case "doesnotexist", "!":
			met = !found
		}
		if !met {
			return false
		}
	}
	return true
}

// Example returns labels that meet the selector.
func (s Selector) Example() map[string]string {
	labels := map[string]string{}
	for _, e := range s.Expressions {
		switch op := strings.ToLower(e.Operator); {
		case op == "exists" && !has(labels, e.Key):
			labels[e.Key] = "true"
		case slices.Contains([]string{"in", "=", "=="}, op) && len(e.Values) > 0:
			labels[e.Key] = e.Values[0]
		}
	}
	maps.Copy(labels, s.Labels)
	return labels
}

// Template is a HetznerBareMetalMachineTemplate.
type Template struct {
	kube.Object
	Selector Selector
	RAID     bool
	// Image is the OS image's path or URL.
	Image string
}

// bareMetalSpec is the spec of a HetznerBareMetalMachine, or of those that a template makes.
type bareMetalSpec struct {
	Selector Selector `json:"hostSelector"`
	Install  struct {
		RAID  int `json:"swraid"`
		Image struct {
			Path string `json:"path"`
			URL  string `json:"url"`
		} `json:"image"`
	} `json:"installImage"`
}

func (s bareMetalSpec) template(o kube.Object) *Template {
	return &Template{Object: o, Selector: s.Selector, RAID: s.Install.RAID == 1, Image: s.Install.Image.Path + s.Install.Image.URL}
}

func readTemplate(o kube.Object) (*Template, error) {
	var doc struct {
		Spec struct {
			Template struct {
				Spec bareMetalSpec `json:"spec"`
			} `json:"template"`
		} `json:"spec"`
	}
	err := kube.Decode(o, &doc)
	return doc.Spec.Template.Spec.template(o), err
}

// Selects reports whether the host's labels are those that the group asks for. Where the template
// is unknown, any host in the namespace may be.
func (g *Group) Selects(h *Host) bool {
	return g.BareMetal() && g.Namespace == h.Namespace && (g.Template == nil || g.Template.Selector.Matches(h.Labels))
}

// Rejects says why CAPH would not give the group an unclaimed host that it selects, or returns "".
func (g *Group) Rejects(h *Host) string {
	if reason := h.Unusable(); reason != "" {
		return reason
	}
	if g.Template != nil && len(h.Hints) > 0 && (g.Template.RAID != h.RAID || h.RAID && len(h.Hints) < 2) {
		return "hinted for another swraid setting"
	}
	return ""
}

// HealthCheck is a MachineHealthCheck.
type HealthCheck struct {
	kube.Object
	// StartupTimeout is nil where it is unset, and zero where it is turned off.
	StartupTimeout *time.Duration

	clusterName string
	selector    Selector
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
	h := &HealthCheck{Object: o, clusterName: spec.ClusterName, selector: spec.Selector}
	if spec.Checks.Seconds != nil {
		h.StartupTimeout = new(time.Duration(*spec.Checks.Seconds) * time.Second)
	} else if spec.Timeout != "" {
		timeout, err := time.ParseDuration(spec.Timeout)
		if err != nil {
			return nil, fault.Inputf("%s: nodeStartupTimeout %q is not a duration", o, spec.Timeout).Hintf("write it as 60m, for example")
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
	labels := maps.Clone(g.MachineLabels)
	labels[ClusterLabel] = h.clusterName
	return h.selector.Matches(labels) || slices.ContainsFunc(g.Machines, func(m *Machine) bool { return h.selector.Matches(m.Labels) })
}
