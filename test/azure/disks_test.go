package azure_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/azure"
)

// firstBoot runs a VM's commands as cloud-init does, in one shell. The storage script is the real agent
// on disk images, and the installs only say that they ran.
func (u *user) firstBoot(vm string, dataDisks int) binary.Result {
	m := image.Machine{Dir: u.TempDir(), Azure: true, Disks: []image.Disk{
		{Name: "sda", File: "ephemeral.img", Type: disks.SSD, Bytes: 64 * disks.GiB},
		{Name: "sdb", File: "os.img", Type: disks.SSD, Bytes: 64 * disks.GiB, Root: true},
	}}
	for lun := range dataDisks {
		m.Disks = append(m.Disks, image.Disk{Name: fmt.Sprintf("sd%c", 'z'-lun), File: fmt.Sprint(lun, ".img"), Type: disks.SSD, Bytes: 64 * disks.GiB, LUN: &lun})
	}
	var config struct{ Runcmd [][]string }
	if err := errors.Join(yaml.Unmarshal([]byte(u.api.UserData("acme", vm)), &config), m.Save()); err != nil {
		u.Fatal(err)
	}
	script := ""
	for _, command := range config.Runcmd {
		for _, word := range command {
			script += text.ShellQuote(word) + " "
		}
		script += "\n"
	}
	programs := u.api.Env(u, map[string]string{
		"apt-get":               `echo "apt-get $*" >&2`,
		"storagectl-first-boot": `exec "$AGENT" plan execute --images "$IMAGES" -o json "$@"`,
		"install-kubernetes":    "echo installing Kubernetes >&2",
	})
	shell := binary.Command{Path: "sh", Dir: m.Dir, Env: append(programs, "AGENT="+binary.Build(u, "storagectl"), "IMAGES="+m.Dir)}
	return shell.Run(u, "-c", strings.ReplaceAll(script, "/usr/local/sbin/", ""))
}

func TestDataDisksNeedAnAddressForTheAgent(t *testing.T) {
	t.Parallel()
	const file = small + "  - {name: db, count: 1, serverType: Standard_D4s_v5, dataDisks: [{size: 64}]}\n"
	u := newUser(t, azure.Config{}, file)
	u.look("bootstrap", 2, "agent.url: is not set")
	u.edit(file + "agent: {url: 'https://downloads.example.com'}")
	u.look("bootstrap", 2, "downloads.example.com is a placeholder")
}

func TestDataDisksBecomeOnePoolAtFirstBoot(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small+`  - {name: one, count: 1, serverType: Standard_D4s_v5, dataDisks: [&d {size: 64}]}
  - {name: mirror, count: 1, serverType: Standard_D4s_v5, dataDisks: [*d, *d]}
  - {name: stripe, count: 1, serverType: Standard_D4s_v5, dataDisks: [*d, *d, *d], storage: {poolLayout: stripe}}
agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}
`)
	u.run("bootstrap", 0)
	u.has("disks acme-node-2", "disks acme-node-2_lun0", "disks acme-node-2_lun1", "disks acme-node-2_os")
	if data := u.api.UserData("acme", "acme-node-1"); !strings.Contains(data, "FOLDER=https://127.0.0.1:1/releases/download/v0.1.0") {
		t.Errorf("the agent is not pinned:\n%s", data)
	}
	for i, want := range []string{"{[{sdz [{zfs}]}] {true}}", "{[{sdz [{zfs}]} {sdy [{zfs}]}] {false}}", "{[{sdz [{zfs}]} {sdy [{zfs}]} {sdx [{zfs}]}] {true}}"} {
		var plan struct {
			Disks []struct {
				Name       string
				Partitions []struct{ Role string }
			}
			Pool struct{ Striped bool }
		}
		out := u.firstBoot(fmt.Sprint("acme-node-", i+1), i+1).Want(t, 0, "installing Kubernetes").Stdout
		if err := json.Unmarshal([]byte(out[strings.Index(out, "{"):]), &plan); err != nil || fmt.Sprint(plan) != want {
			t.Errorf("got %v, %v; want %s", plan, err, want)
		}
	}
	if r := u.firstBoot("acme-node-2", 1).Want(t, 1, "the pool needs two disks"); strings.Contains(r.Stderr, "installing Kubernetes") {
		t.Error("a node without its pool went on to install Kubernetes")
	}
	u.run("destroy --yes", 0)
	u.has("")
}
