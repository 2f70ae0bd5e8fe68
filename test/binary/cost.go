package binary

import (
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Measure runs the program in b's loop and returns its last result. It reports the peak memory, and the CPU time,
// which a busy machine distorts far less than the elapsed time.
func (c Command) Measure(b *testing.B, args ...string) (last Result) {
	b.Helper()
	// Linux counts a parent's peak memory as its child's too, so the benchmark resets its own.
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Skipf("cannot measure a child's memory here: %v", err)
	}
	var cpu time.Duration
	var peakKiB int64
	for b.Loop() {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(b.Context(), c.Path, args...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, append(os.Environ(), c.Env...), &stdout, &stderr
		if err := cmd.Run(); cmd.ProcessState == nil {
			b.Fatal(err)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		peakKiB = max(peakKiB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		last = Result{Args: cmd.Args, Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(peakKiB)*1024/1e6, "peak-MB")
	return last
}
