//go:build linux

package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/clusterlab"
	"github.com/storagectl/storagectl/test/standin/site"
)

// timeInstall takes three masters and some simulated workers from switched off to Ready.
func timeInstall(b *testing.B, workers int) {
	lab := clusterlab.Start(b, clusterlab.Config{})
	account := lab.Dedicated(1, 2, 3)
	account.SetLatency(100 * time.Millisecond)
	var numbers []int64
	for i := range workers {
		numbers = append(numbers, int64(11+i))
	}
	// Real servers take minutes for each of these, which would only flatter the ratio.
	account.Simulate("acme", site.Times{Boot: 10 * time.Second, Install: 10 * time.Second}, 3*time.Second, numbers...)
	lab.WriteFile("cluster.yaml", fmt.Sprintf(`apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: controlctl, failoverIP: %s, schedulableMasters: true}
hcloud: {location: fsn1}
storage: {ceph: false, zfsVolumes: false}
controlPlane: {servers: [1, 2, 3]}
workers: [{name: data, servers: %s}]
addons: [{name: flannel, repo: %q}]
`, clusterlab.FailoverIP, strings.ReplaceAll(fmt.Sprint(numbers), " ", ", "), lab.Charts))
	b.ResetTimer()
	lab.Run("bootstrap", "--yes").Want(b, 0, fmt.Sprintf("%d of %[1]d nodes Ready", 3+workers))
	b.StopTimer()
	b.ReportMetric(b.Elapsed().Seconds(), "s")
	b.ReportMetric(float64(account.Calls("")), "robot-calls")
}

func BenchmarkInstallOf40DedicatedServers(b *testing.B) {
	var one time.Duration
	b.Run("3 masters and 1 worker", func(b *testing.B) {
		timeInstall(b, 1)
		one = b.Elapsed()
	})
	b.Run("3 masters and 40 workers", func(b *testing.B) {
		if timeInstall(b, 40); one > 0 {
			b.ReportMetric(b.Elapsed().Seconds()/one.Seconds(), "ratio")
		}
	})
}
