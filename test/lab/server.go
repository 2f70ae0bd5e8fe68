package lab

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/installimage"
	"github.com/storagectl/storagectl/test/tier"
)

// Server is a dedicated server for the Robot stand-in. Its rescue system is the guest, with the installer's stand-in.
// Otherwise its firmware boots whatever is on its disks. It begins switched off.
type Server struct {
	// Address is the HOST:PORT of its SSH port.
	Address string
	// Capture is a pcap file with the frames on its network since the last boot.
	Capture string

	lab  *Lab
	uefi bool

	mu    sync.Mutex
	disks []Disk
	stop  func() // nil while it is off
}

// Server builds the OS to install if the cache lacks it. The disks must be of the kind [SAS] or [SASHDD].
func (l *Lab) Server(uefi bool, disks ...Disk) *Server {
	l.tb.Helper()
	build := binary.Command{Path: filepath.Join(tier.Root(l.tb), "test", "lab", "build", "build.sh"), Timeout: 35 * time.Minute}
	build.Run(l.tb, "disk").Want(l.tb, 0)
	free, err := new(net.ListenConfig).Listen(l.tb.Context(), "tcp", "127.0.0.1:0")
	check(l.tb, err)
	s := &Server{Address: free.Addr().String(), Capture: l.dir + "/frames.pcap", lab: l, uefi: uefi, disks: disks}
	check(l.tb, free.Close())
	backend, err := guestFiles.ReadFile("guest/disks.sh")
	check(l.tb, err)
	l.WriteFile("rescue"+installimage.Path, []byte(installimage.Script))
	l.WriteFile("rescue"+filepath.Dir(installimage.Path)+"/disks.sh", backend)
	l.WriteFile("rescue"+installimage.Image, nil)
	check(l.tb, os.Chmod(filepath.Join(l.Share, "rescue.sh"), 0o755))
	l.tb.Cleanup(func() {
		s.PowerOff()
		if console, _ := os.ReadFile(l.dir + "/console"); l.tb.Failed() { // absent if it never ran
			l.tb.Logf("the end of the console:\n%s", console[max(0, len(console)-6000):])
		}
	})
	return s
}

// Reset implements the Robot stand-in's Machine.
func (s *Server) Reset(rescue []ssh.PublicKey) []ssh.PublicKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rescue == nil {
		s.boot(false)
		return nil
	}
	// None of these can fail for Ed25519.
	public, private, _ := ed25519.GenerateKey(nil)
	hostKey, _ := ssh.NewPublicKey(public)
	block, _ := ssh.MarshalPrivateKey(private, "")
	s.lab.WriteFile("rescue/root/.ssh/host_key", pem.EncodeToMemory(block))
	s.lab.WriteFile("rescue/root/.ssh/authorized_keys", ssh.MarshalAuthorizedKey(rescue[0]))
	s.boot(true)
	return []ssh.PublicKey{hostKey}
}

// PowerOff cuts the power.
func (s *Server) PowerOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.powerOff()
}

func (s *Server) powerOff() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// SetDisks says which disks the next boot has.
func (s *Server) SetDisks(disks ...Disk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disks = disks
}

func (s *Server) boot(rescue bool) {
	s.powerOff()
	config := Config{
		Disks: s.disks, Network: []string{"id=uplink", "hostfwd=tcp:" + s.Address + "-:22"}, uefi: s.uefi, fromDisks: !rescue, rescue: rescue,
		Args: []string{"-virtfs", "local,path=" + Cache() + "/disk,mount_tag=disk,security_model=none,readonly=on"},
	}
	if !rescue {
		config.Args = []string{"-object", "filter-dump,id=dump,netdev=uplink,maxlen=64,file=" + s.Capture}
	}
	ctx, kill := context.WithCancel(context.Background())
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", s.lab.qemuArgs(config)...)
	dieWithParent(qemu)
	exited := make(chan struct{})
	s.stop = func() { kill(); <-exited }
	go func() {
		out, err := qemu.CombinedOutput()
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			s.lab.tb.Errorf("QEMU: %v: %s", err, out)
		}
		close(exited)
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil && ctx.Err() == nil { // QEMU ends at a reboot
			s.boot(false)
		}
	}()
}
