package ceph_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/ceph"
	"github.com/storagectl/storagectl/internal/fault"
)

// refusing returns a cluster with osd.7 on the node "a", whose Ceph refuses every command, and the commands that it got.
func refusing(t *testing.T) (*ceph.Cluster, *[]string) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := map[string]string{
			"GET /apis/apps/v1/deployments": `{"items": [{"metadata": {"namespace": "rook", "labels": {"app": "rook-ceph-osd", "ceph_daemon_id": "7"}},
				"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}}}}]}`,
			"GET /api/v1/pods": `{"items": [{"status": {"phase": "Running"}}]}`,
		}[r.Method+" "+r.URL.Path]
		w.Header().Set("Content-Type", "application/json")
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(api.Close)
	var commands []string
	kubectl := func(_ context.Context, args ...string) ([]byte, error) {
		commands = append(commands, strings.Join(args, " "))
		return nil, errors.New("EBUSY")
	}
	cluster, err := ceph.Find(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL}), kubectl)
	if err != nil {
		t.Fatal(err)
	}
	return cluster, &commands
}

func TestANodeThatCephNeedsIsRefused(t *testing.T) {
	cluster, commands := refusing(t)
	err := errors.Join(cluster.CheckRemoval(t.Context(), "a"), cluster.CheckRemoval(t.Context(), "b"))
	if fault.CodeOf(err) != fault.Refused || !strings.Contains(err.Error(), "node a: ceph osd ok-to-stop 7") || len(*commands) != 1 {
		t.Errorf("after %q: %v", *commands, err)
	}
}

func TestAnOperatorsNoOutIsNotCleared(t *testing.T) {
	cluster, commands := refusing(t)
	if err := cluster.ClearNoOut(t.Context()); err != nil || len(*commands) > 0 {
		t.Errorf("ran %q: %v", *commands, err)
	}
}
