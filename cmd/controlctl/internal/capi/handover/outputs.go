package handover

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/hcloud"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

// checkOutputs makes sure that --out and --secrets-out can be written, and overwrite nothing that we read.
func (m *Handover) checkOutputs() error {
	if m.Out != "" && m.SecretsOut != "" && sameFile(m.Out, m.SecretsOut) {
		return fault.Inputf("--out and --secrets-out name one file, %s", m.Out)
	}
	out := m.Out
	if out != "" && sameFile(out, m.Fleet.State.Path(state.ManifestsFile)) {
		out = "" // it is written anyway
	}
	return errors.Join(m.checkOutput("--out", out), m.checkOutput("--secrets-out", m.SecretsOut))
}

func (m *Handover) checkOutput(flag, path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() || path == "-" {
		return fault.Inputf("%s: is not a plain file", path).
			Hintf(`"controlctl render" prints the manifests; credentials go to a file only`)
	}
	if _, err := os.Stat(filepath.Dir(path) + "/."); err != nil {
		return fault.Inputf("%s: cannot be written: %w", path, err)
	}
	if what := m.input(path); what != "" {
		return fault.Inputf("%s %s: would overwrite %s", flag, path, what).Hintf("nothing was changed; name another file")
	}
	return nil
}

// input says what path is to a run, and is empty for a file that no run reads.
func (m *Handover) input(path string) string {
	// This goes by the contents, since the file may have come on standard input.
	if _, err := config.Load(path, nil); err == nil {
		return "a cluster file"
	}
	inputs := map[string]string{
		m.SSHKey: "the SSH key", m.SSHKey + ".pub": "the SSH key",
		m.Kube.Kubeconfig: "the kubeconfig", hcloud.ConfigPath(): "the hcloud CLI's configuration",
	}
	for _, kubeconfig := range clientcmd.NewDefaultClientConfigLoadingRules().GetLoadingPrecedence() {
		inputs[kubeconfig] = "the kubeconfig"
	}
	for _, agent := range m.Fleet.Agents {
		inputs[agent.Path] = "the agent"
	}
	madeByThisRun := []string{state.KeyFile, state.KnownHostsFile, state.ManifestsFile, state.KubeconfigFile, recordFile}
	for _, name := range madeByThisRun {
		inputs[m.Fleet.State.Path(name)] = "a file of the state folder"
	}
	_ = fs.WalkDir(os.DirFS(m.Fleet.State.Path()), ".", func(name string, _ fs.DirEntry, _ error) error { // there may be none
		if own := filepath.Ext(name); own == ".json" || own == ".pub" || filepath.Dir(name) != "." {
			inputs[m.Fleet.State.Path(name)] = "a file of the state folder"
		}
		return nil
	})
	for input, what := range inputs {
		if input != "" && sameFile(path, input) {
			return what
		}
	}
	return ""
}

// sameFile sees through links and spellings, also for a file that does not exist yet.
func sameFile(a, b string) bool {
	same := func(a, b string) bool {
		first, errA := os.Stat(a)
		second, errB := os.Stat(b)
		return errA == nil && errB == nil && os.SameFile(first, second)
	}
	dirA, nameA := filepath.Split(a)
	dirB, nameB := filepath.Split(b)
	return same(a, b) || nameA == nameB && same(dirA+".", dirB+".")
}
