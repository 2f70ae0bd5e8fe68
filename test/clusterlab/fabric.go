//go:build linux

package clusterlab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/storagectl/storagectl/test/tier"
)

// insideVariable marks the copy of the test program that runs in the fabric.
const insideVariable = "STORAGECTL_IN_FABRIC"

// The fabric's addresses, all from the ranges for documentation.
const (
	// Laptop is where the nodes see controlctl, kubectl and the test come from.
	Laptop = "198.51.100.7"
	// publicRange holds the servers and load balancers.
	publicRange = "203.0.113.0/24"
	// provider is where pods find the Cloud API. It is also the nodes' name server, which refuses every query.
	provider = "192.0.2.1"
)

// enter sets the fabric up. The shell stays as its first process, to reap orphans. When that ends, the kernel
// ends every process in the fabric, and with them its networks and mounts.
const enter = `
mount -t tmpfs -o mode=755 tmpfs /run
ip link set lo up
ip address add ` + Laptop + `/32 dev lo
ip address add ` + provider + `/32 dev lo
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 0 >/proc/sys/net/ipv4/icmp_ratemask
ip link add void arp off up type bridge
ip route add ` + publicRange + ` dev void
"$@" || exit`

func cache(path ...string) string {
	return filepath.Join(append([]string{tier.Cache(), "clusterlab"}, path...)...)
}

// Main is for TestMain. Where the tier is on, it brings the lab's build up to date and runs the tests again
// in the fabric: namespaces of their own, whose network has no way out.
func Main(m *testing.M) int {
	if !tier.On(tier.Cluster) || os.Geteuid() != 0 || os.Getenv(insideVariable) != "" {
		return m.Run()
	}
	err := runInFabric()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(exit.ExitCode(), 1)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster lab:", err)
		return 1
	}
	return 0
}

func runInFabric() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := os.MkdirAll(cache(), 0o755); err != nil {
		return err
	}
	// One fabric at a time, so that whatever cgroups are on record are left over.
	lock, err := os.Create(cache("running"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if err := sweepCgroups(); err != nil {
		return err
	}
	_, source, _, _ := runtime.Caller(0)
	build := exec.CommandContext(ctx, filepath.Join(filepath.Dir(source), "build", "build.sh"))
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		return err
	}

	runtime.LockOSThread() // the signal below is sent when the thread ends
	args := []string{"--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child", "sh", "-ec", enter, "fabric"}
	tests := exec.CommandContext(ctx, "unshare", append(args, os.Args...)...)
	tests.Env = append(os.Environ(), insideVariable+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err = tests.Run()
	if swept := sweepCgroups(); swept != nil {
		return swept
	}
	return err
}
