package rollout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/ceph"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// DiskHost is a host that runs a node, for work on its disks.
type DiskHost struct {
	cluster *Cluster
	host    *objects.Host
}

// DiskHost refuses a server that is in CAPH's hands.
func (c *Cluster) DiskHost(ctx context.Context, server int64) (*DiskHost, error) {
	host, err := c.memberHost(server)
	if err != nil {
		return nil, err
	}
	if host.State != objects.Provisioned || host.Machine == nil || host.Machine.Node == "" {
		return nil, fault.Refusef("server %d runs no node", server).
			Hintf(`wait for its install; for a server that is not in use, "controlctl host rescan" approves new disks`)
	}
	// This also settles the host key of its present installation.
	scans, err := c.scanAll(ctx, []*objects.Host{host}, noProgress{})
	if err == nil && scans[server].err != nil {
		err = fault.Wrap(fmt.Errorf("server %d gave no report: %w", server, scans[server].err)).Hintf("run this again once it is up")
	}
	return &DiskHost{c, host}, err
}

type noProgress struct{}

func (noProgress) Update(string, string) {}
func (noProgress) Done(string, string)   {}
func (noProgress) Fail(string, string)   {}

// Node returns its name in Kubernetes.
func (h *DiskHost) Node() string { return h.host.Machine.Node }

// RunAgent runs this release's storagectl there.
func (h *DiskHost) RunAgent(ctx context.Context, args ...string) (remote.Output, error) {
	host, err := h.cluster.connect(ctx, h.host)
	if err != nil {
		return remote.Output{}, err
	}
	defer host.Close()
	return h.cluster.fleet.RunAgent(ctx, host, args...)
}

// Approved returns the IDs of the disks in its approval.
func (h *DiskHost) Approved(ctx context.Context) ([]string, error) {
	_, approvals, err := h.cluster.approvals(ctx)
	if i := approvalIndex(approvals, h.host.ServerID); i >= 0 {
		return approvals.Hosts[i].DiskIDs, err
	}
	return nil, err
}

// Approve does what "host rescan" does.
func (h *DiskHost) Approve(ctx context.Context) error {
	if err := h.cluster.refresh(ctx); err != nil { // a swap takes hours
		return err
	}
	r, err := h.cluster.Rescan(ctx, h.host.ServerID, noProgress{})
	if err != nil {
		return err
	}
	return h.cluster.ApplyRescan(ctx, r)
}

// InCluster reaches the workload cluster with the kubeconfig that Cluster API keeps for it.
func (h *DiskHost) InCluster(ctx context.Context, work func(context.Context, *rest.Config, ceph.Kubectl) error) error {
	w, err := workload.Open(ctx, h.cluster.client, h.cluster.file)
	if err != nil {
		return fmt.Errorf("cannot reach Rook in the workload cluster: %w", err)
	}
	return work(ctx, w.Config, func(ctx context.Context, args ...string) ([]byte, error) {
		return kubectl(ctx, w.Kubeconfig, args)
	})
}

// kubectl runs the user's own, since the masters may be cloud servers that we cannot log in to.
func kubectl(ctx context.Context, kubeconfig []byte, args []string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "controlctl-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only we can read it
	path := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(path, kubeconfig, 0o600); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig=" + path}, args...)...)
	command.Stderr = &stderr
	out, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fault.Failf("this command requires kubectl to reach Ceph, and kubectl is not on the PATH").Hintf("install kubectl")
	}
	if err != nil {
		return out, fmt.Errorf("%w: %.600s", err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return out, nil
}
