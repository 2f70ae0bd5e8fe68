// Package remote is controlctl's SSH client, and its store of host keys.
//
// Start with [Dial]. A host's key is checked before we log in, so nothing reaches a host that fails the check.
package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialTimeout  = 10 * time.Second
	loginTimeout = 45 * time.Second
	// A host that leaves a keep-alive unanswered for this long has lost its power or its network.
	silenceLimit = 60 * time.Second
)

// Why a login failed.
var (
	ErrNoAnswer = errors.New("SSH does not answer")
	// ErrLoginFailed means that something runs there, which may be someone's live node.
	ErrLoginFailed = errors.New("answers on its SSH port, but the login fails")
)

// Target says how to log in to a host.
type Target struct {
	Address  string // HOST:PORT
	User     string
	Identity Identity
	// Via, unless it is nil, is the host through which Address is reached.
	Via *Client
	// Known are the keys that the host has shown before. It is asked for one of their types first.
	Known []ssh.PublicKey
	// CheckKey accepts or rejects a key that is not among Known. Its error is returned as it is.
	CheckKey func(ssh.PublicKey) error
}

// heardConn records whether the other side ever sent data.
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

// Dial logs in to a host.
func Dial(ctx context.Context, t Target) (*Client, error) {
	tcp, err := t.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrNoAnswer, err)
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, c := &heardConn{Conn: tcp}, &Client{sudo: t.User != "root"}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var rejected atomic.Pointer[error]
	link, channels, requests, err := ssh.NewClientConn(conn, t.Address, &ssh.ClientConfig{
		User: t.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(t.Identity.signers...)}, HostKeyAlgorithms: t.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			err := c.admit(t, key)
			if err != nil {
				rejected.Store(&err)
			}
			return err
		},
	})
	switch {
	case err == nil:
	case rejected.Load() != nil:
		return nil, *rejected.Load()
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%w (the login did not finish)", ErrLoginFailed)
	case !conn.heard.Load(): // typical of a tunnel whose far end is down
		return nil, fmt.Errorf("%w (%s closed the connection)", ErrNoAnswer, t.Address)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("%w (it rejects the SSH key)", ErrLoginFailed)
	default:
		return nil, fmt.Errorf("%w (%w)", ErrLoginFailed, err)
	}
	c.ssh = ssh.NewClient(link, channels, requests)
	go c.keepAlive()
	return c, nil
}

func (t Target) connect(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if t.Via != nil {
		return t.Via.DialContext(ctx, "tcp", t.Address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", t.Address)
}

// algorithms is nil, for the library's own order, where no key is known.
func (t Target) algorithms() []string {
	var names []string
	for _, key := range t.Known {
		if key.Type() == ssh.KeyAlgoRSA {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			names = append(names, key.Type())
		}
	}
	if names == nil {
		return nil
	}
	return append(names, ssh.SupportedAlgorithms().HostKeys...)
}

// admit checks the host key, and is called again at each rekeying.
func (c *Client) admit(t Target, key ssh.PublicKey) error {
	same := func(other ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), other.Marshal()) }
	if c.HostKey != nil {
		if !same(c.HostKey) {
			return errors.New("the host key changed during the connection")
		}
		return nil
	}
	c.HostKey, c.KeyWasKnown = key, slices.ContainsFunc(t.Known, same)
	if c.KeyWasKnown {
		return nil
	}
	return t.CheckKey(key)
}

func (c *Client) keepAlive() {
	for {
		time.Sleep(silenceLimit / 4)
		silence := time.AfterFunc(silenceLimit, c.Close)
		_, _, err := c.ssh.SendRequest("keepalive@openssh.com", true, nil)
		silence.Stop()
		if err != nil {
			return
		}
	}
}
