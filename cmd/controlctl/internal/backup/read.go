package backup

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"filippo.io/age"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	ageHeader = "age-encryption.org/"
	// maxKeyBytes bounds each entry but the snapshot, and maxSnapshotBytes is twice what etcd recommends as its limit.
	maxKeyBytes      = 1 << 20
	maxSnapshotBytes = 16 << 30
)

// File is a backup that has been checked from end to end.
type File struct {
	Manifest
	Keys map[string][]byte

	file    *os.File
	archive *zip.Reader
}

// Open reads a backup and its keys of these names. identity is the path of age's private keys, or "".
func Open(path, identity string, keys []string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Inputf("cannot read the backup: %w", err).Hintf(`name a file that "controlctl backup" wrote`)
	}
	f := &File{file: file, Keys: map[string][]byte{}}
	err = f.read(identity, keys)
	if err == nil {
		return f, nil
	}
	f.Close()
	if _, explained := errors.AsType[*fault.Error](err); !explained {
		err = fault.Refusef("is damaged, or is not a backup: %w", err).Hintf("nothing was changed; try another copy or an earlier backup")
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

// Close releases the file.
func (f *File) Close() { f.file.Close() }

// Snapshot returns etcd's data.
func (f *File) Snapshot() (io.ReadCloser, error) { return f.archive.Open(snapshotName) }

func (f *File) read(identity string, keys []string) error {
	plain, size, err := decrypt(f.file, identity)
	if err == nil {
		f.archive, err = zip.NewReader(plain, size)
	}
	if err != nil {
		return err
	}
	var manifest bytes.Buffer
	if err := f.copy(&manifest, manifestName, maxKeyBytes); err != nil {
		return err
	}
	if err := json.Unmarshal(manifest.Bytes(), &f.Manifest); err != nil {
		return err
	}
	if f.APIVersion != config.APIVersion || f.Kind != kind {
		return fault.Refusef("has the format %q, which this controlctl does not read", f.APIVersion+" "+f.Kind).
			Hintf("use the controlctl that wrote it")
	}
	for _, name := range keys {
		var key bytes.Buffer
		if err := f.copy(&key, name, maxKeyBytes); err != nil {
			return err
		}
		f.Keys[name] = key.Bytes()
	}
	check := newChecker()
	if err := f.copy(check, snapshotName, maxSnapshotBytes); err != nil {
		return err
	}
	sum, err := check.sum()
	if err == nil && sum != f.SHA256 {
		err = errors.New("its snapshot is not the one that it was written with")
	}
	return err
}

// copy reads an entry to its end, which is where the archive's own checksum is compared.
func (f *File) copy(to io.Writer, name string, limit int64) error {
	entry, err := f.archive.Open(name)
	if err != nil {
		return err
	}
	defer entry.Close()
	if info, err := entry.Stat(); err != nil || info.Size() > limit {
		return fmt.Errorf("%s is larger than %d bytes", name, limit)
	}
	if _, err := io.Copy(to, entry); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func decrypt(file *os.File, identity string) (io.ReaderAt, int64, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	start := make([]byte, len(ageHeader))
	if _, err := file.ReadAt(start, 0); err != nil || string(start) != ageHeader {
		return file, info.Size(), err
	}
	if identity == "" {
		return nil, 0, fault.Inputf("is encrypted").Hintf("pass the file with age's private key as --identity")
	}
	data, err := input.Read(identity, bytes.NewReader(nil))
	if err != nil {
		return nil, 0, err
	}
	identities, err := age.ParseIdentities(bytes.NewReader(data))
	if err != nil { // its message could quote the key
		return nil, 0, fault.Inputf("--identity %s holds no age private key", identity).Hintf("give the file that age-keygen wrote")
	}
	plain, size, err := age.DecryptReaderAt(file, info.Size(), identities...)
	if _, stranger := errors.AsType[*age.NoIdentityMatchError](err); stranger {
		return nil, 0, fault.Refusef("is not encrypted to the key in %s", identity).Hintf("pass the key of one of its recipients")
	}
	return plain, size, err
}
