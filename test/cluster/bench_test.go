//go:build linux

package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/tier"
)

const benchCluster = `apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: controlctl}
hcloud: {location: fsn1}
controlPlane: {count: %d, serverType: cx33}
workers:
  - {name: web, count: %d, serverType: cx43}
`

// timeBootstrap reports the time from an empty project to Ready nodes.
func timeBootstrap(b *testing.B, lab *clusterlab.Lab, file string) time.Duration {
	b.Helper()
	lab.WriteFile("cluster.yaml", file)
	b.ResetTimer()
	lab.Run("bootstrap").Want(b, 0)
	b.StopTimer()
	return b.Elapsed()
}

func wantRatio(b *testing.B, unit string, measured, base time.Duration, most float64) {
	b.Helper()
	ratio := measured.Seconds() / base.Seconds()
	b.ReportMetric(ratio, unit)
	if ratio > most {
		b.Errorf("%s is %.2f (%s / %s), want at most %.2f", unit, ratio, measured, base, most)
	}
}

// BenchmarkClusterBootstrap holds a whole bootstrap of three masters and a worker, add-ons and the wait for Ready
// included, against a script that boots the same servers and runs only kubeadm, with the same files.
// They take turns three times, since Kubernetes' own retries add 10 to 30 seconds to some runs of either.
func BenchmarkClusterBootstrap(b *testing.B) {
	tier.Need(b, tier.Cluster)
	const turns = 3
	var whole, bare []time.Duration
	var servers []hcloud.Server
	files := map[string]string{}
	median := func(times []time.Duration) time.Duration { return slices.Sorted(slices.Values(times))[len(times)/2] }
	for range turns {
		b.Run("controlctl", func(b *testing.B) {
			lab := clusterlab.Start(b, clusterlab.Config{})
			whole = append(whole, timeBootstrap(b, lab, fmt.Sprintf(benchCluster, 3, 1)+lab.Addons()))
			servers = lab.Cloud.Project().Servers
			for _, s := range servers {
				files[s.Name] = lab.Node(s.Name).Run("tar -c /etc/kubeadm | gzip | base64").Want(b, 0).Stdout
			}
		})
		b.Run("script", func(b *testing.B) {
			if len(files) == 0 {
				b.Fatal("the script repeats what controlctl did, so that must run first")
			}
			lab := clusterlab.Start(b, clusterlab.Config{})
			b.ResetTimer()
			runKubeadm(b, lab, servers, files)
			b.StopTimer()
			if bare = append(bare, b.Elapsed()); len(bare) == turns {
				wantRatio(b, "controlctl/script", median(whole), median(bare), 1.15)
			}
		})
	}
}

// runKubeadm needs no SSH. The masters join one at a time, and the workers beside them.
func runKubeadm(b *testing.B, lab *clusterlab.Lab, servers []hcloud.Server, files map[string]string) {
	p := newProject(b, lab)
	p.addBalancer(6443, true)
	var masters, workers []string
	for _, s := range servers {
		p.addServer(s.Name, s.PrivateNet[0].IP, s.UserData, s.Labels)
		if s.Labels["type"] == "master" {
			masters = append(masters, s.Name)
		} else {
			workers = append(workers, s.Name)
		}
	}
	slices.Sort(masters)
	run := func(node, script string) string {
		result := lab.Node(node).Run(fmt.Sprintf(`set -e
			until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done
			base64 -d <<<'%s' | tar -xz -C /
			cd /etc/kubernetes
			%s`, files[node], script))
		if result.Code != 0 {
			b.Errorf("%s: %s%s", node, result.Stdout, result.Stderr)
		}
		return strings.TrimSpace(result.Stdout)
	}
	run(masters[0], "kubeadm init --config /etc/kubeadm/init.yaml")
	invitation := run(masters[0], `cp admin.conf discovery.conf
		kubectl config --kubeconfig discovery.conf unset users >&2
		kubectl config --kubeconfig discovery.conf set-credentials kubernetes-admin --token "$(kubeadm token create)" >&2
		tar -cz discovery.conf pki/{ca,front-proxy-ca,etcd/ca}.{crt,key} pki/sa.{key,pub} | base64`)
	join := func(node, only string) {
		run(node, fmt.Sprintf(`base64 -d <<<'%s' | tar -xz %s
			kubeadm join --config /etc/kubeadm/join.yaml`, invitation, only))
	}
	var joining sync.WaitGroup
	for _, node := range workers {
		joining.Go(func() { join(node, "discovery.conf") })
	}
	for _, node := range masters[1:] {
		join(node, "")
	}
	joining.Wait()
}

// BenchmarkClusterWorkers joins simulated workers to a real master. A network of Hetzner Cloud holds 100 servers,
// which leaves room for 99 workers.
func BenchmarkClusterWorkers(b *testing.B) {
	tier.Need(b, tier.Cluster)
	measure := func(b *testing.B, workers int) time.Duration {
		// A real worker's join takes about this long in the lab.
		lab := clusterlab.Start(b, clusterlab.Config{SimulatedJoin: 3 * time.Second})
		// The CSI driver's pods would never start on a simulated node.
		addons := strings.Replace(lab.Addons(), "name: hcloud-csi,", "name: hcloud-csi, enabled: false,", 1)
		took := timeBootstrap(b, lab, fmt.Sprintf(benchCluster, 1, workers)+addons)
		nodes := lab.Node("acme-master-0").Run("kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes").Want(b, 0).Stdout
		if ready := strings.Count(nodes, " Ready "); ready != 1+workers {
			b.Fatalf("%d nodes are Ready, want %d:\n%s", ready, 1+workers, nodes)
		}
		return took
	}
	var one time.Duration
	b.Run("1", func(b *testing.B) { one = measure(b, 1) })
	b.Run("99", func(b *testing.B) {
		if many := measure(b, 99); one > 0 {
			wantRatio(b, "time-99/time-1", many, one, 1.5)
		}
	})
}

// BenchmarkClusterUpgrade holds a patch upgrade of three masters and a worker, with its checks and its backup, against
// a script that follows kubeadm's own instructions.
func BenchmarkClusterUpgrade(b *testing.B) {
	tier.Need(b, tier.Cluster)
	measure := func(b *testing.B, upgrade func(*clusterlab.Lab)) time.Duration {
		lab := clusterlab.Start(b, clusterlab.Config{Version: "v1.34.0"})
		edit := editor(lab, strings.Replace(fmt.Sprintf(benchCluster, 3, 1), "v1.34.3", "v1.34.0", 1)+lab.Addons())
		lab.Run("bootstrap").Want(b, 0)
		edit("v1.34.0", "v1.34.3")
		writes := startWriter(b, lab)
		b.ResetTimer()
		upgrade(lab)
		b.StopTimer()
		writes.wantNoneLost(b, lab)
		b.ReportMetric(writes.longestGap.Seconds(), "longest-gap-s")
		return b.Elapsed()
	}
	var whole time.Duration
	b.Run("controlctl", func(b *testing.B) {
		whole = measure(b, func(lab *clusterlab.Lab) { lab.Run("upgrade", "--yes").Want(b, 0) })
	})
	b.Run("script", func(b *testing.B) {
		if bare := measure(b, func(lab *clusterlab.Lab) { upgradeByScript(b, lab) }); whole > 0 {
			wantRatio(b, "controlctl/script", whole, bare, 1.2)
		}
	})
}

func upgradeByScript(b *testing.B, lab *clusterlab.Lab) {
	const repository = `set -e
		curl -fsS https://pkgs.k8s.io/core:/stable:/v1.37/deb/Release.key >/etc/apt/trusted.gpg.d/kubernetes.asc
		echo 'deb https://pkgs.k8s.io/core:/stable:/v1.34/deb/ /' >/etc/apt/sources.list.d/kubernetes.list
		apt-get -q update && apt-get -qy install 'kubeadm=1.34.3-*'
	`
	// A call may meet an API server that is restarting.
	kubectl := func(args ...string) {
		lab.Eventually(time.Minute, func() binary.Result { return lab.Kubectl(kubeconfig, args...) })
	}
	for i, name := range lab.Nodes() {
		node, verb := lab.Node(name), "node"
		if i == 0 {
			verb = "apply v1.34.3 --yes"
		}
		node.Run(repository+"kubeadm upgrade "+verb).Want(b, 0)
		kubectl("drain", name, "--ignore-daemonsets", "--delete-emptydir-data")
		node.Run("apt-get -qy install 'kubelet=1.34.3-*' 'kubectl=1.34.3-*' && systemctl restart kubelet").Want(b, 0)
		kubectl("wait", "node/"+name, "--for=jsonpath={.status.nodeInfo.kubeletVersion}=v1.34.3")
		kubectl("uncordon", name)
	}
}
