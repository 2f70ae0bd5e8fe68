package upgrade_test

import (
	"encoding/json"

	"github.com/storagectl/storagectl/test/kubelab"
)

// current returns how many machines of a group status counts as up to date.
func (c *cluster) current(group string) int {
	c.t.Helper()
	command, args := c.command([]string{"status", "-o", "json"})
	var status struct {
		Groups []struct {
			Name    string
			Current int
		}
	}
	check(json.Unmarshal([]byte(command.Run(c.t, args...).Stdout), &status))
	for _, g := range status.Groups {
		if g.Name == group {
			return g.Current
		}
	}
	c.t.Fatalf("status has no group %s", group)
	return 0
}

// wantCurrentAfterAFailedReconcile leaves a settled group as a reconcile does that fails at its end.
func (c *cluster) wantCurrentAfterAFailedReconcile(resource, group string, replicas int) {
	c.t.Helper()
	kubelab.Eventually(c.t, "observedGeneration to stay behind", func() bool {
		c.patch(c.path(resource, group, "status"), `{"status": {"observedGeneration": 1}}`)
		c.wantEqual("the current machines of "+group, c.current(group), replicas)
		// The controller corrects it if it has anything else to write.
		o := c.get(resource, group)
		return o.Status.ObservedGeneration < o.Metadata.Generation
	})
}

// wantNoneCurrentWhilePaused changes the spec of a MachineDeployment whose controller does not look.
func (c *cluster) wantNoneCurrentWhilePaused(group string) {
	c.t.Helper()
	path := c.path("machinedeployments", group)
	c.patch(path, `{"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}},
		"spec": {"template": {"metadata": {"annotations": {"example.com/seen": "no"}}}}}`)
	c.wantEqual("the current machines of "+group, c.current(group), 0)
	c.patch(path, `{"metadata": {"annotations": {"cluster.x-k8s.io/paused": null}},
		"spec": {"template": {"metadata": {"annotations": null}}}}`)
	c.caph.Settle()
}
