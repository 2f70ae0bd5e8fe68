package backup_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"filippo.io/age"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/backup"
)

const secret = "the private key of the authority"

func snapshot() []byte {
	data := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

func write(path string, data []byte, recipients ...string) error {
	target, err := backup.NewTarget(path, recipients, false)
	if err != nil {
		return err
	}
	_, err = backup.Write(target, backup.Manifest{Name: "acme"}, map[string][]byte{"pki/ca.key": []byte(secret)}, func(w io.Writer) error {
		_, err := io.CopyBuffer(w, io.LimitReader(bytes.NewReader(data), 1<<30), make([]byte, 1001))
		return err
	})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, reason string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), reason) {
		t.Errorf("got %v, want %q", err, reason)
	}
}

// read returns all that a restore would use.
func read(path, identity string) (string, error) {
	f, err := backup.Open(path, identity, []string{"pki/ca.key"})
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := f.Snapshot()
	if err != nil {
		return "", err
	}
	all, err := io.ReadAll(data)
	return f.Name + string(f.Keys["pki/ca.key"]) + string(all), err
}

func newKey(t *testing.T) (path, recipient string) {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	path = filepath.Join(t.TempDir(), "key.txt")
	must(t, os.WriteFile(path, []byte("# a comment\r\n"+key.String()+"\r\n"), 0o600))
	return path, key.Recipient().String()
}

func TestABackupIsReadWholeOrRefused(t *testing.T) {
	identity, recipient := newKey(t)
	whole := "acme" + secret + string(snapshot())
	for _, recipients := range [][]string{nil, {recipient}} {
		path := filepath.Join(t.TempDir(), "backup")
		must(t, write(path, snapshot(), recipients...))
		if info, _ := os.Stat(path); info.Mode() != 0o600 {
			t.Errorf("its mode is %v", info.Mode())
		}
		if got, err := read(path, identity); got != whole {
			t.Fatalf("it reads differently: %v", err)
		}
		good, err := os.ReadFile(path)
		must(t, err)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 150 {
			// The keys and the archive's directory are at the end.
			at, damaged := len(good)-1-random.IntN([]int{600, len(good)}[i%2]), bytes.Clone(good)
			if damaged[at] ^= 1 << random.IntN(8); i%3 == 0 {
				damaged = good[:at]
			}
			must(t, os.WriteFile(path, damaged, 0o600))
			if got, err := read(path, identity); err == nil && got != whole {
				t.Fatalf("damage at byte %d of %d went unnoticed", at, len(good))
			}
		}
		must(t, os.WriteFile(path, good[:len(good)/2], 0o600))
		_, err = read(path, identity)
		wantError(t, err, "is damaged")
	}
}

func TestWhatIsRefused(t *testing.T) {
	dir := t.TempDir()
	path, torn := filepath.Join(dir, "backup"), snapshot()
	torn[7] ^= 1
	wantError(t, write(path, torn), "does not match its checksum")
	identity, recipient := newKey(t)
	private, _ := os.ReadFile(identity)
	err := write(path, snapshot(), string(private))
	if wantError(t, err, "not an age public key"); strings.Contains(fmt.Sprint(err), "AGE-SECRET") {
		t.Error("the message shows the private key")
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}

	must(t, write(path, snapshot(), recipient))
	wantError(t, write(path, snapshot()), "exists already")
	_, err = read(path, "")
	wantError(t, err, "is encrypted")
	stranger, _ := newKey(t)
	_, err = read(path, stranger)
	wantError(t, err, "is not encrypted to the key")
}

func TestASnapshotFromAnotherBackupIsRefused(t *testing.T) {
	path, sum := filepath.Join(t.TempDir(), "backup"), sha256.Sum256([]byte("other"))
	var mixed bytes.Buffer
	archive := zip.NewWriter(&mixed)
	must(t, archive.AddFS(fstest.MapFS{
		"backup.json": {Data: []byte(`{"apiVersion": "storagectl/v1", "kind": "Backup", "sha256": "00"}`)},
		"etcd.db":     {Data: append([]byte("other"), sum[:]...)},
		"pki/ca.key":  {},
	}))
	must(t, archive.Close())
	must(t, os.WriteFile(path, mixed.Bytes(), 0o600))
	_, err := read(path, "")
	wantError(t, err, "not the one that it was written with")
}
