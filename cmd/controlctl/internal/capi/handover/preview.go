package handover

import (
	"context"
	"errors"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
)

// Preview returns what [Handover.Run] would do, and changes nothing, not even the state folder. The
// manifests are listed one by one only where every report is saved, since their names depend on them.
func (m *Handover) Preview(ctx context.Context, offline bool) (Result, error) {
	if err := m.look(ctx, offline); err != nil {
		return Result{}, err
	}
	scan, err := m.scan().Preview(ctx, offline)
	if err != nil {
		return Result{}, err
	}
	review := diskplan.Build(m.Cluster, scan.Sources)
	if err := m.planAddons(ctx, review); err != nil {
		return Result{}, err
	}
	m.Console.Warn(m.addons.Warnings)
	m.noteTheirs()
	done := Result{Resources: scan.Resources}
	if !m.Apply || m.Wait {
		done.Addons = m.addons.List()
	}
	add := func(kind, name string, action machine.Action) {
		done.Resources = append(done.Resources, machine.Resource{Kind: kind, Name: name, Action: action})
	}
	if !scan.Complete {
		add("manifests", m.Cluster.Name, machine.Create)
		return done, scan.Err
	}
	rendered, err := m.render(review)
	if err != nil {
		return done, err
	}
	parsed, err := kube.Parse("the manifests", rendered)
	for _, o := range parsed {
		action := machine.Create
		if m.client != nil {
			if _, err := m.client.Get(ctx, o.Kind(), o.Namespace, o.Name); err == nil {
				action = "apply"
			}
		}
		add(o.KindName, o.Name, action)
	}
	if err == nil && m.Apply && m.client != nil {
		_, err = m.additions(ctx, &done, parsed)
	}
	return done, err
}

func (m *Handover) look(ctx context.Context, offline bool) (err error) {
	if offline {
		facts, _, factsErr := state.Load[placement.Facts](m.Fleet.State, placement.FactsFile)
		err = m.checkEdits()
		if err == nil {
			err = m.place(facts)
		}
		return errors.Join(factsErr, m.checkFlags(), err)
	}
	if err := m.check(ctx); err != nil {
		return err
	}
	m.Fleet.Identity, err = remote.LoadIdentity(ctx, m.SSHKey, m.Fleet.State, false)
	return err
}
