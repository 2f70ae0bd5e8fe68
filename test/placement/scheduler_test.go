package placement_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/tier"
)

const (
	h          = "hypershift.openshift.io/"
	servingKey = h + "request-serving-component"
	pairKey    = "osd-fleet-manager.openshift.io/paired-nodes"
	zone       = "topology.kubernetes.io/zone"
	hostname   = "kubernetes.io/hostname"
)

// moreGroups add to the example a second tenant of each exclusive kind, one of them with a taint of its own.
const moreGroups = `
  - name: gold
    count: 1
    serverType: cx43
    taints: [{key: customer, value: gold}]
    hypershift: {topology: shared-nothing, hostedCluster: clusters/gold.v2}
  - name: serving2
    count: 2
    serverType: cx43
    locations: [nbg1, hel1]
    hypershift: {topology: dedicated-request-serving, hostedCluster: clusters/pink}
`

type hostedCluster struct {
	Kind     string
	Metadata struct {
		Name, Namespace string
		Annotations     map[string]string
	}
	Spec struct {
		NodeSelector map[string]string
		Tolerations  []json.RawMessage
	}
}

func (c hostedCluster) key() string {
	return c.Metadata.Namespace + "-" + strings.ReplaceAll(c.Metadata.Name, ".", "-")
}

// world is a real API server and scheduler with the nodes and priority classes that controlctl gives.
type world struct {
	*kubelab.Lab
	nodes  map[string]node
	hosted map[string]hostedCluster
}

func newWorld(t *testing.T) world {
	w := world{kubelab.Start(t), map[string]node{}, map[string]hostedCluster{}}
	ctl := controlctl(t)
	ctl.Stdin = read(t, tier.Root(t), "examples", "hypershift.yaml") + moreGroups
	for _, n := range nodesOf(t, ctl) {
		w.nodes[n.Name] = n
	}
	for _, doc := range strings.Split(ctl.Run(t, "render", "-f", "-", "--format", "hypershift").Want(t, 0).Stdout, "---\n")[1:] {
		var c hostedCluster
		if err := yaml.Unmarshal([]byte(doc), &c); err != nil {
			t.Fatal(err)
		}
		if c.Kind == "PriorityClass" {
			w.post(t, "/apis/scheduling.k8s.io/v1/priorityclasses", doc)
			continue
		}
		if w.hosted[c.Metadata.Name] = c; c.Metadata.Annotations[h+"topology"] == "dedicated-request-serving-components" {
			w.claimPair(t, c)
		}
	}
	for _, n := range w.nodes {
		if n.Labels[hostname] = n.Name; n.Group == "control-plane" { // as the kubelet and kubeadm do
			n.Taints = append(n.Taints, taint{"node-role.kubernetes.io/control-plane", "", "NoSchedule"})
		}
		w.post(t, "/api/v1/nodes", fmt.Sprintf(`{metadata: {name: %s, labels: %s}, spec: {taints: %s}, status: {allocatable: {pods: "110"}}}`,
			n.Name, asJSON(t, n.Labels), asJSON(t, n.Taints)))
	}
	w.StartScheduler(t)
	return w
}

// claimPair does what HyperShift's operator does for dedicated request serving.
func (w world) claimPair(t *testing.T, c hostedCluster) {
	var pair []node
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		switch n := w.nodes[name]; {
		case n.Labels[servingKey] == "" || n.Labels[h+"cluster-name"] != "":
		case n.Labels[h+"cluster"] != "":
			t.Fatalf("HyperShift would delete %s", name)
		case len(pair) == 0, len(pair) == 1 && n.Labels[zone] != pair[0].Labels[zone] && n.Labels[pairKey] == pair[0].Labels[pairKey]:
			pair = append(pair, n)
		}
	}
	if len(pair) != 2 {
		t.Fatalf("no pair is left for %s", c.key())
	}
	for _, n := range pair {
		n.Labels[h+"cluster"], n.Labels[h+"cluster-name"] = c.key(), c.Metadata.Name
		n.Taints = append(n.Taints, taint{h + "cluster", c.key(), "NoSchedule"})
		w.nodes[n.Name] = n
	}
}

func asJSON[T any](t *testing.T, value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (w world) post(t *testing.T, path, doc string) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(doc))
	if err != nil {
		t.Fatalf("%v\n%s", err, doc)
	}
	w.Do(t, http.MethodPost, path, data)
}

// spec is a pod's scheduling as HyperShift writes it. No two replicas share a value of the apart labels.
func (c hostedCluster) spec(t *testing.T, class string, serving bool, apart ...string) string {
	tolerate := func(key, value string) json.RawMessage { return asJSON(t, taint{key, value, "NoSchedule"}) }
	in := func(key, value string) string {
		return fmt.Sprintf("{key: %s, operator: In, values: [%q]}", key, value)
	}
	tolerations := append(slices.Clone(c.Spec.Tolerations), tolerate(h+"control-plane", "true"), tolerate(h+"cluster", c.key()))
	nodeAffinity := fmt.Sprintf("preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, preference: {matchExpressions: [%s]}}, "+
		"{weight: 100, preference: {matchExpressions: [%s]}}]", in(h+"control-plane", "true"), in(h+"cluster", c.key()))
	if serving {
		tolerations = append(tolerations, tolerate(servingKey, "true"))
		nodeAffinity += fmt.Sprintf(", requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [%s, %s]}]}",
			in(servingKey, "true"), in(h+"cluster", c.key()))
	}
	return fmt.Sprintf("priorityClassName: %s, nodeSelector: %s, tolerations: %s, affinity: {nodeAffinity: {%s}, %s}",
		class, asJSON(t, c.Spec.NodeSelector), asJSON(t, tolerations), nodeAffinity, antiAffinity(apart...))
}

func antiAffinity(labels ...string) string {
	var terms []string
	for _, label := range labels {
		terms = append(terms, "{labelSelector: {}, topologyKey: "+label+"}")
	}
	return "podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + strings.Join(terms, ", ") + "]}"
}

// schedule creates replicas of a pod, and returns the nodes of those that the scheduler did not give up on.
func (w world) schedule(t *testing.T, replicas int, spec string) []node {
	path := "/api/v1/namespaces/" + w.Namespace(t) + "/pods"
	for i := range replicas {
		w.post(t, path, fmt.Sprintf("{metadata: {name: p%d}, spec: {containers: [{name: c, image: i}], %s}}", i, spec))
	}
	var placed []node
	kubelab.Eventually(t, "the scheduler to decide on each pod", func() bool {
		var pods struct {
			Items []struct {
				Spec   struct{ NodeName string }
				Status struct{ Conditions []struct{ Reason string } }
			}
		}
		if err := json.Unmarshal(w.Do(t, http.MethodGet, path, nil), &pods); err != nil {
			t.Fatal(err)
		}
		placed = nil
		for _, pod := range pods.Items {
			if conditions := pod.Status.Conditions; pod.Spec.NodeName != "" {
				placed = append(placed, w.nodes[pod.Spec.NodeName])
			} else if len(conditions) == 0 || conditions[0].Reason != "Unschedulable" {
				return false
			}
		}
		return true
	})
	return placed
}

func TestSchedulerKeepsEachTopologysPromise(t *testing.T) {
	w := newWorld(t)
	sorted := func(nodes []node, of func(node) string) string {
		var values []string
		for _, n := range nodes {
			values = append(values, of(n))
		}
		slices.Sort(values)
		return strings.Join(values, " ")
	}
	unselective := w.hosted["green"]
	unselective.Spec.NodeSelector = nil

	// One replica a node, and more replicas than these may have, fills every node that a pod can reach.
	for name, c := range map[string]struct{ spec, want string }{
		"ordinary pods":             {"affinity: {" + antiAffinity(hostname) + "}", "system system"},
		"the operator":              {"priorityClassName: hypershift-operator, affinity: {" + antiAffinity(hostname) + "}", "system system"},
		"shared everything":         {w.hosted["green"].spec(t, "hypershift-control-plane", false, hostname), "shared shared shared"},
		"shared nothing":            {w.hosted["blue"].spec(t, "hypershift-control-plane", false, hostname), "blue blue blue"},
		"a group with a taint":      {w.hosted["gold.v2"].spec(t, "hypershift-control-plane", false, hostname), "gold"},
		"request serving":           {w.hosted["red"].spec(t, "hypershift-api-critical", true, hostname), "serving2 serving2"},
		"the other request serving": {w.hosted["pink"].spec(t, "hypershift-api-critical", true, hostname), "serving serving"},
		"the rest beside a pair":    {w.hosted["red"].spec(t, "hypershift-control-plane", false, hostname), "shared shared shared"},
		"without our nodeSelector":  {unselective.spec(t, "hypershift-control-plane", false, hostname), "shared shared shared system system"},
	} {
		if got := sorted(w.schedule(t, 6, c.spec), func(n node) string { return n.Group }); got != c.want {
			t.Errorf("%s: ran on %q, want %q", name, got, c.want)
		}
	}

	zoneOf := func(n node) string { return n.Labels[zone] }
	for _, name := range []string{"green", "blue", "red"} {
		if got := sorted(w.schedule(t, 3, w.hosted[name].spec(t, "hypershift-etcd", false, zone, hostname)), zoneOf); got != "fsn1 hel1 nbg1" {
			t.Errorf("%s's etcd runs in %q", name, got)
		}
	}
	if got := w.schedule(t, 2, w.hosted["red"].spec(t, "hypershift-api-critical", true, zone, hostname)); len(got) != 2 || zoneOf(got[0]) == zoneOf(got[1]) {
		t.Errorf("red's API servers run in %q", sorted(got, zoneOf))
	}
}
