package state

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/fault"
)

// Files in the folder that OpenSSH reads as they are.
const (
	KeyFile        = "id_ed25519"
	KnownHostsFile = "known_hosts"
)

// Key is the cluster's SSH key pair.
type Key struct {
	Signer ssh.Signer
	Path   string // of the private half
}

// Public returns the public half as a line of authorized_keys, without comment or line end.
func (k Key) Public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.Signer.PublicKey())))
}

// Key reads the key pair; found is false where there is none.
func (d *Dir) Key() (key Key, found bool, err error) {
	data, found, err := d.Read(KeyFile)
	if !found {
		return Key{}, false, err
	}
	signer, err := ssh.ParsePrivateKey(data)
	if err != nil {
		return Key{}, false, fault.Failf("%s: is not a usable private key: %w", d.Path(KeyFile), err).
			Hintf("restore that file from a backup, without a passphrase")
	}
	return Key{Signer: signer, Path: d.Path(KeyFile)}, true, nil
}

// EnsureKey returns the key pair, and makes an Ed25519 pair where there is none. It needs the lock.
func (d *Dir) EnsureKey() (Key, error) {
	if key, found, err := d.Key(); found || err != nil {
		return key, err
	}
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Key{}, fmt.Errorf("making an SSH key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(private, "controlctl")
	if err != nil {
		return Key{}, fmt.Errorf("making an SSH key: %w", err)
	}
	if err := d.Write(KeyFile, pem.EncodeToMemory(block)); err != nil {
		return Key{}, err
	}
	key, _, err := d.Key()
	if err != nil {
		return Key{}, err
	}
	return key, d.Write(KeyFile+".pub", []byte(key.Public()+"\n"))
}
