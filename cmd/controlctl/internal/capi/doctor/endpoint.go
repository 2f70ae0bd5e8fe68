package doctor

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

const apiPort = 6443

func (e *examination) endpoints() {
	for _, infrastructure := range e.Infrastructure {
		spec := input.Field(infrastructure.Node, "spec")
		if input.IsNull(spec) || e.endpointComesOtherwise(infrastructure) {
			continue
		}
		written, balancer := input.Field(spec, "controlPlaneEndpoint"), input.Field(spec, "controlPlaneLoadBalancer")
		// 0 stands for the usual one.
		port, _ := strconv.Atoi(cmp.Or(input.String(written, "port"), input.String(balancer, "port")))
		endpoint := kube.Patch{"port": cmp.Or(port, apiPort)}
		var message string
		switch off := input.String(balancer, "enabled") == "false"; {
		case off && input.String(written, "host") == "":
			endpoint["host"] = ask("API_HOST")
			message = "Its load balancer is turned off and controlPlaneEndpoint has no host, so the cluster never starts. " +
				"Set API_HOST to the name or address under which the API is to be reached."
		case !off && input.IsNull(written) && input.String(balancer, "name") == "":
			message = "It has no controlPlaneEndpoint. CAPH makes no load balancer without one, so the cluster never starts. " +
				"The fix gives the port, and CAPH then fills in the balancer's address."
		default:
			continue
		}
		advice, fix := e.setEndpoint(infrastructure, endpoint)
		e.add("no-endpoint", Error, infrastructure.Object, message+advice, fix).curedByUpgrade()
	}
}

// endpointComesOtherwise reports whether the cluster has its endpoint, needs none, or gets it from another controller.
func (e *examination) endpointComesOtherwise(infrastructure objects.Infrastructure) bool {
	_, managed := infrastructure.Annotations["cluster.x-k8s.io/managed-by"]
	balanced := input.String(infrastructure.Node, "status", "controlPlaneLoadBalancer", "ipv4") != ""
	if managed || balanced || !infrastructure.Deleted.IsZero() {
		return true
	}
	c := infrastructure.Cluster
	if c == nil {
		return false
	}
	hosted := []string{"KamajiControlPlane", "K0smotronControlPlane"}
	return slices.Contains(hosted, input.String(c.Node, "spec", "controlPlaneRef", "kind")) ||
		slices.ContainsFunc(e.Machines, func(m *objects.Machine) bool {
			return m.Namespace == c.Namespace && m.ClusterName == c.Name && m.Joined()
		})
}
