// Package kube reads Kubernetes objects from an API server or a dump, and changes them on a server.
//
// Start with [Connect] or [LoadDump]; both are a [Source], and give the same [Object] for the same
// data. It knows no schemas: callers decode the fields that they need with [Decode].
package kube

import (
	"context"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/storagectl/storagectl/internal/input"
)

// Kind is a kind of object, with its API group after the first dot.
type Kind string

// The kinds that controlctl reads.
const (
	Secret                   Kind = "Secret"
	Cluster                  Kind = "Cluster.cluster.x-k8s.io"
	ClusterClass             Kind = "ClusterClass.cluster.x-k8s.io"
	Machine                  Kind = "Machine.cluster.x-k8s.io"
	MachineDeployment        Kind = "MachineDeployment.cluster.x-k8s.io"
	MachineSet               Kind = "MachineSet.cluster.x-k8s.io"
	MachineHealthCheck       Kind = "MachineHealthCheck.cluster.x-k8s.io"
	ControlPlane             Kind = "KubeadmControlPlane.controlplane.cluster.x-k8s.io"
	ConfigTemplate           Kind = "KubeadmConfigTemplate.bootstrap.cluster.x-k8s.io"
	HetznerCluster           Kind = "HetznerCluster.infrastructure.cluster.x-k8s.io"
	Host                     Kind = "HetznerBareMetalHost.infrastructure.cluster.x-k8s.io"
	BareMetalMachine         Kind = "HetznerBareMetalMachine.infrastructure.cluster.x-k8s.io"
	BareMetalMachineTemplate Kind = "HetznerBareMetalMachineTemplate.infrastructure.cluster.x-k8s.io"
	BareMetalRemediation     Kind = "HetznerBareMetalRemediationTemplate.infrastructure.cluster.x-k8s.io"
	CloudMachine             Kind = "HCloudMachine.infrastructure.cluster.x-k8s.io"
	CloudMachineTemplate     Kind = "HCloudMachineTemplate.infrastructure.cluster.x-k8s.io"
	CloudRemediation         Kind = "HCloudRemediationTemplate.infrastructure.cluster.x-k8s.io"
	Event                    Kind = "Event"
	Deployment               Kind = "Deployment.apps"
	Provider                 Kind = "Provider.clusterctl.cluster.x-k8s.io"
)

// Name is the kind without its group, as in an object's kind field.
func (k Kind) Name() string { return k.groupKind().Kind }

// Group is the API group, which is empty for the core kinds.
func (k Kind) Group() string { return k.groupKind().Group }

// Resource is the name that kubectl and RBAC use, such as machines.cluster.x-k8s.io.
// It is for messages; a request asks the server.
func (k Kind) Resource() string {
	plural, _ := meta.UnsafeGuessKindToResource(k.groupKind().WithVersion(""))
	return plural.GroupResource().String()
}

func (k Kind) groupKind() schema.GroupKind { return schema.ParseGroupKind(string(k)) }

// versions lists those that we can read, newest first.
func (k Kind) versions() []string {
	if k == Provider {
		return []string{"v1alpha3"}
	}
	if strings.HasSuffix(k.Group(), "x-k8s.io") {
		return []string{"v1beta2", "v1beta1"}
	}
	return []string{"v1"}
}

// filter narrows the lists that would be long and mostly of no interest.
func (k Kind) filter() (param, value string) {
	switch k {
	case Event:
		return "fieldSelector", "involvedObject.kind=Machine"
	case Deployment:
		return "labelSelector", "cluster.x-k8s.io/provider in (cluster-api,infrastructure-hetzner)"
	}
	return "", ""
}

// Source is where objects come from.
type Source interface {
	// List returns the objects of a kind in a namespace, or in all of them for "".
	List(ctx context.Context, kind Kind, namespace string) ([]Object, error)
}

// Object is one object of any kind.
type Object struct {
	APIVersion string `json:"apiVersion"`
	KindName   string `json:"kind"`
	Meta       `json:"metadata"`
	// Node is the whole object.
	Node *yaml.Node `json:"-"`

	origin string
	types  *input.Types
}

// Meta is an object's metadata.
type Meta struct {
	Name            string            `json:"name"`
	Namespace       string            `json:"namespace"`
	ResourceVersion string            `json:"resourceVersion"`
	Generation      int64             `json:"generation"`
	Created         time.Time         `json:"creationTimestamp"`
	Deleted         time.Time         `json:"deletionTimestamp"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	Owners          []Ref             `json:"ownerReferences"`
}

// Ref names another object.
type Ref struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// Kind returns the object's kind with its group.
func (o Object) Kind() Kind {
	if group, _, found := strings.Cut(o.APIVersion, "/"); found {
		return Kind(o.KindName + "." + group)
	}
	return Kind(o.KindName)
}

// Version returns the API version without the group, such as v1beta2.
func (o Object) Version() string { return o.APIVersion[strings.LastIndex(o.APIVersion, "/")+1:] }

// String gives Kind/namespace/name.
func (o Object) String() string {
	if o.Namespace == "" {
		return o.KindName + "/" + o.Name
	}
	return o.KindName + "/" + o.Namespace + "/" + o.Name
}

// With returns a copy of o whose Node has value at a path of keys.
func (o Object) With(value *yaml.Node, path ...string) Object {
	o.Node = with(o.Node, value, path)
	return o
}

func with(n, value *yaml.Node, path []string) *yaml.Node {
	if len(path) == 0 {
		return value
	}
	copied := &yaml.Node{Kind: yaml.MappingNode}
	for key, old := range input.Entries(n) {
		if key.Value != path[0] {
			copied.Content = append(copied.Content, key, old)
		}
	}
	key := &yaml.Node{Kind: yaml.ScalarNode, Value: path[0]}
	copied.Content = append(copied.Content, key, with(input.Field(n, path[0]), value, path[1:]))
	return copied
}

// Decode fills out from the object by its json tags, as [input.Decode] does.
func Decode[T any](o Object, out *T) error {
	problems := input.DecodeWith(o.types, o.Node, out)
	for i := range problems {
		problems[i].Field = o.String() + ": " + problems[i].Field
	}
	return problems.Err(o.origin)
}

// Parse returns the objects in YAML or JSON documents, with lists flattened. name is what messages
// call the data. Documents with no kind are left out.
func Parse(name string, data []byte) ([]Object, error) {
	docs, err := input.Parse(name, data)
	if err != nil {
		return nil, err
	}
	var objects []Object
	var problems input.Problems
	types := new(input.Types)
	for _, doc := range docs {
		// The API server leaves the kind out of the items of a list of core objects.
		itemKind := strings.TrimSuffix(input.String(doc, "kind"), "List")
		for _, node := range input.Objects([]*yaml.Node{doc}) {
			o := Object{APIVersion: input.String(doc, "apiVersion"), KindName: itemKind, Node: node, origin: name, types: types}
			if o.KindName != "" || input.String(node, "kind") != "" {
				problems = append(problems, input.DecodeWith(types, node, &o)...)
				objects = append(objects, o)
			}
		}
	}
	return objects, problems.Err(name)
}
