package metal

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

const (
	oneMaster    = usual + "controlPlane: {servers: [1]}\n"
	threeMasters = usual + "controlPlane: {servers: [1, 2, 3]}\n"
)

func mixedDisks() []image.Disk {
	return []image.Disk{image.HDD(0), image.HDD(1), image.NVMe(0), image.NVMe(1)}
}

func TestFromServerNumbersToALayoutThatTheNodeAccepts(t *testing.T) {
	t.Parallel()
	specs := servers(1, 4)
	specs[0].Disks, specs[1].Disks = mixedDisks(), mixedDisks()
	specs[1].ResetTypes = []string{"sw", "man"}
	w := newWorld(t, oneMaster+"storage: {osSize: 80, rootSize: 50}\nworkers: [{name: data, servers: [4]}]", specs...)
	must(t, w.Servers[4].Install(image.UEFI, 3000, 0, 1)) // as Hetzner delivers it
	must(t, w.Servers[4].Rescue())

	w.answer("n\n").Want(t, 3, "Reset 2 servers?", "not confirmed")
	if changes := w.Robot.Calls("POST"); changes > 0 {
		t.Fatalf("%d changes without a yes", changes)
	}
	w.answer("y\nn\n").Want(t, 3, "╭─ data: 1 server, labelled disk=nvme", "an install destroys the installed OS", "Approve", "not confirmed")
	w.wantNoManifests()
	commands := len(w.Servers[4].Commands())
	w.answer("y\n", "--out=out.yaml").Want(t, 0, "Using 2 saved reports", "the manifests are in out.yaml")
	w.wantResets(2)
	if len(w.Servers[4].Commands()) != commands {
		t.Error("a server with a good report was asked again")
	}
	if rendered := w.controlctl.Run(t, "render").Want(t, 0).Stdout; rendered != w.read("out.yaml") || rendered != w.read(savedManifests) {
		t.Error("render and bootstrap wrote different manifests")
	}

	m := parse(t, w.read("out.yaml"))
	w.wantHints(m, 1, 2, 3) // etcd gets the fast disks
	w.wantHints(m, 4, 0, 1)
	approvals := w.write("approvals.json", approvalsOf(t, m))
	node := w.Servers[4]
	node.NICMbps = 10000 // which would move the pool, had the approval not settled it
	must(t, node.Install(image.UEFI, 80, 0, 1))
	firstBoot := []string{"plan", "execute", "--images", node.Dir, "--approved", approvals}
	all, unchanged := node.Disks, w.watch(4)
	node.Disks = append(slices.Clone(all), site.Disks(4, image.HDD(2))...)
	must(t, node.Save())
	w.storagectl.Run(t, firstBoot...).Want(t, 3, "approv")
	node.Disks = all
	must(t, node.Save())
	unchanged()
	w.storagectl.Run(t, firstBoot...).Want(t, 0)

	// The carved node, asked in its own OS, leads to the same manifests.
	node.NICMbps = 1000
	must(t, node.Save())
	own, _, _, _, err := ssh.ParseAuthorizedKey([]byte(w.read(stateFolder + "id_ed25519.pub")))
	must(t, err)
	node.RunOS(own)
	w.bootstrap("--rescan=4").Want(t, 3, "is not the one seen before", "--accept-host-key 4")
	w.bootstrap("--rescan=4", "--accept-host-key=4").Want(t, 0, "keeps ZFS (220 GiB) and Ceph")
	w.wantResets(2)
	if w.read(savedManifests) != w.read("out.yaml") {
		t.Error("the installed node changed the manifests")
	}
	w.cluster(oneMaster + "storage: {osSize: 80, rootSize: 60}\nworkers: [{name: data, servers: [4]}]")
	w.bootstrap().Want(t, 0, "applying them by hand re-images")
}

func TestAReportFromBeforeTheInstallDoesNotVouchForALargerOS(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneMaster, servers(1)...)
	w.bootstrap().Want(t, 0)
	approved := w.read(savedManifests)
	w.carve(1, "--cluster=metal")
	own, _, _, _, err := ssh.ParseAuthorizedKey([]byte(w.read(stateFolder + "id_ed25519.pub")))
	must(t, err)
	w.Servers[1].RunOS(own) // with a new host key, so that only the saved report is at hand

	w.cluster(oneMaster + "storage: {osSize: 80}")
	w.bootstrap().Want(t, 3, "would overwrite any data that was put there since", "--rescan 1")
	w.controlctl.Run(t, "render").Want(t, 3, "would overwrite any data that was put there since")
	if w.read(savedManifests) != approved {
		t.Error("the manifests changed")
	}
	w.cluster(oneMaster + "storage: {zfsPoolSize: 200}")
	w.bootstrap().Want(t, 0, "its saved report is used")

	w.cluster(oneMaster + "storage: {osSize: 80}")
	w.bootstrap("--rescan=1", "--accept-host-key=1").Want(t, 3, "keep storage.osSize at 50 or below")
	w.wantResets(1)
}

func TestEverythingIsCheckedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change  func(w *world)
		specs   func([]site.Spec)
		args    []string
		code    int
		phrases []string
	}{
		"every bad server at once": {
			specs:  func(s []site.Spec) { s[0].NoIPv4, s[1].Status = true, "in process" },
			change: func(w *world) { w.cluster(threeMasters + "workers: [{name: a, servers: [9]}]") },
			code:   3, phrases: []string{"server 1 has no IPv4", "server 2 is not ready", "server 9 is not in this Robot account"},
		},
		"only a technician can reset": {specs: func(s []site.Spec) { s[2].ResetTypes = []string{"man"} }, code: 3, phrases: []string{"server 3: Robot offers no automatic reset"}},
		"another's failover IP": {
			change: func(w *world) { w.cluster(strings.Replace(threeMasters, failoverIP, "203.0.113.7", 1)) },
			code:   2, phrases: []string{"203.0.113.7 is not a failover IP"},
		},
		"maintenance":      {change: func(w *world) { w.Robot.Fail("GET /server", robot.Fault{Status: 503, Code: "MAINTENANCE"}) }, code: 1, phrases: []string{"maintenance"}},
		"a mistyped force": {args: []string{"--force-rescue=7"}, code: 2, phrases: []string{"has no server 7"}},
		"no agent":         {args: []string{"--agent=cluster.yaml"}, code: 2, phrases: []string{"is not a Linux program"}},
		"no folder":        {args: []string{"--out=absent/out.yaml"}, code: 2, phrases: []string{"cannot be written"}},
		"no kubeconfig":    {args: []string{"--apply"}, code: 2, phrases: []string{"no kubeconfig"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			specs := servers(1, 2, 3)
			if c.specs != nil {
				c.specs(specs)
			}
			w := newWorld(t, threeMasters, specs...)
			if c.change != nil {
				c.change(w)
			}
			w.bootstrap(c.args...).Want(t, c.code, c.phrases...)
			if changes := w.Robot.Calls("POST"); changes > 0 {
				t.Errorf("%d changes were made", changes)
			}
		})
	}
}

func TestAWrongPasswordCostsOneLogin(t *testing.T) {
	t.Parallel()
	w := newWorld(t, threeMasters, servers(1, 2, 3)...)
	w.controlctl.Env = append(w.controlctl.Env, "HETZNER_ROBOT_PASSWORD=mistyped")
	w.bootstrap().Want(t, 1, "Robot rejected the user name or password", "blocks your address", "debug: Robot: GET /server: 401")
	if got := w.Robot.FailedLogins(); got != 1 {
		t.Errorf("%d failed logins", got)
	}
}

func TestALiveNodeIsResetOnlyByName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, threeMasters, servers(1, 2, 3)...)
	ours := w.keyFile("key")
	w.Robot.AddKey("laptop", ours)
	w.Servers[1].RunOS(ours)
	w.Servers[2].RunOS(sshhost.NewKey().PublicKey())
	w.bootstrap("--ssh-key=key").Want(t, 3, "server 2: answers on its SSH port", "--force-rescue 2", "Server 1  ready", "Server 3  ready")
	w.wantResets(1)
	w.wantNoManifests()

	w.write("secrets.yaml", "")
	must(t, os.Chmod(filepath.Join(w.dir, "secrets.yaml"), 0o644))
	w.bootstrap("--force-rescue=1,2", "--secrets-out=secrets.yaml").Want(t, 0, "kubectl apply --server-side")
	w.wantResets(2)
	if w.Robot.Calls("POST /key") > 0 {
		t.Error("the key was registered a second time")
	}
	secret := parse(t, w.read("secrets.yaml")).one(t, "Secret", "metal-ssh")
	wantField(t, secret, "data.sshkey-name", base64.StdEncoding.EncodeToString([]byte("laptop")))
	wantField(t, secret, "data.ssh-privatekey", base64.StdEncoding.EncodeToString([]byte(w.read("key"))))
	if info, err := os.Stat(filepath.Join(w.dir, "secrets.yaml")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the secrets' file: %v, %v", info.Mode(), err)
	}
	if len(parse(t, w.read(savedManifests)).all("Secret")) != 1 {
		t.Error("the manifests hold more than the approvals")
	}
}

func TestAKeyInSSHAgentWorks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneMaster+"workers: [{name: a, servers: [2]}]", servers(1, 2)...)
	w.Servers[1].RunOS(w.keyFile("key"))
	private, err := ssh.ParseRawPrivateKey([]byte(w.read("key")))
	must(t, err)
	w.bootstrap("--ssh-key=key.pub").Want(t, 2, "ssh-agent does not hold it")

	keyring := agent.NewKeyring()
	must(t, keyring.Add(agent.AddedKey{PrivateKey: private}))
	dir, err := os.MkdirTemp("", "agent") //nolint:usetesting // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir) //nolint:errcheck // it holds only the socket
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", dir+"/socket")
	must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(keyring, conn) // it ends when controlctl does
		}
	}()
	w.controlctl.Env = append(w.controlctl.Env, "SSH_AUTH_SOCK="+dir+"/socket")
	w.bootstrap("--ssh-key=key.pub", "--secrets-out=secrets.yaml").Want(t, 0, "server 1: runs an OS that accepts the SSH key")
	w.wantResets(1)
	// An agent gives no key away, so CAPH gets one of its own.
	secret := parse(t, w.read("secrets.yaml")).one(t, "Secret", "metal-ssh")
	wantField(t, secret, "data.ssh-privatekey", base64.StdEncoding.EncodeToString([]byte(w.read(stateFolder+"id_ed25519"))))
	must(t, os.Remove(filepath.Join(w.dir, stateFolder, "ssh-key.json")))
	w.bootstrap("--rescan=1,2").Want(t, 0, "server 1: reported", "server 2: reported")
}

func TestEachBadHostGetsItsOwnResult(t *testing.T) {
	t.Parallel()
	specs := servers(1, 2, 3, 4, 5, 6, 7)
	specs[0].SSH.HideHostKey = true
	specs[1].SSH.BootTime = -1
	specs[3].SSH.Impostor = true
	specs[4].SSH.Machine = "riscv64"
	w := newWorld(t, oneMaster+"workers: [{name: a, servers: [2, 3, 4, 5, 6, 7]}]", specs...)
	w.Servers[3].Garble(func(report []byte) []byte { return report[:len(report)/2] })
	w.Servers[6].Garble(func(report []byte) []byte {
		return []byte(strings.Replace(string(report), "512110190592", "912110190592", 1))
	})
	w.Servers[7].Garble(func([]byte) []byte { return []byte("\x1b[2JSegmentation fault\n") })
	result := w.bootstrap("--rescue-timeout=6s").Want(t, 1, "Server 1  ready",
		"server 2: timed out after 6s waiting for the rescue system", "server 3: its report is garbled",
		"is not one that Robot gives for its rescue system", "server 5: there is no agent for its architecture, riscv64",
		"server 6: its report is garbled: its plan does not match its inventory", "server 7: its report is garbled")
	if strings.Contains(result.Stdout+result.Stderr, "\x1b") {
		t.Error("a host's escape sequence reached the screen")
	}
	w.wantNoManifests()
	if sent := w.Servers[4].Commands(); slices.ContainsFunc(sent, func(c string) bool { return c != "uname -nm" }) {
		t.Errorf("the impostor was sent %q", sent)
	}
	if !w.exists(stateFolder+"reports/1.json") || w.exists(stateFolder+"reports/3.json") {
		t.Error("want the good report kept, and no other")
	}

	w.Servers[3].Garble(nil)
	w.cluster(oneMaster + "workers: [{name: a, servers: [3]}]")
	w.controlctl.Run(t, "bootstrap", "--yes", "--ssh-address=1="+w.Servers[1].Address, "--ssh-address=3="+w.Servers[3].Address).
		Want(t, 0, "server 3: in the rescue system")
	w.wantResets(7)
	if uploads := strings.Count(fmt.Sprint(w.Servers[3].Commands()), "cat >"); uploads != 1 {
		t.Errorf("the agent was uploaded %d times", uploads)
	}
}

func TestARateLimitLeavesTheRestForTheNextRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, threeMasters, servers(1, 2, 3)...)
	w.Robot.SetLimit("POST /reset/{n}", 2, time.Hour)
	result := w.bootstrap().Want(t, 1, "not reset: Robot's rate limit of 2 such calls in 1h0m0s is used up", "run the command again in 1h")
	if ready := strings.Count(result.Stdout, "  ready"); ready != 2 {
		t.Errorf("%d servers are ready, want 2", ready)
	}
	w.Robot.SetLimit("POST /reset/{n}", 1, time.Hour)
	w.bootstrap().Want(t, 0, "Using 2 saved reports")
}

func TestAKilledRunIsTakenUpWithoutASecondReset(t *testing.T) {
	t.Parallel()
	specs := servers(1)
	specs[0].SSH.BootTime = 3 * time.Second
	w := newWorld(t, oneMaster, specs...)
	first := exec.CommandContext(t.Context(), w.controlctl.Path, append([]string{"bootstrap", "--yes"}, w.Flags()...)...)
	first.Dir, first.Env = w.dir, append(os.Environ(), w.Env()...)
	must(t, first.Start())
	kubelab.Eventually(t, "the reset", func() bool { return w.Robot.Calls("POST /reset") > 0 })
	must(t, first.Process.Kill())
	_ = first.Wait() // it was killed
	w.bootstrap().Want(t, 0, "Server 1  ready")
	w.wantResets(1)
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, threeMasters, servers(1, 2, 3)...)
	resources := func(args ...string) string {
		return get(parse(t, w.bootstrap(append(args, "--dry-run", "-o=json")...).Want(t, 0).Stdout)[0], "resources")
	}
	if got := resources("--offline"); !strings.Contains(got, "{kind: robot-server, name: 2, action: scan}") || w.Robot.Calls("") > 0 {
		t.Errorf("offline, after %d calls: %s", w.Robot.Calls(""), got)
	}
	w.Servers[1].RunOS(w.keyFile("key"))
	if got := resources("--ssh-key=key"); !strings.Contains(got, "{kind: robot-server, name: 1, action: scan}, {kind: robot-server, name: 2, action: rescue}") {
		t.Error(got)
	}
	writes := func(command string) bool { return command != "uname -nm" && !strings.HasPrefix(command, "test -d ") }
	if sent := w.Servers[1].Commands(); w.Robot.Calls("POST") > 0 || w.exists("state") || slices.ContainsFunc(sent, writes) {
		t.Errorf("something was changed; the server was sent %q", sent)
	}
}

func TestHostRoute(t *testing.T) {
	t.Parallel()
	w := newWorld(t, threeMasters+"workers: [{name: a, servers: [4]}]", servers(1, 2, 3, 4)...)
	w.controlctl.Run(t, "host", "route", "4").Want(t, 3, "server 4 is not a master", "servers 1, 2, 3")
	w.controlctl.Run(t, "host", "route", "2", "--dry-run").Want(t, 0, "Would route")
	if w.Robot.Routed(failoverIP) != 0 {
		t.Fatal("the address was routed")
	}
	w.controlctl.Run(t, "host", "route", "2").Want(t, 0, "Done")
	w.controlctl.Run(t, "host", "route", "#2").Want(t, 0, "Nothing to do")
	if got := w.Robot.Routed(failoverIP); got != 2 {
		t.Errorf("the address leads to %d", got)
	}
}
