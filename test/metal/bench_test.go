package metal

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// A real rescue system takes about 90 s, which would only flatter the ratio. The hosts' own work,
// unpacking and running the agent, shares this machine's CPUs with controlctl.
const (
	rescueBoot   = 20 * time.Second
	robotLatency = 100 * time.Millisecond
)

func timeBootstrap(b *testing.B, hosts int) (took time.Duration, robotCalls int) {
	b.Helper()
	var numbers []int64
	for i := range hosts {
		numbers = append(numbers, int64(i+1))
	}
	specs, file := servers(numbers...), oneMaster
	for i := range specs {
		specs[i].SSH.BootTime = rescueBoot
	}
	if hosts > 1 {
		file += fmt.Sprintf("workers: [{name: a, servers: %s}]", strings.ReplaceAll(fmt.Sprint(numbers[1:]), " ", ", "))
	}
	w := newWorld(b, file, specs...)
	w.Robot.SetLatency(robotLatency)
	start := time.Now()
	w.bootstrap().Want(b, 0)
	return time.Since(start), w.Robot.Calls("")
}

func BenchmarkBootstrapOf40Servers(b *testing.B) {
	for b.Loop() {
		one, _ := timeBootstrap(b, 1)
		forty, calls := timeBootstrap(b, 40)
		b.ReportMetric(one.Seconds(), "s/1-server")
		b.ReportMetric(forty.Seconds(), "s/40-servers")
		b.ReportMetric(forty.Seconds()/one.Seconds(), "ratio")
		b.ReportMetric(float64(calls), "robot-calls")
	}
}
