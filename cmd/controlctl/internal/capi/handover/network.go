package handover

import (
	"context"
	"errors"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const networkKey = "clusterAPI.privateNetwork"

// refuseNetwork refuses a file that would turn a HetznerCluster's private network on or off, which CAPH forbids.
func refuseNetwork(c *config.Cluster, hetznerCluster kube.Object) error {
	switch has := input.String(hetznerCluster.Node, "spec", "hcloudNetwork", "enabled") == "true"; {
	case has == c.ClusterAPI.PrivateNetwork:
		return nil
	case has && len(c.Servers()) > 0:
		return fault.Refusef("the cluster %s cannot take Robot servers: it was created with a private network, "+
			"which they cannot join and CAPH cannot turn off", c.Name).
			Hintf("no server was touched; take them out of the file, or create another cluster under another name").
			Hintf("a cloud cluster can take them later if it has %s: false from its first apply", networkKey)
	case has:
		return fault.Refusef("%s: the cluster %s has a private network, which CAPH cannot turn off",
			c.Where(networkKey), c.Name).
			Hintf("remove that key; it has an effect only before the first apply")
	}
	return fault.Refusef("the cluster %s was created without a private network, and CAPH cannot add one", c.Name).
		Hintf("set %s: false", networkKey)
}

func refuseLiveNetwork(ctx context.Context, client *kube.Client, c *config.Cluster) error {
	live, err := client.Get(ctx, kube.HetznerCluster, c.ClusterAPI.Namespace, c.Name)
	if errors.Is(err, kube.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return refuseNetwork(c, live)
}

// refuseSavedNetwork goes by the last manifests. Without readable ones there is nothing to compare.
func (m *Handover) refuseSavedNetwork() error {
	data, _, _ := m.Fleet.State.Read(state.ManifestsFile)
	earlier, _ := kube.Parse(state.ManifestsFile, data)
	for _, o := range earlier {
		if o.Kind() == kube.HetznerCluster {
			return refuseNetwork(m.Cluster, o)
		}
	}
	return nil
}

// noteNetwork tells of the choice while it is still open.
func (m *Handover) noteNetwork() {
	if c := m.Cluster; m.Apply && m.settings == nil && c.ClusterAPI.PrivateNetwork && !c.Has(networkKey) {
		m.Console.Notef("The cluster gets a private network that cannot be removed, so it can never take Robot servers. "+
			"To allow them later, set %s: false before this first apply.", networkKey)
	}
}
