package doctor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// The topology controller undoes a change to an object that it makes. The functions here give the fix for
// either case: a patch of the object itself, or else of the Cluster's topology or its ClusterClass.

const (
	ownedLabel        = "topology.cluster.x-k8s.io/owned"
	topologyNameLabel = "topology.cluster.x-k8s.io/deployment-name"
	inTopology        = " A ClusterClass manages this object, so the fix sets it in the Cluster's topology."
)

func topologyOf(c *objects.Cluster) *yaml.Node {
	if c == nil {
		return nil
	}
	return input.Field(c.Node, "spec", "topology")
}

// managed reports whether the topology of c makes o.
func managed(o kube.Object, c *objects.Cluster) bool {
	_, owned := o.Labels[ownedLabel]
	return owned && !input.IsNull(topologyOf(c))
}

// undone is the advice for a patch of o itself, which is left where a dump lacks its Cluster.
func undone(o kube.Object) string {
	_, owned := o.Labels[ownedLabel]
	if !owned {
		return ""
	}
	return " A ClusterClass manages this object and may undo the fix. Give doctor the Cluster too, for a fix that lasts."
}

func classRef(c *objects.Cluster) kube.Meta {
	t := topologyOf(c)
	return kube.Meta{
		Name:      cmp.Or(input.String(t, "classRef", "name"), input.String(t, "class")),
		Namespace: cmp.Or(input.String(t, "classRef", "namespace"), input.String(t, "classNamespace"), c.Namespace),
	}
}

// readClasses lists nothing where no cluster has a class.
func (e *examination) readClasses(ctx context.Context, source kube.Source) error {
	listed := map[string]bool{}
	for _, c := range e.Clusters {
		ref := classRef(c)
		if ref.Name == "" || listed[ref.Namespace] {
			continue
		}
		listed[ref.Namespace] = true
		classes, err := source.List(ctx, kube.ClusterClass, ref.Namespace)
		if err != nil && !errors.Is(err, kube.ErrForbidden) {
			return err
		}
		e.classes = append(e.classes, classes...)
	}
	return nil
}

// class returns the cluster's ClusterClass, which has only its name where it was not read.
func (e *examination) class(c *objects.Cluster) kube.Object {
	ref := classRef(c)
	for _, class := range e.classes {
		if class.Name == ref.Name && class.Namespace == ref.Namespace {
			return class
		}
	}
	return kube.Object{APIVersion: c.APIVersion, KindName: kube.ClusterClass.Name(), Meta: ref}
}

// templateVersion returns the API version under which a class refers to a kind, or "".
func templateVersion(n *yaml.Node, kind string) string {
	if n == nil {
		return ""
	}
	if input.String(n, "kind") == kind {
		return input.String(n, "apiVersion")
	}
	for _, child := range n.Content {
		if version := templateVersion(child, kind); version != "" {
			return version
		}
	}
	return ""
}

// madeFrom returns the apiVersion and kind of the template from which the class of c makes o.
func (e *examination) madeFrom(c *objects.Cluster, o kube.Object) (apiVersion, kind string) {
	kind = strings.TrimSuffix(o.KindName, "Template") + "Template"
	return cmp.Or(templateVersion(e.class(c).Node, kind), o.APIVersion), kind
}

// patchClass adds a patch for the template of o to the class. It comes last, so it overrides the class's own
// patches, and it is enabled for this one cluster, so no other rolls out.
func (e *examination) patchClass(c *objects.Cluster, o kube.Object, match kube.Patch, operations ...operation) (advice, fix string) {
	class := e.class(c)
	apiVersion, kind := e.madeFrom(c, o)
	patch := kube.Patch{
		"enabledIf": fmt.Sprintf("{{and (eq .builtin.cluster.namespace %q) (eq .builtin.cluster.name %q)}}", c.Namespace, c.Name),
		"definitions": []kube.Patch{{
			"selector": kube.Patch{"apiVersion": apiVersion, "kind": kind, "matchResources": match}, "jsonPatches": operations,
		}},
	}
	sum := sha256.Sum256([]byte(jsonWord(patch)))
	patch["name"] = fmt.Sprintf("%s-%x", c.Name, sum[:4])

	fix = e.jsonPatch(class, operation{"add", "/spec/patches/-", patch})
	if input.IsNull(input.Field(class.Node, "spec", "patches")) {
		// An earlier fix may have begun the list by the time that this one runs.
		begin := e.jsonPatch(class, operation{"test", "/spec/patches", nil}, operation{"add", "/spec/patches", []kube.Patch{patch}})
		fix = fmt.Sprintf("{ %s 2>/dev/null || %s; }", begin, fix)
	}
	return fmt.Sprintf(" A ClusterClass manages this object, so the fix adds a patch to %s, for this cluster alone.", class), fix
}

// templateOperations set fields of a template's spec.
func templateOperations(changes kube.Patch) []operation {
	var operations []operation
	for _, field := range slices.Sorted(maps.Keys(changes)) {
		operations = append(operations, operation{"add", pointer("spec", "template", "spec", field), changes[field]})
	}
	return operations
}

// entry is a group's part of the Cluster's topology.
type entry struct {
	node *yaml.Node
	path []string
	// guard fails a patch if the list of deployments has changed.
	guard []operation
}

// entryOf returns nil for a group that no topology has.
func entryOf(g *objects.Group) *entry {
	if !managed(g.Object, g.Cluster) {
		return nil
	}
	if g.IsControlPlane() {
		return &entry{node: input.Field(topologyOf(g.Cluster), "controlPlane"), path: []string{"spec", "topology", "controlPlane"}}
	}
	var deployments []*yaml.Node
	input.Decode(input.Field(topologyOf(g.Cluster), "workers", "machineDeployments"), &deployments) // a malformed list has no entry
	name := g.Labels[topologyNameLabel]
	i := slices.IndexFunc(deployments, func(n *yaml.Node) bool { return input.String(n, "name") == name })
	if i < 0 {
		return nil
	}
	path := []string{"spec", "topology", "workers", "machineDeployments", strconv.Itoa(i)}
	return &entry{node: deployments[i], path: path, guard: []operation{{"test", pointer(path...) + "/name", name}}}
}

// patchEntry merges changes into a group's part of the topology.
func (e *examination) patchEntry(g *objects.Group, in *entry, changes kube.Patch) string {
	if g.IsControlPlane() {
		return e.patch(g.Cluster.Object, kube.Patch{}.Set(changes, in.path...))
	}
	merged, operations := overlay(fields(in.node), changes), in.guard
	for _, field := range slices.Sorted(maps.Keys(changes)) {
		operations = append(operations, operation{"add", pointer(in.path...) + "/" + field, merged[field]})
	}
	return e.jsonPatch(g.Cluster.Object, operations...)
}

// stopSurge gives a group a strategy with maxSurge 0.
func (e *examination) stopSurge(g *objects.Group, strategy kube.Patch) (advice, fix string) {
	in, path := entryOf(g), g.StrategyPath()
	switch {
	case in == nil:
		return undone(g.Object), e.patch(g.Object, kube.Patch{}.Set(strategy, path...))
	case g.IsControlPlane():
		rollout := overlay(fields(input.Field(g.Node, "spec", "rollout")), kube.Patch{"strategy": strategy})
		delete(rollout, "after") // only the topology sets that
		changes := kube.Patch{"rollout": rollout}
		if apiVersion, _ := e.madeFrom(g.Cluster, g.Object); strings.HasSuffix(apiVersion, "/v1beta1") {
			changes = kube.Patch{"rolloutStrategy": strategy}
		}
		advice, fix = e.patchClass(g.Cluster, g.Object, kube.Patch{"controlPlane": true}, templateOperations(changes)...)
	default:
		// The topology's strategy replaces the class's as a whole.
		whole := overlay(fields(input.Field(g.Node, path...)), strategy)
		advice, fix = inTopology, e.patchEntry(g, in, kube.Patch{}.Set(whole, path[1:]...))
	}
	// A surplus machine that is deleted before the change has arrived would be made again.
	arrived := "--for=jsonpath={." + strings.Join(path, ".") + ".rollingUpdate.maxSurge}=0"
	return advice, and(fix, e.kubectl("wait", g.Object, arrived, "--timeout=2m"))
}

// setHealthCheck merges spec into that of a health check of g.
func (e *examination) setHealthCheck(check *objects.HealthCheck, g *objects.Group, spec kube.Patch) (advice, fix string) {
	in := entryOf(g)
	if in == nil || !managed(check.Object, g.Cluster) {
		return undone(check.Object), e.patch(check.Object, kube.Patch{"spec": spec})
	}
	// The topology's health check replaces the class's as a whole, so it repeats the conditions and the remediation.
	whole := overlay(fields(input.Field(check.Node, "spec")), spec)
	delete(whole, "clusterName")
	delete(whole, "selector")
	field := "healthCheck"
	if g.Cluster.Version() == "v1beta1" {
		field = "machineHealthCheck"
	}
	return inTopology, e.patchEntry(g, in, kube.Patch{field: whole})
}

// addSANs adds names to a control plane's certSANs.
func (e *examination) addSANs(g *objects.Group, sans, names []string) (advice, fix string) {
	path := []string{"spec", "kubeadmConfigSpec", "clusterConfiguration", "apiServer", "certSANs"}
	if entryOf(g) == nil {
		return undone(g.Object), e.patch(g.Object, kube.Patch{}.Set(append(sans, names...), path...))
	}
	// A JSON patch makes no parents, so it adds the first field that the class leaves out.
	var operations []operation
	switch depth := max(2, classDepth(g.Object, path)); depth {
	case len(path):
		for _, name := range names {
			operations = append(operations, operation{"add", "/spec/template" + pointer(path...) + "/-", name})
		}
	case len(path) - 1:
		operations = []operation{{"add", "/spec/template" + pointer(path...), append(sans, names...)}}
	default:
		value := kube.Patch{}.Set(append(sans, names...), path[depth+1:]...)
		operations = []operation{{"add", "/spec/template" + pointer(path[:depth+1]...), value}}
	}
	return e.patchClass(g.Cluster, g.Object, kube.Patch{"controlPlane": true}, operations...)
}

// classDepth counts the leading fields of path that the class gives o. managedFields tell those from fields
// that were set by hand; without them, all that o has are taken for the class's.
func classDepth(o kube.Object, path []string) int {
	n, prefix := o.Node, ""
	var managers []*yaml.Node
	input.Decode(input.Field(o.Node, "metadata", "managedFields"), &managers) // a malformed list names no manager
	for _, manager := range managers {
		if input.String(manager, "manager") == "capi-topology" {
			n, prefix = input.Field(manager, "fieldsV1"), "f:"
		}
	}
	for depth, field := range path {
		n = input.Field(n, prefix+field)
		if input.IsNull(n) {
			return depth
		}
	}
	return len(path)
}

func (e *examination) setEndpoint(infrastructure objects.Infrastructure, endpoint kube.Patch) (advice, fix string) {
	changes := kube.Patch{"controlPlaneEndpoint": endpoint}
	if !managed(infrastructure.Object, infrastructure.Cluster) {
		return undone(infrastructure.Object), e.patch(infrastructure.Object, kube.Patch{"spec": changes})
	}
	match := kube.Patch{"infrastructureCluster": true}
	return e.patchClass(infrastructure.Cluster, infrastructure.Object, match, templateOperations(changes)...)
}

// setTemplate gives a group a machine template in which these fields are changed.
func (e *examination) setTemplate(g *objects.Group, changes kube.Patch) (advice, fix string) {
	in := entryOf(g)
	switch {
	case in == nil:
		return undone(g.Object), e.replaceTemplate(g, changes)
	case g.IsControlPlane():
		return e.patchClass(g.Cluster, g.Template.Object, kube.Patch{"controlPlane": true}, templateOperations(changes)...)
	}
	class := input.String(in.node, "class")
	shared := slices.ContainsFunc(g.Cluster.Groups, func(other *objects.Group) bool {
		sibling := entryOf(other)
		return other != g && sibling != nil && input.String(sibling.node, "class") == class
	})
	if shared && changes["hostSelector"] != nil {
		// One patch would give them all the same hosts.
		return " Several deployments share its class, so correct the selector where it is set: in the Cluster's variables, or in " +
			e.class(g.Cluster).String() + ".", e.kubectl("edit", g.Cluster.Object)
	}
	match := kube.Patch{}.Set([]string{class}, "machineDeploymentClass", "names")
	advice, fix = e.patchClass(g.Cluster, g.Template.Object, match, templateOperations(changes)...)
	return advice + fmt.Sprintf(" It applies to every deployment of the class %s.", class), fix
}
