package released

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/site"
)

const keyFile = "id_ed25519"

// putKey gives a state folder the key whose seed is all zeros, so that testdata holds no private key.
func putKey(t *testing.T, folder string) ssh.PublicKey {
	t.Helper()
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	block, err := ssh.MarshalPrivateKey(private, "controlctl")
	must(t, err)
	public, err := ssh.NewPublicKey(private.Public())
	must(t, err)
	write(t, string(pem.EncodeToMemory(block)), folder, keyFile)
	write(t, string(ssh.MarshalAuthorizedKey(public)), folder, keyFile+".pub")
	return public
}

func keepState(t *testing.T, folder, in string) {
	t.Helper()
	must(t, errors.Join(os.Remove(filepath.Join(folder, keyFile)), os.CopyFS(in, os.DirFS(folder))))
}

const cloudFile = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
firewall: {ssh: [198.51.100.7/32]}
controlPlane: {count: 1, serverType: cx33}
workers: [{name: web, count: 1, serverType: cx43}]
`

// cloudLaptop returns a controlctl with an empty project, and its cluster's state folder.
func cloudLaptop(t *testing.T, p programs) (controlctl binary.Command, api *hcloud.API, folder string) {
	t.Helper()
	api, home := hcloud.Start(hcloud.Config{}), t.TempDir()
	t.Cleanup(api.Close)
	write(t, cloudFile, home, "cluster.yaml")
	env := append(api.Env(), "HOME="+home, "XDG_STATE_HOME="+home, "HCLOUD_CONFIG=", "HCLOUD_CONTEXT=")
	return binary.Command{Path: p.controlctl, Dir: home, Env: env}, api, filepath.Join(home, "controlctl", "acme")
}

// recreate puts into the stand-in what the release had created in another.
func recreate(t *testing.T, api *hcloud.API, saved hcloud.Project) {
	t.Helper()
	ctx, client, ids := t.Context(), api.Client(), map[int64]int64{}
	for _, k := range saved.Keys {
		_, _, err := client.SSHKey.Create(ctx, sdk.SSHKeyCreateOpts{Name: k.Name, Labels: k.Labels, PublicKey: k.PublicKey})
		must(t, err)
	}
	for _, g := range saved.Groups {
		made, _, err := client.PlacementGroup.Create(ctx, sdk.PlacementGroupCreateOpts{
			Name: g.Name, Labels: g.Labels, Type: sdk.PlacementGroupType(g.Type),
		})
		must(t, err)
		ids[g.ID] = made.PlacementGroup.ID
	}
	for _, stored := range saved.Firewalls {
		f := sdk.FirewallFromSchema(stored)
		made, _, err := client.Firewall.Create(ctx, sdk.FirewallCreateOpts{
			Name: f.Name, Labels: f.Labels, Rules: f.Rules,
			ApplyTo: slices.DeleteFunc(f.AppliedTo, func(r sdk.FirewallResource) bool { return r.LabelSelector == nil }),
		})
		must(t, err)
		ids[f.ID] = made.Firewall.ID
	}
	n := sdk.NetworkFromSchema(saved.Networks[0])
	network, _, err := client.Network.Create(ctx, sdk.NetworkCreateOpts{
		Name: n.Name, Labels: n.Labels, IPRange: n.IPRange, Subnets: n.Subnets,
	})
	must(t, err)
	for _, s := range saved.Servers {
		made, _, err := client.Server.Create(ctx, sdk.ServerCreateOpts{
			Name: s.Name, Labels: s.Labels, Location: &sdk.Location{Name: s.Location.Name},
			ServerType: &sdk.ServerType{Name: s.ServerType.Name}, Image: &sdk.Image{Name: *s.Image.Name},
			PlacementGroup: &sdk.PlacementGroup{ID: ids[s.PlacementGroup.ID]},
			Firewalls:      []*sdk.ServerCreateFirewall{{Firewall: sdk.Firewall{ID: ids[s.PublicNet.Firewalls[0].ID]}}},
		})
		must(t, err)
		address := sdk.ServerAttachToNetworkOpts{Network: network, IP: net.ParseIP(s.PrivateNet[0].IP)}
		_, _, err = client.Server.AttachToNetwork(ctx, made.Server, address)
		must(t, err)
	}
}

func TestACloudClusterIsStillOurs(t *testing.T) {
	t.Parallel()
	dir := golden(t, "cloud", func(release programs, dir string) {
		controlctl, api, folder := cloudLaptop(t, release)
		putKey(t, folder)
		controlctl.Run(t, "bootstrap", "--yes").Want(t, 0)
		keepState(t, folder, filepath.Join(dir, "state"))
		project, err := json.MarshalIndent(api.Project(), "", " ")
		must(t, err)
		write(t, string(project), dir, "project.json")
	})
	controlctl, api, folder := cloudLaptop(t, today(t))
	must(t, os.CopyFS(folder, os.DirFS(filepath.Join(dir, "state"))))
	putKey(t, folder)
	saved := decode[hcloud.Project](t, read(t, dir, "project.json"))
	recreate(t, api, saved)
	before, key := api.Summary(), read(t, folder, keyFile)

	controlctl.Run(t, "status").Want(t, 0, "acme-master-0", "acme-node-0")
	controlctl.Run(t, "bootstrap", "--yes").Want(t, 0)
	equal(t, "the project after a bootstrap with nothing to do", api.Summary(), before)

	write(t, strings.Replace(cloudFile, "web, count: 1", "web, count: 2", 1), controlctl.Dir, "cluster.yaml")
	controlctl.Run(t, "bootstrap", "--yes").Want(t, 0)
	var ids []string
	for _, s := range api.Project().Servers {
		ids = append(ids, s.Labels["cluster-id"])
	}
	equal(t, "the servers' cluster ids", ids, slices.Repeat([]string{saved.Keys[0].Labels["cluster-id"]}, 3))
	equal(t, "the key", read(t, folder, keyFile), key)

	controlctl.Run(t, "destroy", "--yes").Want(t, 0)
	equal(t, "the project after destroy", api.Summary(), nil)
}

// metalLaptop returns a controlctl with the servers of failover.yaml, and its cluster's state folder.
func metalLaptop(t *testing.T, p programs) (controlctl binary.Command, account *site.Site, folder string) {
	t.Helper()
	home := t.TempDir()
	account, err := site.Start(home, servers()[0], servers()[3])
	must(t, err)
	t.Cleanup(account.Close)
	account.Robot.AddFailover("203.0.113.99", 0)
	write(t, read(t, "testdata", "clusters", "failover.yaml"), home, "cluster.yaml")
	controlctl = binary.Command{Path: p.controlctl, Dir: home, Env: account.Env()}
	return controlctl, account, filepath.Join(home, "state", "controlctl", "metal")
}

func TestADedicatedClusterKeepsItsApprovalsAndHostKeys(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("tier linux: the uploaded agent is a Linux program")
	}
	dir := golden(t, "dedicated", func(release programs, dir string) {
		controlctl, account, folder := metalLaptop(t, release)
		putKey(t, folder)
		controlctl.Run(t, append([]string{"bootstrap", "--yes"}, account.Flags()...)...).Want(t, 0)
		keepState(t, folder, dir)
	})
	p := today(t)
	controlctl, account, folder := metalLaptop(t, p)
	must(t, os.CopyFS(folder, os.DirFS(dir)))
	key := putKey(t, folder)
	released, rendered := read(t, dir, "manifests.yaml"), controlctl.Run(t, "render").Want(t, 0).Stdout
	sameMachines(t, rendered, released)

	// A node may boot with the Secret of either version.
	var digests [2][]string
	for i, manifests := range []string{released, rendered} {
		secret := objects(t, manifests)["Secret capi-cluster/metal-storagectl"]
		approvals := write(t, secret.StringData["approvals.json"], t.TempDir(), "approvals.json")
		for _, s := range []site.Spec{servers()[0], servers()[3]} {
			m := node{layout: image.UEFI, disks: site.Disks(s.Number, s.Disks...)}.installed(t)
			carved := decode[plan](t, p.on(t, m, "plan", "execute", "-o=json", "--approved", approvals).Want(t, 0).Stdout)
			if !strings.Contains(released, carved.Digest) {
				t.Errorf("server %d was carved to the digest %q, which the release did not approve", s.Number, carved.Digest)
			}
			digests[i] = append(digests[i], carved.Digest)
		}
	}
	equal(t, "what the approvals carve", digests[1], digests[0])

	// The stand-in makes new host keys, so the one that the release pinned must now stop us.
	account.Servers[1234570].RunOS(key)
	rescan := slices.Concat([]string{"bootstrap", "--yes", "--rescan=1234570"}, account.Flags())
	controlctl.Run(t, rescan...).Want(t, 3, "--accept-host-key")
}
