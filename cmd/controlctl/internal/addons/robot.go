package addons

import (
	"context"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// admitRobotServers is the one change that an install makes to a deployed release. Without it a cloud cluster's
// first Robot server would get no provider ID, and Cluster API would re-image it for ever.
func (s *Set) admitRobotServers(ctx context.Context, cluster *rest.Config, progress machine.Progress) error {
	wanted := s.find(config.HCloudCCM)
	if wanted == nil || s.in.Cluster.ClusterAPI == nil || !servesRobot(wanted.values) {
		return nil
	}
	_, deployed, _, err := wanted.releases(cluster)
	if err != nil || deployed == nil || servesRobot(deployed.Config) {
		return err
	}
	// Its chart and its other values stay as they are.
	next := addon{Addon: wanted.Addon, chart: deployed.Chart}
	next.values = loader.MergeMaps(deployed.Config, values{"robot": values{"enabled": true}})
	return next.upgrade(ctx, cluster, progress)
}

func servesRobot(settings values) bool {
	robot, _ := settings["robot"].(values)
	return robot["enabled"] == true
}
