package objects

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Cluster API's labels and annotations.
const (
	ClusterLabel            = "cluster.x-k8s.io/cluster-name"
	PausedAnnotation        = "cluster.x-k8s.io/paused"
	DeleteMachineAnnotation = "cluster.x-k8s.io/delete-machine"

	controlPlaneLabel     = "cluster.x-k8s.io/control-plane"
	controlPlaneNameLabel = "cluster.x-k8s.io/control-plane-name"
	deploymentLabel       = "cluster.x-k8s.io/deployment-name"
)

// Cluster is a Cluster with its HetznerCluster. That of a group may be the HetznerCluster alone.
type Cluster struct {
	kube.Object
	// Endpoint is the API's host name or address.
	Endpoint string
	// NoBalancer is set where CAPH's load balancer is turned off. BalancerIP is its address, once it has one.
	NoBalancer bool
	BalancerIP string
	Paused     bool
	Groups     []*Group

	controlPlane, infrastructure string
}

func readCluster(o kube.Object) (*Cluster, error) {
	spec := input.Field(o.Node, "spec")
	return &Cluster{
		Object: o, Endpoint: input.String(spec, "controlPlaneEndpoint", "host"), Paused: input.String(spec, "paused") == "true",
		controlPlane: input.String(spec, "controlPlaneRef", "name"), infrastructure: input.String(spec, "infrastructureRef", "name"),
	}, nil
}

// Group is a KubeadmControlPlane or a MachineDeployment.
type Group struct {
	kube.Object
	ClusterName string
	Replicas    int
	Kubernetes  string
	// FailureDomain is the location of a deployment's cloud machines.
	FailureDomain string
	// Infrastructure is the machine template.
	Infrastructure kube.Ref
	// Bootstrap is a deployment's KubeadmConfigTemplate, and Kubeadm a control plane's kubeadmConfigSpec.
	Bootstrap string
	Kubeadm   *yaml.Node
	// MaxSurge and MaxUnavailable count machines, with percentages and defaults worked out.
	MaxSurge, MaxUnavailable int
	// OnDelete is set where machines are replaced only when someone deletes them.
	OnDelete bool
	Paused   bool
	// MachineLabels and MachineAnnotations are what each of its machines gets.
	MachineLabels, MachineAnnotations map[string]string
	// Retries counts the control plane's replacements that failed in a row, as of LastRemediation.
	Retries         int
	LastRemediation time.Time
	MaxRetries      *int
	// Updated counts the machines that its controller finds up to date, and is 0 until that has seen the present spec.
	Updated int

	Cluster  *Cluster
	Template *Template
	Machines []*Machine
}

type machineSpec struct {
	Version        string   `json:"version"`
	FailureDomain  string   `json:"failureDomain"`
	Infrastructure kube.Ref `json:"infrastructureRef"`
	Bootstrap      struct {
		Config kube.Ref `json:"configRef"`
	} `json:"bootstrap"`
}

type machineTemplate struct {
	Meta           kube.Meta   `json:"metadata"`
	Infrastructure kube.Ref    `json:"infrastructureRef"` // a v1beta1 control plane's
	Spec           machineSpec `json:"spec"`
}

type strategy struct {
	Type    string `json:"type"`
	Rolling struct {
		MaxSurge       string `json:"maxSurge"`
		MaxUnavailable string `json:"maxUnavailable"`
	} `json:"rollingUpdate"`
}

type retryCap struct {
	MaxRetry *int `json:"maxRetry"`
}

// groupDocument has the fields of both kinds in both versions, which never clash.
type groupDocument struct {
	Spec struct {
		ClusterName     string          `json:"clusterName"`
		Replicas        *int            `json:"replicas"`
		Version         string          `json:"version"`
		Paused          bool            `json:"paused"`
		Kubeadm         *yaml.Node      `json:"kubeadmConfigSpec"`
		Template        machineTemplate `json:"template"`
		MachineTemplate machineTemplate `json:"machineTemplate"`
		Strategy        strategy        `json:"strategy"`
		RolloutStrategy strategy        `json:"rolloutStrategy"`
		Rollout         struct {
			Strategy strategy `json:"strategy"`
		} `json:"rollout"`
		Remediation         retryCap `json:"remediation"`
		RemediationStrategy retryCap `json:"remediationStrategy"`
	} `json:"spec"`
	Status struct {
		conditionFields
		ObservedGeneration int64 `json:"observedGeneration"`
		UpdatedReplicas    int   `json:"updatedReplicas"`
		UpToDateReplicas   int   `json:"upToDateReplicas"`
		LastRemediation    struct {
			RetryCount int       `json:"retryCount"`
			Time       time.Time `json:"time"`
			Timestamp  time.Time `json:"timestamp"`
		} `json:"lastRemediation"`
	} `json:"status"`
}

func readGroup(o kube.Object) (*Group, error) {
	var doc groupDocument
	if err := kube.Decode(o, &doc); err != nil {
		return nil, err
	}
	spec, last := doc.Spec, doc.Status.LastRemediation
	g := &Group{
		Object: o, ClusterName: cmp.Or(spec.ClusterName, o.Labels[ClusterLabel], owner(o, kube.Cluster)), Replicas: 1,
		Kubeadm: spec.Kubeadm, Paused: spec.Paused || Paused(o),
		Retries: last.RetryCount, LastRemediation: cmp.Or(last.Time, last.Timestamp),
		MaxRetries: cmp.Or(spec.Remediation.MaxRetry, spec.RemediationStrategy.MaxRetry),
	}
	if g.observed(doc.Status.ObservedGeneration, doc.Status.all()) {
		g.Updated = max(doc.Status.UpdatedReplicas, doc.Status.UpToDateReplicas)
	}
	if spec.Replicas != nil {
		g.Replicas = *spec.Replicas
	}
	template, own := spec.Template, map[string]string{deploymentLabel: o.Name}
	if g.IsControlPlane() {
		template, own = spec.MachineTemplate, map[string]string{controlPlaneLabel: "", controlPlaneNameLabel: o.Name}
	}
	maps.Copy(own, template.Meta.Labels)
	g.MachineLabels, g.MachineAnnotations = own, template.Meta.Annotations
	g.Kubernetes, g.Bootstrap = cmp.Or(spec.Version, template.Spec.Version), template.Spec.Bootstrap.Config.Name
	g.Infrastructure = cmp.Or(template.Spec.Infrastructure, template.Infrastructure)
	g.FailureDomain = template.Spec.FailureDomain
	return g, g.setStrategy(cmp.Or(spec.Rollout.Strategy, spec.RolloutStrategy, spec.Strategy))
}

// observed reports whether the controller has compared the machines with the present spec. After a failed reconcile,
// Cluster API v1.13 may leave status.observedGeneration behind for good, so a condition counts too.
func (g *Group) observed(generation int64, conditions Conditions) bool {
	witness := conditions.Find("MachinesUpToDate")
	if g.IsControlPlane() { // which renews that one even if it fails before the comparison
		witness = conditions.Find("ControlPlaneComponentsHealthy")
	}
	return generation >= g.Generation || witness.ObservedGeneration >= g.Generation && witness.Status != "Unknown"
}

func (g *Group) setStrategy(s strategy) error {
	g.OnDelete = s.Type == "OnDelete"
	if g.OnDelete {
		return nil
	}
	surge, unavailable := intstr.Parse(cmp.Or(s.Rolling.MaxSurge, "1")), intstr.Parse(cmp.Or(s.Rolling.MaxUnavailable, "0"))
	var errs [2]error
	g.MaxSurge, errs[0] = intstr.GetScaledValueFromIntOrPercent(&surge, g.Replicas, true)
	g.MaxUnavailable, errs[1] = intstr.GetScaledValueFromIntOrPercent(&unavailable, g.Replicas, false)
	if errors.Join(errs[:]...) != nil {
		return fault.Inputf("%s: maxSurge %q and maxUnavailable %q must be numbers or percentages",
			g, surge.String(), unavailable.String()).
			Hintf("correct them in its rollingUpdate")
	}
	if g.MaxSurge == 0 && g.MaxUnavailable == 0 {
		g.MaxUnavailable = 1
	}
	return nil
}

// IsControlPlane reports whether the group is a KubeadmControlPlane.
func (g *Group) IsControlPlane() bool { return g.KindName == kube.ControlPlane.Name() }

// BareMetal reports whether the group's next machine needs a host.
func (g *Group) BareMetal() bool {
	return g.Infrastructure.Kind == kube.BareMetalMachineTemplate.Name()
}

// Current counts the machines that are healthy and up to date.
func (g *Group) Current() int {
	n := 0
	for _, m := range g.Machines {
		if m.Healthy() && !m.Outdated() {
			n++
		}
	}
	return min(n, g.Updated)
}

// Settled reports whether the group has just its replicas, all of them current.
func (g *Group) Settled() bool { return len(g.Machines) == g.Replicas && g.Current() == g.Replicas }

// Remaining returns the machines that are not being deleted, oldest first.
func (g *Group) Remaining() []*Machine {
	return OldestFirst(slices.DeleteFunc(slices.Clone(g.Machines), (*Machine).Deleting))
}

// RolloutAfterPath is where a control plane's API version keeps the time before which its machines are outdated.
func (g *Group) RolloutAfterPath() []string {
	if g.Version() == "v1beta1" {
		return []string{"spec", "rolloutAfter"}
	}
	return []string{"spec", "rollout", "after"}
}

// FailureDomains returns the locations, sorted, over which Cluster API spreads new masters.
func (c *Cluster) FailureDomains() []string {
	var names []string
	domains := input.Field(c.Node, "status", "failureDomains")
	for name := range input.Entries(domains) { // v1beta1 has a map
		names = append(names, name.Value)
	}
	for _, domain := range input.Items(domains) {
		names = append(names, input.String(domain, "name"))
	}
	slices.Sort(names)
	return names
}

// StrategyPath is where the group's API version keeps its rollout strategy.
func (g *Group) StrategyPath() []string {
	switch {
	case g.Version() != "v1beta1":
		return []string{"spec", "rollout", "strategy"}
	case g.IsControlPlane():
		return []string{"spec", "rolloutStrategy"}
	}
	return []string{"spec", "strategy"}
}

// Paused reports whether o carries the annotation that stops Cluster API from acting on it.
func Paused(o kube.Object) bool { return has(o.Annotations, PausedAnnotation) }

func has(m map[string]string, key string) bool {
	_, found := m[key]
	return found
}

func owner(o kube.Object, kind kube.Kind) string {
	for _, ref := range o.Owners {
		if ref.Kind == kind.Name() {
			return ref.Name
		}
	}
	return ""
}
