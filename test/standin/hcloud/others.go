package hcloud

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"
)

// Add creates someone else's resource. kind is ssh-key, placement-group, firewall, network or server.
func (a *API) Add(ctx context.Context, kind, name string, labels map[string]string) (err error) {
	switch c := a.Client(); kind {
	case "ssh-key":
		public, _, _ := ed25519.GenerateKey(nil) // neither can fail
		key, _ := ssh.NewPublicKey(public)
		_, _, err = c.SSHKey.Create(ctx, sdk.SSHKeyCreateOpts{Name: name, Labels: labels, PublicKey: string(ssh.MarshalAuthorizedKey(key))})
	case "placement-group":
		_, _, err = c.PlacementGroup.Create(ctx, sdk.PlacementGroupCreateOpts{Name: name, Labels: labels, Type: sdk.PlacementGroupTypeSpread})
	case "firewall":
		_, _, err = c.Firewall.Create(ctx, sdk.FirewallCreateOpts{Name: name, Labels: labels})
	case "network":
		whole := &net.IPNet{IP: net.IPv4(10, 0, 0, 0), Mask: net.CIDRMask(8, 32)}
		_, _, err = c.Network.Create(ctx, sdk.NetworkCreateOpts{Name: name, Labels: labels, IPRange: whole})
	case "server":
		_, _, err = c.Server.Create(ctx, sdk.ServerCreateOpts{
			Name: name, Labels: labels, Location: &sdk.Location{Name: "nbg1"},
			ServerType: &sdk.ServerType{Name: "cx23"}, Image: &sdk.Image{Name: "debian-12"},
		})
	default:
		err = fmt.Errorf("no kind %q", kind)
	}
	return err
}
