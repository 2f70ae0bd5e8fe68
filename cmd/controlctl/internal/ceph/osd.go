package ceph

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// OSD is one of Ceph's storage daemons.
type OSD struct {
	ID int `json:"osd"`
	// UUID is also in the label of its partition. It is empty for one that was purged and still has its Deployment.
	UUID string `json:"uuid"`
	Up   int    `json:"up"`
}

func (o OSD) String() string { return fmt.Sprint("osd.", o.ID) }

type osdMap struct {
	OSDs  []OSD
	Pools []struct{ Size int }
}

func (c *Cluster) osdMap(ctx context.Context) (osdMap, error) {
	var m osdMap
	out, err := c.Run(ctx, "osd", "dump", "--format=json")
	if err == nil && (json.Unmarshal(out, &m) != nil || m.OSDs == nil) {
		err = fault.Failf("Ceph's OSDs cannot be read from %.100q", out)
	}
	return m, err
}

// OSDs returns those that Rook runs on a node.
func (c *Cluster) OSDs(ctx context.Context, node string) ([]OSD, error) {
	ids := c.IDs("osd", node)
	if len(ids) == 0 {
		return nil, nil
	}
	m, err := c.osdMap(ctx)
	var osds []OSD
	for _, written := range ids {
		if id, badID := strconv.Atoi(written); badID == nil {
			osd := OSD{ID: id}
			if i := slices.IndexFunc(m.OSDs, func(o OSD) bool { return o.ID == id }); i >= 0 {
				osd = m.OSDs[i]
			}
			osds = append(osds, osd)
		}
	}
	return osds, err
}

// CheckStop refuses where Ceph could not serve all its data without an OSD that runs.
func (c *Cluster) CheckStop(ctx context.Context, osd OSD) error {
	if osd.Up == 0 {
		return nil
	}
	if _, err := c.Run(ctx, "osd", "ok-to-stop", fmt.Sprint(osd.ID)); err != nil {
		return fault.Refusef("Ceph cannot do without %s: %w", osd, err).Hintf("wait until Ceph has other copies of its data")
	}
	return nil
}

// CheckRoomWithout refuses where too few hosts would be left for the copies that the OSDs of a node hold.
func (c *Cluster) CheckRoomWithout(ctx context.Context, node string, leaving []OSD) error {
	if len(leaving) == 0 || len(c.IDs("osd", node)) > len(leaving) {
		return nil
	}
	m, err := c.osdMap(ctx)
	hosts := map[string]bool{}
	for _, d := range c.daemons {
		if host := d.Spec.Template.Spec.NodeSelector["kubernetes.io/hostname"]; d.Labels["app"] == "rook-ceph-osd" && host != node {
			hosts[host] = true
		}
	}
	for _, pool := range m.Pools {
		if pool.Size > len(hosts) {
			return fault.Refusef("%s is the last OSD of %s, and Ceph cannot keep %d copies on the other %d hosts",
				leaving[0], node, pool.Size, len(hosts)).Hintf("replace the disk, or add a disk or a host first")
		}
	}
	return err
}

// Empty marks an OSD out, and waits until all its data has its full number of copies elsewhere.
func (c *Cluster) Empty(ctx context.Context, osd OSD, limit time.Duration) error {
	if osd.UUID == "" {
		return nil
	}
	if _, err := c.Run(ctx, "osd", "out", fmt.Sprint(osd.ID)); err != nil {
		return err
	}
	if err := c.retry(ctx, limit, "osd", "safe-to-destroy", fmt.Sprint(osd.ID)); err != nil {
		return fault.Failf("%s is marked out, and its data is not yet elsewhere: %w", osd, err).
			Hintf(`Ceph goes on copying; run the same command again, or take the OSD back with "ceph osd in %d"`, osd.ID)
	}
	return nil
}

// Purge removes an OSD after [Cluster.Empty]. Its Deployment goes last, so that a killed run finds the OSD again.
func (c *Cluster) Purge(ctx context.Context, osd OSD) error {
	const stopLimit = 5 * time.Minute
	deployments, name := c.api.AppsV1().Deployments(c.Namespace), fmt.Sprint("rook-ceph-osd-", osd.ID)
	if osd.UUID != "" {
		// The label keeps Rook from starting it again.
		const stop = `{"metadata": {"labels": {"ceph.rook.io/do-not-reconcile": "true"}}, "spec": {"replicas": 0}}`
		if _, err := deployments.Patch(ctx, name, types.MergePatchType, []byte(stop), metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("stopping %s: %w", osd, err)
		}
		// Without --force, Ceph itself checks once more that the OSD is down and holds nothing that is needed.
		if err := c.retry(ctx, stopLimit, "osd", "purge", fmt.Sprint(osd.ID)); err != nil {
			return fault.Failf("%s is stopped, and could not be purged: %w", osd, err).Hintf("run the same command again")
		}
	}
	if err := deployments.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the Deployment of %s: %w", osd, err)
	}
	return nil
}

// retry repeats a command until Ceph agrees.
func (c *Cluster) retry(ctx context.Context, limit time.Duration, args ...string) error {
	poll := machine.Poll{First: 200 * time.Millisecond, Longest: 30 * time.Second, Deadline: time.Now().Add(limit)}
	// A command that has begun runs to its end, so that the error has Ceph's reason.
	_, timedOut, err := machine.Await(ctx, poll, func(context.Context) ([]byte, error) { return c.Run(ctx, args...) })
	if timedOut {
		return fmt.Errorf("timed out after %s: %w", limit, err)
	}
	return err
}
