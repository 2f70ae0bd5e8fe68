package objects

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// clonedFromAnnotation names the template that an infrastructure machine was made from.
const clonedFromAnnotation = "cluster.x-k8s.io/cloned-from-name"

// Machine is a Machine with its HetznerBareMetalMachine, if it has one.
type Machine struct {
	kube.Object
	ClusterName    string
	Kubernetes     string
	Infrastructure kube.Ref
	FailureDomain  string
	Phase          string
	// Since is when the phase began.
	Since time.Time
	// Node is the name of its node, once it has joined.
	Node       string
	ProviderID string
	ExternalIP string
	Conditions Conditions
	// InfrastructureAnnotations are those of the HetznerBareMetalMachine.
	InfrastructureAnnotations map[string]string

	Group *Group
	Host  *Host

	wants *Template
}

// Condition is one entry of an object's conditions.
type Condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"lastTransitionTime"`

	ObservedGeneration int64 `json:"observedGeneration"`
}

// Conditions are an object's conditions, of the old and the new style.
type Conditions []Condition

// Find returns the first condition that has one of the types, or the zero value.
func (cs Conditions) Find(types ...string) Condition {
	if i := slices.IndexFunc(cs, func(c Condition) bool { return slices.Contains(types, c.Type) }); i >= 0 {
		return cs[i]
	}
	return Condition{}
}

type conditionList struct {
	Conditions Conditions `json:"conditions"`
}

// conditionFields are the places where a status has conditions, since each version also carries the other's.
type conditionFields struct {
	Conditions Conditions    `json:"conditions"`
	V1Beta2    conditionList `json:"v1beta2"`
	Deprecated struct {
		V1Beta1 conditionList `json:"v1beta1"`
	} `json:"deprecated"`
}

func (f conditionFields) all() Conditions {
	return slices.Concat(f.Conditions, f.V1Beta2.Conditions, f.Deprecated.V1Beta1.Conditions)
}

func readMachine(o kube.Object) (*Machine, error) {
	var doc struct {
		Spec struct {
			machineSpec
			ClusterName string `json:"clusterName"`
			ProviderID  string `json:"providerID"`
		} `json:"spec"`
		Status struct {
			conditionFields
			Phase       string    `json:"phase"`
			LastUpdated time.Time `json:"lastUpdated"`
			Node        kube.Ref  `json:"nodeRef"`
			Addresses   []struct {
				Type    string `json:"type"`
				Address string `json:"address"`
			} `json:"addresses"`
		} `json:"status"`
	}
	err := kube.Decode(o, &doc)
	spec, status := doc.Spec, doc.Status
	m := &Machine{
		Object: o, ClusterName: cmp.Or(spec.ClusterName, o.Labels[ClusterLabel]), Kubernetes: spec.Version,
		Infrastructure: spec.Infrastructure, ProviderID: spec.ProviderID, FailureDomain: spec.FailureDomain,
		Phase: status.Phase, Since: cmp.Or(status.LastUpdated, o.Created), Node: status.Node.Name, Conditions: status.all(),
	}
	for _, a := range status.Addresses {
		if a.Type == "ExternalIP" && m.ExternalIP == "" {
			m.ExternalIP, _, _ = strings.Cut(a.Address, "/")
		}
	}
	return m, err
}

func (m *Machine) addInfrastructure(o kube.Object) error {
	var doc struct {
		Spec   bareMetalSpec   `json:"spec"`
		Status conditionFields `json:"status"`
	}
	err := kube.Decode(o, &doc)
	m.InfrastructureAnnotations, m.wants = o.Annotations, doc.Spec.template(o)
	if c := doc.Status.all().Find("HostAssociateSucceeded", "HostAssociated"); c.Type != "" {
		m.Conditions = append(m.Conditions, c)
	}
	return err
}

func (m *Machine) belongsTo(g *Group) bool {
	switch {
	case m.Namespace != g.Namespace:
		return false
	case !g.IsControlPlane():
		return m.Labels[deploymentLabel] == g.Name
	}
	return cmp.Or(owner(m.Object, kube.ControlPlane), m.Labels[controlPlaneNameLabel]) == g.Name ||
		has(m.Labels, controlPlaneLabel) && m.ClusterName == g.ClusterName
}

// Alone returns a bare-metal machine as a group of one, for where its own group is unknown.
func (m *Machine) Alone() *Group {
	return &Group{Object: m.Object, Replicas: 1, Infrastructure: kube.Ref{Kind: kube.BareMetalMachineTemplate.Name()},
		Template: m.wants, Machines: []*Machine{m}}
}

// BareMetal reports whether the machine needs a host.
func (m *Machine) BareMetal() bool { return m.Infrastructure.Kind == kube.BareMetalMachine.Name() }

// Deleting reports whether the machine is on its way out.
func (m *Machine) Deleting() bool { return !m.Deleted.IsZero() || m.Phase == "Deleting" }

// Joined reports whether the machine has become a node.
func (m *Machine) Joined() bool { return m.Node != "" || m.Phase == "Running" }

// Healthy reports whether the machine is a node that is staying, and that Cluster API reports as healthy.
// The conditions of a node that has lost power are Unknown, not False.
func (m *Machine) Healthy() bool { return m.MayBeHealthy() && !m.hasNodeCondition("Unknown") }

// MayBeHealthy is [Machine.Healthy] that also passes a node which Cluster API cannot see.
func (m *Machine) MayBeHealthy() bool {
	return m.Joined() && !m.Deleting() && m.Phase != "Failed" &&
		!m.hasNodeCondition("False") && m.Conditions.Find("HealthCheckSucceeded").Status != "False"
}

func (m *Machine) hasNodeCondition(status string) bool {
	types := []string{"NodeHealthy", "NodeReady", "APIServerPodHealthy", "EtcdPodHealthy", "EtcdMemberHealthy"}
	return slices.ContainsFunc(m.Conditions, func(c Condition) bool {
		return c.Status == status && slices.Contains(types, c.Type)
	})
}

// Address returns the machine's public address, or "".
func (m *Machine) Address() string {
	if m.Host != nil && m.Host.IPv4 != "" {
		return m.Host.IPv4
	}
	return m.ExternalIP
}

// APIAddress returns where a control-plane machine's own API server listens.
func (m *Machine) APIAddress() string {
	return net.JoinHostPort(m.Address(), cmp.Or(
		input.String(m.Group.Kubeadm, "joinConfiguration", "controlPlane", "localAPIEndpoint", "bindPort"),
		input.String(m.Group.Kubeadm, "initConfiguration", "localAPIEndpoint", "bindPort"), "6443"))
}

// Outdated reports whether the machine is known to differ from what its group would make now.
func (m *Machine) Outdated() bool {
	g, template := m.Group, m.InfrastructureAnnotations[clonedFromAnnotation]
	return g != nil && (m.Kubernetes != g.Kubernetes || template != "" && template != g.Infrastructure.Name ||
		m.Conditions.Find("UpToDate").Status == "False")
}

// Marked reports whether the machine is the first that a lower replica count takes.
func (m *Machine) Marked() bool { return has(m.Annotations, DeleteMachineAnnotation) }

// NodeName returns the name of the machine's node, or its own before it has joined.
func (m *Machine) NodeName() string { return cmp.Or(m.Node, m.Name) }

// OldestFirst returns a sorted copy of machines.
func OldestFirst(machines []*Machine) []*Machine {
	return slices.SortedStableFunc(slices.Values(machines), func(a, b *Machine) int { return a.Created.Compare(b.Created) })
}
