package azure_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/tier"
)

// release serves an agent that works on the disk images in $IMAGES, and returns the address for agent.url.
func release(t *testing.T) string {
	agent := fmt.Sprintf("#!/bin/sh\nexec %s \"$@\" --images \"$IMAGES\" -o json\n", text.ShellQuote(binary.Build(t, "storagectl")))
	sums := fmt.Sprintf("%x  storagectl_Linux_x86_64\n%[1]x  storagectl_Linux_arm64\n", sha256.Sum256([]byte(agent)))
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"download/v0.1.0/checksums.txt":           {Data: []byte(sums)},
		"download/v0.1.0/storagectl_Linux_x86_64": {Data: []byte(agent)},
		"download/v0.1.0/storagectl_Linux_arm64":  {Data: []byte(agent)},
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// firstBoot does what cloud-init does with a VM's custom data, under a temporary root and with an image for each of its
// disks. Only the installs of packages are replaced, by scripts that say that they ran.
func (u *user) firstBoot(vm azure.Machine) binary.Result {
	m := image.Machine{Dir: u.TempDir(), Azure: true, Disks: []image.Disk{
		{Name: "sda", File: "ephemeral.img", Type: disks.SSD, Bytes: 64 * disks.GiB},
		{Name: "sdb", File: "os.img", Type: disks.SSD, Bytes: 64 * disks.GiB, Root: true},
	}}
	for _, d := range vm.DataDisks {
		name := fmt.Sprintf("sd%c", 'z'-d.LUN)
		m.Disks = append(m.Disks, image.Disk{Name: name, File: name + ".img", Type: disks.SSD, Bytes: int64(d.GiB) * disks.GiB, LUN: &d.LUN})
	}
	var config struct {
		Files  []struct{ Path, Permissions, Content string } `json:"write_files"`
		Runcmd [][]string
	}
	root := u.TempDir()
	err := errors.Join(yaml.Unmarshal([]byte(vm.CustomData), &config), m.Save(), os.MkdirAll(root+"/usr/local/bin", 0o700))
	rooted := strings.NewReplacer("/etc/", root+"/etc/", "/usr/local/", root+"/usr/local/").Replace
	for _, f := range config.Files {
		if path.Base(f.Path) == "install-kubernetes" {
			f.Content = "#!/bin/sh\necho installing Kubernetes >&2\n"
		}
		mode, modeErr := strconv.ParseUint(f.Permissions, 8, 32)
		err = errors.Join(err, modeErr, os.MkdirAll(root+path.Dir(f.Path), 0o700),
			os.WriteFile(root+f.Path, []byte(rooted(f.Content)), os.FileMode(mode)))
	}
	if err != nil {
		u.Fatal(err)
	}
	script := ""
	for _, command := range config.Runcmd {
		for _, word := range command {
			script += text.ShellQuote(rooted(word)) + " "
		}
		script += "\n"
	}
	env := u.api.Env(u, map[string]string{"apt-get": `echo "apt-get $*" >&2`})
	return binary.Command{Path: "sh", Dir: m.Dir, Env: append(env, "IMAGES="+m.Dir, "no_proxy=*")}.Run(u, "-c", script)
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
	tier.Program(t, tier.Tools, "curl") // the first boot downloads the agent with it
	u := newUser(t, azure.Config{}, small+`  - {name: one, count: 1, serverType: Standard_D4s_v5, dataDisks: [&d {size: 64}]}
  - {name: mirror, count: 1, serverType: Standard_D4s_v5, dataDisks: [*d, *d]}
  - {name: stripe, count: 1, serverType: Standard_D4s_v5, dataDisks: [*d, *d, *d], storage: {poolLayout: stripe}}
agent: {version: v0.1.0, url: "`+release(t)+`"}`)
	u.run("bootstrap", 0)
	u.has("disks acme-node-2", "disks acme-node-2_lun0", "disks acme-node-2_lun1", "disks acme-node-2_os")
	vms := u.api.Machines()[2:] // after the master and the web node
	for i, want := range []string{"{[{sdz [{zfs}]}] {true}}", "{[{sdz [{zfs}]} {sdy [{zfs}]}] {false}}", "{[{sdz [{zfs}]} {sdy [{zfs}]} {sdx [{zfs}]}] {true}}"} {
		var plan struct {
			Disks []struct {
				Name       string
				Partitions []struct{ Role string }
			}
			Pool struct{ Striped bool }
		}
		out := u.firstBoot(vms[i]).Want(t, 0, "installing Kubernetes").Stdout
		if err := json.NewDecoder(strings.NewReader(out[strings.Index(out, "{"):])).Decode(&plan); err != nil || fmt.Sprint(plan) != want {
			t.Errorf("got %v, %v; want %s", plan, err, want)
		}
	}
	oneDisk, otherSum := vms[1], vms[1]
	oneDisk.DataDisks = oneDisk.DataDisks[:1]
	otherSum.CustomData = regexp.MustCompile(`(SHA256_\w+=)''`).ReplaceAllString(otherSum.CustomData, "${1}0")
	for reason, vm := range map[string]azure.Machine{"the pool needs two disks": oneDisk, "the SHA-256 of": otherSum} {
		if r := u.firstBoot(vm).Want(t, 1, reason, "this node will not join"); strings.Contains(r.Stderr, "installing Kubernetes") {
			t.Error("a node without its pool went on to install Kubernetes")
		}
	}
	u.run("destroy --yes", 0)
	u.has("")
}
