// Package binary builds the project's programs and runs programs for tests.
package binary

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/tier"
)

// Build returns the path of storagectl or controlctl, built as it ships.
func Build(tb testing.TB, name string) string {
	tb.Helper()
	root := tier.Root(tb)
	dir := filepath.Join(root, "bin", "test")
	path := filepath.Join(dir, name)
	if os.Getenv("STORAGECTL_PREBUILT") != "" { // "make test" has just built both
		return path
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		tb.Fatal(err)
	}
	// Test packages run in parallel, and share the result.
	lock, err := os.Create(path + ".lock")
	if err != nil {
		tb.Fatal(err)
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		tb.Fatal(err)
	}
	build := Command{Path: "go", Dir: root, Env: []string{"CGO_ENABLED=0"}, Timeout: 20 * time.Minute}
	build.Run(tb, "build", "-ldflags=-s -w", "-o", path, "./cmd/"+name).Want(tb, 0)
	return path
}

// Command is a program and the surroundings that it runs in.
type Command struct {
	Path    string
	Dir     string
	Env     []string // added to the test's own
	Stdin   string
	Timeout time.Duration // 3 minutes if zero
}

// Result is what a program did.
type Result struct {
	Args           []string
	Stdout, Stderr string
	Code           int
}

// Run runs the program to its end. Only a failure to start or to finish in time fails the test.
func (c Command) Run(tb testing.TB, args ...string) Result {
	tb.Helper()
	if c.Timeout == 0 {
		c.Timeout = 3 * time.Minute
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(tb.Context()), c.Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.Path, args...)
	noToken := []string{"HCLOUD_TOKEN=", "HCLOUD_CONFIG=" + os.DevNull} // so that the user's own is never used
	cmd.Dir, cmd.Env, cmd.WaitDelay = c.Dir, slices.Concat(os.Environ(), noToken, c.Env), 5*time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		tb.Fatalf("%q: %v\n%s%s", cmd.Args, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return Result{Args: cmd.Args, Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Want fails the test unless the program exited with code and printed each phrase on either stream.
func (r Result) Want(tb testing.TB, code int, phrases ...string) Result {
	tb.Helper()
	if r.Code != code {
		tb.Fatalf("%q: exit %d, want %d\nstdout:\n%s\nstderr:\n%s", r.Args, r.Code, code, r.Stdout, r.Stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout, phrase) && !strings.Contains(r.Stderr, phrase) {
			tb.Fatalf("%q: did not print %q\nstdout:\n%s\nstderr:\n%s", r.Args, phrase, r.Stdout, r.Stderr)
		}
	}
	return r
}
