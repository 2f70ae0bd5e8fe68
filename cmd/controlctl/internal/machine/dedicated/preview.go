package dedicated

import (
	"context"
	"errors"
	"fmt"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// Preview is what a scan would do.
type Preview struct {
	Reports
	Resources []machine.Resource
	// Complete is true where every server's saved report would be used.
	Complete bool
}

// Preview changes nothing, not even the state folder. Offline it does not try SSH either.
func (s *Scan) Preview(ctx context.Context, offline bool) (Preview, error) {
	hosts, err := s.recall()
	if err != nil {
		return Preview{}, err
	}
	defer hosts.close()
	if !offline {
		if err := s.survey(ctx, hosts); err != nil {
			return Preview{}, errors.Join(hosts.err(), err)
		}
	}
	p := Preview{Reports: Reports{Sources: hosts.sources(), Err: hosts.err()}, Complete: len(hosts.with(useSaved)) == len(hosts)}
	add := func(kind, name string, action machine.Action) {
		p.Resources = append(p.Resources, machine.Resource{Kind: kind, Name: name, Action: action})
	}
	if len(hosts) > 0 {
		name, action, err := s.previewKey(ctx)
		if err != nil {
			return Preview{}, err
		}
		add("robot-key", name, action)
	}
	for _, h := range hosts {
		add("robot-server", fmt.Sprint(h.Number), machine.Action(h.approach))
		if h.source != nil && s.wantsWipe(diskplan.Judge(s.Cluster, h.Number, *h.source)) {
			add("robot-server", fmt.Sprint(h.Number), "wipe")
		}
	}
	return p, nil
}

func (s *Scan) previewKey(ctx context.Context) (string, machine.Action, error) {
	if public := s.Fleet.Identity.Public; public != nil {
		key, found, err := s.Fleet.Robot.FindKey(ctx, public)
		if found || err != nil {
			return key.Name, machine.Keep, err
		}
	}
	return s.Cluster.Name, machine.Create, nil
}
