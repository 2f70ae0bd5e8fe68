package remote

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// KnownHosts is the state folder's file of host keys, which OpenSSH reads and writes too. A host is
// known by an alias, since names and addresses are reused.
type KnownHosts struct {
	dir *state.Dir
	mu  sync.Mutex
}

// NewKnownHosts returns the store in dir, which need not exist yet.
func NewKnownHosts(dir *state.Dir) *KnownHosts { return &KnownHosts{dir: dir} }

// Keys returns those that a host is known by.
func (k *KnownHosts) Keys(alias string) ([]ssh.PublicKey, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entries, err := k.find(alias)
	var keys []ssh.PublicKey
	for _, entry := range entries {
		keys = append(keys, entry.Key)
	}
	return keys, err
}

// noKey matches no entry, which makes the library list those that it has.
type noKey struct{ ssh.PublicKey }

func (noKey) Type() string    { return "" }
func (noKey) Marshal() []byte { return nil }

func (k *KnownHosts) find(alias string) ([]knownhosts.KnownKey, error) {
	check, err := knownhosts.New(k.dir.Path(state.KnownHostsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fault.Failf("cannot read the known host keys: %w", err).Hintf("correct or remove that line")
	}
	err = check(net.JoinHostPort(alias, "22"), &net.TCPAddr{}, noKey{})
	if unknown, ok := errors.AsType[*knownhosts.KeyError](err); ok {
		return unknown.Want, nil
	}
	return nil, err
}

// Trust makes keys the only ones of a host.
func (k *KnownHosts) Trust(alias string, keys ...ssh.PublicKey) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	old, err := k.find(alias)
	if err != nil {
		return err
	}
	data, _, err := k.dir.Read(state.KnownHostsFile)
	if err != nil {
		return err
	}
	var file strings.Builder
	for i, line := range strings.Split(string(data), "\n") {
		if line != "" && !slices.ContainsFunc(old, func(entry knownhosts.KnownKey) bool { return entry.Line == i+1 }) {
			file.WriteString(line + "\n")
		}
	}
	for _, key := range keys {
		file.WriteString(knownhosts.Line([]string{alias}, key) + "\n")
	}
	return k.dir.Write(state.KnownHostsFile, []byte(file.String()))
}

// Dial logs in to the host called alias. Its key is trusted on first use, and must stay the same.
func (k *KnownHosts) Dial(ctx context.Context, alias string, t Target) (client *Client, err error) {
	if t.Known, err = k.Keys(alias); err != nil {
		return nil, err
	}
	t.CheckKey = func(key ssh.PublicKey) error {
		if len(t.Known) == 0 {
			return nil
		}
		return fault.Refusef("its SSH host key %s is not the one seen before (%s)",
			ssh.FingerprintSHA256(key), ssh.FingerprintSHA256(t.Known[0])).
			Hintf("either the host was reinstalled or someone is intercepting the connection; nothing was sent to the host").
			Hintf("once the key is confirmed on the server's console, run: ssh-keygen -f %s -R %s",
				text.ShellQuote(k.dir.Path(state.KnownHostsFile)), alias)
	}
	client, err = Dial(ctx, t)
	if err != nil || client.KeyWasKnown {
		return client, err
	}
	if err := k.Trust(alias, client.HostKey); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}
