package upgrade_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// object has the fields of all the kinds that the tests read.
type object struct {
	Metadata struct {
		Name, DeletionTimestamp string
		Generation              int
		Labels, Annotations     map[string]string
	}
	Data map[string][]byte
	Spec struct {
		RootDeviceHints struct{ Raid struct{ WWN []string } }
	}
	Status struct{ ObservedGeneration int }
}

func (c *cluster) path(resource string, name ...string) string {
	root := "/apis/cluster.x-k8s.io/" + c.version
	switch {
	case resource == "secrets":
		root = "/api/v1"
	case strings.HasPrefix(resource, "hetzner") || strings.HasPrefix(resource, "hcloud"):
		root = "/apis/infrastructure.cluster.x-k8s.io/v1beta1"
	case resource == "kubeadmcontrolplanes":
		root = "/apis/controlplane.cluster.x-k8s.io/" + c.version
	case resource == "kubeadmconfigtemplates":
		root = "/apis/bootstrap.cluster.x-k8s.io/" + c.version
	}
	return strings.Join(append([]string{root, "namespaces", c.namespace, resource}, name...), "/")
}

func (c *cluster) list(resource string) []object {
	var list struct{ Items []object }
	check(json.Unmarshal(c.lab.Do(c.t, http.MethodGet, c.path(resource), nil), &list))
	return list.Items
}

func (c *cluster) get(resource, name string) (o object) {
	check(json.Unmarshal(c.lab.Do(c.t, http.MethodGet, c.path(resource, name), nil), &o))
	return o
}

func (c *cluster) patch(path, format string, args ...any) {
	c.lab.Do(c.t, http.MethodPatch, path, fmt.Appendf(nil, format, args...))
}

func hostName(server int64) string { return fmt.Sprint("bm-shop-", server) }

func (c *cluster) hostPath(server int64) string {
	return c.path("hetznerbaremetalhosts", hostName(server))
}

// revisions describes every object that controlctl could change, without what the controllers write as they go.
func (c *cluster) revisions() map[string]string {
	all := map[string]string{}
	for _, resource := range []string{
		"secrets", "clusters", "hetznerclusters", "kubeadmcontrolplanes", "machinedeployments", "machines",
		"kubeadmconfigtemplates", "hetznerbaremetalhosts", "hetznerbaremetalmachinetemplates", "hcloudmachinetemplates",
	} {
		for _, o := range c.list(resource) {
			delete(o.Metadata.Annotations, "cluster.x-k8s.io/conversion-data")
			delete(o.Metadata.Annotations, "machinedeployment.clusters.x-k8s.io/revision")
			all[resource+"/"+o.Metadata.Name] = fmt.Sprint(o.Metadata, o.Data)
		}
	}
	return all
}

// changes returns the objects that were made, changed or deleted during do.
func (c *cluster) changes(do func()) []string {
	before := c.revisions()
	do()
	var changed []string
	for name, revision := range c.revisions() {
		if before[name] != revision {
			changed = append(changed, name)
		}
		delete(before, name)
	}
	for name := range before {
		changed = append(changed, name)
	}
	slices.Sort(changed)
	return changed
}

// unchanged is run for a command that must change nothing.
func (c *cluster) unchanged(line string, code int, phrases ...string) {
	c.t.Helper()
	if changed := c.changes(func() { c.t.Helper(); c.run(line, code, phrases...) }); len(changed) > 0 {
		c.t.Fatalf("%s changed %v", line, changed)
	}
}
