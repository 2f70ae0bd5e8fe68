package kubeadm

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// running returns a healthy cluster at v1.33.4 behind a balancer, whose last node is a worker.
func running(masters int) *View {
	v := &View{Cluster: &config.Cluster{}}
	v.live.Version, v.live.Endpoint = "v1.33.4", "10.0.0.254:6443"
	for i := range masters + 1 {
		n := &Seen{object: &corev1.Node{}}
		n.Name, n.Role, n.PrivateIP = "worker", placement.Worker, netip.AddrFrom4([4]byte{10, 0, 0, byte(2 + i)})
		n.object.Status.NodeInfo.KubeletVersion = "v1.33.4"
		n.object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		if i < masters {
			n.Name, n.Role, n.images = fmt.Sprint("m", i), placement.Master, []string{"v1.33.4"}
			v.Members = append(v.Members, Member{Name: n.Name, Address: n.PrivateIP.String(), version: "3.5.26"})
		}
		v.Nodes = append(v.Nodes, n)
	}
	return v
}

func (v *View) killFirstMaster() {
	v.Members[0].Problem = "does not answer"
	v.Nodes[0].Silent, v.Nodes[0].object.Status.Conditions[0].Status = errors.New("no answer"), corev1.ConditionUnknown
}

func (v *View) upgradeTo(version string) error {
	v.Cluster.Kubernetes.Version = version
	return v.CheckVersion()
}

func volume(key, value string, phase corev1.PersistentVolumePhase) corev1.PersistentVolume {
	pv := corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-1"}}
	pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy = phase, corev1.PersistentVolumeReclaimDelete
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "db"}
	pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}}
	return pv
}

func (v *View) removeWith(pv corev1.PersistentVolume) error {
	v.take(nil, []corev1.PersistentVolume{pv}, nil)
	return v.CheckRemoval(v.Node("worker"), nil, true)
}

// The checks do no I/O, and a command runs them all before its first change.
func TestWhatIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		masters int
		try     func(*View) error
		// reason is empty where it is allowed.
		reason string
	}{
		"the next minor":  {3, func(v *View) error { return v.upgradeTo("v1.34.0") }, ""},
		"a skipped minor": {3, func(v *View) error { return v.upgradeTo("v1.35.0") }, "skips a minor"},
		"a downgrade":     {3, func(v *View) error { return v.upgradeTo("v1.33.3") }, "downgrade from v1.33.4"},
		"going back in the middle of an upgrade": {3, func(v *View) error {
			v.Nodes[1].images[0] = "v1.34.0"
			return v.upgradeTo("v1.33.4")
		}, "downgrade from v1.34.0"},
		"the next minor before the last upgrade has ended": {1, func(v *View) error {
			v.live.Version, v.Nodes[0].images[0] = "v1.34.0", "v1.34.0"
			return v.upgradeTo("v1.35.0")
		}, "still runs v1.33.4"},
		"an etcd that is too old": {3, func(v *View) error {
			v.Members[2].version = "3.5.21"
			return v.upgradeTo("v1.34.0")
		}, "m2 runs 3.5.21"},
		"an old etcd within its minor": {3, func(v *View) error {
			v.Members[2].version = "3.5.21"
			return v.upgradeTo("v1.33.7")
		}, ""},
		"a version that does not exist": {1, func(v *View) error {
			return errors.Join(v.upgradeTo("v1.34.30"), v.CheckOffered([]string{"1.34.0", "1.34.3"}))
		}, "no release v1.34.30"},
		"leaving a silent node behind": {3, func(v *View) error {
			v.killFirstMaster()
			return errors.Join(v.upgradeTo("v1.34.0"), v.CheckSilent(v.Nodes[0]))
		}, "m0 cannot be upgraded"},

		"removing one of three":  {3, func(v *View) error { return v.CheckRemoval(v.Nodes[0], nil, false) }, ""},
		"removing two of three":  {3, func(v *View) error { return v.CheckRemoval(v.Nodes[1], v.Nodes[:1], false) }, ""},
		"removing all three":     {3, func(v *View) error { return v.CheckRemoval(v.Nodes[2], v.Nodes[:2], false) }, "last copy of etcd"},
		"replacing the only one": {1, func(v *View) error { return v.CheckRemoval(v.Nodes[0], nil, true) }, ""},
		"removing a dead master": {3, func(v *View) error { v.killFirstMaster(); return v.CheckRemoval(v.Nodes[0], nil, false) }, ""},
		"removing a live master beside a dead one": {3, func(v *View) error {
			v.killFirstMaster()
			return v.CheckRemoval(v.Nodes[1], nil, false)
		}, "lose its quorum without m1"},
		"removing the master that is the endpoint": {3, func(v *View) error {
			v.live.Endpoint = "10.0.0.2:6443"
			return v.CheckRemoval(v.Nodes[0], nil, true)
		}, "reaches the API at its address"},
		"restarting a master beside a dead one": {3, func(v *View) error { v.killFirstMaster(); return v.CheckOutage(v.Nodes[1], nil) }, "m0 is not healthy"},
		"restarting the dead master":            {3, func(v *View) error { v.killFirstMaster(); return v.CheckOutage(v.Nodes[0], nil) }, ""},

		"deleting a local volume": {1, func(v *View) error {
			return v.removeWith(volume("openebs.io/nodeid", "worker", corev1.VolumeBound))
		}, "only copy of 1 volume: shop/db (pv-1)"},
		"a volume that was given up": {1, func(v *View) error {
			return v.removeWith(volume(corev1.LabelHostname, "worker", corev1.VolumeReleased))
		}, ""},
		"a cloud volume": {1, func(v *View) error {
			return v.removeWith(volume("csi.hetzner.cloud/location", "fsn1", corev1.VolumeBound))
		}, ""},
		"a dedicated server keeps its disks": {1, func(v *View) error {
			v.Node("worker").Server = 7
			return v.removeWith(volume(corev1.LabelHostname, "worker", corev1.VolumeBound))
		}, ""},
		"draining a pod without a controller": {1, func(v *View) error {
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "shell"}, Spec: corev1.PodSpec{NodeName: "worker"}}
			v.take(nil, nil, []corev1.Pod{pod})
			return v.CheckDrain(v.Node("worker"))
		}, "starts again: shop/shell"},
	} {
		switch err := c.try(running(c.masters)); {
		case c.reason == "" && err != nil:
			t.Errorf("%s: refused: %v", name, err)
		case c.reason != "" && (fault.CodeOf(err) != fault.Refused || !strings.Contains(fmt.Sprint(err), c.reason)):
			t.Errorf("%s: got %v, want a refusal with %q", name, err, c.reason)
		}
	}
}

func TestOnlyTheFilesOwnKubeletArgumentsChange(t *testing.T) {
	c := Change{
		was:  registration{Args: arguments{"node-ip": "10.0.0.2", "v": "2", "max-pods": "60"}, labels: "old=1"},
		want: registration{Args: arguments{"node-ip": "10.0.0.2", "max-pods": "70"}},
	}
	got := c.flags(`KUBELET_KUBEADM_ARGS="--cloud-provider=external --max-pods=60 --node-ip=10.0.0.2 --node-labels=old=1 --v=2"` + "\n")
	if want := `KUBELET_KUBEADM_ARGS="--cloud-provider=external --max-pods=70 --node-ip=10.0.0.2"` + "\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}
