package robot

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/fault"
)

// Key is an SSH key stored in Robot.
type Key struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint"`
}

type wrappedKey struct {
	Key Key `json:"key"`
}

// FindKey returns Robot's entry for public, if it has one.
func (c *Client) FindKey(ctx context.Context, public ssh.PublicKey) (key Key, found bool, err error) {
	reply, err := call[wrappedKey](ctx, c, http.MethodGet, "/key/"+ssh.FingerprintLegacyMD5(public), nil)
	if isEmpty(err) {
		return Key{}, false, nil
	}
	return reply.Key, err == nil, err
}

// EnsureKey returns Robot's entry for public, under whatever name it has. Where there is none it makes
// one, called name or, if another key has that name, name and a part of the fingerprint.
func (c *Client) EnsureKey(ctx context.Context, name string, public ssh.PublicKey) (Key, error) {
	list, err := call[[]wrappedKey](ctx, c, http.MethodGet, "/key", nil)
	if err != nil && !isEmpty(err) {
		return Key{}, err
	}
	fingerprint, free := ssh.FingerprintLegacyMD5(public), name
	for _, item := range list {
		if item.Key.Fingerprint == fingerprint {
			return item.Key, nil
		}
		// CAPH finds the key by its name, so two keys must not share one.
		if item.Key.Name == name {
			free = name + "-" + strings.ReplaceAll(fingerprint, ":", "")[:8]
		}
	}
	form := url.Values{"name": {free}, "data": {strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))}}
	reply, err := call[wrappedKey](ctx, c, http.MethodPost, "/key", form)
	if Uncertain(err) || hasCode(err, "KEY_ALREADY_EXISTS") {
		if stored, found, _ := c.FindKey(ctx, public); found {
			return stored, nil
		}
	}
	return reply.Key, err
}

func rescuePath(server int64) string { return fmt.Sprintf("/boot/%d/rescue", server) }

// ArmRescue makes a server's next boot start the rescue system, which lets key in. It replaces a
// rescue system that was armed before, perhaps with other keys.
func (c *Client) ArmRescue(ctx context.Context, server int64, key Key) error {
	arm := func() error {
		form := url.Values{"os": {"linux"}, "authorized_key[]": {key.Fingerprint}}
		_, err := call[struct{}](ctx, c, http.MethodPost, rescuePath(server), form)
		return err
	}
	err := arm()
	if Uncertain(err) || hasCode(err, "BOOT_ALREADY_ENABLED") {
		err = c.DisarmRescue(ctx, server)
		if err == nil {
			err = arm()
		}
	}
	if hasCode(err, "BOOT_ALREADY_ENABLED") || hasCode(err, "BOOT_BLOCKED") {
		return fault.Wrap(err).Hintf("another boot configuration, such as an installation, is active; turn it off in Robot")
	}
	return err
}

// DisarmRescue lets a server boot from its disks again.
func (c *Client) DisarmRescue(ctx context.Context, server int64) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, rescuePath(server), nil)
	return err
}

// Boot is a start of the rescue system.
type Boot struct {
	// Time has no zone, and serves only to tell one boot from the next.
	Time string
	// HostKeys are fingerprints as [ssh.FingerprintSHA256] spells them. Robot may give none.
	HostKeys []string
}

// LastRescue returns a server's latest rescue boot, which is zero where it never had one.
func (c *Client) LastRescue(ctx context.Context, server int64) (Boot, error) {
	reply, err := call[struct {
		Rescue struct {
			Time     string       `json:"boot_time"`
			HostKeys []wrappedKey `json:"host_key"`
		} `json:"rescue"`
	}](ctx, c, http.MethodGet, rescuePath(server)+"/last", nil)
	if err != nil && !isEmpty(err) {
		return Boot{}, err
	}
	boot := Boot{Time: reply.Rescue.Time}
	for _, item := range reply.Rescue.HostKeys {
		boot.HostKeys = append(boot.HostKeys, "SHA256:"+strings.TrimPrefix(item.Key.Fingerprint, "SHA256:"))
	}
	return boot, nil
}
