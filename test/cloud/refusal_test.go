package cloud_test

import (
	"os"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

func TestTheFileIsCheckedAgainstHetznerFirst(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edits []string
		want  []string
	}{
		"location":         {[]string{"fsn1", "zrh9"}, []string{`cluster.yaml:5: hcloud.location: there is no location "zrh9"`}},
		"all at once":      {[]string{"cx33", "cxx33", "cx43", "cx22", "fsn1", "fsn1, image: ubuntu-9"}, []string{`controlPlane.serverType: there is no server type "cxx33"; did you mean`, "cluster.yaml:8: workers[0].serverType: cx22 is retired in fsn1", `no image "ubuntu-9"`}},
		"type elsewhere":   {[]string{"fsn1", "ash"}, []string{"cx33 is not offered in ash, which has ccx13"}},
		"sold out":         {[]string{"cx43", "cx53"}, []string{"cx53 is sold out in fsn1"}},
		"architecture":     {[]string{"fsn1", "fsn1, image: 900", "cx43", "cax21"}, []string{`no image "900" for arm servers`}},
		"not Debian's kin": {[]string{"fsn1", "fsn1, image: rocky-9"}, []string{"choose Ubuntu or Debian"}},
		"old Kubernetes":   {[]string{"v1.34.3", "v1.29.2"}, []string{"kubernetes.version: cloud servers cannot install v1.29.2"}},
		"small subnet":     {[]string{"workers:", "network: {subnet: 10.0.0.0/29}\nworkers:"}, []string{"10.0.0.0/29 has no address left for acme-node-2"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLaptop(t, hcloud.Config{}, strings.NewReplacer(c.edits...).Replace(sized(3, 3)))
			l.readOnly("bootstrap").Want(t, 2, c.want...)
		})
	}
}

func TestTakenNamesAreAllReportedBeforehand(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 2))
	var want []string
	for kind, name := range map[string]string{
		"ssh-key": "acme", "placement-group": "acme", "firewall": "acme-node", "network": "acme", "server": "acme-node-1",
	} {
		l.add(kind, name, map[string]string{"provisioner": "clouster", "instance": "acme"})
		want = append(want, kind+" "+name+": the name is taken by something that is not this cluster's")
	}
	l.readOnly("bootstrap").Want(t, 3, want...)
	l.readOnly("destroy", "--yes").Want(t, 0, "nothing to remove")
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	with := func(env ...string) *laptop {
		other := *l
		other.Env = append(append([]string{}, l.Env...), env...)
		return &other
	}
	// The stand-in quotes a wrong token in its answer, and run fails if the right one's text shows.
	with("HCLOUD_TOKEN=x"+hcloud.Token).run("bootstrap", "--debug").Want(t, 1, "unauthorized", "check HCLOUD_TOKEN")
	equal(t, "calls with a wrong token", len(l.api.TakeCalls()), 1)
	with("HCLOUD_TOKEN="+hcloud.ReadOnlyToken).run("bootstrap").Want(t, 1, "ssh-key acme: ", "read and write", "nothing that it created is left")
	with("HCLOUD_TOKEN=Bearer "+hcloud.Token).readOnly("status").Want(t, 2, "holds a space")
	with("HCLOUD_ENDPOINT="+hcloud.Token).readOnly("status").Want(t, 2, "HCLOUD_ENDPOINT is not an http")
	with("HCLOUD_TOKEN= "+hcloud.Token+"\r\n").readOnly("bootstrap", "--dry-run").Want(t, 0)

	cli := with("HCLOUD_TOKEN=")
	cli.readOnly("bootstrap").Want(t, 2, "no Hetzner Cloud token", "set HCLOUD_TOKEN")
	config := "active_context = 'b'\n[[contexts]]\nname = 'a'\ntoken = 'wrong'\n[[contexts]]\nname = 'b'\ntoken = '" + hcloud.Token + "'\n"
	l.write(".config/hcloud/cli.toml", config)
	cli.readOnly("bootstrap", "--dry-run").Want(t, 0)
	with("HCLOUD_TOKEN=", "HCLOUD_CONTEXT=a").readOnly("bootstrap").Want(t, 1, "unauthorized")
	with("HCLOUD_TOKEN=", "HCLOUD_CONTEXT=c").readOnly("bootstrap").Want(t, 2, `no token for the context "c"`)
	l.write(".config/hcloud/cli.toml", "\ntoken = "+hcloud.Token+"\n")
	cli.readOnly("bootstrap").Want(t, 2, "cli.toml:2: is not a configuration")
	equal(t, "project", l.summary(""), []string{})
}

func TestDamagedState(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0))
	l.bootstrap()
	record := l.state("cluster.json")
	l.must(os.WriteFile(record, []byte(`{"version": 99}`), 0o600))
	l.readOnly("bootstrap").Want(t, 3, "has version 99")
	l.must(os.WriteFile(record, []byte(`{"vers`), 0o600))
	l.readOnly("bootstrap").Want(t, 1, "cluster.json: is damaged", "move it away")
	l.must(os.Remove(record))
	l.readOnly("bootstrap").Want(t, 0, "nothing to change")

	emptied := newLaptop(t, hcloud.Config{}, sized(1, 0))
	emptied.readOnly("bootstrap", "--state-dir", l.state("..")).Want(t, 3, "those of another project", "not confirmed")

	l.must(os.Remove(l.state("id_ed25519")))
	l.write("cluster.yaml", sized(1, 1))
	l.readOnly("bootstrap").Want(t, 3, "does not hold its private key")
	if _, err := os.Stat(l.state("id_ed25519")); !os.IsNotExist(err) {
		t.Errorf("a key that opens nothing was put in the lost one's place: %v", err)
	}
}

func TestClusterAPIClustersAreNotOurs(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, hcloud.Config{}, sized(1, 0)+"clusterAPI: {}\n")
	l.readOnly("destroy", "--yes").Want(t, 3, "its machines are managed by Cluster API")
}
