package dedicated

import (
	"path"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
)

func TestTheImageFollowsTheArchitecture(t *testing.T) {
	const named = "imagePath: /images/Debian-1300-trixie-amd64-base.tar.zst"
	for _, c := range []struct{ storage, arch, want string }{
		{"osSize: 50", "x86_64", "Ubuntu-2404-noble-amd64-base.tar.zst"},
		{"osSize: 50", "aarch64", "Ubuntu-2404-noble-arm64-base.tar.zst"},
		{named, "x86_64", "Debian-1300-trixie-amd64-base.tar.zst"},
		{named, "aarch64", "the server is aarch64, and the image Debian-1300-trixie-amd64-base.tar.zst is not"},
	} {
		cluster, err := config.Load("-", strings.NewReader(`{apiVersion: storagectl/v1, kind: Cluster, name: metal, hcloud: {location: fsn1},
kubernetes: {version: v1.34.3, managedBy: controlctl}, controlPlane: {servers: [1], storage: {`+c.storage+`}}}`))
		if err != nil {
			t.Fatal(err)
		}
		s := &Site{Cluster: cluster}
		got, err := s.image(member{Server: 1, Next: s.newInstall(1)}, c.arch)
		if got = path.Base(got); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s on %s: got %q, want %q", c.storage, c.arch, got, c.want)
		}
	}
}
