package state

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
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

	private []byte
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
	key, err = d.parseKey(data)
	return key, err == nil, err
}

func (d *Dir) parseKey(data []byte) (Key, error) {
	signer, err := ssh.ParsePrivateKey(data)
	if err != nil {
		return Key{}, fault.Failf("%s: is not a usable private key: %w", d.Path(KeyFile), err).
			Hintf("restore that file from a backup, without a passphrase")
	}
	return Key{Signer: signer, Path: d.Path(KeyFile), private: data}, nil
}

// NewKey makes an Ed25519 pair, which is not in the folder until [Dir.SaveKey].
func (d *Dir) NewKey() (Key, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Key{}, fmt.Errorf("making an SSH key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(private, "controlctl")
	if err != nil {
		return Key{}, fmt.Errorf("making an SSH key: %w", err)
	}
	return d.parseKey(pem.EncodeToMemory(block))
}

// SaveKey writes both halves of the pair. It needs the lock.
func (d *Dir) SaveKey(key Key) error {
	if err := d.Write(KeyFile+".pub", []byte(key.Public()+"\n")); err != nil {
		return err
	}
	return d.Write(KeyFile, key.private)
}

// EnsureKey returns the key pair, and makes and saves one where there is none. It needs the lock.
func (d *Dir) EnsureKey() (Key, error) {
	if key, found, err := d.Key(); found || err != nil {
		return key, err
	}
	key, err := d.NewKey()
	if err != nil {
		return Key{}, err
	}
	return key, d.SaveKey(key)
}

// RetireKey makes room for a new pair. The old one stays under a name that ends in suffix, since it
// may open machines that we do not know of.
func (d *Dir) RetireKey(suffix string) error {
	data, found, err := d.Read(KeyFile)
	if !found {
		return err
	}
	if err := d.Write(KeyFile+"."+suffix, data); err != nil {
		return err
	}
	return errors.Join(d.Remove(KeyFile), d.Remove(KeyFile+".pub"))
}
