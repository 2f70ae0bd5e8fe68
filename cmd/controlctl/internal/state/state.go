// Package state is a cluster's folder on the laptop: its lock, its SSH key and what runs remember.
//
// Start with [Open], and hold [Dir.Lock] while changing anything. A file is replaced whole or not at
// all, and only its owner can read it.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/storagectl/storagectl/internal/fault"
)

// Files in the folder that more than one package uses.
const (
	// IdentityFile is there from the first run that creates cloud servers until they are destroyed.
	IdentityFile = "cluster.json"
	// ManifestsFile is there once the cluster has been written for Cluster API.
	ManifestsFile = "manifests.yaml"
	// KubeconfigFile is the administrator's, once the cluster runs.
	KubeconfigFile = "kubeconfig"
)

// Dir is one cluster's state folder, which need not exist yet.
type Dir struct{ path string }

// Open returns the folder root/cluster. An empty root is the user's XDG state folder.
func Open(root, cluster string) (*Dir, error) {
	if !filepath.IsLocal(cluster) || cluster != filepath.Base(cluster) {
		return nil, fault.Inputf("cluster name %q is not a valid name for a state folder", cluster)
	}
	if root == "" {
		base := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(base) { // the XDG rule for a relative path
			home, err := os.UserHomeDir()
			if err != nil {
				return nil, fault.Inputf("cannot find a location for the state folder: %w", err).Hintf("pass --state-dir")
			}
			base = filepath.Join(home, ".local", "state")
		}
		root = filepath.Join(base, "controlctl")
	}
	path, err := filepath.Abs(filepath.Join(root, cluster))
	if err != nil {
		return nil, fmt.Errorf("state folder %s: %w", root, err)
	}
	return &Dir{path: path}, nil
}

// Path returns the absolute path of the folder, or of something in it.
func (d *Dir) Path(name ...string) string {
	return filepath.Join(append([]string{d.path}, name...)...)
}

// Lock creates the folder and keeps other runs out until unlock is called or the process dies.
func (d *Dir) Lock() (unlock func(), err error) {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, d.unusable(err)
	}
	if err := os.Chmod(d.path, 0o700); err != nil {
		return nil, d.unusable(err)
	}
	lock := flock.New(d.Path("lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, d.unusable(err)
	}
	if !locked {
		return nil, fault.Refusef("state folder %s: in use by another run%s", d.path, d.holder()).
			Hintf("wait for that run to end, which releases the lock")
	}
	_ = os.WriteFile(lock.Path(), fmt.Appendln(nil, os.Getpid()), 0o600) // it only improves the message above
	return func() { _ = lock.Unlock() }, nil
}

func (d *Dir) holder() string {
	data, _ := os.ReadFile(d.Path("lock"))
	if pid, err := strconv.Atoi(strings.TrimSpace(string(data))); err == nil {
		return fmt.Sprintf(" (process %d)", pid)
	}
	return ""
}

func (d *Dir) unusable(err error) error {
	return fault.Failf("state folder %s: %w", d.path, err).Hintf("make it writable, or pass another --state-dir")
}

// Read returns the named file; found is false where there is none.
func (d *Dir) Read(name string) (data []byte, found bool, err error) {
	data, err = os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, d.unusable(err)
	}
	return data, true, nil
}

// Write replaces the named file, which may be in a subfolder, atomically and durably.
func (d *Dir) Write(name string, data []byte) error {
	path := d.Path(name)
	parent := filepath.Dir(path)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return d.unusable(err)
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(parent), renameio.IgnoreUmask()); err != nil {
		return d.unusable(err)
	}
	// The rename must outlive a power cut before anything that depends on it is created.
	folder, err := os.Open(parent)
	if err != nil {
		return d.unusable(err)
	}
	defer folder.Close()
	if err := folder.Sync(); err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return d.unusable(err)
	}
	return nil
}

// Remove deletes the named file, if it is there.
func (d *Dir) Remove(name string) error {
	if err := os.Remove(d.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d.unusable(err)
	}
	return nil
}
