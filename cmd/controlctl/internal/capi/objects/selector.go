package objects

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

// Selector is a label selector as it is written. Kubernetes and CAPH know different operators.
type Selector struct {
	Labels      map[string]string `json:"matchLabels,omitempty"`
	Expressions []Expression      `json:"matchExpressions,omitempty"`
}

// Expression is an entry of matchExpressions.
type Expression struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

func (e Expression) String() string { return fmt.Sprintf("%s %s %v", e.Key, e.Operator, e.Values) }

// ofKubernetes matches nothing where the selector is malformed, as Cluster API then does not act on it.
func (s Selector) ofKubernetes() labels.Selector {
	written := &metav1.LabelSelector{MatchLabels: s.Labels}
	for _, e := range s.Expressions {
		written.MatchExpressions = append(written.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: e.Key, Operator: metav1.LabelSelectorOperator(e.Operator), Values: e.Values})
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// OfCAPH returns what CAPH asks of a host, and the terms that it cannot parse. Its controller drops those,
// and its webhook refuses a machine that has any.
func (s Selector) OfCAPH() (asked labels.Requirements, refused []Expression) {
	terms := slices.Clone(s.Expressions)
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		terms = append(terms, Expression{Key: key, Operator: "=", Values: []string{s.Labels[key]}})
	}
	for _, term := range terms {
		r, err := labels.NewRequirement(term.Key, selection.Operator(strings.ToLower(term.Operator)), term.Values)
		if err != nil {
			refused = append(refused, term)
			continue
		}
		asked = append(asked, *r)
	}
	return asked, refused
}

// Template is a HetznerBareMetalMachineTemplate.
type Template struct {
	kube.Object
	Selector Selector
	RAID     bool
	// Image is the OS image's path or URL.
	Image         string
	SkipCheckDisk bool

	asked labels.Requirements
}

func meets(host labels.Set, asked labels.Requirements) bool {
	return !slices.ContainsFunc(asked, func(r labels.Requirement) bool { return !r.Matches(host) })
}

// ExampleLabels returns the labels of a host that the template would select.
func (t *Template) ExampleLabels() map[string]string {
	byKey := map[string]labels.Requirements{}
	for _, r := range t.asked {
		byKey[r.Key()] = append(byKey[r.Key()], r)
	}
	example := map[string]string{}
	for key, asked := range byKey {
		candidates := []string{"true"}
		for _, r := range asked {
			for _, value := range r.ValuesUnsorted() {
				candidates = append(candidates, value)
				n, err := strconv.ParseInt(value, 10, 64)
				if err == nil { // for gt and lt
					candidates = append(candidates, strconv.FormatInt(n+1, 10), strconv.FormatInt(max(n-1, 0), 10))
				}
			}
		}
		i := slices.IndexFunc(candidates, func(value string) bool { return meets(labels.Set{key: value}, asked) })
		if i >= 0 && !meets(nil, asked) {
			example[key] = candidates[i]
		}
	}
	return example
}

// bareMetalSpec is the spec of a HetznerBareMetalMachine, or of those that a template makes.
type bareMetalSpec struct {
	Selector      Selector `json:"hostSelector"`
	SkipCheckDisk bool     `json:"skipCheckDisk"`
	Install       struct {
		RAID  int `json:"swraid"`
		Image struct {
			Path string `json:"path"`
			URL  string `json:"url"`
		} `json:"image"`
	} `json:"installImage"`
}

func (s bareMetalSpec) template(o kube.Object) *Template {
	asked, _ := s.Selector.OfCAPH()
	return &Template{
		Object: o, Selector: s.Selector, asked: asked, SkipCheckDisk: s.SkipCheckDisk,
		RAID: s.Install.RAID == 1, Image: s.Install.Image.Path + s.Install.Image.URL,
	}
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
	return g.BareMetal() && g.Namespace == h.Namespace && (g.Template == nil || meets(h.Labels, g.Template.asked))
}

// Rejects says why CAPH would not give the group an unclaimed host that it selects, or returns "".
func (g *Group) Rejects(h *Host) string {
	if reason := h.Unusable(); reason != "" {
		return reason
	}
	if g.Template != nil && len(h.Hints) > 0 && (g.Template.RAID != h.RAID || h.RAID && len(h.Hints) < 2) {
		return "with rootDeviceHints for another swraid setting"
	}
	return ""
}
