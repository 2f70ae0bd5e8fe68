package state_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/tier"
)

func open(t *testing.T) *state.Dir {
	t.Helper()
	dir, err := state.Open(t.TempDir(), "acme")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
		t.Errorf("%s: %v, %v; want mode %v", path, info, err, want)
	}
}

func TestOpenFollowsXDGAndCreatesNothing(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for xdg, want := range map[string]string{
		filepath.Join(home, "x"): "x/controlctl/acme",
		"relative":               ".local/state/controlctl/acme",
	} {
		t.Setenv("XDG_STATE_HOME", xdg)
		if dir, err := state.Open("", "acme"); err != nil || dir.Path() != filepath.Join(home, want) {
			t.Errorf("XDG_STATE_HOME=%s: %v, %v; want %s", xdg, dir, err, want)
		}
	}
	if entries, _ := os.ReadDir(home); len(entries) > 0 {
		t.Errorf("created %v", entries)
	}
	if _, err := state.Open(home, "../acme"); fault.CodeOf(err) != fault.BadInput {
		t.Errorf("a name that leaves the folder: %v", err)
	}
}

func TestLockExcludes(t *testing.T) {
	dir := open(t)
	unlock, err := dir.Lock()
	if err != nil {
		t.Fatal(err)
	}
	wantMode(t, dir.Path(), 0o700)
	if _, err := dir.Lock(); fault.CodeOf(err) != fault.Refused || !strings.Contains(err.Error(), "another run (process ") {
		t.Fatalf("second lock: %v", err)
	}
	unlock()
	if unlock, err = dir.Lock(); err != nil {
		t.Fatal(err)
	}
	unlock()
}

func TestDocuments(t *testing.T) {
	dir := open(t)
	if _, found, err := state.Load[[]int](dir, "a/b.json"); found || err != nil {
		t.Fatalf("absent: %v, %v", found, err)
	}
	if err := state.Save(dir, "a/b.json", []int{7}); err != nil {
		t.Fatal(err)
	}
	wantMode(t, dir.Path("a/b.json"), 0o600)
	if got, _, err := state.Load[[]int](dir, "a/b.json"); err != nil || len(got) != 1 || got[0] != 7 {
		t.Fatalf("read back %v, %v", got, err)
	}
	for content, want := range map[string]string{
		`{"version": 2, "data": "new"}`: "has version 2",
		`{"version": 1, "da`:            "is damaged",
		`{"data": [1]}`:                 "no version",
	} {
		if err := dir.Write("c.json", []byte(content)); err != nil {
			t.Fatal(err)
		}
		if _, _, err := state.Load[[]int](dir, "c.json"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", content, err, want)
		}
	}
}

func TestKeyIsMadeOnceAndOpenSSHReadsIt(t *testing.T) {
	dir := open(t)
	key, err := dir.EnsureKey()
	if err != nil {
		t.Fatal(err)
	}
	wantMode(t, key.Path, 0o600)
	if again, err := dir.EnsureKey(); err != nil || again.Public() != key.Public() {
		t.Fatalf("the key changed: %v", err)
	}
	keygen := binary.Command{Path: tier.Program(t, tier.Tools, "ssh-keygen")}
	keygen.Run(t, "-y", "-f", key.Path).Want(t, 0, "ssh-ed25519 ", key.Public())
}

func TestARetiredKeyIsKept(t *testing.T) {
	dir := open(t)
	if _, err := dir.EnsureKey(); err != nil {
		t.Fatal(err)
	}
	before, _, _ := dir.Read(state.KeyFile)
	err := dir.RetireKey("old")
	kept, _, _ := dir.Read(state.KeyFile + ".old")
	if _, found, _ := dir.Key(); err != nil || found || string(kept) != string(before) {
		t.Errorf("kept %d of %d bytes; still in use: %t; %v", len(kept), len(before), found, err)
	}
}
