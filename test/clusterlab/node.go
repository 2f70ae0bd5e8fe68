//go:build linux

package clusterlab

import (
	"context"
	_ "embed" // for the boot script
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/storagectl/storagectl/test/binary"
)

//go:embed boot.sh
var bootScript string

const nodePath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

// machine is what a cloud says about a server.
type machine struct {
	id, name string
	on       bool
	resets   int  // how often its reset button has been pressed
	worker   bool // whether it may be simulated
	userData string
	user     string // who has the keys; root if empty
	keys     []string
	files    map[string]string // of its image, besides the lab's
	links    []link            // the first has the default route
	guarded  bool              // whether the first link has a firewall
	rules    []rule

	// The rest is for dedicated servers. binds are folders to mount, each as OUTSIDE:INSIDE.
	binds []string
	// seed writes the files of a new node, in cloud-init's place.
	seed func(upper string) error
	// booting runs before each boot, and stop at the next power cut.
	booting func(netns) (stop func(), err error)
	// rebooted takes the place of the next boot, when the node asks for a reboot.
	rebooted func()
}

// Node is a server in the lab. Its disk is in memory, and lasts until the server is deleted.
type Node struct {
	lab *Lab

	mu      sync.Mutex
	machine machine
	cut     bool // by the test, whatever the cloud says
	init    *exec.Cmd
	ended   chan struct{} // closed once init has ended
	plugged []link
	cgroups []string
	stop    func() // from machine.booting
}

func (n *Node) dir() string  { return filepath.Join(n.lab.dir, n.machine.id) }
func (n *Node) netns() netns { return netns("node-" + n.machine.id) }

// follow brings the node in line with what the cloud says.
func (n *Node) follow(m machine) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	reset := m.resets != n.machine.resets
	n.machine, n.cut = m, n.cut && m.on && !reset
	if reset {
		return errors.Join(n.halt(), n.settle())
	}
	return n.settle()
}

func (n *Node) settle() error {
	switch {
	case !n.machine.on || n.cut:
		return n.halt()
	case n.init == nil:
		return n.boot()
	default:
		return n.wire(n.machine.links)
	}
}

func (n *Node) wire(links []link) error {
	var errs []error
	for _, l := range n.plugged {
		if !slices.Contains(links, l) {
			errs = append(errs, l.unplug())
		}
	}
	for _, l := range links {
		if !slices.Contains(n.plugged, l) {
			errs = append(errs, l.plug(n.netns()))
		}
	}
	n.plugged = links
	return errors.Join(errs...)
}

// seed writes what differs between new nodes. cloud-init reads the user data and keys as a NoCloud seed.
func (n *Node) seed() error {
	m := n.machine
	if _, err := os.Stat(n.dir()); err == nil {
		return nil
	}
	if m.seed != nil {
		return errors.Join(os.MkdirAll(n.dir(), 0o755), m.seed(filepath.Join(n.dir(), "upper")))
	}
	metadata, err := json.Marshal(struct {
		ID   string   `json:"instance-id"`
		Name string   `json:"local-hostname"`
		Keys []string `json:"public-keys"`
	}{m.id, m.name, m.keys})
	login := "disable_root: false\nusers: []\n"
	if m.user != "" {
		login = fmt.Sprintf("system_info: {default_user: {name: %q}}\n", m.user)
	}
	files := map[string]string{
		"var/lib/cloud/seed/nocloud/meta-data": string(metadata),
		"var/lib/cloud/seed/nocloud/user-data": m.userData,
		"etc/cloud/cloud.cfg.d/91-login.cfg":   login,
		"etc/hostname":                         m.name + "\n",
		"etc/hosts":                            "127.0.0.1 localhost\n127.0.1.1 " + m.name + "\n" + downloadSites,
		"etc/resolv.conf":                      "nameserver " + provider + "\n", // CoreDNS stops at one on loopback
	}
	maps.Copy(files, m.files)
	for path, content := range files {
		path = filepath.Join(n.dir(), "upper", path)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	return err
}

func (n *Node) boot() (err error) {
	if err := errors.Join(n.seed(), n.netns().create(), n.wire(n.machine.links)); err != nil {
		return err
	}
	if n.machine.booting != nil {
		if n.stop, err = n.machine.booting(n.netns()); err != nil {
			return err
		}
	}
	n.cgroups, err = makeCgroups(n.machine.id)
	if err != nil {
		return err
	}
	console, err := os.Create(filepath.Join(n.dir(), "console"))
	if err != nil {
		return err
	}
	defer console.Close()
	inside, tell, err := os.Pipe()
	if err != nil {
		return err
	}
	defer inside.Close()
	init := exec.CommandContext(context.Background(), "bash", "-c", bootScript)
	init.Dir, init.Stdout, init.Stderr, init.ExtraFiles = n.dir(), console, console, []*os.File{tell}
	init.Env = []string{
		nodePath, "LAB=" + cache(), "NAME=" + n.machine.name, "VERSION=" + n.lab.config.Version,
		"NETNS=" + n.netns().path(), "CGROUPS=" + strings.Join(n.cgroups, " "), "BINDS=" + strings.Join(n.machine.binds, " "),
	}
	init.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Unshareflags: syscall.CLONE_NEWNS,
	}
	if err := errors.Join(init.Start(), tell.Close()); err != nil {
		return err
	}
	n.init, n.ended = init, make(chan struct{})
	go n.watch(init, n.ended)
	// Until the script says so, a command in the node would see this machine's files.
	_ = inside.SetReadDeadline(time.Now().Add(2 * time.Minute)) // pipes have deadlines
	if _, err := inside.Read(make([]byte, 1)); err != nil {
		said, _ := os.ReadFile(console.Name())
		return errors.Join(fmt.Errorf("%s did not boot: %w: %s", n.machine.name, err, said), n.halt())
	}
	return nil
}

// watch boots a node again that has asked for a reboot, which the kernel reports as a hang-up of its first process.
func (n *Node) watch(init *exec.Cmd, ended chan struct{}) {
	_ = init.Wait() // it always ends by a signal
	close(ended)
	n.mu.Lock()
	defer n.mu.Unlock()
	if status, ok := init.ProcessState.Sys().(syscall.WaitStatus); ok && n.init == init && status.Signal() == syscall.SIGHUP {
		if n.machine.rebooted != nil {
			n.cut = true
			n.machine.rebooted()
		}
		if err := errors.Join(n.halt(), n.settle()); err != nil {
			n.lab.tb.Errorf("rebooting %s: %v", n.machine.name, err)
		}
	}
}

// halt cuts the power. The cables go first, so that no peer is told that its connections have ended.
func (n *Node) halt() error {
	if n.init == nil {
		return nil
	}
	err := n.wire(nil)
	_ = n.init.Process.Kill() // it may have ended
	<-n.ended
	if n.init = nil; n.stop != nil {
		n.stop()
	}
	return errors.Join(err, n.netns().remove(), removeCgroups(n.cgroups))
}

func (n *Node) remove() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.machine.on = false
	return errors.Join(n.halt(), os.RemoveAll(n.dir()))
}

// CutPower stops the node at once, while its cloud goes on showing it as running.
func (n *Node) CutPower() { n.setCut(true) }

// RestorePower boots the node from its disk after [Node.CutPower].
func (n *Node) RestorePower() { n.setCut(false) }

func (n *Node) setCut(cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut = cut
	n.lab.must(n.settle())
}

// enter returns the arguments of nsenter that run a bash script in the node, or nil while it is off.
func (n *Node) enter(script string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.init == nil {
		return nil
	}
	return []string{
		"--all", "--target", strconv.Itoa(n.init.Process.Pid), "env", "-i", nodePath, "HOME=/root", "bash", "-c", script,
	}
}

// Run runs a bash script in the node as root, without SSH. The node may still be booting.
func (n *Node) Run(script string) binary.Result {
	n.lab.tb.Helper()
	args := n.enter(script)
	if args == nil {
		n.lab.tb.Fatalf("cannot run %q on a node that is off", script)
	}
	return binary.Command{Path: "nsenter", Timeout: Patience}.Run(n.lab.tb, args...)
}

// logs returns the journal and the logs of cloud-init and the pods, or nothing while the node is off.
func (n *Node) logs() []byte {
	args := n.enter(`journalctl --no-pager -o short-precise
		tail -n 100 /var/log/cloud-init-output.log /var/log/pods/*/*/*.log`)
	if args == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "nsenter", args...).CombinedOutput() // there may be no pods
	return out
}
