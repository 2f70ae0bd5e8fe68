package addons

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	clientretry "k8s.io/client-go/util/retry"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

const cephClusterKind kube.Kind = "CephCluster.ceph.rook.io"

// deviceList is a live CephCluster. Its entries stay as they were read, since users add settings to them.
type deviceList struct {
	object kube.Object
	nodes  []values
}

// readDeviceList returns nil where no CephCluster names its nodes.
func readDeviceList(ctx context.Context, client *kube.Client) (*deviceList, error) {
	found, err := client.List(ctx, cephClusterKind, "")
	if errors.Is(err, kube.ErrNotInstalled) {
		return nil, nil
	}
	found = slices.DeleteFunc(found, func(o kube.Object) bool {
		return input.IsNull(input.Field(o.Node, "spec", "storage", "nodes")) ||
			input.String(o.Node, "spec", "storage", "useAllNodes") == "true"
	})
	switch {
	case err != nil || len(found) == 0:
		return nil, err
	case len(found) > 1:
		return nil, fmt.Errorf("both %s and %s name nodes, so neither was given the Ceph partitions", found[0], found[1])
	}
	list := &deviceList{object: found[0]}
	return list, input.Field(list.object.Node, "spec", "storage", "nodes").Decode(&list.nodes)
}

// with returns the nodes with our partitions on one of them set. Devices that the user named otherwise stay.
func with(nodes []values, want diskplan.RookNode) []values {
	i := slices.IndexFunc(nodes, func(n values) bool { return n["name"] == want.Name })
	node := values{"name": want.Name}
	if i >= 0 {
		node = maps.Clone(nodes[i])
	}
	// Such an entry selects its disks in another way, which a list would override.
	if i >= 0 && node["devices"] == nil {
		return nodes
	}
	listed, _ := node["devices"].([]any)
	var devices []any
	missing := slices.Clone(want.Devices)
	for _, entry := range listed {
		device, _ := entry.(values)
		name, _ := device["name"].(string)
		if j := slices.IndexFunc(missing, func(d diskplan.RookDevice) bool { return d.Name == name }); j >= 0 {
			missing = slices.Delete(missing, j, j+1)
		} else if diskplan.IsCephPath(name) {
			continue
		}
		devices = append(devices, entry)
	}
	for _, d := range missing {
		devices = append(devices, values{"name": d.Name, "config": values{"deviceClass": string(d.Config.DeviceClass)}})
	}
	node["devices"], nodes = devices, slices.Clone(nodes)
	switch {
	case i >= 0 && len(devices) == 0:
		return slices.Delete(nodes, i, i+1)
	case i >= 0:
		nodes[i] = node
	case len(devices) > 0:
		nodes = append(nodes, node)
	}
	return nodes
}

// store fails where the CephCluster has changed since it was read, and writes nothing where nothing differs.
func (l *deviceList) store(ctx context.Context, client *kube.Client, nodes []values, patch kube.Patch) (bool, error) {
	if !reflect.DeepEqual(nodes, l.nodes) {
		patch.Set(nodes, "spec", "storage", "nodes")
	}
	if len(patch) == 0 {
		return false, nil
	}
	return true, client.Patch(ctx, l.object, patch.Set(l.object.ResourceVersion, "metadata", "resourceVersion"))
}

// editDeviceList tries again after a conflict, since Rook writes the CephCluster's status all the time.
func editDeviceList(ctx context.Context, client *kube.Client, edit func(*deviceList) (bool, error)) (changed bool, err error) {
	err = clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		list, err := readDeviceList(ctx, client)
		if list != nil && err == nil {
			changed, err = edit(list)
		}
		return err
	})
	return changed && err == nil, err
}

// FollowHost makes the cluster's CephCluster name the Ceph partitions of a node's plan, and reports whether that
// changed it. The zero plan takes the node out. A cluster without such a CephCluster is left alone.
func FollowHost(ctx context.Context, config *rest.Config, node string, plan planner.Plan) (changed bool, err error) {
	client, err := kube.New(config)
	if err != nil {
		return false, err
	}
	devices, _ := diskplan.CephDevices(plan)
	return editDeviceList(ctx, client, func(l *deviceList) (bool, error) {
		return l.store(ctx, client, with(l.nodes, diskplan.RookNode{Name: node, Devices: devices}), kube.Patch{})
	})
}

// followPlans is [FollowHost] for every server whose plan is known. It also adds the tolerations that new nodes
// need, and drops the servers that have left both the file and the cluster.
func (s *Set) followPlans(ctx context.Context, config *rest.Config) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	wanted, _ := s.in.cephNodes()
	_, err = editDeviceList(ctx, client, func(l *deviceList) (bool, error) {
		nodes, err := s.withoutFormer(ctx, client, l.nodes)
		if err != nil {
			return false, err
		}
		for _, n := range wanted {
			nodes = with(nodes, n)
		}
		patch, err := l.tolerate(s.in.dedicatedTolerations())
		if err != nil {
			return false, err
		}
		return l.store(ctx, client, nodes, patch)
	})
	return err
}

func (s *Set) withoutFormer(ctx context.Context, client *kube.Client, nodes []values) ([]values, error) {
	ours, kept := strings.TrimSuffix(placement.DedicatedName(s.in.Cluster.Name, 0), "0"), []values{}
	for _, n := range nodes {
		if name, _ := n["name"].(string); strings.HasPrefix(name, ours) && !slices.Contains(names(s.in.Layout.Nodes), name) {
			if _, err := client.Get(ctx, "Node", "", name); errors.Is(err, kube.ErrNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		kept = append(kept, n)
	}
	return kept, nil
}

// tolerate returns the patch that adds the tolerations which the CephCluster lacks.
func (l *deviceList) tolerate(wanted []toleration) (kube.Patch, error) {
	path, patch := []string{"spec", "placement", "all", "tolerations"}, kube.Patch{}
	var list []values
	if node := input.Field(l.object.Node, path...); node != nil {
		if err := node.Decode(&list); err != nil {
			return nil, err
		}
	}
	for _, t := range wanted {
		entry := values{"key": t.Key, "operator": t.Operator, "effect": t.Effect}
		if !slices.ContainsFunc(list, func(has values) bool { return reflect.DeepEqual(has, entry) }) {
			list = append(list, entry)
			patch.Set(list, path...)
		}
	}
	return patch, nil
}
