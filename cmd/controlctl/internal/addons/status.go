package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

// Status is how an add-on stands.
type Status struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   string `json:"version,omitempty"`
	State     string `json:"state"`
	Healthy   bool   `json:"healthy"`
}

// Status reads each release and its workloads, and looks for each object of the manifests. It fetches no chart.
func (s *Set) Status(ctx context.Context, config *rest.Config) ([]Status, error) {
	short, err := shortOfPods(ctx, config)
	if err != nil {
		return nil, err
	}
	var list []Status
	for _, a := range s.all() {
		status := Status{Name: a.Name, Namespace: a.Namespace}
		switch {
		case a.Manifests != "":
			err = a.manifestStatus(ctx, config, &status)
		case a.Chart != "":
			err = a.releaseStatus(config, short[a.Name], &status)
		default:
			status.State, status.Healthy = "applied", true
		}
		if err == nil && a.tentative && status.Version == "" {
			continue
		}
		if err == nil && a.own != nil && status.Healthy {
			err = a.ownStatus(ctx, config, &status)
		}
		// A cluster that was set up by hand need not have the built-in add-ons that the file does not name.
		if len(s.theirs) > 0 && a.BuiltIn() && status.Version == "" && s.in.Cluster.Addon(a.Name).Field == "" {
			status.Healthy = true
		}
		if err != nil {
			return list, fmt.Errorf("add-on %s: %w", a.Name, err)
		}
		list = append(list, status)
	}
	for _, t := range s.theirs {
		list = append(list, Status{Name: t.Name, State: "left out, since the cluster has " + t.Found, Healthy: true})
	}
	return list, nil
}

func (a *addon) releaseStatus(config *rest.Config, short []string, status *Status) error {
	_, deployed, last, err := a.releases(config)
	if last == nil {
		status.State = "not installed"
		return err
	}
	status.Version, status.State = last.Chart.Metadata.Version, strings.Join(append([]string{last.Info.Status.String()}, short...), "; ")
	status.Healthy = deployed == last && len(short) == 0
	return nil
}

func (a *addon) manifestStatus(ctx context.Context, config *rest.Config, status *Status) error {
	client, err := kube.New(config)
	if err = errors.Join(err, a.readManifests()); err != nil {
		return err
	}
	for _, o := range a.objects {
		found, err := client.Exists(ctx, o)
		if !found {
			status.State = o.String() + " is missing"
			return err
		}
	}
	status.State, status.Healthy = "applied", true
	return nil
}

// shortOfPods describes, by release, the workloads that lack ready pods.
func shortOfPods(ctx context.Context, config *rest.Config) (map[string][]string, error) {
	client, err := clientFor(config)
	if err != nil {
		return nil, err
	}
	helms := metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=Helm"}
	deployments, deploymentsErr := client.AppsV1().Deployments("").List(ctx, helms)
	daemonSets, daemonSetsErr := client.AppsV1().DaemonSets("").List(ctx, helms)
	statefulSets, statefulSetsErr := client.AppsV1().StatefulSets("").List(ctx, helms)
	if err := cmp.Or(deploymentsErr, daemonSetsErr, statefulSetsErr); err != nil {
		return nil, fmt.Errorf("listing the add-ons' workloads: %w", err)
	}
	short := map[string][]string{}
	note := func(object metav1.ObjectMeta, ready, wanted int32) {
		if name := object.Annotations["meta.helm.sh/release-name"]; ready < wanted {
			short[name] = append(short[name], fmt.Sprintf("%s has %d of %d pods ready", object.Name, ready, wanted))
		}
	}
	for _, d := range deployments.Items {
		note(d.ObjectMeta, d.Status.ReadyReplicas, *d.Spec.Replicas)
	}
	for _, d := range daemonSets.Items {
		note(d.ObjectMeta, d.Status.NumberReady, d.Status.DesiredNumberScheduled)
	}
	for _, s := range statefulSets.Items {
		note(s.ObjectMeta, s.Status.ReadyReplicas, *s.Spec.Replicas)
	}
	return short, nil
}
