package handover

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	recordFile = "handover.json"
	// cloudDeadline is short, since a run under Cluster API does not otherwise need the Cloud API.
	cloudDeadline = 5 * time.Second
)

// record is the settings that cannot change, as the last manifests had them.
type record struct {
	Settings  edits.Record `json:"settings"`
	Namespace string       `json:"namespace"`
	// Applied is set where the manifests are known to have reached a management cluster.
	Applied bool `json:"applied"`
}

func (m *Handover) saveRecord(applied bool) error {
	c := m.Cluster
	earlier, _, err := state.Load[record](m.Fleet.State, recordFile)
	if err != nil {
		return err
	}
	return state.Save(m.Fleet.State, recordFile, record{
		Settings: edits.Stamp(c, config.ControlPlaneName), Namespace: c.ClusterAPI.Namespace,
		Applied: applied || m.settings != nil || m.live == nil && earlier.Applied,
	})
}

// checkEdits refuses what a live cluster cannot take. It goes by the management cluster where one was
// asked, and else by the state folder.
func (m *Handover) checkEdits() error {
	c, dir := m.Cluster, m.Fleet.State
	if hasCloudCluster(dir) {
		return refuseCloudCluster(c).Hintf("if its servers no longer exist, move %s away", dir.Path())
	}
	last, found, err := state.Load[record](dir, recordFile)
	if err != nil || m.settings == nil && (!found || m.live != nil) {
		return err
	}
	pending, err := compare(c, last.Settings.With(m.settings))
	if m.settings == nil {
		err = cmp.Or(m.refuseSavedNetwork(), err)
	}
	switch {
	case err != nil && m.settings != nil:
		return err
	case err != nil && last.Applied:
		return fault.Wrap(err).Hintf("if that cluster no longer exists, pass --kubeconfig or --context to have it checked")
	case err != nil:
		for _, key := range edits.Differing(c, last.Settings) {
			pending = append(pending, edits.Pending{
				Key: key, Reason: "differs from the last manifests; it cannot change on a cluster that was created from them",
			})
		}
	}
	for _, p := range pending {
		m.Console.Warnf("pending: %s", p)
		m.pending = append(m.pending, p.String())
	}
	return nil
}

// hasCloudCluster reports whether a run with this state folder has created servers. The release noted
// no project. Damaged files are no obstacle, since Cluster API needs neither.
func hasCloudCluster(dir *state.Dir) bool {
	identity, _, _ := state.Load[struct{ Project string }](dir, state.IdentityFile)
	facts, _, _ := state.Load[placement.Facts](dir, placement.FactsFile)
	return identity.Project != "" || len(facts.Existing) > 0
}

func compare(c *config.Cluster, settings edits.Record) ([]edits.Pending, error) {
	return edits.Compare(c, []edits.Machine{{Group: config.ControlPlaneName, Record: settings}})
}

func refuseCloudCluster(c *config.Cluster) *fault.Error {
	return edits.RefuseManager(c, config.ByUser+" or "+config.ByControlctl)
}

// checkCloud looks for a cloud cluster of this name before the first manifests, where there is a token.
func (m *Handover) checkCloud(ctx context.Context) error {
	_, handed, _ := m.Fleet.State.Read(state.ManifestsFile)
	access, err := hcloud.FromEnv()
	if handed || m.settings != nil || err != nil {
		return nil // only --apply and --secrets-out need a token
	}
	ctx, cancel := context.WithTimeout(ctx, cloudDeadline)
	defer cancel()
	access.Debugf = m.Debugf
	exists, err := hcloud.New(m.Cluster, access).HasServers(ctx)
	if err != nil {
		m.Console.Warnf("could not check that Hetzner Cloud has no cluster called %s: %v", m.Cluster.Name, err)
	}
	if exists {
		return refuseCloudCluster(m.Cluster)
	}
	return nil
}

// readLiveSettings looks for the cluster in the file's namespace, and in the one that it was last given.
func (m *Handover) readLiveSettings(ctx context.Context) error {
	if m.live == nil {
		return nil
	}
	if err := refuseLiveNetwork(ctx, m.client, m.Cluster); err != nil {
		return err
	}
	last, _, err := state.Load[record](m.Fleet.State, recordFile)
	for _, namespace := range []string{m.Cluster.ClusterAPI.Namespace, last.Namespace} {
		if err == nil && m.settings == nil && m.live.Cluster(namespace, m.Cluster.Name) != nil {
			m.settings, err = liveSettings(ctx, m.client, m.Cluster, namespace)
		}
	}
	return err
}

// RefuseEdits refuses a file that changes what the live cluster cannot.
func RefuseEdits(ctx context.Context, client *kube.Client, c *config.Cluster) error {
	if err := refuseLiveNetwork(ctx, client, c); err != nil {
		return err
	}
	settings, err := liveSettings(ctx, client, c, c.ClusterAPI.Namespace)
	if err == nil {
		_, err = compare(c, settings)
	}
	return err
}

// liveSettings reads back what the manifests' Cluster and HetznerCluster took from the file.
func liveSettings(ctx context.Context, client *kube.Client, c *config.Cluster, namespace string) (edits.Record, error) {
	specs := map[kube.Kind]*yaml.Node{}
	for _, kind := range []kube.Kind{kube.Cluster, kube.HetznerCluster} {
		o, err := client.Get(ctx, kind, namespace, c.Name)
		if err != nil && !errors.Is(err, kube.ErrNotFound) {
			return nil, err
		}
		specs[kind] = input.Field(o.Node, "spec")
	}
	settings := edits.Record{}
	set := func(key string, n *yaml.Node) {
		if n != nil && len(n.Content) > 0 {
			n = n.Content[0]
		}
		if !input.IsNull(n) {
			settings.Set(key, n.Value)
		}
	}
	settings.Set("clusterAPI.namespace", namespace)
	set("kubernetes.podRange", input.Field(specs[kube.Cluster], "clusterNetwork", "pods", "cidrBlocks"))
	set("kubernetes.serviceRange", input.Field(specs[kube.Cluster], "clusterNetwork", "services", "cidrBlocks"))
	spec := specs[kube.HetznerCluster]
	if spec == nil {
		return settings, nil
	}
	if input.String(spec, "hcloudNetwork", "enabled") == "true" {
		set("network.range", input.Field(spec, "hcloudNetwork", "cidrBlock"))
		set("network.subnet", input.Field(spec, "hcloudNetwork", "subnetCidrBlock"))
	}
	host := input.String(spec, "controlPlaneEndpoint", "host")
	if input.String(spec, "controlPlaneLoadBalancer", "enabled") != "false" {
		set("hcloud.location", input.Field(spec, "controlPlaneLoadBalancer", "region"))
		if _, err := netip.ParseAddr(host); err == nil {
			host = "" // CAPH has filled in its balancer's address
		}
	} else if c.ControlPlane.BareMetal() {
		set("hcloud.location", input.Field(spec, "controlPlaneRegions"))
	}
	settings.Set("kubernetes.endpoint", host)
	if host != "" {
		set("kubernetes.port", input.Field(spec, "controlPlaneEndpoint", "port"))
	}
	return settings, nil
}
