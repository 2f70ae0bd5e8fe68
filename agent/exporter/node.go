package exporter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
)

// Watch points c at the node that open returns. It is opened anew for each listing, so that an edit of
// machine.yaml shows as a swapped disk does.
func Watch(ctx context.Context, open func() (*agent.Node, error), c Config) (Config, error) {
	first, err := open()
	if err != nil {
		return c, err
	}
	var latest atomic.Pointer[agent.Node]
	latest.Store(first)
	c.List = func() ([]disks.Disk, error) {
		node, err := open()
		if err != nil {
			return nil, err
		}
		latest.Store(node)
		m, err := node.List(ctx)
		return node.AsProbed(m.Disks), err
	}
	c.Probe = func(d disks.Disk) (smart.Reading, error) { return latest.Load().Probe(false)(d) }
	c.Contents = func(d disks.Disk) disks.Disk { return latest.Load().Peek(d) }
	if first.HasKernel() {
		c.Proc, c.Rest, c.poolStats = "/proc", time.Hour, zfs.ReadStats
	}
	return c, nil
}
