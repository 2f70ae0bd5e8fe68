package failover_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/internal/failover"
	standin "github.com/storagectl/storagectl/test/standin/robot"
)

const (
	ip         = "203.0.113.99"
	switchTime = 150 * time.Millisecond
	grace      = 300 * time.Millisecond
)

func publicIP(server int64) string { return fmt.Sprint("198.51.100.", server) }

// world is three masters. Each reaches the others through a link of its own, which a test can cut.
type world struct {
	*standin.Robot
	t       *testing.T
	configs map[int64]*failover.Config
	dirs    map[int64]string
	stops   map[int64]func()

	certificate tls.Certificate

	mu       sync.Mutex
	movers   map[int64]*url.URL
	notReady map[int64]bool
	cut      map[[2]int64]bool
	rounds   map[int64]int
	log      strings.Builder
}

func servers() []int64 { return []int64{1, 2, 3} }

func newWorld(t *testing.T, holder string) *world {
	t.Parallel()
	w := &world{
		Robot: standin.Start(standin.Server{Number: 9, IP: publicIP(9)}), t: t,
		configs: map[int64]*failover.Config{}, dirs: map[int64]string{}, stops: map[int64]func(){},
		movers: map[int64]*url.URL{}, notReady: map[int64]bool{}, cut: map[[2]int64]bool{}, rounds: map[int64]int{},
	}
	t.Cleanup(w.Close)
	w.certify()
	w.AddFailover(ip, switchTime)
	w.Route(ip, holder)
	for _, from := range servers() {
		w.Add(standin.Server{Number: from, IP: publicIP(from)})
		w.dirs[from] = t.TempDir()
		c := &failover.Config{
			IP: netip.MustParseAddr(ip), Server: from, CAFile: filepath.Join(w.dirs[from], "ca.crt"),
			Robot: failover.Login{Endpoint: w.URL, User: standin.User, Password: standin.Password},
		}
		for _, to := range servers() {
			c.Masters = append(c.Masters, w.link(from, to, c.CAFile))
		}
		w.configs[from] = c
	}
	return w
}

// certify makes a key that costs far less for each probe than httptest's RSA one.
func (w *world) certify() {
	public, private, err := ed25519.GenerateKey(nil)
	w.must(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	w.must(err)
	w.certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func (w *world) link(from, to int64, caFile string) failover.Master {
	quiet := log.New(io.Discard, "", 0)
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, req *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if from == to {
			w.rounds[from]++
		}
		if w.cut[[2]int64{from, to}] || w.notReady[to] || req.URL.Path != "/readyz" {
			reply.WriteHeader(http.StatusInternalServerError)
		}
	}))
	api.Config.ErrorLog = quiet
	api.TLS = &tls.Config{Certificates: []tls.Certificate{w.certificate}, CurvePreferences: []tls.CurveID{tls.X25519}}
	api.StartTLS()
	peer := httptest.NewServer(&httputil.ReverseProxy{ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.movers[to] != nil && !w.cut[[2]int64{from, to}] {
			r.SetURL(w.movers[to])
		}
	}})
	w.t.Cleanup(api.Close)
	w.t.Cleanup(peer.Close)
	w.must(os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw}), 0o600))
	return failover.Master{
		Server: to, PublicIP: netip.MustParseAddr(publicIP(to)),
		API:   netip.MustParseAddrPort(api.Listener.Addr().String()),
		Mover: netip.MustParseAddrPort(peer.Listener.Addr().String()),
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) Write(line []byte) (n int, err error) {
	w.locked(func() { n, err = w.log.Write(line) })
	return n, err
}

func (w *world) logged() (text string) {
	w.locked(func() { text = w.log.String() })
	return text
}

func (w *world) start(numbers ...int64) {
	for _, n := range numbers {
		listener, err := new(net.ListenConfig).Listen(w.t.Context(), "tcp", "127.0.0.1:0")
		w.must(err)
		w.locked(func() { w.movers[n] = &url.URL{Scheme: "http", Host: listener.Addr().String()} })
		ctx, cancel := context.WithCancel(w.t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			err := failover.Run(ctx, *w.configs[n], failover.Options{
				StateDir: w.dirs[n], Listener: listener, Log: slog.New(slog.NewTextHandler(w, nil)).With("mover", n),
				Timing: failover.Timing{
					Interval: 50 * time.Millisecond, Timeout: 10 * time.Second, Grace: grace,
					Settle: 2 * switchTime, Window: time.Hour,
				},
			})
			if err != nil {
				w.t.Error(err)
			}
		})
		w.stops[n] = func() {
			w.locked(func() { delete(w.movers, n) })
			cancel()
			running.Wait()
		}
		w.t.Cleanup(w.stops[n])
	}
}

func (w *world) setReady(ready bool, numbers ...int64) {
	for _, n := range numbers {
		w.locked(func() { w.notReady[n] = !ready })
	}
}

func (w *world) sever(a, b int64) {
	w.locked(func() { w.cut[[2]int64{a, b}], w.cut[[2]int64{b, a}] = true, true })
}

func (w *world) until(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("timed out waiting for %s\n%s", what, w.logged())
		}
	}
}

// idle lets master 3's mover run for twice the grace or more. It counts rounds, so a busy machine proves no less.
func (w *world) idle() {
	w.t.Helper()
	w.locked(func() { w.rounds[3] = 0 })
	w.until("more rounds", func() (done bool) {
		w.locked(func() { done = w.rounds[3] > 13 })
		return done
	})
}

// want waits for the address to reach a server, and checks that it stays there.
func (w *world) want(server int64, switches int) {
	w.t.Helper()
	w.until(fmt.Sprint("a route to ", server), func() bool { return w.Routed(ip) == server })
	w.idle()
	if w.Routed(ip) != server || w.Switches(ip) != switches {
		w.t.Fatalf("routed to %d after %d switches, want %d after %d\n%s", w.Routed(ip), w.Switches(ip), server, switches, w.logged())
	}
}

func TestTheAddressMovesOnceWhenItsHolderDiesAndStaysWhenItReturns(t *testing.T) {
	w := newWorld(t, publicIP(1))
	w.start(1, 2, 3)
	w.want(1, 0)
	quiet := w.Calls("")
	if w.idle(); quiet == 0 || w.Calls("") != quiet {
		t.Errorf("healthy masters called Robot %d times at first, and %d times in all", quiet, w.Calls(""))
	}
	w.stops[1]()
	w.setReady(false, 1)
	w.Fail("POST /failover/{ip}", standin.Fault{Lost: true})
	w.want(2, 1)
	w.setReady(true, 1)
	w.start(1)
	w.want(2, 1)
	if w.Calls("POST") != 1 || strings.Contains(w.logged(), standin.Password) {
		t.Errorf("%d requests for a switch\n%s", w.Calls("POST"), w.logged())
	}
}

func TestMastersThatCannotSeeEachOtherDoNotFight(t *testing.T) {
	w := newWorld(t, publicIP(2))
	w.sever(1, 2)
	w.start(1, 2, 3)
	w.want(2, 0)
	// Master 2 is now alone, and still finds its own API server ready.
	w.sever(2, 3)
	w.want(1, 1)
}

func TestNothingMovesWithoutAMajority(t *testing.T) {
	w := newWorld(t, publicIP(1))
	w.setReady(false, 1, 2)
	w.start(3)
	w.want(1, 0)
	w.start(2)
	w.want(3, 1)
}

func TestAMasterThatRobotTurnsAwayLetsTheNextOneAct(t *testing.T) {
	w := newWorld(t, "")
	w.configs[1].Robot.Password = "wrong"
	w.start(1, 3)
	w.want(3, 1)
	if w.FailedLogins() != 1 {
		t.Errorf("%d failed logins, want 1", w.FailedLogins())
	}
}

func TestARouteToAServerOutsideTheClusterIsLeftAlone(t *testing.T) {
	w := newWorld(t, publicIP(9))
	w.setReady(false, 1)
	w.start(1, 2, 3)
	w.until("a read", func() bool { return w.Calls("GET") > 0 })
	w.want(9, 0)
}

func TestARouteThatWasChangedByHandIsFoundWhenItsHolderDies(t *testing.T) {
	w := newWorld(t, publicIP(1))
	w.start(1, 2, 3)
	w.want(1, 0)
	w.Route(ip, publicIP(2))
	w.setReady(false, 2)
	w.want(1, 1)
}

func TestFailingSwitchesAndRestartsStayWithinTheBudget(t *testing.T) {
	w := newWorld(t, "")
	for range 50 {
		w.Fail("POST /failover/{ip}", standin.Fault{Status: 500, Code: "FAILOVER_NOT_COMPLETE"})
	}
	w.start(1, 2, 3)
	w.until("the movers to spend their share", func() bool { return w.Calls("POST") >= 12 })
	for _, n := range servers() {
		w.stops[n]()
	}
	w.start(1, 2, 3)
	if w.idle(); w.Calls("POST") != 12 || w.Calls("GET") > 30 {
		t.Errorf("%d switches and %d reads, want 12 and at most 30", w.Calls("POST"), w.Calls("GET"))
	}
}
