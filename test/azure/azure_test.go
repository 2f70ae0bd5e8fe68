// Package azure_test runs controlctl against the stand-in for Azure Resource Manager.
package azure_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/azure"
)

const small = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
azure: {region: westeurope}
controlPlane: {count: 1, serverType: Standard_D2s_v5}
workers:
  - {name: web, count: 1, serverType: Standard_D4s_v5}
`

// edited returns the small file with each old text replaced by the new one behind it.
func edited(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(small) }

// user has a subscription and a cluster file.
type user struct {
	testing.TB
	api *azure.API
	ctl binary.Command
}

func newUser(tb testing.TB, config azure.Config, file string) *user {
	u := &user{TB: tb, api: azure.Start(config)}
	tb.Cleanup(u.api.Close)
	u.ctl = binary.Command{Path: binary.Build(tb, "controlctl"), Dir: tb.TempDir()}
	u.ctl.Env = append(u.api.Env(tb, nil), "XDG_STATE_HOME="+u.ctl.Dir, "SSH_AUTH_SOCK=")
	u.edit(file)
	return u
}

func (u *user) edit(file string) {
	if err := os.WriteFile(filepath.Join(u.ctl.Dir, "cluster.yaml"), []byte(file), 0o600); err != nil {
		u.Fatal(err)
	}
}

// run wants an exit code and phrases of a command, and never the token.
func (u *user) run(command string, code int, phrases ...string) binary.Result {
	u.Helper()
	r := u.ctl.Run(u, append([]string{"--debug"}, strings.Fields(command)...)...).Want(u, code, phrases...)
	if strings.Contains(r.Stdout+r.Stderr, azure.Token) {
		u.Errorf("%s printed the token", command)
	}
	return r
}

// look is run for a command that must not try to change anything.
func (u *user) look(command string, code int, phrases ...string) binary.Result {
	u.Helper()
	u.api.TakeCalls()
	r := u.run(command, code, phrases...)
	if writes := slices.DeleteFunc(u.api.TakeCalls(), func(call string) bool { return strings.HasPrefix(call, "GET ") }); len(writes) > 0 {
		u.Errorf("%s called %q", command, writes)
	}
	return r
}

// has wants exactly these among the subscription's lines that hold part.
func (u *user) has(part string, want ...string) {
	u.Helper()
	got := slices.DeleteFunc(u.api.Summary(), func(line string) bool { return !strings.Contains(line, part) })
	if diff := cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")); diff != "" {
		u.Errorf("resources with %q (-want +got):\n%s", part, diff)
	}
}
