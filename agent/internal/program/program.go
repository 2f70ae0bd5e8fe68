// Package program runs the few programs that the agent needs: with an argument list, under a deadline,
// and never through a shell.
package program

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
)

const defaultTimeout = 5 * time.Minute

// Runner runs programs.
type Runner struct {
	// Trace receives each command line.
	Trace func(line string)
	// Timeout is 5 minutes if zero.
	Timeout time.Duration
}

// Find returns a program's path, or "". It looks in sbin too, which cron and SSH often leave off the PATH.
func Find(name string) string {
	for _, candidate := range []string{name, filepath.Join("/usr/sbin", name), filepath.Join("/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// Run returns the program's standard output. Its error carries the end of what the program said.
func (r Runner) Run(ctx context.Context, name string, args ...string) (string, error) {
	line := name + " " + strings.Join(args, " ")
	path := Find(name)
	if path == "" {
		return "", fmt.Errorf("%s is not installed", name)
	}
	r.Timeout = cmp.Or(r.Timeout, defaultTimeout)
	if r.Trace != nil {
		r.Trace("running " + line)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("timed out after %s", r.Timeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "DEBIAN_FRONTEND=noninteractive")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("%s: %w", line, err)
	}
	// A program that hangs on a dead disk cannot be killed, so the deadline must not depend on its exit.
	exit, err := cancelable.Run(ctx, func() (error, error) { return cmd.Wait(), nil })
	if err == nil && exit != nil {
		said := strings.Join(strings.Fields(stderr.String()), " ")
		err = errors.New(cmp.Or(said[max(len(said)-600, 0):], exit.Error()))
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", line, err)
	}
	return stdout.String(), nil
}
