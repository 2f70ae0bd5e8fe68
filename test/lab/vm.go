package lab

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/storagectl/storagectl/test/binary"
)

// Emulation is slow, and slower still beside other tests.
const (
	bootDeadline = 5 * time.Minute
	jobDeadline  = 10 * time.Minute
)

// VM is a running guest.
type VM struct {
	lab     *Lab
	kill    context.CancelFunc
	exited  chan struct{}
	port    net.Conn
	replies *bufio.Reader
}

// Boot starts the guest and waits until it takes jobs. It is switched off when the test ends.
func (l *Lab) Boot(config Config) *VM {
	l.tb.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: l.dir + "/jobs"})
	check(l.tb, err)
	defer func() { check(l.tb, listener.Close()) }()
	check(l.tb, listener.SetDeadline(time.Now().Add(bootDeadline)))

	ctx, kill := context.WithCancel(context.Background())
	vm := &VM{lab: l, kill: kill, exited: make(chan struct{})}
	var output strings.Builder
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", l.qemuArgs(config)...)
	qemu.Stdout, qemu.Stderr = &output, &output
	dieWithParent(qemu)
	check(l.tb, qemu.Start())
	go func() {
		_ = qemu.Wait() // it always ends by being killed
		_ = listener.SetDeadline(time.Now())
		close(vm.exited)
	}()
	l.tb.Cleanup(vm.PowerOff)

	if vm.port, err = listener.Accept(); err == nil {
		vm.replies = bufio.NewReader(vm.port)
		_, err = vm.reply(bootDeadline)
	}
	if err != nil {
		vm.PowerOff()
		l.tb.Fatalf("the guest did not boot: %v\n%s%s", err, &output, vm.Console())
	}
	return vm
}

func (vm *VM) reply(within time.Duration) (string, error) {
	if err := vm.port.SetDeadline(time.Now().Add(within)); err != nil {
		return "", err
	}
	line, err := vm.replies.ReadString('\n')
	return strings.TrimSpace(line), err
}

// Run runs a script in the guest under "bash -eo pipefail".
func (vm *VM) Run(script string) binary.Result {
	l := vm.lab
	l.tb.Helper()
	began, job := time.Now(), vm.Start(script)
	line, err := vm.reply(jobDeadline)
	l.tb.Logf("%4.1fs %.70q", time.Since(began).Seconds(), script)
	if err != nil {
		l.tb.Fatalf("no answer from the guest to %q: %v\n%s", script, err, vm.Console())
	}
	code, err := strconv.Atoi(line)
	check(l.tb, err)
	read := func(suffix string) string {
		data, err := os.ReadFile(filepath.Join(l.Share, job+suffix))
		check(l.tb, err)
		return string(data)
	}
	return binary.Result{Args: []string{script}, Stdout: read(".out"), Stderr: read(".err"), Code: code}
}

// Must runs a script that has to succeed, and returns its standard output without the last line break.
func (vm *VM) Must(script string) string {
	vm.lab.tb.Helper()
	return strings.TrimSuffix(vm.Run(script).Want(vm.lab.tb, 0).Stdout, "\n")
}

// Start begins a script that the test will not wait for, and returns the job's name. Only
// [VM.PowerOff] may follow.
func (vm *VM) Start(script string) string {
	l := vm.lab
	l.jobs++
	job := fmt.Sprintf("jobs/%d", l.jobs)
	l.WriteFile(job+".sh", []byte(script))
	check(l.tb, vm.port.SetDeadline(time.Now().Add(jobDeadline)))
	_, err := fmt.Fprintln(vm.port, job)
	check(l.tb, err)
	return job
}

// PowerOff cuts the power: what the guest has not yet written is lost.
func (vm *VM) PowerOff() {
	vm.kill()
	<-vm.exited
	if vm.port != nil {
		_ = vm.port.Close() // the other end is gone
	}
}

// Console returns what the guest has printed on its console.
func (vm *VM) Console() string {
	data, _ := os.ReadFile(vm.lab.dir + "/console") // absent if QEMU never started
	return string(data)
}

// QMP sends one command, as JSON, to QEMU's monitor and returns the answer.
func (vm *VM) QMP(command string) string {
	tb := vm.lab.tb
	tb.Helper()
	conn, err := new(net.Dialer).DialContext(tb.Context(), "unix", vm.lab.dir+"/qmp")
	check(tb, err)
	defer conn.Close()
	check(tb, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, "{\"execute\":\"qmp_capabilities\"}\n%s\n", command)
	check(tb, err)
	lines, answers := bufio.NewScanner(conn), 0
	for lines.Scan() {
		line := lines.Text()
		if strings.HasPrefix(line, `{"error"`) {
			tb.Fatalf("QMP %s: %s", command, line)
		}
		if strings.HasPrefix(line, `{"return"`) {
			if answers++; answers == 2 {
				return line
			}
		}
	}
	tb.Fatalf("QMP %s: no answer: %v", command, lines.Err())
	return ""
}
