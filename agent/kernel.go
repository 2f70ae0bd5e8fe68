package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/device"
)

const udevTimeout = time.Minute

func udevRuns() bool {
	_, err := os.Stat("/run/udev/control")
	return err == nil
}

func partitionName(disk string, number int) string {
	if last := disk[len(disk)-1]; last >= '0' && last <= '9' {
		disk += "p"
	}
	return fmt.Sprint(disk, number)
}

// register tells the kernel of the entries that it lacks, and checks its view against the tables.
func (s *session) register(ctx context.Context) error {
	if !s.isLive() {
		if len(s.targets) > 0 {
			s.notef("skipped on images: register the partitions with the kernel")
		}
		return nil
	}
	return s.each(ctx, func(ctx context.Context, t *target) error {
		current, err := table.Read(t, t.SizeBytes, t.SectorSize)
		if err != nil {
			return err
		}
		// udev skips the events of a locked disk, and would make no links.
		if err := t.Unlock(); err != nil {
			return err
		}
		for _, p := range current.Partitions {
			if p.IsExtended() { // as the kernel registers it at boot
				p.SizeBytes = max(disks.KiB, t.SectorSize)
			}
			if err := t.register(ctx, p); err != nil {
				return fmt.Errorf("partition %d: %w", p.Number, err)
			}
		}
		return nil
	})
}

func (t *target) file() *os.File { return t.medium.(*device.Device).File }

// register tries again for a while, because udev may be reading the same table just then.
func (t *target) register(ctx context.Context, p disks.Partition) error {
	var err error
	for range 50 {
		known, ok := kernelExtent(t.Name, p.Number)
		switch {
		case ok && known == p.Extent:
			return nil
		case ok && known.StartBytes == p.StartBytes && known.SizeBytes < p.SizeBytes:
			return table.Resize(t.file(), p.Number, p.Extent)
		case ok:
			return fmt.Errorf("the kernel has it as %s, and the table as %s; reboot to have the table read again",
				known.Describe(), p.Extent.Describe())
		case err != nil:
			err = cancelable.Sleep(ctx, 100*time.Millisecond)
		}
		if err == nil {
			err = table.Register(t.file(), p.Number, p.Extent)
		}
		if err != nil && !errors.Is(err, syscall.EBUSY) {
			break
		}
	}
	return fmt.Errorf("the kernel rejected it: %w", err)
}

func kernelExtent(disk string, number int) (e disks.Extent, ok bool) {
	for file, into := range map[string]*int64{"start": &e.StartBytes, "size": &e.SizeBytes} {
		data, _ := os.ReadFile(filepath.Join("/sys/block", disk, partitionName(disk, number), file))
		if _, err := fmt.Sscan(string(data), into); err != nil {
			return e, false
		}
		*into *= 512 // whatever the sector size
	}
	return e, true
}

// stablePath returns a path to the partition that names the hardware, and so holds after a reboot.
func stablePath(ctx context.Context, d disks.Disk, c disks.Carved) (string, error) {
	node := devicePath(partitionName(d.Name, c.Number))
	if known, _ := kernelExtent(d.Name, c.Number); known != c.Extent {
		return "", fmt.Errorf("%s is not the partition that was planned", node)
	}
	number, err := os.ReadFile(filepath.Join("/sys/class/block", filepath.Base(node), "dev"))
	if err != nil {
		return "", err
	}
	for deadline := time.Now().Add(udevTimeout); udevRuns() && time.Now().Before(deadline); {
		if _, err := os.Stat("/run/udev/data/b" + strings.TrimSpace(string(number))); err == nil {
			break
		}
		if err := cancelable.Sleep(ctx, 20*time.Millisecond); err != nil {
			return "", err
		}
	}
	for _, pattern := range []string{"azure/data/by-lun/*", "azure/scsi1/*",
		"by-id/wwn-*", "by-id/nvme-eui.*", "by-id/*", "by-partuuid/*"} {
		links, _ := filepath.Glob("/dev/disk/" + pattern)
		if i := slices.IndexFunc(links, func(link string) bool { return resolvesTo(link, node) }); i >= 0 {
			return links[i], nil
		}
	}
	link := fmt.Sprintf("/dev/disk/by-id/%s-part%d", udevName(d), c.Number)
	return link, errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(node, link))
}

func resolvesTo(link, node string) bool {
	target, err := filepath.EvalSymlinks(link)
	return err == nil && target == node
}

var notInLinks = regexp.MustCompile(`[^A-Za-z0-9#+.:=@_-]`)

// udevName is the link that udev would make for a disk, for a system that runs without it.
func udevName(d disks.Disk) string {
	prefix := string(d.Transport)
	if strings.HasPrefix(d.WWN, "0x") {
		prefix = "wwn"
	}
	return prefix + "-" + notInLinks.ReplaceAllString(d.ID(), "_")
}
