package addons

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"text/template"

	corev1 "k8s.io/api/core/v1"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

//go:embed manifests
var manifests embed.FS

func fill[T any](name string, data T) ([]byte, error) {
	asJSON := func(value any) (string, error) {
		encoded, err := json.Marshal(value)
		return string(encoded), err
	}
	parsed, err := template.New(name).Funcs(template.FuncMap{"json": asJSON}).ParseFS(manifests, "manifests/"+name)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, data)
	return out.Bytes(), err
}

// nodesWith returns the nodes whose plan passes the test, and the dedicated servers whose plan is not known.
func (in Input) nodesWith(test func(planner.Plan) bool) (nodes, unknown []placement.Node) {
	for _, n := range in.Layout.Nodes {
		if plan, known := in.Plans[n.Server]; known && test(plan) {
			nodes = append(nodes, n)
		} else if !known && !isCloudServer(n) {
			unknown = append(unknown, n)
		}
	}
	return nodes, unknown
}

// dataDiskNodes returns the cloud servers that have a pool.
func (in Input) dataDiskNodes() []placement.Node {
	return slices.DeleteFunc(slices.Clone(in.Layout.Nodes), func(n placement.Node) bool {
		g, _ := in.Cluster.Group(n.Group)
		return len(g.DataDisks) == 0 || g.Storage.ZFSPoolSize == 0
	})
}

func names(nodes []placement.Node) []string {
	var list []string
	for _, n := range nodes {
		list = append(list, n.Name)
	}
	return list
}

// dedicatedTolerations let a pod run on any dedicated server. They go by the file and not by the plans, so that a
// disk swap changes no release.
func (in Input) dedicatedTolerations() []toleration {
	list := []toleration{}
	for _, n := range in.Layout.Nodes {
		for _, t := range tolerationsFor(in.Cluster, n) {
			if !isCloudServer(n) && !slices.Contains(list, t) {
				list = append(list, t)
			}
		}
	}
	return list
}

func requiring(terms ...corev1.NodeSelectorRequirement) *corev1.NodeAffinity {
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: terms}},
	}}
}

func labelled(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: values}
}

// zfsVolumes returns zfs-localpv, or nothing where no node has a pool.
func (s *Set) zfsVolumes() ([]*addon, error) {
	in, c := s.in, s.in.Cluster
	if !c.Storage.ZFSVolumes {
		return nil, nil
	}
	pools, unknown := in.nodesWith(func(p planner.Plan) bool { return p.Pool != nil })
	pools = append(pools, in.dataDiskNodes()...)
	// A server that could not be asked keeps its place in the class.
	unknown = slices.DeleteFunc(unknown, func(n placement.Node) bool {
		g, _ := c.Group(n.Group)
		return g.Storage.ZFSPoolSize == 0
	})
	nodes := slices.Sorted(slices.Values(names(slices.Concat(pools, unknown))))
	if len(nodes) == 0 {
		if c.Has("storage.zfsVolumes") {
			s.Warnings = append(s.Warnings, c.Where("storage.zfsVolumes")+": has no effect, since no node has a pool")
		}
		return nil, nil
	}
	node := values{"tolerations": []toleration{{Operator: "Exists"}}}
	if len(c.Servers()) > 0 && c.ClusterAPI == nil {
		node["nodeSelector"] = values{placement.DedicatedLabel: "true"}
	}
	class, err := fill("zfs.yaml", struct {
		Dataset string
		Nodes   []string
	}{disks.VolumesDataset, nodes})
	return []*addon{{
		Addon: config.Addon{
			Name: config.ZFSLocalPV, Namespace: "openebs",
			Repo: "https://openebs.github.io/zfs-localpv", Chart: "zfs-localpv", Version: "2.6.2",
		},
		values: values{
			"analytics": values{"enabled": false}, "zfsNode": node,
			"zfsController": values{"tolerations": masterTolerations(in)},
		},
		own: class, tentative: len(pools) == 0,
	}}, err
}

// planStorage returns the add-ons that take the carved disks to pods.
func (s *Set) planStorage() ([]*addon, error) {
	zfs, zfsErr := s.zfsVolumes()
	rook, rookErr := s.rook()
	if err := cmp.Or(zfsErr, rookErr); err != nil {
		return nil, fmt.Errorf("the storage add-ons: %w", err)
	}
	return append(zfs, rook...), nil
}
