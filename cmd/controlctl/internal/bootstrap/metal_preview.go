package bootstrap

import (
	"context"
	"errors"
	"fmt"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/approval"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/fleet"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/mgmt"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/provision"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
)

// Preview returns what [Metal.Run] would do, and changes nothing, not even the state folder. The
// manifests are listed one by one only where every report is saved, since their names depend on them.
func (m *Metal) Preview(ctx context.Context, offline bool) (Handover, error) {
	hosts, err := m.look(ctx, offline)
	defer hosts.close()
	if err != nil {
		return Handover{}, errors.Join(hosts.err(), err)
	}
	var done Handover
	add := func(kind, name string, action provision.Action) {
		done.Resources = append(done.Resources, provision.Resource{Kind: kind, Name: name, Action: action})
	}
	if len(hosts) > 0 {
		name, action, err := m.previewKey(ctx)
		if err != nil {
			return Handover{}, err
		}
		add("robot-key", name, action)
	}
	for _, h := range hosts {
		add("robot-server", fmt.Sprint(h.Number), provision.Action(h.approach))
		if h.source != nil && m.wantsWipe(approval.Judge(m.Cluster, h.Number, *h.source)) {
			add("robot-server", fmt.Sprint(h.Number), "wipe")
		}
	}
	if len(hosts.with(useSaved)) < len(hosts) {
		add("manifests", m.Cluster.Name, provision.Create)
		return done, hosts.err()
	}
	manifests, err := m.manifests(approval.Build(m.Cluster, hosts.sources()))
	if err != nil {
		return done, err
	}
	objects, err := kube.Parse("the manifests", manifests)
	for _, o := range objects {
		action := provision.Create
		if m.client != nil {
			if _, err := m.client.Get(ctx, o.Kind(), o.Namespace, o.Name); err == nil {
				action = "apply"
			}
		}
		add(o.KindName, o.Name, action)
	}
	if err == nil && m.Apply && m.client != nil {
		err = mgmt.RefuseReimage(ctx, m.client, m.Cluster.ClusterAPI.Namespace, objects)
	}
	return done, err
}

func (m *Metal) look(ctx context.Context, offline bool) (hosts metalHosts, err error) {
	if offline {
		facts, _, err := state.Load[placement.Facts](m.Fleet.State, placement.FactsFile)
		if err := errors.Join(err, m.checkFlags(), m.place(facts)); err != nil {
			return nil, err
		}
		return m.recall(), nil
	}
	if err := m.check(ctx); err != nil {
		return nil, err
	}
	if m.Fleet.Identity, err = fleet.LoadIdentity(ctx, m.SSHKey, m.Fleet.State, false); err != nil {
		return nil, err
	}
	hosts = m.recall()
	return hosts, m.survey(ctx, hosts)
}

func (m *Metal) previewKey(ctx context.Context) (string, provision.Action, error) {
	if public := m.Fleet.Identity.Public; public != nil {
		if key, found, err := m.Fleet.Robot.FindKey(ctx, public); found || err != nil {
			return key.Name, provision.Keep, err
		}
	}
	return m.Cluster.Name, provision.Create, nil
}
