package ceph

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// noOutMark is a ConfigMap that exists while the flag is ours. So a killed run's flag is cleared, and an operator's is not.
const noOutMark = "controlctl-noout"

// SetNoOut keeps Ceph from moving the data of a node that is away for a while.
func (c *Cluster) SetNoOut(ctx context.Context) error {
	if c == nil {
		return nil
	}
	out, err := c.Run(ctx, "osd", "dump", "--format=json")
	if err != nil {
		return err
	}
	var osdMap struct{ Flags string }
	if err := json.Unmarshal(out, &osdMap); err != nil {
		return fmt.Errorf("reading Ceph's flags: %w", err)
	}
	if slices.Contains(strings.Split(osdMap.Flags, ","), "noout") {
		return nil
	}
	mark := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: noOutMark}}
	_, err = c.api.CoreV1().ConfigMaps(c.Namespace).Create(ctx, mark, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the ConfigMap %s/%s: %w", c.Namespace, noOutMark, err)
	}
	_, err = c.Run(ctx, "osd", "set", "noout")
	return err
}

// HasOurNoOut reports whether [Cluster.ClearNoOut] has anything to do.
func (c *Cluster) HasOurNoOut(ctx context.Context) (bool, error) {
	if c == nil {
		return false, nil
	}
	_, err := c.api.CoreV1().ConfigMaps(c.Namespace).Get(ctx, noOutMark, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// ClearNoOut takes back what [Cluster.SetNoOut] did, in this run or an earlier one.
func (c *Cluster) ClearNoOut(ctx context.Context) error {
	if ours, err := c.HasOurNoOut(ctx); !ours {
		return err
	}
	if _, err := c.Run(ctx, "osd", "unset", "noout"); err != nil {
		return err
	}
	return c.api.CoreV1().ConfigMaps(c.Namespace).Delete(ctx, noOutMark, metav1.DeleteOptions{})
}
