package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

// applyOwn applies our objects that go with an add-on, and returns what there is to say of that.
func (a *addon) applyOwn(ctx context.Context, config *rest.Config) (remark string, err error) {
	objects, parseErr := kube.Parse(a.Name, a.own)
	client, err := kube.New(config)
	if err = errors.Join(parseErr, err); err != nil {
		return "", err
	}
	for _, o := range objects {
		if a.createOnly {
			if exists, err := client.Exists(ctx, o); err != nil {
				return "", err
			} else if exists {
				continue
			}
		}
		switch err := client.Apply(ctx, kube.ApplyOptions{Force: true}, o); {
		case errors.Is(err, kube.ErrNotInstalled) && o.Kind().Group() == operatorGroup:
			remark = ", without alert rules, since the cluster has no Prometheus operator"
		case errors.Is(err, kube.ErrNotInstalled): // the chart's CRDs are not served yet
			return "", unserved{err.Error()}
		case err != nil:
			return "", err
		}
	}
	return remark, nil
}

// ownStatus marks an add-on that lacks one of our objects, or whose CephCluster is in trouble.
func (a *addon) ownStatus(ctx context.Context, config *rest.Config, status *Status) error {
	objects, parseErr := kube.Parse(a.Name, a.own)
	client, err := kube.New(config)
	if err = errors.Join(parseErr, err); err != nil {
		return err
	}
	for _, o := range objects {
		if o.Kind().Group() == operatorGroup {
			continue
		}
		live, err := client.Get(ctx, o.Kind(), o.Namespace, o.Name)
		if err != nil && !errors.Is(err, kube.ErrNotFound) {
			return err
		}
		problem := o.String() + " is missing"
		if err == nil {
			problem = problemOf(live)
		}
		if problem != "" {
			status.State, status.Healthy = status.State+"; "+problem, false
		}
	}
	return nil
}

func problemOf(o kube.Object) string {
	said := func(path ...string) string { return input.String(input.Field(o.Node, "status"), path...) }
	switch o.Kind() {
	case cephClusterKind:
		if health := said("ceph", "health"); health != "HEALTH_OK" {
			return "Ceph's health is " + cmp.Or(health, "not known yet")
		}
	case "DaemonSet.apps":
		if ready, wanted := said("numberReady"), said("desiredNumberScheduled"); ready != wanted {
			return fmt.Sprintf("%s has %s of %s pods ready", o.Name, ready, wanted)
		}
	}
	return ""
}

// surplusExporter tells of an exporter that we installed and the file no longer asks for.
func (s *Set) surplusExporter(ctx context.Context, config *rest.Config) ([]string, error) {
	client, err := clientFor(config)
	if err != nil || s.in.Cluster.Storage.Monitoring {
		return nil, err
	}
	sets, err := client.AppsV1().DaemonSets(exporterNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("looking for the exporter: %w", err)
	}
	for _, set := range sets.Items {
		if set.Name == exporterName && set.Spec.Template.Spec.Containers[0].Image == emptyImage {
			return []string{fmt.Sprintf(`add-on %s: storage.monitoring is off, and it stays installed; `+
				`"kubectl delete namespace %s" removes it`, exporterName, exporterNamespace)}, nil
		}
	}
	return nil, nil
}
