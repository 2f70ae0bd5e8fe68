package dedicated

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/storagectl/storagectl/internal/fault"
)

// keyCheck judges a host key that known_hosts does not have.
type keyCheck struct {
	*Fleet
	memory
	server int64
	// firstUse is set where nothing was known to compare the key with. Robot's keys count only for a
	// rescue system, and only a login shows whether this is one.
	firstUse bool
}

func (k *keyCheck) justReset() bool { return !k.ResetAt.IsZero() }

func (k *keyCheck) beforeLogin(ctx context.Context, key string) error {
	switch {
	case key == k.HostKey || slices.Contains(k.AcceptHostKey, k.server):
		return nil
	case k.justReset():
		_, err := k.askRobot(ctx, key)
		return err
	case k.HostKey == "":
		k.firstUse = true
		return nil
	}
	vouched, err := k.askRobot(ctx, key)
	if vouched || err != nil && !errors.Is(err, errHostKey) {
		return err
	}
	return k.mismatch(key, fmt.Sprintf("is not the one seen before (%s)", k.HostKey))
}

// askRobot checks key against those of the latest rescue system, which Robot has before sshd answers.
func (k *keyCheck) askRobot(ctx context.Context, key string) (vouched bool, err error) {
	if k.Robot == nil {
		return false, nil
	}
	// Robot's hourly limit does not allow a request at each try while an OS that outlived the reset still answers.
	if at, asked := k.unvouched.Load(key); asked && time.Since(at.(time.Time)) < time.Minute {
		return false, nil
	}
	boot, err := k.Robot.LastRescue(ctx, k.server)
	switch {
	case err != nil:
		return false, fmt.Errorf("asking for its host keys: %w", err)
	case slices.Contains(boot.HostKeys, key):
		return true, nil
	case len(boot.HostKeys) > 0 && (!k.justReset() || boot.Time != k.BootBefore):
		return false, k.mismatch(key, "is not one that Robot gives for its rescue system")
	}
	k.unvouched.Store(key, time.Now())
	return false, nil
}

func (k *keyCheck) mismatch(key, why string) error {
	return fault.Refusef("%w %s %s", errHostKey, key, why).
		Hintf("a reinstall changes the key, and so does a man-in-the-middle attack; nothing was sent to the host").
		Hintf("once the key is confirmed on the server's console, pass --accept-host-key %d", k.server)
}
