package kubelab

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/storagectl/storagectl/test/tier"
)

type process struct {
	log   string
	ended chan struct{}
}

// spawn runs a program until tb ends.
func (l *Lab) spawn(tb testing.TB, name string, args ...string) process {
	tb.Helper()
	p := process{log: filepath.Join(l.dir, name+".log"), ended: make(chan struct{})}
	log, err := os.Create(p.log)
	must(tb, err)
	defer log.Close()
	cmd := exec.Command(tier.Program(tb, tier.Kube, name), args...) //nolint:noctx // it must outlive the test's context, for other cleanups
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	cmd.Env = append(os.Environ(), "GOGC=200")
	must(tb, cmd.Start())
	go func() {
		_ = cmd.Wait() // the log says why
		close(p.ended)
	}()
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-p.ended
	})
	return p
}

func (p process) mustRun(tb testing.TB) {
	tb.Helper()
	select {
	case <-p.ended:
		log, _ := os.ReadFile(p.log)
		tb.Fatalf("%s ends:\n%s", p.log, log[max(0, len(log)-4000):])
	default:
	}
}

// freePorts leaves each port in TIME_WAIT. For a minute the kernel then gives it only to a server that asks for it,
// and not to another lab that starts at the same time.
func freePorts(tb testing.TB, n int) []string {
	var ports []string
	for range n {
		listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
		must(tb, err)
		client, err := new(net.Dialer).DialContext(tb.Context(), "tcp", listener.Addr().String())
		must(tb, err)
		server, err := listener.Accept()
		must(tb, err)
		must(tb, errors.Join(server.Close(), client.Close(), listener.Close()))
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
