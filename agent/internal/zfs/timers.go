package zfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/storagectl/storagectl/agent/internal/program"
	"github.com/storagectl/storagectl/disks"
)

// Job is a command that systemd runs by the calendar.
type Job struct {
	// Name is the name of both units, and Description says what the command does.
	Name, Description string
	// Calendar is systemd's OnCalendar, and Spread how much later a node may start, so that nodes do not all run it at once.
	Calendar, Spread string
	// Conditions are further lines of the section [Unit], and Service those of [Service].
	Conditions, Service string
}

const poolImported = "After=zfs.target\nConditionPathExists=/proc/spl/kstat/zfs/" + disks.PoolName

// TrimJob trims the pool every week. Debian 12 lacks the units that Ubuntu ships for that.
func TrimJob(hardDrives bool) Job {
	zpool := program.Find("zpool")
	if hardDrives {
		zpool = "-" + zpool // most cannot trim, which is not a failure
	}
	return Job{
		Name: "storagectl-trim", Description: "Trim the ZFS pool", Calendar: "weekly", Spread: "6h",
		Conditions: poolImported, Service: fmt.Sprintf("Type=oneshot\nExecStart=%s trim %s", zpool, disks.PoolName),
	}
}

// ScrubJob reads the whole pool once a month, which repairs a bad block while the other half still has a good one.
func ScrubJob() Job {
	return Job{
		Name: "storagectl-scrub", Description: "Scrub the ZFS pool", Calendar: "monthly", Spread: "2d",
		Conditions: poolImported,
		// It fails during another scrub or a resilver. The alert for an overdue scrub covers any other cause.
		Service: fmt.Sprintf("Type=oneshot\nExecStart=-%s scrub %s", program.Find("zpool"), disks.PoolName),
	}
}

// Schedule writes the job's units, and enables and starts its timer. It writes nothing that is there already.
func (h Host) Schedule(ctx context.Context, j Job) error {
	const (
		serviceUnit = "[Unit]\nDescription=%s\n%s\n\n[Service]\n%s\n"
		timerUnit   = "[Unit]\nDescription=%s\n\n[Timer]\nOnCalendar=%s\nRandomizedDelaySec=%s\nPersistent=true\n\n" +
			"[Install]\nWantedBy=timers.target\n"
	)
	dir, timer := filepath.Join(h.Root, "etc/systemd/system"), j.Name+".timer"
	if target, _ := os.Readlink(filepath.Join(dir, timer)); target == os.DevNull {
		return nil // the operator has masked it
	}
	err := errors.Join(
		ensureFile(filepath.Join(dir, j.Name+".service"), fmt.Sprintf(serviceUnit, j.Description, j.Conditions, j.Service)),
		ensureFile(filepath.Join(dir, timer), fmt.Sprintf(timerUnit, j.Description, j.Calendar, j.Spread)))
	link := filepath.Join(dir, "timers.target.wants", timer)
	if _, statErr := os.Lstat(link); err != nil || statErr == nil {
		return err
	}
	if _, err := os.Stat("/run/systemd/system"); err == nil && h.Root == "/" {
		// Without --no-block this could wait for the boot that cloud-init is holding up.
		if _, err := h.Runner.Run(ctx, "systemctl", "start", "--no-block", timer); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink("../"+timer, link))
}
