package site

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

// Times are how long a simulated server takes to boot and to be installed.
type Times struct{ Boot, Install time.Duration }

// System lets a server be installed. It simulates the steps that controlctl sends and runs none of their shell: the
// OS is a list of files in memory. The disks are laid out for real, and carved by the real agent.
type System struct {
	Times
	// Kubeadm, unless it is nil, plays the steps that set up Kubernetes. Without it, the one that installs it fails.
	Kubeadm func(step string, stdin []byte, stdout io.Writer) error

	server Server

	mu       sync.Mutex
	hook     func(step string) error
	steps    []string
	files    map[string]string // of the installed OS
	hostKey  ssh.Signer
	drives   []int
	inRescue bool
	// begun is the install of this rescue system, and done is set once that has ended well.
	begun, done string
	installing  sync.Mutex
}

// Intercept calls hook ahead of each step, which fails with its error; nil stops that. The step "boot" starts the OS.
func (s *System) Intercept(hook func(step string) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Count says how often a step has begun.
func (s *System) Count(step string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.steps), func(other string) bool { return other != step }))
}

// File returns a file of the installed OS, or "". "config" is the installer's.
func (s *System) File(path string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files[path]
}

// Put writes a file of the installed OS.
func (s *System) Put(path, content string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		s.files = map[string]string{}
	}
	s.files[path] = content
}

func (s *System) arrive(step string) error {
	s.mu.Lock()
	s.steps = append(s.steps, step)
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(step)
}

// Reset implements the Robot stand-in's Machine.
func (s *System) Reset(rescue []ssh.PublicKey) []ssh.PublicKey {
	boots := rescue == nil && s.arrive("boot") == nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inRescue, s.begun, s.done = rescue != nil, "", ""
	for i := range s.server.Disks {
		s.server.Disks[i].Root = rescue == nil && slices.Contains(s.drives, i)
	}
	if s.server.Save() != nil || !boots || s.hostKey == nil {
		return s.server.Reset(rescue)
	}
	var keys []ssh.PublicKey
	for line := range strings.Lines(s.files["/root/.ssh/authorized_keys"]) {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			keys = append(keys, key)
		}
	}
	s.server.Boot(s.hostKey, keys)
	return nil
}

var (
	stepCommand = regexp.MustCompile(`(?s)^bash -c '.*' (dedicated|controlctl) (.*)$`)
	fileCommand = regexp.MustCompile(`^f='?(/[^;']*)'?; mkdir`)
	driveLine   = regexp.MustCompile(`(?m)^DRIVE\d /dev/(\w+)$`)
	osLine      = regexp.MustCompile(`(?m)^PART (?:lvm vg0|/ ext4) (\d+)M$`)
)

const ownAgent = "/usr/local/bin/storagectl"

// handle reports false for a command that is the SSH host's own.
func (s *System) handle(command string, stdin io.Reader, stdout io.Writer) (handled bool, err error) {
	step, file := stepCommand.FindStringSubmatch(command), fileCommand.FindStringSubmatch(command)
	if args, isAgent := strings.CutPrefix(command, ownAgent+" "); isAgent {
		return true, s.agent(stdin, stdout, strings.Fields(strings.ReplaceAll(args, "'", ""))...)
	}
	if step == nil && file == nil {
		return false, nil
	}
	input, err := io.ReadAll(stdin)
	if err != nil {
		return true, err
	}
	if file != nil {
		s.Put(file[1], string(input))
		return true, nil
	}
	args := strings.Fields(strings.ReplaceAll(step[2], "'", ""))
	switch {
	case step[1] == "dedicated":
		if err := s.arrive(args[0]); err != nil {
			return true, err
		}
		return true, s.step(args, string(input), stdout)
	case s.Kubeadm != nil:
		return true, s.Kubeadm(args[0], input, stdout)
	case args[0] == "install":
		return true, errors.New("the stand-in has no Kubernetes")
	}
	return true, nil
}

func (s *System) step(args []string, input string, stdout io.Writer) error {
	switch args[0] {
	case "inspect":
		s.inspect(args[1:], stdout)
	case "install", "installed":
		return s.install(args, input, stdout)
	case "reboot":
		s.Reset(nil)
	case "first-boot":
		return s.agent(strings.NewReader(s.File("/etc/storagectl/approvals.json")), io.Discard, "plan", "execute", "--approved=-")
	case "put", "mover":
		s.Put(args[1], input)
	case "try-firewall":
		s.Put("/run/firewall", input)
	case "keep-firewall":
		s.Put("/etc/controlctl/firewall.nft", s.File("/run/firewall"))
	case "agent":
		return s.keepAgent(args[1])
	case "release":
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.files, func(path, _ string) bool {
			return strings.HasPrefix(path, "/etc/kube") || strings.HasSuffix(path, ".json") && !strings.Contains(path, "approvals")
		})
	case "failover-ip", "undo-firewall":
	default:
		return fmt.Errorf("the stand-in does not know the step %s", args[0])
	}
	return nil
}

func (s *System) inspect(paths []string, stdout io.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fmt.Fprintln(stdout, "client=198.51.100.7"); s.inRescue {
		fmt.Fprintf(stdout, "install=%s\n", s.begun)
		return
	}
	for _, name := range []string{"marker", "roster"} {
		if content, found := s.files["/etc/controlctl/"+name+".json"]; found {
			fmt.Fprintf(stdout, "%s=%s\n", name, base64.StdEncoding.EncodeToString([]byte(content)))
		}
	}
	if s.files["/etc/kubernetes/kubelet.conf"] != "" {
		fmt.Fprintln(stdout, "kubelet=true\njoined=true")
	}
	for _, path := range paths {
		content, found := s.files[path]
		if path == ownAgent {
			data, err := os.ReadFile(s.agentFile())
			content, found = string(data), err == nil
		}
		if found {
			fmt.Fprintf(stdout, "sum=%x  %s\n", sha256.Sum256([]byte(content)), path)
		}
	}
}

func (s *System) install(args []string, archive string, stdout io.Writer) error {
	s.installing.Lock()
	defer s.installing.Unlock()
	if args[0] == "install" {
		s.mu.Lock()
		inRescue := s.inRescue
		s.begun, s.done = args[1], ""
		s.mu.Unlock()
		if !inRescue {
			return errors.New("this is not the rescue system")
		}
		err := s.arrive("installimage")
		if time.Sleep(s.Install); err == nil {
			err = errors.Join(s.keepAgent(args[2]), s.unpack(args[1], archive))
		}
		if err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.begun, s.done = "", ""
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done == args[1] {
		fmt.Fprintf(stdout, "%s", ssh.MarshalAuthorizedKey(s.hostKey.PublicKey()))
	}
	return nil
}

func (s *System) unpack(id, archive string) error {
	files := map[string]string{}
	for r := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		content, readErr := io.ReadAll(r)
		if err = errors.Join(err, readErr); err != nil {
			return err
		}
		files[strings.TrimPrefix(header.Name, "root")] = string(content)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drives = nil
	for _, match := range driveLine.FindAllStringSubmatch(files["config"], -1) {
		s.drives = append(s.drives, slices.IndexFunc(s.server.Disks, func(d image.Disk) bool { return d.Name == match[1] }))
	}
	size := osLine.FindStringSubmatch(files["config"])
	if size == nil || len(s.drives) == 0 || slices.Contains(s.drives, -1) {
		return fmt.Errorf("installimage rejects its configuration:\n%s", files["config"])
	}
	mib, _ := strconv.ParseInt(size[1], 10, 64) // the pattern has only digits
	s.files, s.hostKey, s.done = files, sshhost.NewKey(), id
	return errors.Join(s.server.Install(image.UEFI, mib>>10, s.drives...), s.server.Rescue())
}

func (s *System) agentFile() string { return filepath.Join(s.server.Dir, "..", "storagectl") }

func (s *System) keepAgent(uploaded string) error {
	return errors.Join(os.RemoveAll(s.agentFile()), os.Link(filepath.Join(s.server.Dir, "..", "root", uploaded), s.agentFile()))
}

// agent runs the installed agent, always on the image files.
func (s *System) agent(stdin io.Reader, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, s.agentFile(), append(args, "--images", s.server.Dir)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s%w", &stderr, err)
	}
	return nil
}
