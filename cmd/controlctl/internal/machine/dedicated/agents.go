package dedicated

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	ours "github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
)

// Agent is a storagectl binary for Linux.
type Agent struct {
	Path   string
	SHA256 string
	// Version is empty where the binary does not say.
	Version string

	data []byte
}

// Agents are the local agents by architecture, which is x86_64 or arm64 as in their release names.
type Agents map[string]Agent

// FindAgents reads the agents at paths, each a file or a folder. With no paths it looks beside
// controlctl, where there need be none.
func FindAgents(paths ...string) (Agents, error) {
	agents := Agents{}
	if len(paths) == 0 {
		agents.addBundled()
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case !info.IsDir():
			err = agents.add(path)
		case !agents.addFolder(path, append(releaseNames(), "storagectl")...):
			err = fmt.Errorf("%s holds no storagectl for Linux", path)
		}
		if err != nil {
			return nil, fault.Inputf("--agent: %w", err).Hintf("give storagectl_Linux_x86_64 or storagectl_Linux_arm64 of a release")
		}
	}
	return agents, nil
}

// addBundled looks where an archive, the deb and "go install" put the agents.
func (a Agents) addBundled() {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return
	}
	dir := filepath.Dir(self)
	a.addFolder(dir, releaseNames()...)
	a.addFolder(filepath.Join(dir, "..", "lib", "storagectl"), releaseNames()...)
	for arch, agent := range a {
		// A release is built with -trimpath, which hides the version that the linker set.
		agent.Version = cmp.Or(agent.Version, ours.Version())
		a[arch] = agent
	}
	a.addFolder(dir, "storagectl")
}

func releaseNames() []string { return []string{"storagectl_Linux_x86_64", "storagectl_Linux_arm64"} }

func (a Agents) addFolder(dir string, names ...string) (found bool) {
	for _, name := range names {
		found = a.add(filepath.Join(dir, name)) == nil || found
	}
	return found
}

// add goes by the file's contents, never its name. The first agent of an architecture wins.
func (a Agents) add(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	binary, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("%s is not a Linux program", path)
	}
	arch := map[elf.Machine]string{elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "arm64"}[binary.Machine]
	if arch == "" {
		return fmt.Errorf("%s is for %s, not for x86_64 or arm64", path, binary.Machine)
	}
	if _, taken := a[arch]; !taken {
		a[arch] = Agent{Path: path, SHA256: fmt.Sprintf("%x", sha256.Sum256(data)), Version: versionOf(data), data: data}
	}
	return nil
}

var linkedVersion = regexp.MustCompile(`buildinfo\.version=([^\s'"]+)`)

// versionOf reads the version without running the binary, which may be for another system.
func versionOf(data []byte) string {
	info, err := buildinfo.Read(bytes.NewReader(data))
	if err != nil {
		return ""
	}
	for _, setting := range info.Settings {
		if match := linkedVersion.FindStringSubmatch(setting.Value); setting.Key == "-ldflags" && match != nil {
			return match[1]
		}
	}
	if isRelease(info.Main.Version) {
		return info.Main.Version
	}
	return ""
}

func (a Agents) forMachine(machine string) (Agent, error) {
	arch := machine
	if arch == "aarch64" {
		arch = "arm64"
	}
	agent, found := a[arch]
	if !found {
		return Agent{}, fault.Inputf("there is no agent for its architecture, %s", machine).
			Hintf("put storagectl_Linux_%s beside controlctl, or pass --agent FILE", arch)
	}
	return agent, nil
}

// Program returns the agent for an architecture, as uname spells it.
func (a Agents) Program(machine string) ([]byte, error) {
	agent, err := a.forMachine(machine)
	return agent.data, err
}

func errNoAgent() error {
	return fault.Inputf("there is no storagectl for Linux next to controlctl").
		Hintf("put a release's storagectl_Linux_x86_64 there, or pass --agent FILE")
}
