package dedicated

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
	"github.com/storagectl/storagectl/planner"
)

// Cloud is the provider of a site's cloud servers, network and load balancer.
type Cloud interface {
	machine.Provider
	// RemoveMaster takes a dedicated master off the API's load balancer, if there is one.
	RemoveMaster(ctx context.Context, id string, address netip.Addr) error
}

// Site is the [machine.Provider] of a cluster that has dedicated servers and that controlctl manages.
// The methods that take no id go by the one of the last call that did.
type Site struct {
	Cluster *config.Cluster
	Console machine.Console
	// Fleet has no Robot client offline. The site gives it its identity, from SSHKey and the state folder.
	Fleet  *Fleet
	SSHKey string
	// Cloud is nil where the cluster has nothing in Hetzner Cloud.
	Cloud Cloud
	// Show draws the approval box.
	Show func(*diskplan.Review)
	ScanOptions
	// BootTimeout is how long a server may take from the end of its install to a login.
	BootTimeout time.Duration
	// EraseDisks makes the steps of [Site.Removal] wipe the disks.
	EraseDisks bool

	mu      sync.Mutex
	roster  roster
	servers map[int64]robot.Server
	sights  map[int64]sight
	// cloudIPs are the public addresses of the cloud servers.
	cloudIPs []netip.Addr
	// tasks has the servers whose install this run is to begin or finish, with the reason where it cannot.
	tasks map[int64]error
	// leaving are the servers that are to be taken off the vSwitch, and released those that are past that.
	leaving  []int64
	released map[int64]bool

	// proposed is from [Site.Plan].
	proposed roster

	surveying, spreading, switching sync.Mutex
	surveyed                        time.Time
}

const defaultTimeout = 10 * time.Minute

// NewSite returns the site of c. It calls no API.
func NewSite(c *config.Cluster, console machine.Console, fleet *Fleet) *Site {
	fleet.RescueTimeout = defaultTimeout
	return &Site{
		Cluster: c, Console: console, Fleet: fleet, BootTimeout: defaultTimeout,
		servers: map[int64]robot.Server{}, sights: map[int64]sight{}, tasks: map[int64]error{},
		released: map[int64]bool{},
	}
}

// NotInstalled is the state of a node that bootstrap has yet to install.
const NotInstalled = "not installed"

// IDs implements [machine.Provider].
func (s *Site) IDs(ctx context.Context) ([]string, error) {
	rosters, err := s.survey(ctx)
	maps.DeleteFunc(rosters, func(_ string, r roster) bool { return len(r.Members) == 0 })
	if err != nil || len(rosters) > 0 || s.Cloud == nil {
		return slices.Sorted(maps.Keys(rosters)), err
	}
	return s.Cloud.IDs(ctx)
}

// Nodes implements [machine.Provider]. It also lists the servers that have left the file.
func (s *Site) Nodes(ctx context.Context, id string) (nodes []machine.Node, err error) {
	r, err := s.load(ctx, id)
	if err == nil && s.Cloud != nil {
		nodes, err = s.Cloud.Nodes(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	s.noteCloud(nodes)
	return append(nodes, s.nodes(r)...), nil
}

func (s *Site) noteCloud(nodes []machine.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cloudIPs = nil
	for _, n := range nodes {
		if ip, err := netip.ParseAddr(n.PublicIP); err == nil {
			s.cloudIPs = append(s.cloudIPs, ip)
		}
	}
}

func (s *Site) nodes(r roster) []machine.Node {
	var nodes []machine.Node
	for _, m := range r.Members {
		server, _ := s.server(m.Server)
		location, _, _ := strings.Cut(strings.ToLower(server.DataCenter), "-")
		n := machine.Node{
			Existing: placement.Existing{Name: s.name(m.Server), Group: m.Group, Domain: server.DataCenter, Location: location},
			Server:   m.Server, ID: strings.TrimSuffix(fmt.Sprint(m.Server, "-", m.OS.ID), "-"), State: s.state(r, m),
			PublicIP: m.PublicIP.String(), PrivateIP: m.Address.String(), User: "root", Record: m.OS.Record,
			ProviderID: fmt.Sprint("hrobot://", m.Server),
		}
		if !m.installed() {
			n.Record = edits.Stamp(s.Cluster, m.Group)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (s *Site) state(r roster, m member) string {
	switch seen := s.sight(m.Server); {
	case !m.installed():
		return NotInstalled
	case errors.Is(seen.err, errNotInAccount):
		return "not in the account"
	case errors.Is(seen.err, errHostKey):
		return "showing another host key"
	case errors.Is(seen.err, remote.ErrLoginFailed):
		return "not letting us in"
	case seen.err != nil:
		return "not answering"
	case seen.rescue:
		return "in the rescue system"
	case !r.owns(m, seen.facts):
		return "running another OS"
	}
	return machine.Running
}

// Record implements [machine.Provider].
func (s *Site) Record(ctx context.Context, id string, node machine.Node, record edits.Record) error {
	if node.Server == 0 {
		return s.Cloud.Record(ctx, id, node, record)
	}
	err := s.editMember(node.Server, func(m *member) {
		if m.installed() {
			m.OS.Record = m.OS.Record.With(record)
		}
	})
	if err != nil {
		return err
	}
	return s.spread(ctx)
}

// Reach implements [machine.Provider].
func (s *Site) Reach(ctx context.Context, id string, node machine.Node) (machine.Route, error) {
	if node.Server == 0 {
		return s.Cloud.Reach(ctx, id, node)
	}
	host, port, err := net.SplitHostPort(s.Fleet.address(robot.Server{Number: node.Server, IP: node.PublicIP}))
	number, portErr := strconv.Atoi(port)
	return machine.Route{Host: host, Port: number}, errors.Join(err, portErr)
}

// Restart implements [machine.Provider].
func (s *Site) Restart(ctx context.Context, id string, node machine.Node) error {
	if node.Server == 0 {
		return s.Cloud.Restart(ctx, id, node)
	}
	defer s.expire()
	kind, err := s.Fleet.Robot.ResetType(ctx, node.Server)
	if err != nil {
		return err
	}
	return s.Fleet.Robot.Reset(ctx, node.Server, kind)
}

// Endpoint implements [machine.Provider].
func (s *Site) Endpoint(ctx context.Context, id string) (machine.Endpoint, error) {
	c := s.Cluster
	if named, ok := machine.NamedEndpoint(c); ok {
		return named, nil
	}
	if !c.ControlPlane.BareMetal() || c.HCloud.LoadBalancer != "" {
		return s.Cloud.Endpoint(ctx, id)
	}
	master, err := s.member(c.ControlPlane.Servers[0])
	return machine.Endpoint{Internal: netip.AddrPortFrom(master.Address, cloudinit.APIPort).String()}, err
}

// MadeByKubernetes implements [machine.Provider].
func (s *Site) MadeByKubernetes(ctx context.Context, id string) (machine.Stage, error) {
	if s.Cloud == nil {
		return nil, nil
	}
	return s.Cloud.MadeByKubernetes(ctx, id)
}

// Credentials implements [machine.Provider].
func (s *Site) Credentials() (credentials machine.Credentials) {
	if s.Cloud != nil {
		credentials = s.Cloud.Credentials()
	}
	if s.Fleet.Robot != nil {
		login := s.Fleet.Robot.Credentials()
		credentials.RobotUser, credentials.RobotPassword = login.User, login.Password
	}
	return credentials
}

// Plans returns the approved plan of each server that has one.
func (s *Site) Plans() map[int64]planner.Plan {
	plans := map[int64]planner.Plan{}
	for _, m := range s.snapshot().Members {
		if plan := m.current().Plan; plan.Digest != "" {
			plans[m.Server] = plan
		}
	}
	return plans
}

// Dial logs in to a node's installed OS. Where [Site.Admit] has found that the server needs it, it installs it first.
func (s *Site) Dial(ctx context.Context, node machine.Node, status func(string)) (*remote.Client, error) {
	s.mu.Lock()
	obstacle, due := s.tasks[node.Server]
	s.mu.Unlock()
	if due && obstacle == nil {
		obstacle = s.bringUp(ctx, node.Server, false, status)
		s.mu.Lock()
		s.tasks[node.Server] = obstacle
		if obstacle == nil {
			delete(s.tasks, node.Server)
		}
		s.mu.Unlock()
	}
	if obstacle != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if obstacle != nil {
		return nil, final{obstacle}
	}
	host, _, err := s.enter(ctx, node.Server)
	if err != nil {
		return nil, err
	}
	return host.Client, nil
}

// Login is for a person. It enters whatever the server runs, the rescue system too.
func (s *Site) Login(ctx context.Context, node machine.Node) (*remote.Client, error) {
	server, found := s.server(node.Server)
	if !found {
		return nil, errNotInAccount
	}
	host, err := s.Fleet.Connect(ctx, server)
	if err != nil {
		return nil, err
	}
	if !host.KeyWasKnown && !host.InRescue {
		if err := s.Fleet.KnownHosts.Trust(HostAlias(node.Server), host.HostKey); err != nil {
			host.Close()
			return nil, err
		}
	}
	return host.Client, nil
}

// final is a failure that was already retried, so that no caller mistakes it for a server that is still booting.
type final struct{ cause error }

func (f final) Error() string { return f.cause.Error() }

// Unwrap keeps the lines, the hints and the exit code, and drops what they wrap.
func (f final) Unwrap() []error {
	var lines []error
	for line := range strings.SplitSeq(f.cause.Error(), "\n") {
		lines = append(lines, errors.New(line))
	}
	first := fault.Failf("%w", lines[0])
	if fault.CodeOf(f.cause) == fault.Refused {
		first = fault.Refusef("%w", lines[0])
	}
	for _, hint := range fault.HintsOf(f.cause) {
		first = first.Hintf("%s", hint)
	}
	lines[0] = first
	return lines
}

// enter logs in to a member that runs its own OS, and trusts its host key from now on.
func (s *Site) enter(ctx context.Context, server int64, moreSums ...string) (*Host, facts, error) {
	m, err := s.member(server)
	if err == nil && !m.installed() {
		err = fault.Failf("it is not installed").Hintf("bootstrap installs it")
	}
	if err != nil {
		return nil, facts{}, err
	}
	host, f, err := s.visit(ctx, server, moreSums...)
	if err != nil {
		return nil, f, err
	}
	if r := s.snapshot(); !r.owns(m, f) {
		err = fault.Failf("it is %s", s.state(r, m)).
			Hintf(`bootstrap never resets an installed server; restart it, or install it again with "controlctl node replace %s"`,
				s.name(server))
	} else if !host.KeyWasKnown {
		err = s.Fleet.KnownHosts.Trust(HostAlias(server), host.HostKey)
	}
	if err != nil {
		host.Close()
		return nil, f, err
	}
	return host, f, nil
}
