package hcloud

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/cenkalti/backoff/v5"
	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	maxUserData = 32 << 10
	// networkLimit is how many servers Hetzner lets into one network. It is not checked beforehand,
	// since the API does not tell it.
	networkLimit = 100
)

func existing(s *sdk.Server) placement.Existing {
	e := placement.Existing{Name: s.Name, Group: s.Labels[machine.GroupLabel]}
	if s.Location != nil {
		e.Location = s.Location.Name
	}
	if s.PlacementGroup != nil {
		e.Domain = s.PlacementGroup.Name
	}
	return e
}

func (b *planner) serverSteps(taken addresses) (machine.Stage, error) {
	if len(b.Layout.Nodes) > networkLimit {
		b.warn("Hetzner usually lets %d servers into a network, and the file has %d", networkLimit, len(b.Layout.Nodes))
	}
	var stage machine.Stage
	for _, n := range cloudNodes(b.Layout) {
		w := need(b, b.servers, b.found.servers, n.Name)
		if w.value != nil {
			stage = append(stage, b.existingServerStep(w, n))
			continue
		}
		ip, err := b.assign(taken, n)
		if err != nil {
			return nil, err
		}
		userData, err := machine.UserData(b.cluster, n, ip, b.firstMasterAddress())
		if err != nil {
			return nil, err
		}
		if len(userData) > maxUserData {
			return nil, fault.Inputf("server %s: its user data has %d bytes, and Hetzner accepts at most %d", n.Name,
				len(userData), maxUserData).
				Hintf("give the group %s fewer labels and taints", n.Group)
		}
		stage = append(stage, w.step(b.createServer(n, ip, userData), b.connect(w)))
	}
	return stage, nil
}

// existingServerStep finishes a server that a killed run left outside the network.
func (b *planner) existingServerStep(w *want[sdk.Server], n placement.Node) machine.Step {
	if has := w.value.ServerType.Name; has != n.ServerType {
		b.warn("server %s is a %s and stays one; the file's %s is for new servers", n.Name, has, n.ServerType)
	}
	step := w.step(nil, nil)
	if attachment(w.value, b.network.value) != nil {
		return step
	}
	if !fixedAddress(w.value).IsValid() {
		b.refuse(fault.Refusef("server %s: is not in the network, and has lost its label %s", n.Name, addressLabel).
			Hintf("set that label to the node-ip in its /etc/kubeadm/join.yaml"))
	}
	step.Action, step.Do = machine.Update, b.connect(w)
	return step
}

func (b *planner) createServer(n placement.Node, ip netip.Addr, userData string) creator[sdk.Server] {
	return func(ctx context.Context) (*sdk.Server, []*sdk.Action, error) {
		serverType := b.catalog.types[n.ServerType]
		labels := edits.Stamp(b.cluster, n.Group)
		labels[machine.RoleLabel], labels[machine.GroupLabel], labels[addressLabel] = string(n.Role), n.Group, ip.String()
		result, _, err := b.api.Server.Create(ctx, sdk.ServerCreateOpts{
			Name: n.Name, UserData: userData,
			ServerType: &sdk.ServerType{Name: n.ServerType}, Location: &sdk.Location{Name: n.Location},
			Image:          b.catalog.images[serverType.Architecture],
			SSHKeys:        []*sdk.SSHKey{b.key.value},
			PlacementGroup: b.group[n.Domain].value,
			// The selector takes seconds to notice a new server.
			Firewalls: []*sdk.ServerCreateFirewall{{Firewall: *b.firewall[n.Role].value}},
			Labels:    b.labels(labels),
		})
		return result.Server, append([]*sdk.Action{result.Action}, result.NextActions...), err
	}
}

// connect attaches a server to the network, which is a call of its own because a create cannot name the address.
func (b *planner) connect(w *want[sdk.Server]) machine.Work {
	return func(ctx context.Context, status func(string)) error {
		if w.adopted {
			status("waiting until it runs")
			if err := b.settle(ctx, w); err != nil {
				return err
			}
		}
		ip := fixedAddress(w.value)
		status("joining the network as " + ip.String())
		return b.api.act(ctx, func() ([]*sdk.Action, error) {
			return one(b.api.Server.AttachToNetwork(ctx, w.value, sdk.ServerAttachToNetworkOpts{Network: b.network.value, IP: ip.AsSlice()}))
		}, sdk.ErrorCodeServerAlreadyAttached)
	}
}

// settle stands in for the actions of a create whose reply we never saw.
func (b *planner) settle(ctx context.Context, w *want[sdk.Server]) error {
	poll := machine.Poll{First: b.api.tick / 2, Longest: 8 * b.api.tick, Deadline: time.Now().Add(actionDeadline)}
	s, timedOut, err := machine.Await(ctx, poll, func(ctx context.Context) (*sdk.Server, error) {
		s, err := b.servers.lookUp(ctx, b.api, w.name)
		if s != nil && s.Status != sdk.ServerStatusRunning && s.Status != sdk.ServerStatusOff {
			return nil, errors.New(string(s.Status))
		}
		return s, backoff.Permanent(err)
	})
	switch {
	case timedOut:
		return fault.Failf("timed out after %s waiting for it to run", actionDeadline).Hintf("look at it in the Hetzner Console")
	case err != nil:
		return err
	case s == nil || s.ID != w.value.ID:
		return fault.Failf("vanished while it was starting").Hintf("Hetzner removes a server that it cannot place; try again")
	case s.Status == sdk.ServerStatusOff:
		return b.api.act(ctx, func() ([]*sdk.Action, error) { return one(b.api.Server.Poweron(ctx, s)) })
	}
	return nil
}
