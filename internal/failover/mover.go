package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/robot"
)

// Options are a mover's settings besides its [Config].
type Options struct {
	Timing   Timing
	StateDir string
	Log      *slog.Logger
	// Listener is where the peers reach it. Without one it listens on its own entry's address.
	Listener net.Listener
}

type mover struct {
	Config
	timing Timing
	log    *slog.Logger
	budget budget

	// downSince holds the masters that are down while this one is up.
	downSince map[int64]time.Time
	route     route
	failures  int
	restUntil time.Time
	// call is the running request to Robot, which must not hold up the probes. It is nil where there is none.
	call chan outcome
	// fresh is true for one round after Robot was read.
	fresh bool

	mu   sync.Mutex
	view view
}

type outcome struct {
	route route
	err   error
}

// Run is a mover. It returns nil when ctx ends.
func Run(ctx context.Context, config Config, o Options) error {
	m := &mover{Config: config, timing: o.Timing, log: o.Log, downSince: map[int64]time.Time{}}
	if _, err := m.client(); err != nil {
		return err
	}
	m.budget = budget{path: filepath.Join(o.StateDir, "robot-calls.json"), window: o.Timing.Window, masters: len(m.Masters)}
	if err := m.budget.load(); err != nil {
		m.log.Warn("cannot read the record of recent calls to Robot", "error", err)
	}
	if o.Listener == nil {
		var err error
		if o.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", m.Masters[m.self()].Mover.String()); err != nil {
			return fmt.Errorf("listening for the other masters: %w", err)
		}
	}
	server := &http.Server{Handler: m, ReadTimeout: o.Timing.Timeout, WriteTimeout: o.Timing.Timeout}
	defer server.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(server.Serve(o.Listener)) }()

	m.log.Info("watching the masters", "ip", m.IP, "masters", len(m.Masters))
	for {
		if err := m.round(ctx); err != nil {
			return err
		}
		if err := cancelable.Sleep(ctx, o.Timing.Interval); errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (m *mover) round(ctx context.Context) error {
	own, views, err := m.look(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	m.collect()
	for _, v := range views {
		if v.Route.at.After(m.route.at) {
			m.route, m.fresh = v.Route, false
		}
	}
	own.Willing = slices.Contains(own.Ready, m.Server) && m.canCall()
	views[m.self()] = own
	m.track(views)
	if m.call == nil && poll(views).leader() == m.Server {
		m.act(ctx)
	}
	own.Route = m.route
	m.mu.Lock()
	defer m.mu.Unlock()
	m.view = own
	return nil
}

func (m *mover) canCall() bool {
	hasRead := m.call != nil || m.fresh || m.budget.readsLeft() > 0
	return hasRead && m.budget.switchesLeft() > 0 && time.Now().After(m.restUntil)
}

// track starts a master's grace only once this one is up, or the first to return from a loss of quorum would
// take the address from the others.
func (m *mover) track(p poll) {
	for _, master := range m.Masters {
		_, wasDown := m.downSince[master.Server]
		switch down := p.up(m.Server) && p.down(master.Server); {
		case down && !wasDown:
			m.downSince[master.Server] = time.Now()
			m.log.Warn("a majority finds a master's API server not ready", "server", master.Server)
		case !down:
			delete(m.downSince, master.Server)
		}
	}
}

// lost reports whether a master has been down for longer than its grace.
func (m *mover) lost(master Master) bool {
	since, down := m.downSince[master.Server]
	return down && time.Since(since) >= m.timing.Grace
}

// act is the leader's turn. A switch always follows a read, since someone may have moved the address by hand.
func (m *mover) act(ctx context.Context) {
	age := time.Since(m.route.at)
	holder := slices.IndexFunc(m.Masters, func(master Master) bool { return master.PublicIP.String() == m.route.Target })
	// An address that leads to a server outside this cluster was put there on purpose.
	orphaned := m.route.Target == "" || holder >= 0 && m.lost(m.Masters[holder])
	lostSinceRead := slices.ContainsFunc(m.Masters, func(master Master) bool {
		return m.lost(master) && m.downSince[master.Server].After(m.route.at)
	})
	// Half of the reads are kept for real failures.
	canSpare := m.budget.readsLeft() > m.budget.readShare()/2
	switch {
	case m.route.Switching && age < m.timing.Settle:
	case orphaned && m.fresh:
		m.take(ctx)
	case orphaned, m.route.Switching, canSpare && (lostSinceRead || age > m.timing.Window/2):
		m.read(ctx)
	}
}

func (m *mover) read(ctx context.Context) {
	m.start(&m.budget.Reads, func(client *robot.Client) (route, error) {
		at := time.Now()
		target, err := client.FailoverTarget(ctx, m.IP.String())
		return route{Target: target, at: at}, err
	})
}

func (m *mover) take(ctx context.Context) {
	m.log.Warn("routing the failover IP to this master", "from", m.route.Target)
	m.route = route{Target: m.Masters[m.self()].PublicIP.String(), Switching: true, at: time.Now()}
	asked := m.route
	m.start(&m.budget.Switches, func(client *robot.Client) (route, error) {
		return asked, client.AskFailover(ctx, m.IP.String(), asked.Target)
	})
}

func (m *mover) start(calls *[]time.Time, request func(*robot.Client) (route, error)) {
	if err := m.budget.spend(calls); err != nil {
		m.log.Warn("cannot record a call to Robot", "error", err)
	}
	call := make(chan outcome, 1)
	m.call = call
	go func() {
		var result route
		client, err := m.client()
		if err == nil {
			result, err = request(client)
		}
		call <- outcome{result, err}
	}()
}

// client is new for each call, since one that Robot has rejected never tries again.
func (m *mover) client() (*robot.Client, error) {
	client, err := robot.New(m.Robot.Endpoint, robot.Credentials{User: m.Robot.User, Password: m.Robot.Password})
	if err == nil {
		client.NoRetry = true
	}
	return client, err
}

// collect takes in the result of a call that has ended.
func (m *mover) collect() {
	m.fresh = false
	select {
	case o := <-m.call:
		m.call = nil
		if o.err != nil {
			m.rest(o)
			return
		}
		if !o.route.Switching && o.route.at.After(m.route.at) {
			m.log.Info("read the failover IP's route from Robot", "target", o.route.Target)
			m.route, m.fresh, m.failures = o.route, true, 0
		}
	default:
	}
}

// rest pauses calls to Robot after a failed one: for 30 s at first, and for 10 minutes at most.
func (m *mover) rest(o outcome) {
	longest := m.timing.Window / 6
	pause := min(m.timing.Window/120<<min(m.failures, 5), longest)
	// Three failed logins would get this address blocked.
	if e, ok := errors.AsType[*robot.Error](o.err); ok && e.Status == http.StatusUnauthorized {
		pause = longest
	}
	// No master acts until the switch has had time to finish, and then it is the next master's turn.
	if o.route.Switching {
		pause += m.timing.Settle
	}
	m.failures++
	m.restUntil = time.Now().Add(pause)
	m.log.Error("a call to Robot failed", "error", o.err, "pause", pause)
}
