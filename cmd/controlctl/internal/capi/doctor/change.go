package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// The topology controller undoes a change to an object that it makes. The functions here give the fix for
// either case: a patch of the object itself, or else of the Cluster's topology or its ClusterClass.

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
		apiVersion, _ := e.madeFrom(g.Cluster, g.Object)
		if strings.HasSuffix(apiVersion, "/v1beta1") {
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
func (e *examination) setHealthCheck(check *objects.HealthCheck, g *objects.Group,
	spec kube.Patch) (advice, fix string) {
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
	for _, manager := range input.Items(input.Field(o.Node, "metadata", "managedFields")) {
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
		return " Several deployments share its class, so correct the selector where it is set: in the Cluster's " +
			"variables, or in " + e.class(g.Cluster).String() + ".", e.kubectl("edit", g.Cluster.Object)
	}
	match := kube.Patch{}.Set([]string{class}, "machineDeploymentClass", "names")
	advice, fix = e.patchClass(g.Cluster, g.Template.Object, match, templateOperations(changes)...)
	return advice + fmt.Sprintf(" It applies to every deployment of the class %s.", class), fix
}
