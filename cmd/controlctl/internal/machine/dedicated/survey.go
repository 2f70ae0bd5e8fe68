package dedicated

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

// surveyLife lets the calls of one command share a survey, since each dead server makes that wait.
const surveyLife = 3 * time.Second

// sight is how the last login to a server went.
type sight struct {
	facts
	err error
}

var errNotInAccount = errors.New("it is not in this Robot account, or not ready")

func (s *Site) name(server int64) string { return placement.DedicatedName(s.Cluster.Name, server) }

func (s *Site) server(number int64) (robot.Server, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	server, found := s.servers[number]
	return server, found
}

// named reports whether Robot shows a server under its node's name, which it gets just before it may join.
func (s *Site) named(number int64) bool {
	server, _ := s.server(number)
	return server.Name == s.name(number)
}

func (s *Site) rename(ctx context.Context, number int64, name string) error {
	server, found := s.server(number)
	if !found || server.Name == name {
		return nil
	}
	if err := s.Fleet.Robot.Rename(ctx, number, name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	server.Name = name
	s.servers[number] = server
	return nil
}

func (s *Site) sight(server int64) sight {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sights[server]
}

// visit logs in to a server as it runs now, and looks at it. It changes nothing.
func (s *Site) visit(ctx context.Context, number int64, moreSums ...string) (host *Host, f facts, err error) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil || ctx.Err() == nil {
			s.sights[number] = sight{f, err}
		}
	}()
	server, found := s.server(number)
	if !found {
		return nil, f, errNotInAccount
	}
	if host, err = s.Fleet.Connect(ctx, server); err != nil {
		return nil, f, err
	}
	if f, err = host.inspect(ctx, moreSums...); err != nil {
		host.Close()
		return nil, f, fmt.Errorf("%w (%w)", remote.ErrLoginFailed, err)
	}
	return host, f, nil
}

// reachable returns the members that ran their OS when they were last seen.
func (s *Site) reachable(r roster) []member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool {
		return s.released[m.Server] || !r.owns(m, s.sights[m.Server].facts)
	})
}

// survey looks at the file's servers and at all that a roster names, and returns the newest roster for each id.
func (s *Site) survey(ctx context.Context) (map[string]roster, error) {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	cached, _, err := state.Load[roster](s.Fleet.State, RosterFile)
	if err != nil {
		return nil, err
	}
	fresh := time.Since(s.surveyed) < surveyLife
	if s.Fleet.Identity.Empty() {
		if s.Fleet.Identity, err = remote.LoadIdentity(context.WithoutCancel(ctx), s.SSHKey, s.Fleet.State, false); err != nil {
			return nil, err
		}
	}
	rosters, seen := map[string]roster{}, map[int64]bool{}
	keep := func(r roster) {
		if r.Cluster == s.Cluster.Name && r.Generation > rosters[r.ID].Generation {
			rosters[r.ID] = r
		}
	}
	for next := slices.Concat(s.Cluster.Servers(), cached.servers()); len(next) > 0; {
		slices.Sort(next)
		next = slices.Compact(next)
		if !fresh {
			if err := s.visitAll(ctx, next); err != nil {
				return nil, err
			}
		}
		for _, number := range next {
			if f := s.sight(number).facts; f.marker.Server == number && f.marker.ID == f.roster.ID {
				keep(f.roster)
			}
			seen[number] = true
		}
		next = nil
		for _, r := range rosters {
			next = append(next, slices.DeleteFunc(r.servers(), func(number int64) bool { return seen[number] })...)
		}
	}
	keep(cached)
	if !fresh {
		s.surveyed = time.Now()
	}
	return rosters, nil
}

func (s *Site) visitAll(ctx context.Context, numbers []int64) error {
	if slices.ContainsFunc(numbers, func(number int64) bool { _, known := s.server(number); return !known }) {
		// A server that the account has lost must not keep it from being removed.
		servers, err := s.Fleet.Robot.Servers(ctx, numbers...)
		if servers == nil {
			return err
		}
		s.mu.Lock()
		maps.Copy(s.servers, servers)
		s.mu.Unlock()
	}
	machine.Each(numbers, func(number int64) error {
		host, _, err := s.visit(ctx, number)
		if err == nil {
			host.Close()
		}
		return err
	})
	if ctx.Err() != nil {
		return fault.Failf("interrupted")
	}
	return nil
}

// expire makes the next survey look again.
func (s *Site) expire() {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	s.surveyed = time.Time{}
}

// load makes the newest roster of the cluster with this id the site's, and returns it. It writes nothing.
func (s *Site) load(ctx context.Context, id string) (roster, error) {
	rosters, err := s.survey(ctx)
	if err != nil {
		return roster{}, err
	}
	r := rosters[id].clone()
	r.Cluster, r.ID = s.Cluster.Name, id
	for i, m := range r.Members {
		// The run that named it was killed before it could tell the others.
		if !m.installed() && m.Next.ID != "" && s.named(m.Server) {
			r.Members[i].OS, r.Members[i].Next = m.Next, install{}
			r.Generation++
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.roster.ID != id || r.Generation > s.roster.Generation {
		s.roster = r
	}
	return s.roster.clone(), nil
}
