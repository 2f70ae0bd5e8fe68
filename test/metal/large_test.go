package metal

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/lab"
)

// largeCluster returns a file with one master and so many groups of that size.
func largeCluster(groups, size int) string {
	var file strings.Builder
	file.WriteString(oneMaster + "workers:\n")
	for g := range groups {
		fmt.Fprintf(&file, "- {name: g%d, servers: [", g)
		for i := range size {
			fmt.Fprintf(&file, "%d, ", 1000000+g*size+i)
		}
		file.WriteString("]}\n")
	}
	return file.String()
}

// saveDiskLists writes lsblk's output for the servers of a [largeCluster], with WWNs that compress badly.
func (w *world) saveDiskLists(workers, disks int) {
	for i := range workers + 1 {
		server := 1000000 + i
		if i == workers {
			server = 1
		}
		var list []string
		for d := range disks {
			list = append(list, fmt.Sprintf(`{"name": "sd%c%c", "type": "disk", "size": 960197124096, "rota": false, `+
				`"tran": "sata", "wwn": "0x50%.7x"}`,
				'a'+d/26, 'a'+d%26, sha256.Sum256(fmt.Append(nil, server, " ", d))))
		}
		w.write(fmt.Sprintf("reports/%d.json", server), `{"blockdevices": [`+strings.Join(list, ",")+`]}`)
	}
}

// fitsOneArgument has Linux say whether CAPH could send a machine's files, with room for a master's certificates.
func fitsOneArgument(t *testing.T, files map[string]string) bool {
	t.Helper()
	data := strings.Repeat("#", 16<<10)
	for _, content := range files {
		data += strings.ReplaceAll("\n"+content, "\n", "\n      ")
	}
	shell := binary.Command{Path: "sh", Stdin: data}
	return shell.Run(t, "-c", `sh -c : "$(cat)"`).Code == 0
}

func TestALargeGroupFitsTheUserData(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", servers(1)...)
	w.saveDiskLists(500, 10)
	files := func(r binary.Result) map[string]string {
		m := parse(t, r.Stdout)
		return bootFiles(t, bootSpec(t, m, "g0"), m.one(t, "Secret", ""))
	}
	w.cluster(largeCluster(1, 500))
	w.wantRefusedEarly(2, "more than 131071 bytes, which is at most", "set clusterAPI.templates: 2")
	if fitsOneArgument(t, files(w.render().Want(t, 0, "CAPH installs no server once", "set clusterAPI.templates: 2"))) {
		t.Error("templates 1 are refused although they fit")
	}
	w.cluster(largeCluster(1, 500) + templates2)
	if !fitsOneArgument(t, files(w.render().Want(t, 0))) {
		t.Error("the user data of templates 2 is too large")
	}
	w.cluster(largeCluster(1, 501) + templates2)
	w.wantRefusedEarly(2, "workers[0].servers: a group can have at most 500 servers", "another group")
}

func TestTheSecretHoldsOneMiB(t *testing.T) {
	t.Parallel()
	w := newWorld(t, largeCluster(8, 500)+templates2, servers(1)...)
	w.wantRefusedEarly(3, "a Secret holds 1 MiB", "another cluster")

	w.saveDiskLists(650, 30)
	w.cluster(largeCluster(10, 52) + templates2)
	w.render().Want(t, 0, "KiB of the 1 MiB that a Secret holds")
	w.cluster(largeCluster(10, 65) + templates2)
	w.render().Want(t, 3, "a Secret holds 1 MiB")
	w.cluster(largeCluster(1, 400) + templates2)
	w.render().Want(t, 3, "even when compressed", "another group")
}

// A machine of the old template is made while the Secret is that of the next version. The lab has no way out, so
// downloads, apt and the agent are stand-ins.
func TestAMachineMadeDuringARolloutInstallsItsOwnVersions(t *testing.T) {
	t.Parallel()
	machine := lab.New(t)
	w := newWorld(t, "")
	w.saveDiskLists(300, 2)
	render := func(version string) manifests {
		w.cluster(strings.Replace(largeCluster(1, 300), "v1.34.3", version, 1) + templates2)
		return parse(t, w.render().Want(t, 0).Stdout)
	}
	old, next := render("v1.33.4, containerdVersion: 2.1.4"), render("v1.38.0")
	for name, m := range map[string]manifests{"old": old, "next": next} {
		spec := bootSpec(t, m, "g0")
		machine.WriteFile(name, []byte(bootScript(t, spec, bootFiles(t, spec, next.one(t, "Secret", "")))))
	}
	machine.WriteFile("bin/curl", []byte("#!/bin/bash\necho curl \"${@: -1}\" >>/tmp/calls\n"+
		"cp \"/tmp/web/$(basename \"${@: -1}\")\" \"${@: -2:1}\"\n"))
	for _, program := range []string{"apt-get", "apt-mark", "modprobe", "sysctl", "systemctl"} {
		machine.WriteFile("bin/"+program,
			[]byte("#!/bin/sh\necho "+program+` "$@" >>/tmp/calls`+"\n"+`[ "$1" != cat ]`+"\n"))
	}
	vm := machine.Boot(lab.Config{NoUdev: true})
	vm.Must(`mkdir -p /tmp/web/bin; cd /tmp/web; cp /bin/true bin/containerd; cp /bin/true runc.amd64; touch Release.key
		for v in 2.1.4 2.2.1; do a=containerd-$v-linux-amd64.tar.gz; tar -czf $a bin; sha256sum $a >$a.sha256sum; done
		sha256sum runc.amd64 >runc.sha256sum
		printf '#!/bin/sh\n[ "$1" != plan ] || echo "approved: $(grep -c digest "$4")"\n' >storagectl_Linux_x86_64
		sha256sum storagectl_Linux_x86_64 >checksums.txt; rm -f /usr/local/bin/storagectl`)
	const calls = "; cat /tmp/calls /etc/apt/sources.list.d/kubernetes.list; rm /tmp/calls"
	vm.Run("sh /lab/old"+calls).
		Want(t, 0, "approved: 300", "kubeadm=1.33.4-*", "containerd-2.1.4-linux", "/v1.33/deb/ /",
			"/v1.37/deb/Release.key")
	vm.Run("sh /lab/next"+calls).
		Want(t, 0, "approved: 300", "kubeadm=1.38.0-*", "containerd-2.2.1-linux", "/v1.38/deb/Release.key")
}

// bootScript does what cloud-init does up to kubeadm.
func bootScript(t *testing.T, spec *yaml.Node, files map[string]string) string {
	t.Helper()
	var script strings.Builder
	for _, f := range field(spec, "files").Content {
		fmt.Fprintf(&script, "install -Dm%s /dev/null %[2]s; cat >%[2]s <<'FILE'\n%sFILE\n",
			get(f, "permissions"), get(f, "path"), files[get(f, "path")])
	}
	if strings.HasPrefix(files[approvalsPath], "{") {
		t.Error("the approvals are not compressed, so nothing unpacks them")
	}
	for _, command := range field(spec, "preKubeadmCommands").Content {
		script.WriteString(command.Value + "\n")
	}
	return script.String()
}
