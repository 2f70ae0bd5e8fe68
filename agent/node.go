// Package agent observes a node's disks, has the planner decide, writes, and verifies.
//
// Start with [Live], [Images] or [Saved], then [Node.Plan] and [Node.Execute]. A refusal comes before the
// first write to any disk, and any run can be killed and run again.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/storagectl/storagectl/agent/internal/program"
	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/record"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
)

// Node is a machine to work on.
type Node struct {
	// Note receives each step that is taken, and Trace each write and each program. Either may be nil.
	Note, Trace func(line string)
	// LockTimeout is how long to wait for another run, or for another program's lock on a disk.
	LockTimeout time.Duration

	list     func(context.Context) (disks.Machine, error)
	open     func(d disks.Disk, write bool) (medium, error)
	lockPath string
	records  record.Cache

	// At most one of these is set: root for the live machine.
	root   string
	images *scan.Images
	saved  *report.Report
}

type medium = device.Medium

// DefaultLockTimeout outlasts a first run that need not build ZFS.
const DefaultLockTimeout = 2 * time.Minute

// Live returns the machine that this runs on, whose OS is mounted at root.
func Live(root string) (*Node, error) {
	resolved, err := filepath.Abs(root)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return nil, fault.Inputf("--root %s: %w", root, err).Hintf("give the mount point of the installed OS")
	}
	return &Node{
		LockTimeout: DefaultLockTimeout, root: resolved, list: scan.Live{Root: resolved}.List, lockPath: "/run/storagectl.lock",
		open: func(d disks.Disk, write bool) (medium, error) { return openDevice(devicePath(d.Name), d, write) },
	}, nil
}

// Images returns the machine that dir/machine.yaml describes. Steps that need a kernel or ZFS are skipped on it.
func Images(dir string) (*Node, error) {
	images, err := scan.OpenImages(dir)
	if err != nil {
		return nil, err
	}
	return &Node{
		LockTimeout: DefaultLockTimeout, images: images, lockPath: filepath.Join(dir, "machine.yaml"),
		list: func(context.Context) (disks.Machine, error) { return images.Machine.Merged(), nil },
		open: func(d disks.Disk, write bool) (medium, error) { return openDevice(images.Files[d.Name], d, write) },
	}, nil
}

// Simulated is [Images] for disks that are not files. Its parameter's type keeps it within this module.
func Simulated(m disks.Machine, open func(disks.Disk) device.Medium) *Node {
	return &Node{
		images: &scan.Images{},
		list:   func(context.Context) (disks.Machine, error) { return m.Merged(), nil },
		open:   func(d disks.Disk, _ bool) (medium, error) { return open(d), nil },
	}
}

// Saved returns the machine of a report, which can be planned but not written to.
func Saved(r report.Report) *Node {
	return &Node{saved: &r, list: func(context.Context) (disks.Machine, error) { return r.Inventory.Merged(), nil }}
}

func devicePath(name string) string { return filepath.Join("/dev", name) }

func openDevice(path string, d disks.Disk, write bool) (medium, error) {
	opened, err := device.Open(path, d.SectorSize, write)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 && filepath.Dir(path) == "/dev" {
		return nil, fmt.Errorf("%w (this requires root)", err)
	}
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (n *Node) isLive() bool { return n.root != "" }

func (n *Node) notef(format string, args ...any) {
	if n.Note != nil {
		n.Note(fmt.Sprintf(format, args...))
	}
}

func (n *Node) runner() program.Runner { return program.Runner{Trace: n.Trace} }

func (n *Node) zfs() zfs.Host { return zfs.Host{Root: n.root, Runner: n.runner()} }

// List lists the disks without reading any.
func (n *Node) List(ctx context.Context) (disks.Machine, error) { return n.list(ctx) }
