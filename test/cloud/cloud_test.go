// Package cloud_test runs controlctl against the stand-in for the Hetzner Cloud API.
package cloud_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/hcloud"
)

const header = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
`

func sized(masters, workers int) string {
	return header + fmt.Sprintf("controlPlane: {count: %d, serverType: cx33}\nworkers:\n  - {name: web, count: %d, serverType: cx43}\n", masters, workers)
}

// laptop is a user with a cluster file and a project.
type laptop struct {
	tb  testing.TB
	api *hcloud.API
	binary.Command
}

func newLaptop(tb testing.TB, config hcloud.Config, file string) *laptop {
	tb.Helper()
	// What OpenSSH and the shell would take for syntax.
	home := filepath.Join(tb.TempDir(), `Jo's 100% "home"`)
	if err := os.Mkdir(home, 0o700); err != nil {
		tb.Fatal(err)
	}
	l := &laptop{tb: tb, api: hcloud.Start(config), Command: binary.Command{Path: binary.Build(tb, "controlctl"), Dir: home}}
	tb.Cleanup(l.api.Close)
	l.Env = append(l.api.Env(), "HOME="+home, "XDG_STATE_HOME=", "HCLOUD_CONFIG=", "HCLOUD_CONTEXT=")
	l.write("cluster.yaml", file)
	return l
}

func (l *laptop) write(name, content string) {
	l.tb.Helper()
	path := filepath.Join(l.Dir, name)
	l.must(os.MkdirAll(filepath.Dir(path), 0o700))
	l.must(os.WriteFile(path, []byte(content), 0o700))
}

func (l *laptop) must(err error) {
	l.tb.Helper()
	if err != nil {
		l.tb.Fatal(err)
	}
}

// run checks every run of every test for the token.
func (l *laptop) run(args ...string) binary.Result {
	l.tb.Helper()
	r := l.Run(l.tb, args...)
	if strings.Contains(r.Stdout+r.Stderr, hcloud.Token) {
		l.tb.Errorf("%q printed the token:\n%s%s", args, r.Stdout, r.Stderr)
	}
	return r
}

func (l *laptop) bootstrap(phrases ...string) binary.Result {
	l.tb.Helper()
	return l.run("bootstrap").Want(l.tb, 0, phrases...)
}

// readOnly runs a command that must not even try to change the project.
func (l *laptop) readOnly(args ...string) binary.Result {
	l.tb.Helper()
	l.api.TakeCalls()
	r := l.run(args...)
	if changes := l.changes(); len(changes) > 0 {
		l.tb.Errorf("%q called %q", args, changes)
	}
	return r
}

func (l *laptop) changes() []string {
	return slices.DeleteFunc(l.api.TakeCalls(), func(call string) bool { return strings.HasPrefix(call, "GET ") })
}

func (l *laptop) state(name ...string) string {
	return filepath.Join(append([]string{l.Dir, ".local", "state", "controlctl", "acme"}, name...)...)
}

func (l *laptop) add(kind, name string, labels map[string]string) {
	l.tb.Helper()
	l.must(l.api.Add(l.tb.Context(), kind, name, labels))
}

func (l *laptop) server(name string) hcloud.Server {
	l.tb.Helper()
	for _, s := range l.api.Project().Servers {
		if s.Name == name {
			return s
		}
	}
	l.tb.Fatalf("there is no server %s", name)
	return hcloud.Server{}
}

// summary returns the project's lines that start with prefix.
func (l *laptop) summary(prefix string) []string {
	return append([]string{}, slices.DeleteFunc(l.api.Summary(), func(line string) bool { return !strings.HasPrefix(line, prefix) })...)
}

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// plan returns the lines of "-o json" as "ACTION KIND NAME".
func plan(tb testing.TB, r binary.Result) []string {
	tb.Helper()
	var doc struct {
		Resources []struct{ Kind, Name, Action string }
	}
	if err := json.Unmarshal([]byte(r.Want(tb, 0).Stdout), &doc); err != nil {
		tb.Fatalf("%v:\n%s", err, r.Stdout)
	}
	var lines []string
	for _, resource := range doc.Resources {
		lines = append(lines, resource.Action+" "+resource.Kind+" "+resource.Name)
	}
	return lines
}
