package handover

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// planAddons lays out the add-ons for the plans that are known, which may be none. A cluster that runs already is
// asked which of them it has, so that no chart is fetched for those.
func (m *Handover) planAddons(ctx context.Context, review *diskplan.Review) (err error) {
	if m.addons == nil {
		credentials := machine.Credentials{CloudToken: m.token}
		if m.Fleet.Robot != nil {
			login := m.Fleet.Robot.Credentials()
			credentials.RobotUser, credentials.RobotPassword = login.User, login.Password
		}
		m.addons, err = addons.Plan(addons.Input{Cluster: m.Cluster, Layout: m.layout, Credentials: credentials})
	}
	if err == nil && review != nil {
		m.addons, err = m.addons.WithPlans(review.Plans())
	}
	if err != nil || !m.waits() || m.settings == nil {
		return err
	}
	if running, _ := workload.Reach(ctx, m.client, m.Cluster); running != nil { // else it is asked once it answers
		return m.addons.Yield(ctx, running.Config)
	}
	return nil
}

func (m *Handover) waits() bool { return m.Apply && m.Wait }

// fetchAddons comes before any server is touched, so that a wrong repository or version costs nothing, and again
// for the charts that the plans call for.
func (m *Handover) fetchAddons(ctx context.Context, review *diskplan.Review) error {
	if !m.waits() || review == nil && m.mayOnlyRegister {
		return nil
	}
	if err := m.planAddons(ctx, review); err != nil {
		return err
	}
	if err := m.addons.Fetch(ctx); err != nil {
		return fault.Wrap(err).Hintf("nothing was applied; --wait=false applies the manifests without the add-ons")
	}
	return nil
}

// noteAddons says what the approval covers besides the manifests.
func (m *Handover) noteAddons() {
	if !m.waits() {
		return
	}
	m.Console.Warn(m.addons.Warnings)
	var names []string
	for _, a := range m.addons.List() {
		names = append(names, a.Name)
	}
	if len(names) > 0 {
		m.Console.Notef("Add-ons to install where the cluster lacks them: %s.", strings.Join(names, ", "))
	}
}

func (m *Handover) noteTheirs() {
	for _, t := range m.addons.Theirs() {
		m.Console.Notef("The %s.", t)
	}
}

// finish takes the applied manifests to Ready nodes.
func (m *Handover) finish(ctx context.Context, done *Result, applied []kube.Object) error {
	progress := m.Console.Progress()
	run := workload.Bootstrap{
		Cluster: m.Cluster, Management: m.client, Manifests: applied, Addons: m.addons,
		State: m.Fleet.State, Progress: progress, Timeouts: m.Timeouts,
	}
	running, err := run.Run(ctx)
	progress.Close()
	m.noteTheirs()
	if running != nil {
		m.Console.Warn(running.Warnings)
		done.Kubernetes, done.Addons = running, m.addons.List()
		done.Pending = slices.Concat(done.Pending, running.Pending)
	}
	if err == nil {
		return nil
	}
	failure := fault.Wrap(err).Hintf("the manifests are applied, and Cluster API goes on; run this again to finish")
	if running != nil {
		failure = failure.Hintf("the cluster's kubeconfig is in %s", running.Kubeconfig)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return failure
	}
	return failure.Hintf(`"controlctl doctor" looks for the cause`)
}
