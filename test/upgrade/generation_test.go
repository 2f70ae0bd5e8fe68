package upgrade_test

import "encoding/json"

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

// wantOnlySeenSpecsCurrent has a settled MachineDeployment lag in two ways.
func (c *cluster) wantOnlySeenSpecsCurrent(group string, replicas int) {
	c.t.Helper()
	path := c.path("machinedeployments", group)
	// A reconcile that failed at its end leaves this, and no later one corrects it.
	c.patch(path+"/status", `{"status": {"observedGeneration": 1}}`)
	c.wantEqual("current after a failed reconcile", c.current(group), replicas)

	c.patch(path, `{"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}},
		"spec": {"template": {"metadata": {"annotations": {"example.com/seen": "no"}}}}}`)
	c.wantEqual("current while the controller has not seen the spec", c.current(group), 0)
	c.patch(path, `{"metadata": {"annotations": {"cluster.x-k8s.io/paused": null}},
		"spec": {"template": {"metadata": {"annotations": null}}}}`)
	c.caph.Settle()
}
