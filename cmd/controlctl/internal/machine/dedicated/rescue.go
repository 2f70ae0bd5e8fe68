package dedicated

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

const disarmTimeout = 30 * time.Second

func bootPoll(deadline time.Time) machine.Poll {
	return machine.Poll{First: 200 * time.Millisecond, Longest: 2 * time.Second, Deadline: deadline}
}

func mayBeBooting(loginErr error) bool {
	return errors.Is(loginErr, remote.ErrNoAnswer) || errors.Is(loginErr, remote.ErrLoginFailed)
}

// Booting reports whether an earlier run reset the server so lately that it may still be on its way.
func (f *Fleet) Booting(server int64) bool {
	m, err := f.recall(server)
	return err == nil && time.Since(m.ResetAt) < f.RescueTimeout
}

// Rescue restarts a server into the rescue system, which will let key in. [Fleet.Await] waits for it.
func (f *Fleet) Rescue(ctx context.Context, server int64, key robot.Key, kind robot.ResetType) error {
	before, err := f.recall(server)
	if err != nil {
		return err
	}
	boot, err := f.Robot.LastRescue(ctx, server)
	if err != nil {
		return err
	}
	if err := f.Robot.ArmRescue(ctx, server, key); err != nil {
		err = fmt.Errorf("activating the rescue system: %w", err)
		if robot.Uncertain(err) {
			return errors.Join(err, f.disarm(ctx, server))
		}
		return err
	}
	// Noted first, so that a run which is killed here does not lead to a second reset.
	err = state.Save(f.State, memoryFile(server), memory{HostKey: before.HostKey, ResetAt: time.Now(), BootBefore: boot.Time})
	if err == nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		// An interrupt must not leave it unknown whether the server was reset.
		err = f.Robot.Reset(context.WithoutCancel(ctx), server, kind)
		if err == nil || robot.Uncertain(err) {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("not reset: %w", err), f.disarm(ctx, server), state.Save(f.State, memoryFile(server), before))
}

// disarm keeps a server's next ordinary reboot from ending in the rescue system.
func (f *Fleet) disarm(ctx context.Context, server int64) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), disarmTimeout)
	defer cancel()
	if err := f.Robot.DisarmRescue(ctx, server); err != nil {
		return fault.Failf("the rescue system may still be active for the next boot of server %d: %w", server, err).
			Hintf("turn it off on the server's Rescue tab in Robot")
	}
	return nil
}

// Await logs in to a server that was reset, once its rescue system answers.
func (f *Fleet) Await(ctx context.Context, server robot.Server) (*Host, error) {
	m, err := f.recall(server.Number)
	if err != nil {
		return nil, err
	}
	host, timedOut, last := machine.Await(ctx, bootPoll(m.ResetAt.Add(f.RescueTimeout)), func(ctx context.Context) (*Host, error) {
		host, err := f.Connect(ctx, server)
		switch {
		case err == nil && !host.InRescue:
			host.Close()
			return nil, errors.New("it runs its installed OS")
		case mayBeBooting(err):
			return nil, err
		}
		return host, backoff.Permanent(err)
	})
	if last != nil && ctx.Err() != nil {
		return nil, fault.Failf("interrupted while its rescue system was starting").
			Hintf("run the command again; it waits without another reset")
	}
	if !timedOut {
		return host, last
	}
	m.ResetAt = time.Time{}
	return nil, errors.Join(
		fault.Failf("timed out after %s waiting for the rescue system: %w", f.RescueTimeout, last).
			Hintf("check that Robot's firewall lets port 22 in and that the server boots from the network first; "+
				"Hetzner's support can attach a console").
			Hintf("run the command again to continue, or to reset the server again; raise --rescue-timeout to wait longer"),
		f.disarm(ctx, server.Number), state.Save(f.State, memoryFile(server.Number), m))
}
