package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// rehearse has the management cluster judge the apply before any server is touched, and stores nothing.
func (m *Handover) rehearse(ctx context.Context) error {
	if !m.Apply {
		return nil
	}
	if err := m.tryOutline(ctx); err != nil {
		return fault.Wrap(err).Hintf("no server was touched")
	}
	return nil
}

func (m *Handover) tryOutline(ctx context.Context) error {
	namespace := m.Cluster.ClusterAPI.Namespace
	missing, err := m.ensureNamespace(ctx, kube.ApplyOptions{DryRun: true})
	if err != nil {
		return err
	}
	if missing {
		return m.tryElsewhere(ctx)
	}
	secrets, outline, err := m.outline(m.Cluster)
	if err != nil {
		return err
	}
	outline, pending, err := objects.Additions(ctx, m.client, namespace, outline)
	if err != nil {
		return err
	}
	m.mayOnlyRegister = len(pending) > 0
	return m.send(ctx, slices.Concat(secrets, outline), true)
}

// tryElsewhere borrows a namespace that every cluster has, since the server tries nothing in one that is missing.
func (m *Handover) tryElsewhere(ctx context.Context) error {
	c, api := *m.Cluster, *m.Cluster.ClusterAPI
	c.ClusterAPI, api.Namespace = &api, "default"
	if m.live.Cluster(api.Namespace, c.Name) != nil {
		api.Namespace = "kube-public"
	}
	secrets, outline, err := m.outline(&c)
	if err != nil {
		return err
	}
	err = m.send(ctx, slices.Concat(secrets, outline), true)
	if err == nil || errors.Is(err, kube.ErrForbidden) { // the user need have no rights there
		return nil
	}
	return fault.Wrap(err).Hintf("this was a dry run in the namespace %s; create %s to have it tried there",
		api.Namespace, m.Cluster.ClusterAPI.Namespace)
}

// outline renders c as far as that takes no report and no credentials.
func (m *Handover) outline(c *config.Cluster) (secrets, rendered []kube.Object, err error) {
	agent, _ := m.Fleet.Agents.Pin(c) // the real manifests bring its warnings
	in := manifests.Input{Cluster: c, Layout: m.layout, Agent: agent, Hosts: m.expectedHosts()}
	documents, err := manifests.Render(in)
	if err != nil {
		return nil, nil, err
	}
	blank, err := manifests.RenderCredentials(c, manifests.Credentials{})
	if err != nil {
		return nil, nil, err
	}
	secrets, secretsErr := kube.Parse("the credentials", blank)
	rendered, err = kube.Parse("the manifests", documents)
	return secrets, rendered, errors.Join(secretsErr, err)
}

// expectedHosts takes each host to be as it is registered, and a new one to be like the others of its group, so
// that a group's templates differ from the live ones only where the file makes them.
func (m *Handover) expectedHosts() map[int64]manifests.Host {
	hosts := map[int64]manifests.Host{}
	for _, g := range m.Cluster.Groups() {
		members := slices.DeleteFunc(slices.Clone(m.live.Hosts), func(h *objects.Host) bool {
			return !slices.Contains(g.Servers, h.ServerID) || h.Labels[objects.OwnGroupLabel] != g.Name ||
				len(h.Hints) == 0
		})
		onNVMe := !slices.ContainsFunc(members, func(h *objects.Host) bool { return h.Labels["disk"] != "nvme" })
		disks := 2
		if len(members) > 0 {
			disks = len(members[0].Hints)
		}
		for _, server := range g.Servers {
			host := manifests.Host{PoolOnNVMe: onNVMe}
			for i := range disks {
				host.OSDisks = append(host.OSDisks, fmt.Sprintf("0x%014x%02x", server, i))
			}
			if live := m.live.Host(server); live != nil {
				host.Name = live.Name
				if len(live.Hints) == disks {
					host.OSDisks = live.Hints
				}
			}
			hosts[server] = host
		}
	}
	return hosts
}
