//go:build linux

package clusterlab

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// endpoint is an address in one of the fabric's namespaces.
type endpoint struct {
	in      netns
	address netip.Addr
}

// frontend is a port that a load balancer listens on.
type frontend struct {
	endpoint
	port int
}

// target is where a load balancer sends connections, and how it finds out whether it may.
type target struct {
	from  endpoint
	to    netip.AddrPort
	check check
}

// check is a health check. The zero value checks nothing.
type check struct {
	port              int
	url               string // with %s for the address; TCP alone if empty
	codes             string // patterns of good status codes, such as "2?? 3??"
	interval, timeout time.Duration
	retries           int
}

// balancers runs all load balancers: a listener for each frontend, and a checker for each target.
type balancers struct {
	mu        sync.Mutex
	routes    map[frontend][]target
	listeners map[frontend]func()
	checkers  map[target]func()
	healthy   map[target]bool
	addresses map[endpoint]bool
	turn      int
}

func newBalancers() *balancers {
	return &balancers{
		listeners: map[frontend]func(){}, checkers: map[target]func(){},
		healthy: map[target]bool{}, addresses: map[endpoint]bool{},
	}
}

// follow changes only what differs, so that connections and health outlast a change elsewhere.
func (b *balancers) follow(routes map[frontend][]target) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.routes = routes
	targets, addresses := map[target]bool{}, map[endpoint]bool{}
	for front, list := range routes {
		addresses[front.endpoint] = true
		for _, t := range list {
			targets[t], addresses[t.from] = true, true
		}
	}
	for front, stop := range b.listeners {
		if _, wanted := routes[front]; !wanted {
			stop()
			delete(b.listeners, front)
		}
	}
	for t, stop := range b.checkers {
		if !targets[t] {
			stop()
			delete(b.checkers, t)
			delete(b.healthy, t)
		}
	}
	errs := []error{b.assign(addresses)}
	for front := range routes {
		if b.listeners[front] == nil {
			errs = append(errs, b.listen(front))
		}
	}
	for t := range targets {
		if b.checkers[t] == nil {
			ctx, stop := context.WithCancel(context.Background())
			b.checkers[t] = stop
			go b.watch(ctx, t)
		}
	}
	return errors.Join(errs...)
}

func (b *balancers) assign(addresses map[endpoint]bool) error {
	var errs []error
	for e := range b.addresses {
		if !addresses[e] {
			errs = append(errs, e.in.ip(fmt.Sprintf("route delete local %s dev lo", e.address)))
		}
	}
	for e := range addresses {
		if !b.addresses[e] {
			errs = append(errs, e.in.ip(fmt.Sprintf("route add local %s dev lo", e.address)))
		}
	}
	b.addresses = addresses
	return errors.Join(errs...)
}

func (b *balancers) listen(front frontend) error {
	stop, err := forward(front, func(ctx context.Context) (net.Conn, error) {
		t, found := b.pick(front)
		if !found {
			return nil, errors.New("no target is healthy")
		}
		return t.from.dial(ctx, t.to.String())
	})
	if err == nil {
		b.listeners[front] = stop
	}
	return err
}

// pick takes the healthy targets in turn.
func (b *balancers) pick(front frontend) (target, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	healthy := slices.DeleteFunc(slices.Clone(b.routes[front]), func(t target) bool { return !b.healthy[t] })
	if len(healthy) == 0 {
		return target{}, false
	}
	b.turn++
	return healthy[b.turn%len(healthy)], true
}

// watch takes a target in at its first good answer, and out after as many bad ones as the check allows.
func (b *balancers) watch(ctx context.Context, t target) {
	ticks := time.Tick(t.check.interval)
	for failures := 0; ; {
		failures++
		if t.check == (check{}) || t.answers(ctx) {
			failures = 0
		}
		b.mu.Lock()
		if ctx.Err() == nil && (failures == 0 || failures >= t.check.retries) {
			b.healthy[t] = failures == 0
		}
		b.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (t target) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, t.check.timeout)
	defer cancel()
	address := netip.AddrPortFrom(t.to.Addr(), uint16(t.check.port)).String()
	conn, err := t.from.dial(ctx, address)
	if err != nil {
		return false
	}
	defer conn.Close()
	if t.check.url == "" {
		return true
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.Replace(t.check.url, "%s", address, 1), nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // as the clouds' checks do
	}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return slices.ContainsFunc(strings.Fields(t.check.codes), func(pattern string) bool {
		matches, _ := path.Match(pattern, strconv.Itoa(response.StatusCode))
		return matches
	})
}

func (e endpoint) dial(ctx context.Context, address string) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: 10 * time.Second, LocalAddr: &net.TCPAddr{IP: e.address.AsSlice()}}
	err = e.in.do(func() error {
		conn, err = dialer.DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}

// forward joins each connection to the frontend with one from dial, until it is stopped.
func forward(front frontend, dial func(context.Context) (net.Conn, error)) (stop func(), err error) {
	return serve(front, func(ctx context.Context, client net.Conn) { relay(ctx, client, dial) })
}

// serve handles each connection to the frontend, until it is stopped.
func serve(front frontend, handle func(context.Context, net.Conn)) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var listener net.Listener
	err = front.in.do(func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("%s:%d", front.address, front.port))
		return err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go handle(ctx, client)
		}
	}()
	return func() { cancel(); listener.Close() }, nil
}

func relay(ctx context.Context, client net.Conn, dial func(context.Context) (net.Conn, error)) {
	defer client.Close()
	server, err := dial(ctx)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	go func() {
		_, _ = io.Copy(server, client) // however it ends, the server is told
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
