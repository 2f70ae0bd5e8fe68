package failover

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
)

// view is what a mover tells its peers.
type view struct {
	IP     netip.Addr `json:"ip"`
	Server int64      `json:"server"`
	// Ready and NotReady are the masters whose API servers it has probed.
	Ready    []int64 `json:"ready"`
	NotReady []int64 `json:"notReady"`
	// Willing is false while it cannot use Robot, so that the next master takes its turn.
	Willing bool  `json:"willing"`
	Route   route `json:"route"`
}

// route is the latest known state of the failover IP.
type route struct {
	// Target is the main address of a server, and empty for none.
	Target string `json:"target"`
	// Switching is true where a switch to Target was asked for, and false where Robot was read.
	Switching bool `json:"switching"`
	// Age is sent in place of at between movers, whose clocks may differ. It is 0 where nothing is known.
	Age time.Duration `json:"ageNanoseconds"`

	at time.Time
}

// ServeHTTP answers a peer.
func (m *mover) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	v := m.view
	m.mu.Unlock()
	if !v.Route.at.IsZero() {
		v.Route.Age = max(time.Since(v.Route.at), 1)
	}
	_ = json.NewEncoder(w).Encode(v) // the peer may have gone
}

// look probes every API server and asks every peer, all at once. A peer that does not answer has a zero view.
func (m *mover) look(ctx context.Context) (own view, peers []view, err error) {
	pem, err := os.ReadFile(m.CAFile)
	if err != nil {
		return view{}, nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return view{}, nil, fmt.Errorf("%s holds no certificate", m.CAFile)
	}
	// A fresh connection shows what a new client would meet.
	client := &http.Client{
		Timeout:   m.timing.Timeout,
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}},
	}
	ready, peers := make([]bool, len(m.Masters)), make([]view, len(m.Masters))
	var calls sync.WaitGroup
	for i, master := range m.Masters {
		calls.Go(func() { _, ready[i] = get(ctx, client, "https://"+master.API.String()+"/readyz") })
		if master.Server != m.Server {
			calls.Go(func() { peers[i] = m.ask(ctx, client, master) })
		}
	}
	calls.Wait()
	own = view{IP: m.IP, Server: m.Server}
	for i, master := range m.Masters {
		if ready[i] {
			own.Ready = append(own.Ready, master.Server)
		} else {
			own.NotReady = append(own.NotReady, master.Server)
		}
	}
	return own, peers, nil
}

func (m *mover) ask(ctx context.Context, client *http.Client, peer Master) view {
	// Counting from before the request means that a route passed between peers only ever gets older.
	asked := time.Now()
	var v view
	body, ok := get(ctx, client, "http://"+peer.Mover.String())
	if !ok || json.Unmarshal(body, &v) != nil || v.IP != m.IP || v.Server != peer.Server {
		return view{}
	}
	if v.Route.Age > 0 {
		v.Route.at = asked.Add(-v.Route.Age)
	}
	return v
}

func get(ctx context.Context, client *http.Client, url string) (body []byte, ok bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, false
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, false
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	return body, err == nil && response.StatusCode == http.StatusOK
}

// poll has one view for each master.
type poll []view

func (p poll) majority(says func(view) bool) bool {
	votes := 0
	for _, v := range p {
		if says(v) {
			votes++
		}
	}
	return votes > len(p)/2
}

func (p poll) up(server int64) bool {
	return p.majority(func(v view) bool { return slices.Contains(v.Ready, server) })
}

func (p poll) down(server int64) bool {
	return p.majority(func(v view) bool { return slices.Contains(v.NotReady, server) })
}

// leader returns the one master that may call Robot now, or 0.
func (p poll) leader() int64 {
	for _, v := range p {
		if v.Willing && p.up(v.Server) {
			return v.Server
		}
	}
	return 0
}
