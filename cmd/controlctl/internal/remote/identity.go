package remote

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const agentTimeout = 2 * time.Minute // long enough to touch a security key

// Identity is the keys that we log in with.
type Identity struct {
	// Public is the key that the rescue system is told to let in. It is nil while there is none.
	Public ssh.PublicKey
	// Unattended is the key that CAPH can be given, from a file without a passphrase. It is zero while there is none.
	Unattended state.Key

	signers []ssh.Signer
}

// Empty reports whether there is no key to log in with.
func (id Identity) Empty() bool { return len(id.signers) == 0 }

// Has reports whether we can log in with the key in a line of authorized_keys.
func (id Identity) Has(line string) bool {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	return err == nil && slices.ContainsFunc(id.signers, func(s ssh.Signer) bool {
		return bytes.Equal(s.PublicKey().Marshal(), key.Marshal())
	})
}

// LoadIdentity gathers the keys to try: the one in keyFile, the state folder's, and those of ssh-agent.
// A keyFile that is public or has a passphrase names a key of ssh-agent. Such a key cannot be handed
// to CAPH, so then, as without a keyFile, the state folder gets its own if create is set.
func LoadIdentity(ctx context.Context, keyFile string, dir *state.Dir, create bool) (Identity, error) {
	var id Identity
	keyFile, err := chosenKey(keyFile, dir)
	if err != nil {
		return id, err
	}
	held := agentSigners(ctx)
	if keyFile != "" {
		signer, plain, err := readKey(keyFile, held)
		if err != nil {
			return id, fault.Wrap(err).Hintf("choose the key with --ssh-key; the last choice is saved in %s", dir.Path(choiceFile))
		}
		id.Public, id.signers = signer.PublicKey(), []ssh.Signer{signer}
		held = nil // with a chosen key, the other keys of ssh-agent are not tried
		if plain {
			id.Unattended = state.Key{Signer: signer, Path: keyFile}
		}
		if create {
			if err := state.Save(dir, choiceFile, keyChoice{keyFile}); err != nil {
				return id, err
			}
		}
	}
	own, found, err := dir.Key()
	if err == nil && !found && create && id.Unattended.Signer == nil {
		own, err = dir.EnsureKey()
		found = true
	}
	if err != nil {
		return id, err
	}
	if found {
		id.signers = append(id.signers, own.Signer)
		if id.Public == nil {
			id.Public = own.Signer.PublicKey()
		}
		if id.Unattended.Signer == nil {
			id.Unattended = own
		}
	}
	id.signers = append(id.signers, held...)
	return id, nil
}

const choiceFile = "ssh-key.json"

type keyChoice struct {
	Path string `json:"path"`
}

// chosenKey falls back on the key file of an earlier run, so that a forgotten flag does not give CAPH another key.
func chosenKey(keyFile string, dir *state.Dir) (string, error) {
	if keyFile != "" {
		return filepath.Abs(keyFile)
	}
	choice, _, err := state.Load[keyChoice](dir, choiceFile)
	return choice.Path, err
}

func readKey(path string, held []ssh.Signer) (signer ssh.Signer, plain bool, err error) {
	data, err := input.Read(path, bytes.NewReader(nil))
	if err != nil {
		return nil, false, err
	}
	signer, err = ssh.ParsePrivateKey(data)
	if err == nil {
		return signer, true, nil
	}
	public, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		public = locked.PublicKey
	}
	if public == nil {
		return nil, false, fault.Inputf("%s is not an SSH key that can be read", path).
			Hintf("give a private key in OpenSSH's format, or the .pub file of a key in ssh-agent")
	}
	for _, signer := range held {
		if bytes.Equal(signer.PublicKey().Marshal(), public.Marshal()) {
			return signer, false, nil
		}
	}
	return nil, false, fault.Inputf("%s is a public key or has a passphrase, and ssh-agent does not hold it", path).
		Hintf("load the key with ssh-add")
}

// agentSigners returns none where there is no agent. The connection lasts as long as ctx.
func agentSigners(ctx context.Context) []ssh.Signer {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	signers, _ := agent.NewClient(timedConn{conn}).Signers()
	return signers
}

// timedConn gives each request to the agent a deadline.
type timedConn struct{ conn net.Conn }

func (c timedConn) Read(p []byte) (int, error) { return c.conn.Read(p) }

func (c timedConn) Write(p []byte) (int, error) {
	if err := c.conn.SetDeadline(time.Now().Add(agentTimeout)); err != nil {
		return 0, err
	}
	return c.conn.Write(p)
}
