package metal

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/lab"
	"github.com/storagectl/storagectl/test/standin/robot"
)

// The address at which the guest, on its closed network, finds the test's download server.
const downloads = "10.0.2.100"

// labServer is a Robot server whose reset has the test boot a VM.
type labServer struct {
	hostKey ssh.PublicKey
	resets  chan []ssh.PublicKey
}

func (s labServer) Reset(rescue []ssh.PublicKey) []ssh.PublicKey {
	s.resets <- rescue
	return []ssh.PublicKey{s.hostKey}
}

func TestFromRobotToACarvedNode(t *testing.T) {
	t.Parallel()
	fromRobotToACarvedNode(t, "2")
}

func fromRobotToACarvedNode(t *testing.T, templates string) {
	machine, management := lab.New(t), kubelab.Start(t)
	management.InstallCRDs(t, "v1beta2")
	namespace := management.Namespace(t)
	disks := []lab.Disk{{Kind: lab.NVMe, Serial: "a"}, {Kind: lab.NVMe, Serial: "b"}, {Kind: lab.SASHDD, Serial: "c"}}

	agent, err := os.ReadFile(built(t, "storagectl"))
	must(t, err)
	var tampered atomic.Bool
	releases := http.NewServeMux()
	releases.HandleFunc("/releases/download/v0.1.0/storagectl_Linux_x86_64", func(w http.ResponseWriter, _ *http.Request) {
		if _, _ = w.Write(agent); tampered.Load() {
			fmt.Fprint(w, "it would still run")
		}
	})
	server := httptest.NewServer(releases)
	defer server.Close()

	w := newWorld(t, fmt.Sprintf(`kubernetes: {version: v1.34.3, endpoint: %s, failoverIP: true}
clusterAPI: {namespace: %s, templates: %s}
agent: {url: "http://%s/releases", version: v0.1.0, sha256: {amd64: %x}}
storage: {osSize: 80, rootSize: 50}
controlPlane: {servers: [1]}`, failoverIP, namespace, templates, downloads, sha256.Sum256(agent)))
	w.controlctl.Env = append(w.controlctl.Env, management.Env(t)...)
	rescue, results := bootstrapTheVM(t, w, machine, disks)
	for len(results) == 0 && !registered(t, management, namespace, 1) { // bootstrap has a deadline
		time.Sleep(time.Second)
	}
	if len(results) == 0 {
		claim(t, management, namespace, 1)
	}
	(<-results).Want(t, 0, "server 1: waiting for the rescue system", "health ok", "routed to server 1")

	// CAPH's part: installimage on the hinted disks, as the template says.
	stored := parse(t, management.Kubectl(t, "", "get", "-n", namespace, "-o=json",
		"secrets,hetznerbaremetalhosts,hetznerbaremetalmachinetemplates,kubeadmcontrolplanes").Want(t, 0).Stdout)
	install := "install_os"
	for _, wwn := range field(stored.one(t, "HetznerBareMetalHost", ""), "spec.rootDeviceHints.raid.wwn").Content {
		install += fmt.Sprintf(` "$(lsblk -dno NAME,WWN | awk '$2 == "%s" {print $1}')"`, wwn.Value)
	}
	volumeGroup := field(stored.one(t, "HetznerBareMetalMachineTemplate", ""), "spec.template.spec.installImage.partitions").Content[2]
	rescue.Must(install + " " + strings.TrimSuffix(get(volumeGroup, "size"), "G") + "; stop_os")
	rescue.PowerOff()

	tampered.Store(true)
	machine.WriteFile("seed/meta-data", []byte("local-hostname: bm-metal-1\n"))
	machine.WriteFile("seed/user-data", userData(t, stored))
	machine.WriteFile("first-boot.sh", []byte(firstBootHelpers))
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	relay := w.write("relay.sh", "exec 3<>/dev/tcp/127.0.0.1/"+port+"\ncat <&3 &\nexec cat >&3\n")
	slices.Reverse(disks) // which swaps their kernel names
	node := machine.Boot(lab.Config{Disks: disks, Systemd: true, Network: []string{"guestfwd=tcp:" + downloads + ":80-cmd:bash " + relay}})
	const outcome = `; cat /var/log/cloud-init-output.log; : >/var/log/cloud-init-output.log
		echo "ran: [$(cat /run/steps 2>/dev/null | xargs)] ours: $(ls /sys/class/block | grep -cE '^(sd.|nvme.*p)[56]$' || true)"`
	node.Run(". /lab/first-boot.sh; await_cloud_init"+outcome).Want(t, 0, "the SHA-256 of", "this node will not join", "ran: [] ours: 0", "cloud-init failed")

	tampered.Store(false)
	node.Run(". /lab/first-boot.sh; echo 1 >/sys/block/sda/device/delete; boot_again"+outcome).
		Want(t, 0, "approv", "this node will not join", "ran: [] ours: 0", "cloud-init failed")

	node.Run(`. /lab/first-boot.sh; for scan in /sys/class/scsi_host/*/scan; do echo '- - -' >$scan; done; settle; boot_again`+outcome).
		Want(t, 0, "ran: [containerd kubeadm failover-ip-bound] ours: 5", "cloud-init succeeded")
	approved := parse(t, w.read(stateFolder+"reports/1.json"))[0]
	for _, d := range field(approved, "plan.disks").Content {
		table := node.Must(fmt.Sprintf(`partx -g -r -b -o NR,START,SIZE -n 5:6 /dev/$(disk %s) | awk '{print $1, $2 * 512, $3}' OFMT=%%.0f CONVFMT=%%.0f`, get(d, "serial")))
		var want []string
		for _, p := range field(d, "partitions").Content {
			want = append(want, get(p, "number")+" "+get(p, "startBytes")+" "+get(p, "sizeBytes"))
		}
		if table != strings.Join(want, "\n") {
			t.Errorf("disk %s has\n%s\nand the approved plan %q", get(d, "serial"), table, want)
		}
	}

	// At later boots the gate alone stands before the runtime.
	node.Must("zpool offline primary $(zpool list -vHP primary | awk '/\\/dev/ {print $1; exit}'); systemctl restart containerd")
	node.Run("zfs unmount primary/containerd; ! systemctl restart containerd && journalctl -u containerd").Want(t, 0, "is not mounted")
}

// bootstrapTheVM starts bootstrap --apply, and boots the rescue system when Robot is asked to.
func bootstrapTheVM(t *testing.T, w *world, machine *lab.Lab, disks []lab.Disk) (*lab.VM, <-chan binary.Result) {
	t.Helper()
	server := labServer{hostKey: w.keyFile("host_key"), resets: make(chan []ssh.PublicKey, 1)}
	w.Robot.Add(robot.Server{Number: 1, Machine: server})
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	address := free.Addr().String()
	must(t, free.Close())

	results := make(chan binary.Result, 1)
	go func() {
		result := binary.Result{Code: -1}
		defer func() { results <- result }() // also where the run fails the test
		w.controlctl.Timeout = 15 * time.Minute
		result = w.bootstrap("--apply", "--wait=false", "--ssh-address=1="+address, "--force-rescue=1") // nothing listens there yet
	}()
	var keys []ssh.PublicKey
	select {
	case keys = <-server.resets:
	case result := <-results:
		t.Fatalf("bootstrap ended without a reset: %s", result.Stderr)
	}
	machine.WriteFile("host_key", []byte(w.read("host_key")))
	machine.WriteFile("authorized_keys", ssh.MarshalAuthorizedKey(keys[0]))
	vm := machine.Boot(lab.Config{Disks: disks, Network: []string{"hostfwd=tcp:" + address + "-:22"}})
	vm.Must(`hostname rescue
		modprobe virtio_net; settle
		nic=$(ls /sys/class/net | grep -v lo); ip address add 10.0.2.15/24 dev $nic; ip link set $nic up
		install -Dm600 -t /root/.ssh /lab/authorized_keys /lab/host_key; mkdir -p /run/sshd
		/usr/sbin/sshd -f /dev/null -h /root/.ssh/host_key -o UsePAM=yes`)
	return vm, results
}

// userData is what Cluster API makes of a control plane for its first master. The guest has no way to
// the packages of Kubernetes, so stand-ins that note their runs take the place of those.
func userData(t *testing.T, stored manifests) []byte {
	t.Helper()
	type file struct {
		Path        string `yaml:"path"`
		Permissions string `yaml:"permissions"`
		Content     string `yaml:"content"`
	}
	var config struct {
		Boot     []string `yaml:"bootcmd"`
		Files    []file   `yaml:"write_files"`
		Commands []string `yaml:"runcmd"`
	}
	spec := field(stored.one(t, "KubeadmControlPlane", ""), "spec.kubeadmConfigSpec")
	for _, f := range field(spec, "files").Content {
		content := get(f, "content")
		if from := field(f, "contentFrom.secret"); from != nil {
			data, err := base64.StdEncoding.DecodeString(input.String(stored.one(t, "Secret", get(from, "name")), "data", get(from, "key")))
			must(t, err)
			content = string(data)
		}
		config.Files = append(config.Files, file{get(f, "path"), get(f, "permissions"), content})
	}
	config.Files = append(config.Files,
		file{"/run/kubeadm/kubeadm.yaml", "0640", ""}, file{"/run/cluster-api/placeholder", "0640", ""},
		file{"/etc/systemd/system/containerd.service", "0644", "[Service]\nType=oneshot\nEnvironment=STORAGECTL_ROOT=/mnt\nExecStart=/bin/true\n"},
		file{"/usr/local/sbin/install-kubernetes", "0755", "#!/bin/sh\necho containerd >>/run/steps\nsystemctl daemon-reload\nsystemctl start containerd\n"},
		file{"/usr/local/bin/kubeadm", "0755", "#!/bin/sh\necho kubeadm >>/run/steps\nip address | grep -q " + failoverIP + " && echo failover-ip-bound >>/run/steps\n"})
	config.Boot = []string{"mountpoint -q /mnt || bash -c '. /lab/lib.sh; settle; MDADM_NO_UDEV=1 start_os'"}
	config.Commands = []string{"export STORAGECTL_ROOT=/mnt"} // where the lab's installed OS runs
	var before, after []string
	must(t, errors.Join(field(spec, "preKubeadmCommands").Decode(&before), field(spec, "postKubeadmCommands").Decode(&after)))
	config.Commands = slices.Concat(config.Commands, before,
		[]string{"kubeadm init --config /run/kubeadm/kubeadm.yaml && echo success > /run/cluster-api/bootstrap-success.complete"}, after)
	data, err := yaml.Marshal(config)
	must(t, err)
	// The other modules take minutes under emulation.
	const modules = "cloud_init_modules: [bootcmd, write-files]\ncloud_config_modules: [runcmd]\ncloud_final_modules: [scripts-user]\n"
	return append([]byte("## template: jinja\n#cloud-config\n"+modules), data...)
}

const firstBootHelpers = `
verdict() { if "$@"; then echo cloud-init succeeded; else echo cloud-init failed; fi; }
await_cloud_init() {
  until [ -e /run/cloud-init/result.json ]; do sleep 3; done
  verdict grep -q '"errors": \[\]' /run/cloud-init/result.json
}
# Has cloud-init run the same user data's commands once more, which saves a boot.
boot_again() { verdict cloud-init single --name scripts_user --frequency always 2>&1; }
`
