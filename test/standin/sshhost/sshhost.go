// Package sshhost stands in for a dedicated server: an SSH server on loopback whose disks are image files.
//
// Start with [Start]. Commands run in a shell in the host's own folder, and the uploaded agent is always
// given --images, so it never sees this machine's disks. A Host is a Machine for the Robot stand-in.
package sshhost

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// Config describes a host. Only Home and Images are needed.
type Config struct {
	// Home is root's home, an existing folder.
	Home string
	// Images is the folder with machine.yaml.
	Images string
	// Listen is the HOST:PORT of its SSH server; a free port on loopback if empty.
	Listen string
	// User is who may log in; root if empty.
	User string
	// BootTime is the time from a reset until SSH answers; a negative one never ends.
	BootTime time.Duration
	// Machine is what uname calls the architecture; this machine's if empty.
	Machine string
	// Agent, if set, runs in place of the uploaded one, for a system that cannot run Linux programs.
	Agent string
	// HideHostKey keeps the rescue system's host key from Robot; Impostor gives Robot another.
	HideHostKey, Impostor bool
	// Handle, unless it is nil, is offered each command first.
	Handle func(command string, stdin io.Reader, stdout io.Writer) (handled bool, err error)
}

// Host is a running stand-in. It begins switched off: it hangs up on every connection.
type Host struct {
	// Address is the HOST:PORT of its SSH server.
	Address string

	config   Config
	listener net.Listener
	ctx      context.Context
	stop     context.CancelFunc
	sessions sync.WaitGroup
	logins   atomic.Int64

	mu       sync.Mutex
	system   *system
	commands []string
	filter   func(stdout []byte) []byte
}

// system is what runs from one boot to the next.
type system struct {
	hostname string
	up       time.Time
	hostKey  ssh.Signer
	keys     []ssh.PublicKey
}

// Start listens on a free loopback port.
func Start(config Config) (*Host, error) {
	ctx, stop := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		stop()
		return nil, err
	}
	config.Machine = cmp.Or(config.Machine, map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH])
	h := &Host{Address: listener.Addr().String(), config: config, listener: listener, ctx: ctx, stop: stop}
	h.sessions.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			h.sessions.Go(func() { h.serve(conn) })
		}
	})
	return h, nil
}

// Close stops the host and whatever runs on it.
func (h *Host) Close() {
	h.stop()
	_ = h.listener.Close() // it only ends the accepting
	h.sessions.Wait()
}

// NewKey returns a fresh SSH key.
func NewKey() ssh.Signer {
	// Neither call can fail for Ed25519.
	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	return signer
}

// RunOS makes the host run an installed OS at once, with a new host key, letting these keys in.
func (h *Host) RunOS(keys ...ssh.PublicKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.system = &system{hostname: "node", hostKey: NewKey(), keys: keys}
}

// Boot starts an installed OS, which takes the boot time.
func (h *Host) Boot(hostKey ssh.Signer, keys []ssh.PublicKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.system = &system{hostname: "node", up: time.Now().Add(h.config.BootTime), hostKey: hostKey, keys: keys}
}

// Reset starts the rescue system where rescue holds its keys, and otherwise leaves the host off.
func (h *Host) Reset(rescue []ssh.PublicKey) []ssh.PublicKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.system = nil; rescue == nil || h.config.BootTime < 0 {
		return nil
	}
	h.system = &system{hostname: "rescue", up: time.Now().Add(h.config.BootTime), hostKey: NewKey(), keys: rescue}
	switch {
	case h.config.HideHostKey:
		return nil
	case h.config.Impostor:
		return []ssh.PublicKey{NewKey().PublicKey()}
	}
	return []ssh.PublicKey{h.system.hostKey.PublicKey()}
}

// Garble passes the agent's standard output through filter from now on; nil stops that.
func (h *Host) Garble(filter func(stdout []byte) []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.filter = filter
}

// Logins counts the attempts to log in.
func (h *Host) Logins() int64 { return h.logins.Load() }

// Commands returns the commands that the host was sent.
func (h *Host) Commands() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.commands)
}

func (h *Host) serve(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(h.ctx, func() { _ = conn.Close() })()
	h.mu.Lock()
	running := h.system
	h.mu.Unlock()
	if running == nil || time.Now().Before(running.up) {
		return
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		h.logins.Add(1)
		if meta.User() == cmp.Or(h.config.User, "root") && slices.ContainsFunc(running.keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) }) {
			return &ssh.Permissions{}, nil
		}
		return nil, errors.New("unknown key")
	}}
	config.AddHostKey(running.hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for request := range channels {
		if channel, requests, err := request.Accept(); err == nil {
			h.sessions.Go(func() { h.session(running, channel, requests) })
		}
	}
}
