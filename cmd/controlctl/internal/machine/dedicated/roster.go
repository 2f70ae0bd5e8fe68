package dedicated

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// RosterFile is the state folder's copy of the roster.
const RosterFile = "roster.json"

// roster lists a cluster's dedicated servers. Each of them keeps a copy, and the highest generation counts.
type roster struct {
	Cluster    string       `json:"cluster"`
	ID         string       `json:"id"`
	Generation int64        `json:"generation"`
	Subnet     netip.Prefix `json:"subnet"`
	// VSwitch is Robot's id, and 0 until there is one.
	VSwitch int64 `json:"vswitch,omitempty"`
	// Firewall is the section that bootstrap last took to the servers.
	Firewall config.Firewall `json:"firewall"`
	// Key is the public key of the state folder that made the cluster. Every install lets it in.
	Key string `json:"key"`
	// UsesCloud is set once the cluster may have something in Hetzner Cloud.
	UsesCloud bool     `json:"usesCloud,omitempty"`
	Members   []member `json:"hosts"`
}

// member is a server of the cluster.
type member struct {
	Server   int64      `json:"server"`
	Group    string     `json:"group"`
	Address  netip.Addr `json:"address"`
	PublicIP netip.Addr `json:"publicIP"`
	// OwnVLAN is set where the server was on a vSwitch of the user's before it joined.
	OwnVLAN bool `json:"ownVLAN,omitempty"`
	// OS is the install that has finished its first boot, and Next one that is under way. Either may be zero.
	OS   install `json:"os,omitzero"`
	Next install `json:"next,omitzero"`
}

// install is one run of installimage.
type install struct {
	ID string `json:"id"`
	system
	Record   edits.Record    `json:"record"`
	Approval report.Approval `json:"approval"`
	Plan     planner.Plan    `json:"plan"`
}

// system is the settings that only an install can change.
type system struct {
	Image    string       `json:"image"`
	OSSize   planner.Size `json:"osSize"`
	RootSize planner.Size `json:"rootSize"`
}

func systemOf(g config.Group) system {
	return system{g.Storage.ImagePath, g.Storage.OSSize, g.Storage.RootSize}
}

func (m member) installed() bool { return m.OS.ID != "" }

func (m member) master() bool { return m.Group == config.ControlPlaneName }

// current is the install that describes the server's disks.
func (m member) current() install {
	if m.installed() {
		return m.OS
	}
	return m.Next
}

// find returns nil for a server that is not listed.
func (r *roster) find(server int64) *member {
	if i := slices.IndexFunc(r.Members, func(m member) bool { return m.Server == server }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

func (r roster) clone() roster {
	r.Members = slices.Clone(r.Members)
	return r
}

func (r roster) equal(other roster) bool { return bytes.Equal(encode(r), encode(other)) }

func (r roster) live() bool { return slices.ContainsFunc(r.Members, member.installed) }

func (r roster) servers() []int64 {
	var numbers []int64
	for _, m := range r.Members {
		numbers = append(numbers, m.Server)
	}
	return numbers
}

// freeAddress returns the lowest one that no member has.
func (r roster) freeAddress(v config.VSwitch) (netip.Addr, bool) {
	for i := range v.Capacity() {
		if !slices.ContainsFunc(r.Members, func(m member) bool { return m.Address == v.Address(i) }) {
			return v.Address(i), true
		}
	}
	return netip.Addr{}, false
}

// CheckNoneLeft refuses a file without dedicated servers where the state folder knows that the cluster has some.
func CheckNoneLeft(c *config.Cluster, dir *state.Dir) error {
	r, _, err := state.Load[roster](dir, RosterFile)
	if err != nil || r.Cluster != c.Name || !r.live() {
		return err
	}
	return fault.Refusef("cluster %s: has the dedicated servers %v, and the file lists none", c.Name, r.servers()).
		Hintf("nothing was changed; keep at least one of them in the file")
}

func (s *Site) snapshot() roster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roster.clone()
}

func (s *Site) member(server int64) (member, error) {
	r := s.snapshot()
	if m := r.find(server); m != nil {
		return *m, nil
	}
	return member{}, fault.Failf("server %d is not in the cluster %s", server, s.Cluster.Name).Hintf("status lists its nodes")
}

// edit changes the roster here and in the state folder. [Site.spread] takes it to the servers.
func (s *Site) edit(change func(*roster)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.roster.clone()
	change(&next)
	if !next.equal(s.roster) {
		// The clock keeps the many changes of a killed run, which never left its state folder, from outranking a later run.
		next.Generation = max(next.Generation+1, time.Now().Unix())
	}
	s.roster = next
	return state.Save(s.Fleet.State, RosterFile, next)
}

func (s *Site) editMember(server int64, change func(*member)) error {
	return s.edit(func(r *roster) {
		if m := r.find(server); m != nil {
			change(m)
		}
	})
}

// spread writes the roster to the servers that let us in. The others get it from a later run.
func (s *Site) spread(ctx context.Context) error {
	s.spreading.Lock()
	defer s.spreading.Unlock()
	r := s.snapshot()
	reachable := s.reachable(r)
	errs := machine.Each(reachable, func(m member) error {
		host, f, err := s.visit(ctx, m.Server)
		if err != nil {
			return err
		}
		defer host.Close()
		if !r.owns(m, f) || f.roster.equal(r) {
			return nil
		}
		_, err = host.step(ctx, bytes.NewReader(encode(r)), "put", rosterPath)
		return err
	})
	if len(errs) > 0 && len(errs) == len(reachable) {
		return fmt.Errorf("the new list of servers could not be written to any server: %w", cmp.Or(context.Cause(ctx), errors.Join(errs...)))
	}
	return nil
}

// owns reports whether a server runs an OS that was installed for it as a member.
func (r roster) owns(m member, f facts) bool {
	return f.marker.ID == r.ID && f.marker.Server == m.Server && f.marker.Install != "" &&
		(f.marker.Install == m.OS.ID || f.marker.Install == m.Next.ID)
}
