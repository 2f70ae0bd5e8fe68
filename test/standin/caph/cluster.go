package caph

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// reconcileCluster makes the load balancer and the placement groups.
func (p *Provider) reconcileCluster(ctx context.Context) error {
	all := p.api.list(hetznerClusters)
	if len(all) == 0 || clusterName(all[0]) == "" {
		return nil
	}
	cluster, spec := all[0], all[0].Spec
	p.setPlacementGroups(spec.HCloudPlacementGroups)
	switch endpoint := spec.ControlPlaneEndpoint; {
	case endpoint == nil: // CAPH makes no balancer then, and waits for ever
		return nil
	case endpoint.Host == "" && !spec.ControlPlaneLoadBalancer.Enabled:
		return nil
	case endpoint.Host == "":
		return p.api.patch(ctx, cluster, `{"spec": {"controlPlaneEndpoint": {"host": %q}}}`, Address())
	case p.cluster == nil:
		// Cluster API dials the endpoint as soon as the cluster is ready.
		if ip, err := netip.ParseAddr(endpoint.Host); err != nil || !ip.IsLoopback() {
			return fmt.Errorf("the endpoint %s is not on loopback, so the cluster never turns ready", endpoint.Host)
		}
		if err := p.serveEndpoint(ctx, clusterName(cluster), net.JoinHostPort(endpoint.Host, strconv.Itoa(endpoint.Port))); err != nil {
			return err
		}
	}
	p.cluster = cluster

	domains := map[string]string{}
	for region := range cluster.Status.FailureDomains {
		domains[region] = "null"
	}
	same := len(domains) == len(spec.ControlPlaneRegions)
	for _, region := range spec.ControlPlaneRegions {
		same = same && domains[region] != ""
		domains[region] = `{"controlPlane": true}`
	}
	if same && cluster.Status.Ready {
		return nil
	}
	var fields []string
	for region, value := range domains {
		fields = append(fields, strconv.Quote(region)+": "+value)
	}
	return p.api.patch(ctx, cluster, `{"status": {"ready": true, "failureDomains": {%s}}}`, strings.Join(fields, ", "))
}

// clusterName is empty until the Cluster owns it. Under a ClusterClass, it has another owner first.
func clusterName(hetznerCluster *object) string {
	for _, owner := range hetznerCluster.OwnerReferences {
		if owner.Kind == "Cluster" {
			return owner.Name
		}
	}
	return ""
}

// setPlacementGroups deletes those that left the list, even under running servers.
func (p *Provider) setPlacementGroups(listed []ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.placementGroups = nil
	for _, g := range listed {
		p.placementGroups = append(p.placementGroups, g.Name)
	}
	for i, m := range p.machines {
		if !slices.Contains(p.placementGroups, m.PlacementGroup) {
			p.machines[i].PlacementGroup = ""
		}
	}
}

// copyCredentials gives the workload cluster the Secrets that a cloud controller reads.
func (p *Provider) copyCredentials(ctx context.Context) error {
	spec := p.cluster.Spec
	secret, err := p.api.get(ctx, secrets, spec.HetznerSecretRef.Name)
	if err != nil {
		return err
	}
	keys := spec.HetznerSecretRef.Key
	data := map[string]string{
		"apiserver-host": spec.ControlPlaneEndpoint.Host, "apiserver-port": strconv.Itoa(spec.ControlPlaneEndpoint.Port),
	}
	for _, key := range []string{keys.HCloudToken, keys.HetznerRobotUser, keys.HetznerRobotPassword} {
		data[key] = string(secret.Data[key])
	}
	if spec.HCloudNetwork.Enabled {
		data["network"] = "4711"
	}
	if err := p.workload.putSecret(ctx, secret.Name, data); err != nil {
		return err
	}
	data["token"] = data[keys.HCloudToken]
	data["robot-user"], data["robot-password"] = data[keys.HetznerRobotUser], data[keys.HetznerRobotPassword]
	return p.workload.putSecret(ctx, "hcloud", data)
}
