// Package backup writes and reads the one file from which a cluster can be restored.
//
// Start with [Write] or [Open]. The file is a zip archive, encrypted with age where there are recipients. It holds
// backup.json, etcd.db and the cluster's keys under pki/. No copy of its contents touches the disk.
package backup

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/google/renameio/v2"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	manifestName = "backup.json"
	snapshotName = "etcd.db"
	kind         = "Backup"
)

// Manifest says what a backup is of.
type Manifest struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Name       string    `json:"name"`
	ID         string    `json:"id"`
	Kubernetes string    `json:"kubernetes"`
	Taken      time.Time `json:"taken"`
	// SHA256 is that of etcd's data, and Bytes its size.
	SHA256 string `json:"sha256"`
	Bytes  int64  `json:"bytes"`
}

// Target is where a backup goes.
type Target struct {
	Path       string
	Recipients []age.Recipient
}

// NewTarget checks the recipients, and refuses to replace a file unless overwrite is set.
func NewTarget(path string, recipients []string, overwrite bool) (Target, error) {
	target := Target{Path: path}
	for i, written := range recipients {
		parsed, err := age.ParseRecipients(strings.NewReader(written))
		if err != nil { // its message could quote a private key that was given by mistake
			return Target{}, fault.Inputf("--recipient number %d is not an age public key", i+1).
				Hintf(`it starts with age1, and "age-keygen -y FILE" prints it`)
		}
		target.Recipients = append(target.Recipients, parsed...)
	}
	if _, err := os.Lstat(path); err == nil && !overwrite {
		return Target{}, fault.Refusef("%s exists already", path).Hintf("name a new file")
	}
	return target, nil
}

// Write saves a backup with mode 0600, whole or not at all. snapshot writes etcd's data, whose checksum is verified.
func Write(to Target, m Manifest, keys map[string][]byte, snapshot func(io.Writer) error) (Manifest, error) {
	file, err := renameio.NewPendingFile(to.Path, renameio.WithTempDir(filepath.Dir(to.Path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return m, fault.Inputf("cannot write %s: %w", to.Path, err).Hintf("name a file in a folder that you can write to")
	}
	defer file.Cleanup() //nolint:errcheck // it does nothing once the file has its name
	var out io.Writer = file
	finish := func() error { return nil }
	if len(to.Recipients) > 0 {
		encrypted, err := age.Encrypt(file, to.Recipients...)
		if err != nil {
			return m, err
		}
		out, finish = encrypted, encrypted.Close
	}
	m, err = pack(out, m, keys, snapshot)
	if err == nil {
		err = finish()
	}
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return m, fmt.Errorf("backup %s: %w", to.Path, err)
	}
	return m, nil
}

func pack(out io.Writer, m Manifest, keys map[string][]byte, snapshot func(io.Writer) error) (Manifest, error) {
	m.APIVersion, m.Kind, m.Taken = config.APIVersion, kind, time.Now().UTC().Truncate(time.Second)
	archive := zip.NewWriter(out)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	add := func(name string, write func(io.Writer) error) error {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: m.Taken}
		header.SetMode(0o600)
		w, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		return write(w)
	}
	check := newChecker()
	err := add(snapshotName, func(w io.Writer) error { return snapshot(io.MultiWriter(w, check)) })
	if err == nil {
		m.SHA256, err = check.sum()
		m.Bytes = check.bytes
	}
	if err != nil {
		return m, err
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		err = errors.Join(err, add(name, func(w io.Writer) error { _, err := w.Write(keys[name]); return err }))
	}
	return m, errors.Join(err, add(manifestName, func(w io.Writer) error { return json.NewEncoder(w).Encode(m) }), archive.Close())
}

// checker verifies a snapshot as it passes. etcd ends one with the SHA-256 of all before it.
type checker struct {
	hash  hash.Hash
	tail  []byte
	bytes int64
}

func newChecker() *checker { return &checker{hash: sha256.New()} }

func (c *checker) Write(p []byte) (int, error) {
	c.tail, c.bytes = append(c.tail, p...), c.bytes+int64(len(p))
	if extra := len(c.tail) - sha256.Size; extra > 0 {
		_, _ = c.hash.Write(c.tail[:extra]) // a hash never fails
		c.tail = append(c.tail[:0], c.tail[extra:]...)
	}
	return len(p), nil
}

func (c *checker) sum() (string, error) {
	if c.bytes <= sha256.Size || !bytes.Equal(c.hash.Sum(nil), c.tail) {
		return "", errors.New("etcd's snapshot does not match its checksum")
	}
	return hex.EncodeToString(c.tail), nil
}
