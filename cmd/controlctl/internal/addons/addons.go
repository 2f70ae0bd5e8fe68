// Package addons installs what a cluster needs beyond kubeadm: Helm releases, and the user's manifests.
//
// Start with [Plan], which does no I/O. Each chart is its makers' own, installed as an ordinary release.
// A release that is deployed is changed by [Set.Upgrade]; an install only reports how it differs from the file.
package addons

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// Input is what the add-ons depend on.
type Input struct {
	Cluster *config.Cluster
	Layout  *placement.Layout
	// Credentials are empty offline.
	Credentials machine.Credentials
	// Plans are those of the dedicated servers, by Robot's number. What depends on one that is absent is
	// listed, and not installed.
	Plans map[int64]planner.Plan
}

// Set is a cluster's add-ons, in the order of their installation.
type Set struct {
	Warnings []string

	in Input
	// base is what makes a node Ready; rest follows the joins.
	base, rest []*addon
	// theirs are the built-in add-ons whose job the user's own installation does, by [Set.Yield].
	theirs []Theirs
}

// values are a chart's, in the form that Helm takes.
type values = map[string]any

// addon is a chart, or else manifests.
type addon struct {
	config.Addon
	values values
	// own are objects of ours, which follow the chart if there is one. With createOnly, one that exists is the user's.
	own        []byte
	createOnly bool
	// tentative marks an add-on that is wanted only if plans that are not known have room for it.
	tentative bool

	// These are filled in by Fetch.
	chart   *chart.Chart
	objects []kube.Object
}

// Plan lays the file's add-ons over the built-in ones.
func Plan(in Input) (*Set, error) {
	s := &Set{in: in}
	c, offered := in.Cluster, map[string]bool{}
	for _, a := range builtIn(in) {
		offered[a.Name] = true
		if err := s.add(&s.base, a, c.Addon(a.Name)); err != nil {
			return nil, err
		}
	}
	storage, err := s.planStorage()
	if err != nil {
		return nil, err
	}
	for _, a := range storage {
		offered[a.Name] = true
		if err := s.add(&s.rest, a, c.Addon(a.Name)); err != nil {
			return nil, err
		}
	}
	for _, given := range c.Addons {
		switch {
		case offered[given.Name] || given.Disabled():
		case given.BuiltIn():
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s: has no effect, since this cluster does not use %s",
				c.Where(given.Field), given.Name))
		default:
			if err := s.add(&s.rest, &addon{Addon: config.Addon{Name: given.Name, Namespace: "default"}}, given); err != nil {
				return nil, err
			}
		}
	}
	// It comes last, since the user's add-ons may bring the Prometheus operator.
	exporter, err := s.monitoring()
	if exporter != nil {
		s.rest = append(s.rest, exporter)
	}
	return s, err
}

// WithPlans returns the set for servers whose plans are now known. It keeps the charts that were fetched.
func (s *Set) WithPlans(plans map[int64]planner.Plan) (*Set, error) {
	in := s.in
	in.Plans = plans
	next, err := Plan(in)
	if err != nil {
		return nil, err
	}
	for _, a := range next.all() {
		if earlier := s.find(a.Name); earlier != nil {
			a.chart = earlier.chart
		}
	}
	return next, nil
}

func (s *Set) find(name string) *addon {
	for _, a := range s.all() {
		if a.Name == name {
			return a
		}
	}
	return nil
}

func (s *Set) add(list *[]*addon, a *addon, given config.Addon) error {
	if given.Disabled() {
		return nil
	}
	a.Repo, a.Chart, a.Version = cmp.Or(given.Repo, a.Repo), cmp.Or(given.Chart, a.Chart), cmp.Or(given.Version, a.Version)
	a.Namespace, a.Manifests = cmp.Or(given.Namespace, a.Namespace), given.Manifests
	var theirs values
	if given.Values != nil {
		if err := given.Values.Decode(&theirs); err != nil {
			return fault.Inputf("%s: %w", s.in.Cluster.Where(given.Field+".values"), err)
		}
	}
	// Helm wants the types that it would have read from a values file itself.
	written, err := yaml.Marshal(loader.MergeMaps(a.values, theirs))
	if err == nil {
		a.values, err = loader.LoadValues(bytes.NewReader(written))
	}
	if err != nil {
		return fault.Inputf("%s: %w", s.in.Cluster.Where(given.Field+".values"), err)
	}
	*list = append(*list, a)
	return nil
}

func (s *Set) all() []*addon { return slices.Concat(s.base, s.rest) }

// Summary names an add-on. Manifests have no version.
type Summary struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// List returns the add-ons in order.
func (s *Set) List() []Summary {
	var list []Summary
	for _, a := range s.all() {
		list = append(list, Summary{a.Name, a.Version})
	}
	return list
}

// Render returns a YAML document for each add-on, with its chart and values or the path of its manifests.
// Our own objects follow their add-on.
func (s *Set) Render() ([]byte, error) {
	var out []byte
	for _, a := range s.all() {
		document, err := yaml.Marshal(struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
			Repo      string `json:"repo,omitempty"`
			Chart     string `json:"chart,omitempty"`
			Version   string `json:"version,omitempty"`
			Manifests string `json:"manifests,omitempty"`
			Values    values `json:"values,omitempty"`
		}{a.Name, a.Namespace, a.Repo, a.Chart, a.Version, a.Manifests, a.values})
		if err != nil {
			return nil, fmt.Errorf("add-on %s: %w", a.Name, err)
		}
		out = fmt.Appendf(out, "---\n%s", document)
		if a.own != nil {
			out = fmt.Appendf(out, "---\n%s", a.own)
		}
	}
	return out, nil
}
