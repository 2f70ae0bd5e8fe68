package caph

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

// resource is "plural.version.group".
type resource string

const (
	group = "infrastructure.cluster.x-k8s.io"

	secrets         resource = "secrets.v1."
	clusters        resource = "clusters.v1beta2.cluster.x-k8s.io"
	machines        resource = "machines.v1beta2.cluster.x-k8s.io"
	deployments     resource = "machinedeployments.v1beta2.cluster.x-k8s.io"
	controlPlanes   resource = "kubeadmcontrolplanes.v1beta2.controlplane.cluster.x-k8s.io"
	hetznerClusters resource = "hetznerclusters.v1beta1." + group
	cloudMachines   resource = "hcloudmachines.v1beta1." + group
	metalMachines   resource = "hetznerbaremetalmachines.v1beta1." + group
	hosts           resource = "hetznerbaremetalhosts.v1beta1." + group
)

func (r resource) parse() schema.GroupVersionResource {
	parsed, _ := schema.ParseResourceArg(string(r))
	return *parsed
}

type ref struct{ Kind, Name string }

// object has the fields of all the kinds that the stand-in reads.
type object struct {
	Kind              string
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string][]byte
	Spec              struct {
		clusterSpec
		machineSpec
		hostSpec
		Replicas          int
		Version           string
		FailureDomain     string
		InfrastructureRef ref
		Bootstrap         struct{ DataSecretName string }
	}
	Status struct {
		Ready                           bool
		FailureDomains                  map[string]json.RawMessage
		ReadyReplicas, UpToDateReplicas int
		Conditions                      []metav1.Condition
	}

	resource resource
}

type clusterSpec struct {
	ControlPlaneEndpoint *struct {
		Host string
		Port int
	}
	ControlPlaneLoadBalancer struct {
		Enabled bool
		Port    int
		Region  string
	}
	ControlPlaneRegions []string
	HCloudNetwork       struct {
		Enabled                                 bool
		CIDRBlock, SubnetCIDRBlock, NetworkZone string
	}
	HCloudPlacementGroups []ref
	HetznerSecretRef      struct {
		Name string
		Key  struct{ HCloudToken, HetznerRobotUser, HetznerRobotPassword string }
	}
}

type machineSpec struct {
	Type, PlacementGroupName string
	HostSelector             struct {
		MatchLabels      map[string]string
		MatchExpressions []struct {
			Key, Operator string
			Values        []string
		}
	}
	InstallImage struct {
		Image      struct{ Name, URL, Path string }
		Partitions []struct{ Size string }
		Swraid     int
	}
}

type hostSpec struct {
	ServerID        int64
	ConsumerRef     ref
	MaintenanceMode bool
	RootDeviceHints struct {
		WWN  string
		Raid struct{ WWN []string }
	}
	Status struct {
		ProvisioningState, ErrorType, ErrorMessage string
		ErrorCount                                 int
	}
}

// store is a namespace of the management cluster, as a controller's cache has it.
type store struct {
	client    dynamic.Interface
	namespace string
	caches    map[resource]cache.SharedIndexInformer
}

func watch(ctx context.Context, client dynamic.Interface, namespace string) *store {
	s := &store{client, namespace, map[resource]cache.SharedIndexInformer{}}
	for _, r := range []resource{machines, deployments, controlPlanes, hetznerClusters, cloudMachines, metalMachines, hosts} {
		informer := dynamicinformer.NewFilteredDynamicInformer(client, r.parse(), namespace, 0, nil, nil).Informer()
		// This fails only for an informer that runs.
		_ = informer.SetTransform(func(item any) (any, error) {
			if raw, ok := item.(*unstructured.Unstructured); ok {
				return decode(r, raw)
			}
			return item, nil
		})
		s.caches[r] = informer
		go informer.RunWithContext(ctx)
	}
	return s
}

func decode(r resource, raw *unstructured.Unstructured) (*object, error) {
	data, err := raw.MarshalJSON()
	o := &object{resource: r}
	return o, cmp.Or(err, json.Unmarshal(data, o))
}

// list returns the objects sorted by name.
func (s *store) list(r resource) []*object {
	var all []*object
	for _, item := range s.caches[r].GetStore().List() {
		all = append(all, item.(*object))
	}
	slices.SortFunc(all, func(a, b *object) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// listNow goes past the cache, and returns nothing after an error.
func (s *store) listNow(ctx context.Context, r resource) []*object {
	list, err := s.in(r).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	var all []*object
	for i := range list.Items {
		o, _ := decode(r, &list.Items[i])
		all = append(all, o)
	}
	return all
}

func (s *store) in(r resource) dynamic.ResourceInterface {
	return s.client.Resource(r.parse()).Namespace(s.namespace)
}

func (s *store) get(ctx context.Context, r resource, name string) (*object, error) {
	raw, err := s.in(r).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return decode(r, raw)
}

// patch sends a merge patch, to the status subresource where it starts with the status.
func (s *store) patch(ctx context.Context, o *object, format string, args ...any) error {
	var subresource []string
	if strings.HasPrefix(format, `{"status"`) {
		subresource = []string{"status"}
	}
	options := metav1.PatchOptions{FieldManager: "cluster-api-provider-hetzner"}
	_, err := s.in(o.resource).Patch(ctx, o.Name, types.MergePatchType, fmt.Appendf(nil, format, args...), options, subresource...)
	return err
}

func (s *store) settled(list func(resource) []*object) bool {
	groups, all, replicas := append(list(controlPlanes), list(deployments)...), list(machines), 0
	for _, g := range groups {
		want, status := g.Spec.Replicas, g.Status
		if g.DeletionTimestamp != nil || !g.observed() ||
			status.ReadyReplicas != want || status.UpToDateReplicas != want {
			return false
		}
		replicas += want
	}
	return len(groups) > 0 && len(all) == replicas && !slices.ContainsFunc(all, func(m *object) bool {
		i := slices.IndexFunc(groups, func(g *object) bool { return g.Name == groupOf(m) })
		return m.DeletionTimestamp != nil || len(m.faults("Ready", "UpToDate")) > 0 ||
			i >= 0 && groups[i].Spec.Version != "" && groups[i].Spec.Version != m.Spec.Version
	})
}

// observed goes by the conditions on health and rollout, because status.observedGeneration can stay behind for good.
func (o *object) observed() bool {
	return len(o.Status.Conditions) > 0 && !slices.ContainsFunc(o.Status.Conditions, func(c metav1.Condition) bool {
		return (strings.HasSuffix(c.Type, "Healthy") || c.Type == "RollingOut") && c.ObservedGeneration < o.Generation
	})
}

func groupOf(machine *object) string {
	return cmp.Or(machine.Labels["cluster.x-k8s.io/control-plane-name"], machine.Labels["cluster.x-k8s.io/deployment-name"])
}

// faults returns the conditions of those types that are not true.
func (o *object) faults(conditions ...string) []string {
	var faults []string
	for _, c := range o.Status.Conditions {
		if slices.Contains(conditions, c.Type) && c.Status != metav1.ConditionTrue {
			faults = append(faults, c.Type+": "+c.Reason+": "+c.Message)
		}
	}
	return faults
}

// describe is for the log of a failed test.
func (s *store) describe() string {
	var b strings.Builder
	for _, o := range slices.Concat(s.list(controlPlanes), s.list(deployments), s.list(machines)) {
		fmt.Fprintf(&b, "%s %s: deleting %t, %q", o.Kind, o.Name, o.DeletionTimestamp != nil,
			o.faults("Ready", "UpToDate", "Available"))
		if o.resource != machines {
			fmt.Fprintf(&b, ", of %d replicas %d ready and %d up to date, spec seen %t", o.Spec.Replicas,
				o.Status.ReadyReplicas, o.Status.UpToDateReplicas, o.observed())
		}
		b.WriteByte('\n')
	}
	return b.String()
}
