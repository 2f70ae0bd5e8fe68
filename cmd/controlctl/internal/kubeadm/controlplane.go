package kubeadm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
)

const requestTimeout = 30 * time.Second

// ControlPlane is a running cluster, as reached through SSH to one of its masters. So it needs neither
// the load balancer nor a place in firewall.api.
type ControlPlane struct {
	// Config reaches the API server of that master, as an administrator.
	Config *rest.Config

	master Machine
	host   Host
	api    *kubernetes.Clientset
	admin  *clientcmdapi.Config
	live   liveConfig

	mu       sync.Mutex
	token    string
	tokenAge time.Time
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

// Open connects to the first master that serves the cluster's API. It changes nothing.
func Open(ctx context.Context, machines []Machine) (*ControlPlane, error) {
	var errs []error
	for _, m := range machines {
		if !m.master() {
			continue
		}
		cp, err := dialControlPlane(ctx, m)
		if err == nil {
			return cp, nil
		}
		errs = append(errs, fmt.Errorf("master %s: %w", m.Name, err))
	}
	return nil, errors.Join(append([]error{errors.New("no master serves the Kubernetes API")}, errs...)...)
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
func (cp *ControlPlane) Close() { cp.host.Close() }

func connect(ctx context.Context, m Machine, host Host) (*ControlPlane, error) {
	const path = "/etc/kubernetes/admin.conf"
	data, err := output(ctx, host, "reading "+path, "test ! -e "+path+" || cat "+path)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, fault.Failf("has not joined a cluster").Hintf("bootstrap sets up what is missing")
	}
	cp := &ControlPlane{master: m, host: host}
	// The parser's message could quote the key.
	if cp.admin, err = clientcmd.Load(data); err != nil || clientcmdapi.MinifyConfig(cp.admin) != nil {
		return nil, fault.Failf("%s is not a kubeconfig", path).Hintf("copy it from another master")
	}
	if cp.Config, err = restConfig(cp.admin); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	cp.Config.Host = "https://" + netip.AddrPortFrom(m.PrivateIP, cloudinit.APIPort).String()
	cp.Config.Dial, cp.Config.Proxy = host.DialContext, func(*http.Request) (*url.URL, error) { return nil, nil }
	timed := rest.CopyConfig(cp.Config)
	timed.Timeout = requestTimeout
	if cp.api, err = kubernetes.NewForConfig(timed); err != nil {
		return nil, err
	}
	stored, err := cp.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("its API server does not answer: %w", err)
	}
	if err := yaml.Unmarshal([]byte(stored.Data["ClusterConfiguration"]), &cp.live); err != nil {
		return nil, fmt.Errorf("the ConfigMap kube-system/kubeadm-config: %w", err)
	}
	return cp, nil
}

func restConfig(kubeconfig *clientcmdapi.Config) (*rest.Config, error) {
	// A kubeconfig can name programs to run and files to read, and this one comes from another machine.
	_, user := current(kubeconfig)
	if user.Exec != nil || user.AuthProvider != nil || len(user.ClientKeyData) == 0 {
		return nil, errors.New("it holds no client certificate")
	}
	cluster, _ := current(kubeconfig)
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
