package agent

import (
	"context"

	"github.com/storagectl/storagectl/agent/internal/zfs"
)

// scheduleChecks sets up the timers that find a bad block while there is still a good copy of it.
func (n *Node) scheduleChecks(ctx context.Context, hasPool bool) error {
	selfTest := func(name, description, calendar, flags string) zfs.Job {
		return zfs.Job{
			Name: name, Description: description, Calendar: calendar, Spread: "1d",
			Conditions: "ConditionFileIsExecutable=|/usr/local/bin/storagectl\nConditionFileIsExecutable=|/usr/bin/storagectl",
			// Exit code 3 is a postponed run, or a failed disk, which the exporter reports.
			Service: "Type=exec\nExecStart=storagectl self-test" + flags + "\nSuccessExitStatus=3",
		}
	}
	jobs := []zfs.Job{
		selfTest("storagectl-self-test", "Run a short self-test on each disk in turn", "Wed", ""),
		selfTest("storagectl-long-self-test", "Run a long self-test on each disk in turn", "*-*-10", " --long"),
	}
	if hasPool {
		jobs = append(jobs, zfs.ScrubJob())
	}
	for _, job := range jobs {
		if err := n.zfs().Schedule(ctx, job); err != nil {
			return err
		}
	}
	return nil
}
