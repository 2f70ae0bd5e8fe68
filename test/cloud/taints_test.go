package cloud_test

import (
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

// The cluster tier has the same for managedBy: controlctl.
func TestAMasterKeepsKubeadmsTaintBesideItsOwn(t *testing.T) {
	file := strings.Replace(sized(1, 1), "cx33}", "cx33, taints: [{key: example.com/etcd, effect: PreferNoSchedule}]}", 1)
	l := newLaptop(t, hcloud.Config{}, strings.Replace(file, "v1.34.3", "v1.34.3, managedBy: clusterAPI", 1))
	rendered := l.run("render").Want(t, 0).Stdout
	l.write("cluster.yaml", strings.Replace(file, "v1.34.3", "v1.34.3, managedBy: user", 1))
	l.bootstrap()
	for mode, text := range map[string]string{"clusterAPI": rendered, "user": l.server("acme-master-0").UserData} {
		// Once for init, and once for join.
		equal(t, mode, []int{strings.Count(text, "node-role.kubernetes.io/control-plane"), strings.Count(text, "example.com/etcd")}, []int{2, 2})
	}
}
