package kubeadm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const requestTimeout = 30 * time.Second

// ControlPlane is a running cluster, as reached through SSH to one of its masters. So it needs neither
// the load balancer nor a place in firewall.api.
type ControlPlane struct {
	// Config reaches the API server of that master, as an administrator, and API is a client for it.
	// Both follow [ControlPlane.MoveTo].
	Config *rest.Config
	API    kubernetes.Interface

	way   atomic.Pointer[way]
	conns *connrotation.Dialer
	admin *clientcmdapi.Config
	live  liveConfig

	mu       sync.Mutex
	token    string
	tokenAge time.Time
}

// way is the master through which the cluster is reached.
type way struct {
	Machine
	host Host
}

// liveConfig is the ClusterConfiguration that kubeadm keeps in the cluster.
type liveConfig struct {
	Version   string `json:"kubernetesVersion"`
	Endpoint  string `json:"controlPlaneEndpoint"`
	APIServer struct {
		CertSANs  []string  `json:"certSANs"`
		ExtraArgs arguments `json:"extraArgs"`
	} `json:"apiServer"`
	Networking struct {
		Pods     string `json:"podSubnet"`
		Services string `json:"serviceSubnet"`
	} `json:"networking"`
}

// arguments are a list in kubeadm's v1beta4, and a map before.
type arguments map[string]string

func (a *arguments) UnmarshalJSON(data []byte) error {
	var list []struct{ Name, Value string }
	if json.Unmarshal(data, &list) != nil {
		return json.Unmarshal(data, (*map[string]string)(a))
	}
	*a = arguments{}
	for _, arg := range list {
		(*a)[arg.Name] = arg.Value
	}
	return nil
}

// Open connects to a master that serves the cluster's API, whichever answers first. It changes nothing.
func Open(ctx context.Context, machines []Machine) (*ControlPlane, error) {
	masters := slices.DeleteFunc(slices.Clone(machines), func(m Machine) bool { return !m.master() })
	first, errs := make(chan *ControlPlane, 1), make([]error, len(masters))
	var won atomic.Bool
	var dialling sync.WaitGroup
	for i, m := range masters {
		dialling.Go(func() {
			switch cp, err := dialControlPlane(ctx, m); {
			case err != nil:
				errs[i] = fmt.Errorf("master %s: %w", m.Name, err)
			case won.CompareAndSwap(false, true):
				first <- cp
			default:
				cp.Close()
			}
		})
	}
	go func() { dialling.Wait(); close(first) }()
	if cp := <-first; cp != nil {
		return cp, nil
	}
	return nil, errors.Join(append([]error{errors.New("no master serves the Kubernetes API")}, errs...)...)
}

// MoveTo makes cp and its clients use the connection of other, which it takes over.
func (cp *ControlPlane) MoveTo(other *ControlPlane) {
	old := cp.way.Swap(other.way.Load())
	cp.admin, cp.live = other.admin, other.live
	cp.conns.CloseAll()
	old.host.Close()
}

// Master names the master through which the cluster is reached.
func (cp *ControlPlane) Master() string { return cp.way.Load().Name }

// Kubectl runs kubectl on that master as an administrator, and returns what it prints.
func (cp *ControlPlane) Kubectl(ctx context.Context, args ...string) ([]byte, error) {
	way := cp.way.Load()
	local := []string{"kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "--server=https://" + way.apiAddress()}
	return output(ctx, way.host, "kubectl on "+way.Name, text.ShellJoin(append(local, args...)))
}

func (m Machine) apiAddress() string {
	return netip.AddrPortFrom(m.PrivateIP, cloudinit.APIPort).String()
}

func dialControlPlane(ctx context.Context, m Machine) (*ControlPlane, error) {
	if m.Down != nil {
		return nil, m.Down
	}
	host, err := m.Dial(ctx, func(string) {})
	if err != nil {
		return nil, err
	}
	cp, err := connect(ctx, m, host)
	if err != nil {
		host.Close()
	}
	return cp, err
}

// Close ends the connection.
func (cp *ControlPlane) Close() { cp.way.Load().host.Close() }

func connect(ctx context.Context, m Machine, host Host) (*ControlPlane, error) {
	const path = "/etc/kubernetes/admin.conf"
	data, err := output(ctx, host, "reading "+path, "test ! -e "+path+" || cat "+path)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, fault.Failf("has not joined a cluster").Hintf("bootstrap sets up what is missing")
	}
	cp := &ControlPlane{}
	cp.way.Store(&way{m, host})
	cp.conns = connrotation.NewDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		way := cp.way.Load()
		return way.host.DialContext(ctx, network, way.apiAddress())
	})
	// The parser's message could quote the key.
	if cp.admin, err = clientcmd.Load(data); err != nil || clientcmdapi.MinifyConfig(cp.admin) != nil {
		return nil, fault.Failf("%s is not a kubeconfig", path).Hintf("copy it from another master")
	}
	if cp.Config, err = restConfig(cp.admin); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	cp.Config.Host, cp.Config.ServerName = "https://kubernetes", "" // a name that every master's certificate has
	cp.Config.Dial, cp.Config.Proxy = cp.conns.DialContext, func(*http.Request) (*url.URL, error) { return nil, nil }
	timed := rest.CopyConfig(cp.Config)
	timed.Timeout = requestTimeout
	if cp.API, err = kubernetes.NewForConfig(timed); err != nil {
		return nil, err
	}
	if err := cp.readLive(ctx); err != nil {
		return nil, err
	}
	return cp, nil
}

// clusterConfiguration is its key in kubeadm's ConfigMap.
const clusterConfiguration = "ClusterConfiguration"

func (cp *ControlPlane) readLive(ctx context.Context) error {
	stored, err := cp.API.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("its API server does not answer: %w", err)
	}
	var live liveConfig
	if err := yaml.Unmarshal([]byte(stored.Data[clusterConfiguration]), &live); err != nil {
		return fmt.Errorf("the ConfigMap kube-system/kubeadm-config: %w", err)
	}
	cp.live = live
	return nil
}

func restConfig(kubeconfig *clientcmdapi.Config) (*rest.Config, error) {
	// A kubeconfig can name programs to run and files to read, and this one comes from another machine.
	cluster, user := current(kubeconfig)
	if user.Exec != nil || user.AuthProvider != nil || len(user.ClientKeyData) == 0 {
		return nil, errors.New("the kubeconfig has no client certificate")
	}
	return &rest.Config{
		Host: cluster.Server, UserAgent: "controlctl/" + buildinfo.Version(), QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{
			CAData: cluster.CertificateAuthorityData, ServerName: cluster.TLSServerName,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}, nil
}

func current(kubeconfig *clientcmdapi.Config) (*clientcmdapi.Cluster, *clientcmdapi.AuthInfo) {
	chosen := kubeconfig.Contexts[kubeconfig.CurrentContext]
	return cmp.Or(kubeconfig.Clusters[chosen.Cluster], &clientcmdapi.Cluster{}),
		cmp.Or(kubeconfig.AuthInfos[chosen.AuthInfo], &clientcmdapi.AuthInfo{})
}
