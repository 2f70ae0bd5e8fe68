package kubeadm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// Work changes the nodes of a running cluster, one step at a time. The order of the steps is the caller's.
// Each may be run again, after a failure or a kill.
type Work struct {
	*View
	Drainer
	// ControlPlane may be nil for [Work.Renew] and [Work.SetAside].
	ControlPlane *ControlPlane
	Progress     machine.Progress
	// ReadyTimeout is how long a node, etcd or an API server may take to come back.
	ReadyTimeout time.Duration
}

// do runs a step on a node, and names it in the live line and in its error.
func (w *Work) do(ctx context.Context, n *Seen, what string, stdin io.Reader, args ...string) error {
	w.Progress.Update(n.Name, what)
	err := n.with(ctx, func(host Host) error {
		_, err := step(ctx, host, stdin, args...)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func (v *View) installScript() []byte {
	k := v.Cluster.Kubernetes
	return []byte(cloudinit.NodeScript(k.Version, k.ContainerdVersion))
}

// Offered returns the releases of the file's minor version, as a node sees the package repository.
func (v *View) Offered(ctx context.Context, n *Seen) (releases []string, err error) {
	err = n.with(ctx, func(host Host) error {
		out, err := step(ctx, host, bytes.NewReader(v.installScript()), "offered")
		releases = strings.Fields(string(out))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("node %s: asking for the releases of Kubernetes: %w", n.Name, err)
	}
	return releases, nil
}

// Fetch downloads the packages and images that a node will need, and changes nothing that runs.
func (w *Work) Fetch(ctx context.Context, c *Change) error {
	err := c.with(ctx, func(host Host) error { return host.WriteFile(ctx, stateFolder+"/install.sh", w.installScript(), 0o600) })
	if err != nil {
		return err
	}
	return w.do(ctx, c.Seen, "fetching packages and images", nil, "fetch", w.Cluster.Kubernetes.Version, string(c.Role))
}

// balancer is the private address from which a load balancer reaches the masters, where others can stand in for one.
func (v *View) balancer() string {
	address, err := netip.ParseAddrPort(v.live.Endpoint)
	own := slices.ContainsFunc(v.Nodes, func(n *Seen) bool { return n.PrivateIP == address.Addr() })
	if err != nil || own || v.StopsAPI() || !v.Cluster.Network.Range.Contains(address.Addr()) {
		return ""
	}
	return address.Addr().String()
}

// UpgradeControlPlane gives a master's own pods the file's version and arguments.
func (w *Work) UpgradeControlPlane(ctx context.Context, c *Change) error {
	cp, k := w.ControlPlane, w.Cluster.Kubernetes
	if err := retry(ctx, w.ReadyTimeout, cp.readLive); err != nil {
		return err
	}
	before := cp.live
	if err := cp.configure(ctx, w.shared()); err != nil {
		return err
	}
	args := []string{"node", "phase", "control-plane"}
	switch {
	case before.Version != k.Version:
		args = []string{"apply", k.Version, "--yes"}
	case c.Upgrades(k.Version):
		args = []string{"node"}
	}
	err := w.do(ctx, c.Seen, "kubeadm upgrade "+args[0], nil, append([]string{"control-plane", w.balancer()}, args...)...)
	if err != nil {
		// kubeadm has put the pod back. A master that joins later must not get arguments that do not work.
		old := w.shared()
		old.APIServerArgs = before.APIServer.ExtraArgs
		return errors.Join(err, cp.configure(ctx, old))
	}
	if err := w.awaitMaster(ctx, c.Seen); err != nil || c.Surplus {
		return err
	}
	data, err := cloudinit.InitConfig(w.shared(), c.own(w.Cluster))
	if err != nil {
		return err
	}
	return c.with(ctx, func(host Host) error { return host.WriteFile(ctx, cloudinit.InitConfigPath, data, 0o600) })
}

// configure puts the API server's arguments and names into kubeadm's ConfigMap, and keeps all else that it holds.
func (cp *ControlPlane) configure(ctx context.Context, want cloudinit.Cluster) error {
	configMaps := cp.API.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	err := retry(ctx, time.Minute, func(ctx context.Context) error {
		stored, err := configMaps.Get(ctx, "kubeadm-config", metav1.GetOptions{})
		if err != nil {
			return err
		}
		written, err := withAPIServer(stored.Data[clusterConfiguration], want)
		if err != nil || written == stored.Data[clusterConfiguration] {
			return err
		}
		stored.Data[clusterConfiguration] = written
		_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("updating the ConfigMap kube-system/kubeadm-config: %w", err)
	}
	return nil
}

func withAPIServer(stored string, want cloudinit.Cluster) (string, error) {
	var has unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(stored), &has); err != nil {
		return "", err
	}
	type argument struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	list := []argument{}
	for _, name := range slices.Sorted(maps.Keys(want.APIServerArgs)) {
		list = append(list, argument{name, want.APIServerArgs[name]})
	}
	apiServer, _, err := unstructured.NestedMap(has.Object, "apiServer")
	if err != nil || apiServer == nil {
		return "", errors.Join(err, errors.New("it has no apiServer"))
	}
	apiServer["certSANs"], apiServer["extraArgs"] = want.CertSANs, list
	if strings.HasSuffix(has.GetAPIVersion(), "v1beta3") {
		apiServer["extraArgs"] = want.APIServerArgs
	}
	has.Object["apiServer"] = apiServer
	written, err := yaml.Marshal(has.Object)
	return string(written), err
}

// SetNames gives a master's API server a certificate with the file's names. Nothing restarts.
func (w *Work) SetNames(ctx context.Context, c *Change) error {
	data, err := cloudinit.InitConfig(w.shared(), c.own(w.Cluster))
	if err == nil {
		err = w.ControlPlane.configure(ctx, w.shared())
	}
	if err != nil {
		return err
	}
	return w.do(ctx, c.Seen, "making the API's certificate", bytes.NewReader(data), "names")
}

// Renew gives a master new certificates, and restarts its own pods.
func (w *Work) Renew(ctx context.Context, n *Seen) error {
	if err := w.do(ctx, n, "renewing its certificates", nil, "renew", w.balancer(), n.Name); err != nil || w.ControlPlane == nil {
		return err
	}
	return w.awaitMaster(ctx, n)
}

// awaitMaster waits until the master's own API server is ready, which needs its etcd.
func (w *Work) awaitMaster(ctx context.Context, n *Seen) error {
	w.Progress.Update(n.Name, "waiting for its API server")
	err := retry(ctx, w.ReadyTimeout, func(ctx context.Context) error {
		cp, err := dialControlPlane(ctx, n.Machine)
		if err != nil {
			return err
		}
		defer cp.Close()
		return cp.API.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	if err != nil {
		return fmt.Errorf("timed out after %s waiting for its API server: %w", w.ReadyTimeout, err)
	}
	return nil
}

// Update makes the changes to a node's kubelet, containerd and Node, and drains it where the kubelet is upgraded.
func (w *Work) Update(ctx context.Context, c *Change) error {
	for _, part := range []struct {
		needed bool
		do     func() error
	}{
		{c.Kubelet, func() error { return w.Evacuate(ctx, c.Seen) }},
		{c.Containerd, func() error { return w.do(ctx, c.Seen, "restarting containerd", nil, "containerd") }},
		{c.Kubelet, func() error { return w.do(ctx, c.Seen, "upgrading the kubelet", nil, "kubelet", string(c.Role)) }},
		{c.Marks, func() error { return editNode(ctx, w.API, c.Name, c.mark) }},
		{c.Arguments || c.Marks || c.Kubelet, func() error { return w.register(ctx, c) }},
		{c.Kubelet || c.Arguments || c.Containerd, func() error {
			return w.awaitNode(ctx, c.Name, func(o *corev1.Node) bool {
				return o.Status.NodeInfo.KubeletVersion == w.Cluster.Kubernetes.Version
			})
		}},
		{c.Kubelet || c.Uncordon, func() error { return w.Uncordon(ctx, c.Name) }},
	} {
		if !part.needed {
			continue
		}
		if err := part.do(); err != nil {
			return err
		}
	}
	return nil
}

// register writes the kubelet's arguments, and last the file that later runs take for what the node has.
func (w *Work) register(ctx context.Context, c *Change) error {
	joinConfig, err := cloudinit.JoinConfig(w.shared(), c.own(w.Cluster))
	if err != nil {
		return err
	}
	return c.with(ctx, func(host Host) error {
		if c.Arguments || c.Marks {
			w.Progress.Update(c.Name, "setting the kubelet's arguments")
			file, err := output(ctx, host, "reading the kubelet's arguments", "cat /var/lib/kubelet/kubeadm-flags.env")
			if err != nil {
				return err
			}
			if _, err := step(ctx, host, strings.NewReader(c.flags(string(file))), "flags", fmt.Sprint(c.Arguments)); err != nil {
				return fmt.Errorf("setting the kubelet's arguments: %w", err)
			}
		}
		return host.WriteFile(ctx, cloudinit.JoinConfigPath, joinConfig, 0o600)
	})
}

// SetAgent has a cloud server download the agent that the file pins.
func (w *Work) SetAgent(ctx context.Context, n *Seen, agent cloudinit.Agent) error {
	err := n.with(ctx, func(host Host) error { return host.WriteFile(ctx, cloudinit.AgentPath, []byte(agent.File()), 0o644) })
	if err != nil {
		return err
	}
	return w.do(ctx, n, "updating storagectl", nil, "agent")
}

// awaitNode waits until a Node is Ready, and as wanted.
func (w *Work) awaitNode(ctx context.Context, name string, wanted func(*corev1.Node) bool) error {
	w.Progress.Update(name, "waiting until it is Ready")
	err := retry(ctx, w.ReadyTimeout, func(ctx context.Context) error {
		switch object, err := w.ControlPlane.node(ctx, name); {
		case err != nil:
			return err
		case object == nil || !wanted(object):
			return errors.New("its kubelet has not reported yet")
		case problemOf(object) != "":
			return errors.New("it " + problemOf(object))
		}
		return nil
	})
	if err != nil {
		return fault.Failf("timed out after %s: %w", w.ReadyTimeout, err).
			Hintf(`look at it with "controlctl ssh %s -- journalctl -u kubelet"`, name)
	}
	return nil
}

// AwaitEtcd waits until etcd is healthy, apart from the members that are excused.
func (w *Work) AwaitEtcd(ctx context.Context, excused ...string) error {
	return retry(ctx, w.ReadyTimeout, func(ctx context.Context) error {
		members, err := w.ControlPlane.Members(ctx)
		for _, m := range members {
			if m.Problem != "" && !slices.Contains(excused, m.Name) {
				return fault.Failf("timed out after %s waiting for etcd: the member %s %s", w.ReadyTimeout, m, m.Problem).
					Hintf(`bring that master back, or run "controlctl node replace %s"`, m)
			}
		}
		return err
	})
}
