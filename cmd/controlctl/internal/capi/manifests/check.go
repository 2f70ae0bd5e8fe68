package manifests

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/kubeversion"
)

// Check refuses a file whose dedicated servers could not be installed. It needs nothing but the file, so that a
// run can call it before it touches a server.
func Check(c *config.Cluster) error {
	if len(c.Servers()) == 0 {
		return nil
	}
	return errors.Join(c.CheckAgentURL(), c.CheckImages(), checkCounts(c))
}

// checkRendered is the part of [Check] that also stops a mere render. What was released must still render, and an
// example must too, so the rest is among the [Warnings].
func checkRendered(c *config.Cluster, files map[string]string) error {
	err := checkSizes(c, files)
	if err != nil || c.ClusterAPI.Templates == config.Templates1 {
		return err
	}
	return errors.Join(c.CheckImages(), checkCounts(c))
}

// Warnings says what the manifests of c cannot do.
func Warnings(c *config.Cluster, r *diskplan.Review) []string {
	var warnings []string
	if cp := c.ControlPlane; cp.BareMetal() && cp.Count < 3 {
		warnings = append(warnings, c.Where("controlPlane.servers")+
			": Cluster API allows maxSurge: 0 only from three masters up, so every rollout of this control plane "+
			"waits for a second server that does not exist; add two servers before the first upgrade")
	}
	if c.Kubernetes.Endpoint == "" && c.Kubernetes.Port != cloudinit.APIPort {
		warnings = append(warnings, c.Where("kubernetes.port")+
			": has no effect without kubernetes.endpoint; CAPH's load balancer listens on 6443")
	}
	if len(c.Servers()) > 0 {
		warnings = append(warnings, asWarnings(c.CheckAgentURL())...)
	}
	if c.ClusterAPI.Templates == config.Templates1 {
		warnings = append(warnings, templates1Warnings(c)...)
	}
	files, _ := approvalFiles(c, approvalsOf(r)) // Render returns that error
	return slices.Concat(warnings, rootSizeWarnings(c, r), sizeWarnings(c, files))
}

func templates1Warnings(c *config.Cluster) []string {
	warnings := asWarnings(c.CheckImages())
	if kubeversion.IsOlder(c.Kubernetes.Version) {
		warnings = append(warnings, fmt.Sprintf("%s: under templates 1 a new machine fetches the package key of "+
			"its own minor release, which is not renewed for %s; once it has expired, "+
			"no machine can install Kubernetes; %s",
			c.Where("clusterAPI.templates"), c.Kubernetes.Version, moveToTemplates2))
	}
	standard := func(t config.Taint) bool { return t.Key == "node-role.kubernetes.io/control-plane" }
	taints := c.ControlPlane.Taints
	if leavesTaintToKubeadm(c) && len(taints) > 0 && !slices.ContainsFunc(taints, standard) {
		warnings = append(warnings, c.Where("controlPlane.taints")+
			": under templates 1 these take the place of kubeadm's control-plane taint; to keep it, "+moveToTemplates2)
	}
	return warnings
}

// rootSizeWarnings names the groups whose OS, on one disk, has no volume group for a smaller root to lie in.
func rootSizeWarnings(c *config.Cluster, r *diskplan.Review) []string {
	var warnings []string
	for _, g := range c.Groups() {
		single := func(h *diskplan.Host) bool { return len(h.Plan.OSDisks) == 1 && slices.Contains(g.Servers, h.Server) }
		if g.Storage.RootSize != g.Storage.OSSize && slices.ContainsFunc(r.Hosts(), single) {
			warnings = append(warnings, fmt.Sprintf("%s: storage.rootSize has no effect on the group %s, "+
				"whose OS is on one disk; the root takes all of osSize", c.Where(g.Field), g.Name))
		}
	}
	return warnings
}

// asWarnings gives each line of err its hints.
func asWarnings(err error) []string {
	if err == nil {
		return nil
	}
	var warnings []string
	for line := range strings.SplitSeq(err.Error(), "\n") {
		warnings = append(warnings, line+"; "+strings.Join(fault.HintsOf(err), "; "))
	}
	return warnings
}
