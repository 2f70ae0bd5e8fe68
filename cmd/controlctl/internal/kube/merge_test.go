package kube_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

func kubeconfig(name, authority, token string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: %[1]s,
  clusters: [{name: %[1]s, cluster: {server: "https://%[1]s.example.com", certificate-authority-data: %[2]s}}],
  users: [{name: %[1]s-admin, user: {token: %[3]s}}], contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s-admin}}]}`,
		name, authority, token)
}

func TestAMergeNeverReplacesAnotherCluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	t.Setenv("KUBECONFIG", path)
	for _, file := range [][]byte{kubeconfig("shop", "AAAA", "theirs"), kubeconfig("acme", "BBBB", "old"), kubeconfig("acme", "BBBB", "new")} {
		if _, err := kube.Merge(file); err != nil {
			t.Fatal(err)
		}
	}
	before, _ := os.ReadFile(path)
	merged, err := clientcmd.Load(before)
	if err != nil || merged.CurrentContext != "acme" || merged.AuthInfos["acme-admin"].Token != "new" || merged.AuthInfos["shop-admin"].Token != "theirs" {
		t.Fatalf("%v:\n%s", err, before)
	}
	_, err = kube.Merge(kubeconfig("shop", "CCCC", "ours"))
	if after, _ := os.ReadFile(path); !strings.Contains(fmt.Sprint(err), "of another cluster") || string(after) != string(before) {
		t.Errorf("got %v, and the file\n%s", err, after)
	}
}
