//go:build linux

package cluster_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
)

// kubeconfig is where bootstrap leaves it, from the laptop's home.
const kubeconfig = ".local/state/controlctl/acme/kubeconfig"

// editor writes the cluster file, and returns a function that changes it.
func editor(lab *clusterlab.Lab, file string) func(old, now string) {
	lab.WriteFile("cluster.yaml", file)
	return func(old, now string) {
		file = strings.Replace(file, old, now, 1)
		lab.WriteFile("cluster.yaml", file)
	}
}

// part runs one part of a story, which ends with the first that fails.
func part(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

// killAt runs a command until it shows a line that matches, and kills it after a moment. It returns the line.
func killAt(t *testing.T, lab *clusterlab.Lab, pattern string, moment time.Duration, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), clusterlab.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, lab.Controlctl.Path, args...)
	cmd.Dir, cmd.Env = lab.Controlctl.Dir, append(os.Environ(), lab.Controlctl.Env...)
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }() // it ends by the signal
	var seen strings.Builder
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		fmt.Fprintln(&seen, lines.Text())
		if regexp.MustCompile(pattern).MatchString(lines.Text()) {
			time.Sleep(moment)
			return lines.Text()
		}
	}
	t.Fatalf("%q ended without showing %q:\n%s", args, pattern, &seen)
	return ""
}

func wantOutput(t *testing.T, r binary.Result, want string) {
	t.Helper()
	if got := strings.TrimSpace(r.Want(t, 0).Stdout); got != want {
		t.Errorf("%q printed\n%s\nand not\n%s", r.Args, got, want)
	}
}

// footprint differs once bootstrap has run a step on a node, written to the state folder or changed a release.
func footprint(t *testing.T, lab *clusterlab.Lab) string {
	t.Helper()
	all := lab.Shell(`find .local/state -type f ! -name lock -printf '%p %T@\n' | sort
		kubectl --kubeconfig `+kubeconfig+` get secrets,daemonsets,deployments -A --no-headers \
			-o custom-columns=NAME:.metadata.name,GENERATION:.metadata.generation`).Want(t, 0).Stdout
	for _, name := range lab.Nodes() {
		all += lab.Node(name).Run(`find /var/log/controlctl.log /var/lib/controlctl /etc/kubeadm /etc/kubernetes /root/.ssh ` +
			`-type f -printf '%p %T@\n' 2>/dev/null | sort`).Stdout
	}
	return all
}

func wantSecondRunIdle(t *testing.T, lab *clusterlab.Lab) {
	t.Helper()
	before := footprint(t, lab)
	if out := lab.Run("bootstrap").Want(t, 0, "nothing to change").Stdout; strings.Contains(out, "Pending") {
		t.Errorf("an unchanged file has pending changes:\n%s", out)
	}
	if after := footprint(t, lab); after != before {
		t.Errorf("the second run changed\n%s\ninto\n%s", before, after)
	}
}

// inits counts how often kubeadm init has been started on a node.
func inits(lab *clusterlab.Lab, node string) binary.Result {
	return lab.Node(node).Run(`cat /var/log/controlctl.log 2>/dev/null | grep -c '^== .* kubeadm init --config' || true`)
}
