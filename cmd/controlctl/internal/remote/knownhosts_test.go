package remote_test

import (
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

func TestTrustReplacesTheKeysOfOneHostOnly(t *testing.T) {
	dir, err := state.Open(t.TempDir(), "acme")
	if err != nil {
		t.Fatal(err)
	}
	known, want := remote.NewKnownHosts(dir), map[string]ssh.PublicKey{}
	for _, alias := range []string{"node-1", "node-10", "node-1"} {
		want[alias] = sshhost.NewKey().PublicKey()
		if err := known.Trust(alias, want[alias]); err != nil {
			t.Fatal(err)
		}
	}
	for alias, key := range want {
		got, err := known.Keys(alias)
		if err != nil || len(got) != 1 || ssh.FingerprintSHA256(got[0]) != ssh.FingerprintSHA256(key) {
			t.Errorf("%s has %d keys, or the wrong one; %v", alias, len(got), err)
		}
	}
}
