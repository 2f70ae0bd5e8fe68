package dedicated_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/robot"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	standin "github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

const (
	id   = "0123456789abcdef"
	file = `{apiVersion: storagectl/v1, kind: Cluster, name: metal, hcloud: {location: fsn1},
kubernetes: {version: v1.34.3, managedBy: controlctl}, controlPlane: {servers: [1]}, workers: [{name: data, servers: [2]}],
storage: {osSize: 50}}`
)

type quiet struct{ machine.Dialogue }

func (quiet) Notef(string, ...any)  {}
func (quiet) Warnf(string, ...any)  {}
func (quiet) Update(string, string) {}
func (quiet) Done(string, string)   {}
func (quiet) Fail(string, string)   {}
func (quiet) Close()                {}

func ignore(string) {}

// account has two installed servers.
type account struct {
	*site.Site
	t      *testing.T
	dir    *state.Dir
	agents dedicated.Agents
}

func (a *account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func install(t *testing.T) *account {
	if runtime.GOOS != "linux" {
		t.Skip("tier linux: the uploaded agent is a Linux program")
	}
	a := &account{t: t}
	var err error
	a.Site, err = site.Start(t.TempDir(), site.Spec{Server: standin.Server{Number: 1}, System: &site.System{}},
		site.Spec{Server: standin.Server{Number: 2}, System: &site.System{}})
	a.must(err)
	t.Cleanup(a.Close)
	a.agents, err = dedicated.FindAgents(binary.Build(t, "storagectl"))
	a.must(err)
	a.dir, err = state.Open(t.TempDir(), "metal")
	a.must(err)
	key, err := a.dir.EnsureKey()
	a.must(err)

	s, _ := a.open(file)
	proposal, err := s.Plan(t.Context(), machine.Run{ClusterID: id, PublicKey: key.Public()})
	a.must(err)
	a.must(s.Admit(t.Context()))
	a.must(machine.Apply(t.Context(), proposal.Plan, quiet{}, true))
	for _, number := range []int64{1, 2} {
		client, err := s.Dial(t.Context(), machine.Node{Server: number}, ignore)
		a.must(err)
		client.Close()
	}
	a.must(s.Align(t.Context()))
	return a
}

// open returns a site as a new run has it, and its nodes.
func (a *account) open(file string) (*dedicated.Site, []machine.Node) {
	a.t.Helper()
	c, err := config.Load("-", strings.NewReader(file))
	a.must(err)
	api, err := robot.New(a.Robot.URL, robot.Credentials{User: standin.User, Password: standin.Password})
	a.must(err)
	s := dedicated.NewSite(c, machine.Console{Dialogue: quiet{}, Progress: func() machine.Display { return quiet{} }}, &dedicated.Fleet{
		Robot: api, State: a.dir, KnownHosts: remote.NewKnownHosts(a.dir), Agents: a.agents,
		Addresses: map[int64]string{1: a.Servers[1].Address, 2: a.Servers[2].Address},
	})
	s.Yes, s.Show = true, func(*diskplan.Review) {}
	nodes, err := s.Nodes(a.t.Context(), id)
	a.must(err)
	return s, nodes
}

func (a *account) wantStale(s *dedicated.Site, node machine.Node, reimage, agent bool) {
	a.t.Helper()
	gotReimage, gotAgent, err := s.Stale(a.t.Context(), node)
	if a.must(err); gotReimage != reimage || gotAgent != agent {
		a.t.Errorf("the OS is stale: %t; the agent is: %t", gotReimage, gotAgent)
	}
}

func TestAReimageKeepsTheDataAndResumes(t *testing.T) {
	t.Parallel()
	a := install(t)
	ctx, worker := t.Context(), a.Servers[2].System
	larger := strings.Replace(file, "osSize: 50", "osSize: 90", 1)
	s, before := a.open(larger)
	if _, err := s.CheckReimage(ctx, before[1]); err == nil || !strings.Contains(err.Error(), "would overwrite") {
		t.Errorf("a larger OS: %v", err)
	}
	// The rescue system checks too, and goes back to the old OS.
	if err := s.Reimage(ctx, before[1], ignore); err == nil || !strings.Contains(err.Error(), "would overwrite") || worker.Count("install") != 1 {
		t.Fatalf("a larger OS, after %d installs: %v", worker.Count("install"), err)
	}

	newer := strings.Replace(file, "osSize: 50", "osSize: 50, imagePath: /images/Ubuntu-2604-amd64-base.tar.zst", 1)
	s, nodes := a.open(newer)
	a.wantStale(s, nodes[1], true, false)
	if keeps, err := s.CheckReimage(ctx, nodes[1]); err != nil || !strings.Contains(keeps, "ZFS (220 GiB)") || nodes[1].State != machine.Running {
		t.Errorf("it is %s and keeps %q: %v", nodes[1].State, keeps, err)
	}
	interrupted, stop := context.WithCancel(ctx)
	defer stop()
	worker.Intercept(func(step string) error {
		if step == "installimage" {
			stop()
		}
		return nil
	})
	if err := s.Reimage(interrupted, nodes[1], ignore); err == nil {
		t.Fatal("the interrupt went unnoticed")
	}
	s, nodes = a.open(newer)
	a.wantStale(s, nodes[1], true, false)
	a.must(s.Reimage(ctx, nodes[1], ignore))

	s, nodes = a.open(newer)
	a.wantStale(s, nodes[1], false, false)
	out, err := s.RunAgent(ctx, nodes[1], "verify")
	a.must(errors.Join(err, out.Err("verify")))
	if n := nodes[1]; n.State != machine.Running || n.PrivateIP != before[1].PrivateIP || n.ID == before[1].ID ||
		worker.Count("install") != 2 || !strings.Contains(worker.File("config"), "2604") || !s.Plans()[2].Has("keep") {
		t.Errorf("after %d installs it is %+v, with the plan %+v", worker.Count("install"), n, s.Plans()[2])
	}
}

func TestTheRosterFollowsEachChange(t *testing.T) {
	t.Parallel()
	a := install(t)
	ctx, master := t.Context(), a.Servers[1].System
	s, nodes := a.open(file)
	a.must(s.Record(ctx, id, nodes[1], edits.Record{"file.note": "kept"}))
	added := site.Disks(2, image.HDD(0))
	a.Servers[2].Disks = append(a.Servers[2].Disks, added...)
	a.must(a.Servers[2].Save())
	a.must(s.Approve(ctx, nodes[1]))

	// The master alone tells an empty cache of the dead worker.
	a.Servers[2].Reset(nil)
	a.must(a.dir.Remove(dedicated.RosterFile))
	s, nodes = a.open(strings.Replace(file, "workers: [{name: data, servers: [2]}],", "", 1))
	if len(nodes) != 2 || nodes[1].Record["file.note"] != "kept" || nodes[1].State != "not answering" || len(s.Plans()[2].Disks) != 3 {
		t.Fatalf("the nodes are %+v", nodes)
	}
	removal, err := s.Removal(ctx, id)
	a.must(err)
	own := slices.DeleteFunc(slices.Concat(removal...), func(step machine.Step) bool { return step.Node != "bm-metal-2" })
	a.must(machine.Remove(ctx, machine.Plan{own}, quiet{}))
	if v := a.Robot.VSwitches()[0]; v.Cancelled || !slices.Equal(v.Servers, []int64{1}) || a.Robot.Name(2) != "" || a.Robot.Name(1) == "" ||
		strings.Contains(master.File("/etc/controlctl/roster.json"), "10.0.1.3") {
		t.Errorf("left: %+v, the name %q and the roster %s", v, a.Robot.Name(2), master.File("/etc/controlctl/roster.json"))
	}

	s, _ = a.open(file)
	a.must(s.Restart(ctx, id, nodes[1]))
	if _, err := s.Plan(ctx, machine.Run{ClusterID: id}); err == nil || !strings.Contains(err.Error(), "taken out of this cluster while it was down") {
		t.Errorf("a removed node that comes back: %v", err)
	}
}

func TestANewerAgentReachesTheNode(t *testing.T) {
	t.Parallel()
	a := install(t)
	data, err := os.ReadFile(binary.Build(t, "storagectl"))
	newer := filepath.Join(t.TempDir(), "storagectl")
	a.must(errors.Join(err, os.WriteFile(newer, append(data, "newer"...), 0o600)))
	a.agents, err = dedicated.FindAgents(newer)
	a.must(err)
	s, nodes := a.open(file)
	a.wantStale(s, nodes[1], false, true)
	a.must(s.UpdateAgent(t.Context(), nodes[1]))
	a.wantStale(s, nodes[1], false, false)
}
