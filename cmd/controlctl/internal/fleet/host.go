package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	dialTimeout    = 10 * time.Second
	loginTimeout   = 45 * time.Second
	commandTimeout = 20 * time.Minute
	maxOutputBytes = 16 << 20
	// Under root's home, since /run and /tmp may forbid execution.
	agentFolder = ".cache/controlctl"
)

// Host is a server that we are logged in to.
type Host struct {
	Number   int64
	InRescue bool

	client  *ssh.Client
	key     string
	machine string // the architecture, as uname spells it
}

// Close ends the connection.
func (h *Host) Close() { _ = h.client.Close() } // nothing is left to flush

// heardConn notes whether the other side ever spoke.
type heardConn struct {
	net.Conn
	heard atomic.Bool
}

func (c *heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	return n, err
}

func dial(ctx context.Context, address string, identity Identity) (*Host, error) {
	tcp, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrSilent, err)
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, host := &heardConn{Conn: tcp}, &Host{}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	client, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: "root",
		Auth: []ssh.AuthMethod{ssh.PublicKeys(identity.signers...)},
		// Which keys count depends on whether this is the rescue system, so the caller judges it. A
		// login by key gives a stranger nothing to use.
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if seen := ssh.FingerprintSHA256(key); host.key == "" {
				host.key = seen
			} else if seen != host.key {
				return errors.New("the host key changed during the connection")
			}
			return nil
		},
	})
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%w (the login did not finish)", ErrShutOut)
	case !conn.heard.Load(): // as a tunnel does whose far end is down
		return nil, fmt.Errorf("%w (%s hangs up)", ErrSilent, address)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("%w (it rejects our key)", ErrShutOut)
	default:
		return nil, fmt.Errorf("%w (%w)", ErrShutOut, err)
	}
	host.client = ssh.NewClient(client, channels, requests)
	out, err := host.run(ctx, "uname -nm", nil)
	// A shell's start-up files may print first.
	words := strings.Fields(string(out.Stdout))
	if err != nil || out.Code != 0 || len(words) < 2 {
		host.Close()
		return nil, fmt.Errorf("%w (root cannot run commands)", ErrShutOut)
	}
	host.InRescue, host.machine = words[len(words)-2] == "rescue", words[len(words)-1]
	return host, nil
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

// capped keeps a host that never stops talking from filling our memory.
type capped struct{ data []byte }

func (c *capped) Write(p []byte) (int, error) {
	c.data = append(c.data, p[:min(len(p), maxOutputBytes-len(c.data))]...)
	return len(p), nil
}

func (h *Host) run(ctx context.Context, command string, stdin io.Reader) (Output, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, os.ErrDeadlineExceeded)
	defer cancel()
	defer context.AfterFunc(ctx, h.Close)()
	var stdout, stderr capped
	session, err := h.client.NewSession()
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
		return out, fault.Failf("the SSH connection broke off: %w", err).Hintf("run the command again; what is done is kept")
	}
	return out, nil
}

// RunAgent runs storagectl on host, after uploading it unless it is there. Its exit code is in the
// output, not the error.
func (f *Fleet) RunAgent(ctx context.Context, host *Host, args ...string) (Output, error) {
	agent, err := f.Agents.forMachine(host.machine)
	if err != nil {
		return Output{}, err
	}
	path := agentFolder + "/storagectl-" + agent.SHA256[:16]
	out, err := host.run(ctx, "test -x "+path, nil)
	if err == nil && out.Code != 0 {
		// The name appears only once the file is whole.
		script := fmt.Sprintf("mkdir -p %[1]s && rm -f %[1]s/storagectl-* && cat >%[2]s.part && test $(wc -c <%[2]s.part) -eq %[3]d && "+
			"chmod 700 %[2]s.part && mv %[2]s.part %[2]s", agentFolder, path, len(agent.data))
		if out, err = host.run(ctx, script, bytes.NewReader(agent.data)); err == nil {
			err = out.Err("the upload of the agent")
		}
	}
	if err != nil {
		return Output{}, err
	}
	command := "./" + path
	for _, arg := range args {
		command += " " + text.ShellQuote(arg)
	}
	return host.run(ctx, command, nil)
}
