package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	commandTimeout = 45 * time.Minute
	maxOutputBytes = 16 << 20
)

// Client is a host that we are logged in to. Its methods may run at once.
type Client struct {
	// HostKey is the key that the host showed. KeyWasKnown is true where it was among [Target.Known].
	HostKey     ssh.PublicKey
	KeyWasKnown bool

	ssh  *ssh.Client
	sudo bool
}

// Close ends the connection.
func (c *Client) Close() { _ = c.ssh.Close() } // nothing is left to flush

// DialContext connects to an address as the host sees it.
func (c *Client) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return c.ssh.DialContext(ctx, network, address)
}

// Output is what a command did.
type Output struct {
	Stdout []byte
	Stderr string
	Code   int
}

// Err returns nil for exit code 0, and otherwise the end of what the command said.
func (o Output) Err(what string) error {
	if o.Code == 0 {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(o.Stderr), "\n")
	return fault.Failf("%s exited with %d: %.600s", what, o.Code, strings.Join(lines[max(0, len(lines)-3):], "; "))
}

// capped limits how much of a command's output is kept in memory.
type capped struct{ data []byte }

func (c *capped) Write(p []byte) (int, error) {
	c.data = append(c.data, p[:min(len(p), maxOutputBytes-len(c.data))]...)
	return len(p), nil
}

// Run runs a shell command as root. Its exit code is in the output, not the error. When ctx ends, so
// does the connection. A secret goes in stdin, never in the command.
func (c *Client) Run(ctx context.Context, command string, stdin io.Reader) (Output, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, os.ErrDeadlineExceeded)
	defer cancel()
	defer context.AfterFunc(ctx, c.Close)()
	if c.sudo {
		command = "sudo -n sh -c " + text.ShellQuote(command)
	}
	var stdout, stderr capped
	session, err := c.ssh.NewSession()
	if err == nil {
		session.Stdin, session.Stdout, session.Stderr = stdin, &stdout, &stderr
		err = session.Run(command)
		_ = session.Close() // it has ended either way
	}
	out := Output{Stdout: stdout.data, Stderr: string(stderr.data)}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		out.Code, err = exit.ExitStatus(), nil
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return out, fault.Failf("the SSH connection was lost: %w", err).Hintf("run the command again; what is done is kept")
	}
	return out, nil
}

// WriteFile replaces a file as root, whole or not at all, and makes its folder.
func (c *Client) WriteFile(ctx context.Context, name string, data []byte, mode fs.FileMode) error {
	const script = `mkdir -p "${f%%/*}" && umask 077 && t=$(mktemp "$f.XXXXXX") && cat >"$t" && ` +
		`test "$(wc -c <"$t")" -eq %d && chmod %o "$t" && sync "$t" && mv "$t" "$f" || { rm -f "$t"; exit 1; }`
	out, err := c.Run(ctx, "f="+text.ShellQuote(name)+"; "+fmt.Sprintf(script, len(data), mode.Perm()), bytes.NewReader(data))
	if err != nil {
		return err
	}
	return out.Err("writing " + name)
}
