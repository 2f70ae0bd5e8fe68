package cloud_test

import (
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

// BenchmarkCloudBootstrap fails beyond 60 calls or 1.3 times one server's time for 10 servers, and
// beyond 300 calls for 100.
func BenchmarkCloudBootstrap(b *testing.B) {
	measure := func(masters, workers int) (seconds, calls float64) {
		l := newLaptop(b, hcloud.Config{Latency: 50 * time.Millisecond, ServerTime: 5 * time.Second, ActionTime: time.Second}, sized(masters, workers))
		started := time.Now()
		l.bootstrap()
		seconds, calls = time.Since(started).Seconds(), float64(len(l.api.TakeCalls()))
		equal(b, "servers", len(l.summary("server")), masters+workers)
		return seconds, calls
	}
	for b.Loop() {
		one, _ := measure(1, 0)
		ten, tenCalls := measure(3, 7)
		hundred, hundredCalls := measure(3, 97)
		for unit, figure := range map[string]float64{
			"s/1-server": one, "s/10-servers": ten, "s/100-servers": hundred,
			"time-10/time-1": ten / one, "calls/10-servers": tenCalls, "calls/100-servers": hundredCalls,
		} {
			b.ReportMetric(figure, unit)
		}
		if ten > 1.3*one || tenCalls > 60 || hundredCalls > 300 {
			b.Errorf("10 servers took %.2f times as long as one and %v calls; 100 took %v calls", ten/one, tenCalls, hundredCalls)
		}
	}
}
