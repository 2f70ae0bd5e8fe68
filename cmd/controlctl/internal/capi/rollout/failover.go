package rollout

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/robot"
)

const (
	// Robot allows 100 looks and 50 switches an hour.
	lookEvery     = 5 * time.Minute
	readyDeadline = 5 * time.Second
	// A switch takes longer than an API server's restart, so one missed answer moves nothing.
	missesToMove = 3
)

// failover keeps a failover IP on a healthy master.
type failover struct {
	robot    *robot.Client
	ip       string
	progress machine.Progress
	http     *http.Client

	target string // the main address of the server that has it
	looked time.Time
	misses int
	// After a failure, Robot is left alone for pause, which grows.
	failed time.Time
	pause  time.Duration
}

func newFailover(client *robot.Client, ip string, progress machine.Progress) *failover {
	// Nothing secret is sent, and the answer only ranks our own masters.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	return &failover{robot: client, ip: ip, progress: progress, http: &http.Client{
		Transport: transport, Timeout: readyDeadline,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (f *failover) look(ctx context.Context) error {
	target, err := f.robot.FailoverTarget(ctx, f.ip)
	if err == nil {
		f.target, f.looked = target, time.Now()
	}
	return err
}

// keep moves the IP where that is due. pending tells the masters that are yet to be replaced.
// It does nothing for a nil receiver.
func (f *failover) keep(ctx context.Context, masters []*objects.Machine, pending func(*objects.Machine) bool) error {
	if f == nil || time.Since(f.failed) < f.pause {
		return nil
	}
	err := f.move(ctx, masters, pending)
	if err != nil {
		f.failed, f.pause, f.looked = time.Now(), min(max(2*f.pause, time.Second), time.Minute), time.Time{}
	}
	return err
}

func (f *failover) move(ctx context.Context, masters []*objects.Machine, pending func(*objects.Machine) bool) error {
	if time.Since(f.looked) > lookEvery {
		if err := f.look(ctx); err != nil {
			return err
		}
	}
	// Cluster API sees no master while the IP leads to a dead one.
	healthy := slices.DeleteFunc(objects.OldestFirst(masters), func(m *objects.Machine) bool {
		return !m.MayBeHealthy() || m.Host == nil || m.Host.IPv4 == ""
	})
	holds := func(m *objects.Machine) bool { return m.Host.IPv4 == f.target }
	ready := f.ready(ctx, healthy)
	if slices.ContainsFunc(healthy, holds) && !slices.ContainsFunc(ready, holds) {
		if f.misses++; f.misses < missesToMove {
			return nil
		}
	}
	f.misses = 0
	if len(ready) == 0 {
		return nil
	}
	// The best master stays for good; failing that it goes last, as the newest does.
	best := ready[len(ready)-1]
	staying := slices.DeleteFunc(slices.Clone(ready), pending)
	if len(staying) > 0 {
		best = staying[0]
	}
	if holds(best) || slices.ContainsFunc(staying, holds) {
		return nil
	}
	name := "failover IP " + f.ip
	f.progress.Update(name, fmt.Sprintf("moving to server %d", best.Host.ServerID))
	if _, err := f.robot.RouteFailover(ctx, f.ip, robot.Server{Number: best.Host.ServerID, IP: best.Host.IPv4}); err != nil {
		f.progress.Fail(name, "not moved")
		return err
	}
	f.target, f.looked = best.Host.IPv4, time.Now()
	f.progress.Done(name, fmt.Sprintf("on server %d", best.Host.ServerID))
	return nil
}

// ready asks each master itself, because Cluster API sees them only through the failover IP. Where
// none answers, a firewall is likelier than a dead cluster, and all count.
func (f *failover) ready(ctx context.Context, masters []*objects.Machine) []*objects.Machine {
	answers := make([]*objects.Machine, len(masters))
	var wg sync.WaitGroup
	for i, m := range masters {
		wg.Go(func() {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+m.APIAddress()+"/readyz", nil)
			if err != nil {
				return
			}
			if response, err := f.http.Do(request); err == nil {
				defer response.Body.Close()
				if response.StatusCode < http.StatusInternalServerError { // 401 where anonymous requests are off
					answers[i] = m
				}
			}
		})
	}
	wg.Wait()
	answers = slices.DeleteFunc(answers, func(m *objects.Machine) bool { return m == nil })
	if len(answers) == 0 {
		return masters
	}
	return answers
}
