package lifecycle_test

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/test/standin/inject"
)

// TestMain collects garbage less often. The heap is small and each case drops megabytes of JSON, so
// the default would collect several times a case.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1000)
	m.Run()
}

// world is a project and a laptop.
type world struct {
	standIn
	t        *testing.T
	file     string
	connect  connect
	stateDir string
}

func newWorld(t *testing.T, cloud testCloud) *world {
	api, connect := cloud.start(t)
	t.Cleanup(api.Close)
	return &world{standIn: api, t: t, file: cloud.file, connect: connect, stateDir: t.TempDir()}
}

// run shares nothing with earlier runs but the state folder.
func (w *world) run(workers int) *lifecycle.Cloud { return w.open(fmt.Sprintf(w.file, workers)) }

func (w *world) open(file string) *lifecycle.Cloud {
	c, err := config.Parse("cluster.yaml", []byte(file))
	if err != nil {
		w.t.Fatal(err)
	}
	dir, err := state.Open(w.stateDir, c.Name)
	if err != nil {
		w.t.Fatal(err)
	}
	console := ui.NewConsole("controlctl", strings.NewReader(""), io.Discard, io.Discard)
	return &lifecycle.Cloud{Cluster: c, Provider: w.connect(c), State: dir, Console: machine.Console{
		Dialogue: console, Progress: func() machine.Display { return console.Progress() },
	}}
}

func (w *world) create(ctx context.Context, workers int, keep bool) error {
	cloud := w.run(workers)
	if cloud.Cluster.Kubernetes.ManagedBy == config.ByControlctl {
		return cloud.CreateMachines(ctx, keep)
	}
	_, err := cloud.Create(ctx, lifecycle.CreateOptions{Keep: keep})
	return err
}

func (w *world) mustCreate(workers int) {
	w.t.Helper()
	if err := w.create(w.t.Context(), workers, false); err != nil {
		w.t.Fatalf("bootstrap: %v", err)
	}
}

func (w *world) destroy() error {
	_, err := w.run(1).Destroy(w.t.Context(), lifecycle.DestroyOptions{Yes: true})
	return err
}

func (w *world) want(summary []string, when string) {
	w.t.Helper()
	if diff := cmp.Diff(summary, w.Summary()); diff != "" {
		w.t.Fatalf("%s (-want +got):\n%s", when, diff)
	}
}

// wantAllOrNothing checks a run's result against what it said.
func (w *world) wantAllOrNothing(err error, r rehearsal) {
	w.t.Helper()
	if err == nil {
		w.want(r.after, "after a run that succeeded")
	} else {
		w.want(r.before, fmt.Sprintf("after a run that failed with %q", err))
	}
}

// moment is the nth call of a name. Unlike a place in the list of all calls, it is the same in each run.
type moment struct {
	call string
	n    int
}

// hook passes calls to f from the moment on; now is set for the moment itself.
func (m moment) hook(f func(call string, now bool) inject.Fault) inject.Hook {
	var mu sync.Mutex
	seen := 0
	return func(call string) inject.Fault {
		mu.Lock()
		defer mu.Unlock()
		if call == m.call {
			seen++
		}
		if seen < m.n {
			return inject.None
		}
		return f(call, call == m.call && seen == m.n)
	}
}

// rehearsal is how some work goes without faults.
type rehearsal struct {
	before, after []string
	moments       []moment
}

func rehearse(w *world, work func()) rehearsal {
	r := rehearsal{before: w.Summary()}
	w.TakeCalls()
	work()
	counts := map[string]int{}
	for _, call := range w.TakeCalls() {
		counts[call]++
		r.moments = append(r.moments, moment{call, counts[call]})
	}
	if r.after = w.Summary(); slices.Equal(r.before, r.after) {
		w.t.Fatal("the work changed nothing")
	}
	return r
}

// each runs a case for each moment. They mostly wait, so more run at once than there are processors.
func (r rehearsal) each(t *testing.T, name string, test func(*testing.T, moment)) {
	var g errgroup.Group
	g.SetLimit(12)
	for _, m := range r.moments {
		g.Go(func() error {
			t.Run(strings.ReplaceAll(fmt.Sprintf("%s at %s %d", name, m.call, m.n), "/", ""), func(t *testing.T) { test(t, m) })
			return nil
		})
	}
	_ = g.Wait() // the cases report for themselves
}

func onEachCloud(t *testing.T, test func(*testing.T, testCloud)) {
	for _, cloud := range testClouds() {
		t.Run(cloud.name, func(t *testing.T) { test(t, cloud) })
	}
}

func rehearseCreate(t *testing.T, cloud testCloud) rehearsal {
	w := newWorld(t, cloud)
	return rehearse(w, func() { w.mustCreate(1) })
}

func TestFailEachCall(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		r := rehearseCreate(t, cloud)
		var completed, rolledBack atomic.Int32
		for _, c := range []struct {
			fault    inject.Fault
			lasting  bool // every repeat of the call fails too
			survived bool
		}{
			{fault: inject.Refuse}, {fault: inject.FailLater},
			{fault: inject.Error, survived: true}, {fault: inject.LoseReply, survived: true}, {fault: inject.TimeOut, survived: true},
			{fault: inject.Error, lasting: true}, {fault: inject.LoseReply, lasting: true},
		} {
			r.each(t, fmt.Sprintf("%s, lasting %t", c.fault, c.lasting), func(t *testing.T, m moment) {
				w := newWorld(t, cloud)
				w.Intercept(m.hook(func(call string, now bool) inject.Fault {
					if now || c.lasting && call == m.call {
						return c.fault
					}
					return inject.None
				}))
				err := w.create(t.Context(), 1, false)
				w.wantAllOrNothing(err, r)
				switch {
				case err == nil:
					completed.Add(1)
				case c.survived:
					t.Errorf("one passing fault failed the run: %v", err)
				default:
					rolledBack.Add(1)
				}
			})
		}
		t.Logf("%d calls; %d cases complete, %d with nothing left", len(r.moments), completed.Load(), rolledBack.Load())
		if int(rolledBack.Load()) < len(r.moments)/2 {
			t.Errorf("only %d cases failed, so the faults did not reach the run", rolledBack.Load())
		}
	})
}

func TestInterruptAtEachCall(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		r := rehearseCreate(t, cloud)
		// With a lost reply, the run stops without ever learning of what that call made.
		for _, also := range []inject.Fault{inject.None, inject.LoseReply} {
			r.each(t, also.String(), func(t *testing.T, m moment) {
				w := newWorld(t, cloud)
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				w.Intercept(m.hook(func(_ string, now bool) inject.Fault {
					if !now {
						return inject.None
					}
					interrupt()
					return also
				}))
				w.wantAllOrNothing(w.create(ctx, 1, false), r)
			})
		}
	})
}

// killed is a killed run as the API sees it: one that does not hear a reply and never calls again.
func killed(_ string, now bool) inject.Fault {
	if now {
		return inject.LoseReply
	}
	return inject.Refuse
}

func TestKillAtEachCallAndResume(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		r := rehearseCreate(t, cloud)
		r.each(t, "killed", func(t *testing.T, m moment) {
			w := newWorld(t, cloud)
			w.Intercept(m.hook(killed))
			_ = w.create(t.Context(), 1, true)
			w.Intercept(nil)
			w.mustCreate(1)
			w.want(r.after, "after the next run")
		})
	})
}

func TestFailedGrowthKeepsTheCluster(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		w := newWorld(t, cloud)
		w.mustCreate(1)
		r := rehearse(w, func() { w.mustCreate(3) })
		r.each(t, "refused", func(t *testing.T, m moment) {
			w := newWorld(t, cloud)
			w.mustCreate(1)
			w.Intercept(m.hook(once(inject.Refuse)))
			w.wantAllOrNothing(w.create(t.Context(), 3, false), r)
		})
	})
}

func once(fault inject.Fault) func(string, bool) inject.Fault {
	return func(_ string, now bool) inject.Fault {
		if now {
			return fault
		}
		return inject.None
	}
}

func TestFailEachCallOfDestroyWithoutState(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		lost := func(t *testing.T) (w *world, bystanders []string) {
			w = newWorld(t, cloud)
			bystanders = w.Summary()
			w.mustCreate(1)
			w.stateDir = t.TempDir()
			return w, bystanders
		}
		w, bystanders := lost(t)
		r := rehearse(w, func() { _ = w.destroy() })
		w.want(bystanders, "after destroy")
		for _, f := range []inject.Fault{inject.Refuse, inject.LoseReply} {
			r.each(t, f.String(), func(t *testing.T, m moment) {
				w, _ := lost(t)
				w.Intercept(m.hook(once(f)))
				if err := w.destroy(); err != nil {
					w.Intercept(nil)
					if err := w.destroy(); err != nil {
						t.Fatalf("the second destroy: %v", err)
					}
				}
				w.want(bystanders, "after destroy")
			})
		}
	})
}

func TestSecondRunChangesNothing(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		w := newWorld(t, cloud)
		w.mustCreate(2)
		w.TakeCalls()
		w.mustCreate(2)
		w.mustCreate(1)                                                               // a lower count deletes nothing
		if run := w.run(2); run.Cluster.Kubernetes.ManagedBy != config.ByControlctl { // whose status needs real nodes
			if status, err := run.Status(t.Context()); err != nil || !status.Healthy || len(status.Nodes) != 3 {
				t.Errorf("status: %+v, %v", status, err)
			}
		}
		for _, call := range w.TakeCalls() {
			if !strings.HasPrefix(call, "GET ") {
				t.Errorf("called %s", call)
			}
		}
	})
}

func TestAnotherClusterOfTheNameIsRefused(t *testing.T) {
	onEachCloud(t, func(t *testing.T, cloud testCloud) {
		w := newWorld(t, cloud)
		w.mustCreate(1)
		theirs := w.Summary()
		w.stateDir = t.TempDir()
		err := w.create(t.Context(), 2, false)
		reason := "taken by another cluster called acme"
		if w.run(2).Cluster.Kubernetes.ManagedBy == config.ByControlctl { // where a colleague's key would be let in
			reason = "taken by a cluster called acme, with id .*, and the SSH login to it fails"
		}
		if fault.CodeOf(err) != fault.Refused || !regexp.MustCompile(reason).MatchString(err.Error()) {
			t.Errorf("bootstrap: %v", err)
		}
		w.want(theirs, "after the refusal")
	})
}
