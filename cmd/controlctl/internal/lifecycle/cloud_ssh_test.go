package lifecycle_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// forwarded is a provider whose nodes have no public address, and lie behind a port that it opens.
type forwarded struct {
	machine.Provider
	port, open int
}

func (f *forwarded) Nodes(ctx context.Context, id string) ([]machine.Node, error) {
	nodes, err := f.Provider.Nodes(ctx, id)
	for i := range nodes {
		nodes[i].PublicIP = ""
	}
	return nodes, err
}

func (f *forwarded) Reach(context.Context, string, machine.Node) (machine.Route, error) {
	f.open++
	return machine.Route{Host: "127.0.0.1", Port: f.port, Close: func(context.Context) error { f.open--; return nil }}, nil
}

func TestProxyToANodeWithoutAPublicAddress(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			heard, _ := io.ReadAll(io.LimitReader(conn, 5))
			fmt.Fprintf(conn, "heard %s", heard)
			conn.Close()
		}
	}()
	w := newWorld(t, testClouds()[0])
	w.mustCreate(0)
	cloud := w.run(0)
	provider := &forwarded{Provider: cloud.Provider, port: listener.Addr().(*net.TCPAddr).Port}
	cloud.Provider, cloud.Flags = provider, []string{"-f", "/100% mine.yaml"}

	const want = "ProxyCommand controlctl ssh -f '/100%% mine.yaml' --stdio acme-master-0\n"
	if config, err := cloud.SSHConfig(t.Context()); err != nil || !strings.Contains(config, want) {
		t.Errorf("no %q in %s; %v", want, config, err)
	}
	var out strings.Builder
	cloud.Console.In, cloud.Console.Out = strings.NewReader("hello"), &out
	if err := cloud.Proxy(t.Context(), "master-0"); err != nil || out.String() != "heard hello" || provider.open != 0 {
		t.Errorf("got %q with %d ports left open; %v", &out, provider.open, err)
	}
}
