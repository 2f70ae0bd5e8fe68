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
		version := templateVersion(child, kind)
		if version != "" {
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
func (e *examination) patchClass(c *objects.Cluster, o kube.Object, match kube.Patch,
	operations ...operation) (advice, fix string) {
	class := e.class(c)
	apiVersion, kind := e.madeFrom(c, o)
	patch := kube.Patch{
		"enabledIf": fmt.Sprintf("{{and (eq .builtin.cluster.namespace %q) (eq .builtin.cluster.name %q)}}",
			c.Namespace, c.Name),
		"definitions": []kube.Patch{{
			"selector": kube.Patch{"apiVersion": apiVersion, "kind": kind, "matchResources": match}, "jsonPatches": operations,
		}},
	}
	sum := sha256.Sum256([]byte(jsonWord(patch)))
	patch["name"] = fmt.Sprintf("%s-%x", c.Name, sum[:4])

	fix = e.jsonPatch(class, operation{"add", "/spec/patches/-", patch})
	if input.IsNull(input.Field(class.Node, "spec", "patches")) {
		// An earlier fix may have begun the list by the time that this one runs.
		begin := e.jsonPatch(class, operation{"test", "/spec/patches", nil},
			operation{"add", "/spec/patches", []kube.Patch{patch}})
		fix = fmt.Sprintf("{ %s 2>/dev/null || %s; }", begin, fix)
	}
	return fmt.Sprintf(" A ClusterClass manages this object, so the fix adds a patch to %s, for this cluster alone.",
		class), fix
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
		path := []string{"spec", "topology", "controlPlane"}
		return &entry{node: input.Field(g.Cluster.Node, path...), path: path}
	}
	deployments := input.Items(input.Field(topologyOf(g.Cluster), "workers", "machineDeployments"))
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
