// Package workload is the cluster that Cluster API makes: its API, its nodes and its add-ons.
//
// Start with [Reach]. It goes by the kubeconfig that Cluster API keeps in the management cluster, and
// installs nothing over what the user has installed.
package workload

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	probeDeadline   = 10 * time.Second
	requestDeadline = time.Minute
)

// Cluster is a workload cluster, as its administrator.
type Cluster struct {
	// Kubeconfig has one context, which bears the cluster's name.
	Kubeconfig []byte
	Config     *rest.Config
	API        kubernetes.Interface
}

// Open reads the kubeconfig from the management cluster. It sends nothing to the workload cluster.
func Open(ctx context.Context, management *kube.Client, c *config.Cluster) (*Cluster, error) {
	namespace, name := c.ClusterAPI.Namespace, c.Name+"-kubeconfig"
	secret, err := management.Get(ctx, kube.Secret, namespace, name)
	if errors.Is(err, kube.ErrNotFound) {
		return nil, fault.Failf("Cluster API has not written the Secret %s/%s on %s",
			namespace, name, management.Server).
			Hintf(`check --context; a new cluster gets it once CAPH has given it an endpoint`)
	}
	if err != nil {
		return nil, err
	}
	file := credentials(secret, c.Name)
	if file == nil {
		return nil, fault.Failf("%s holds no kubeconfig of the kind that Cluster API writes", secret).
			Hintf("delete it, and Cluster API writes it again")
	}
	w := &Cluster{}
	if w.Kubeconfig, err = clientcmd.Write(*file); err != nil {
		return nil, err
	}
	if w.Config, err = clientcmd.RESTConfigFromKubeConfig(w.Kubeconfig); err != nil {
		return nil, fmt.Errorf("%s: %w", secret, err)
	}
	w.Config.QPS, w.Config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	limited := rest.CopyConfig(w.Config)
	limited.Timeout = requestDeadline
	if w.API, err = kubernetes.NewForConfig(limited); err != nil {
		return nil, fmt.Errorf("%s: %w", secret, err)
	}
	return w, nil
}

// credentials copies only the address and the keys, since a kubeconfig can also name programs to run and files
// to send. It returns nil where the Secret has none.
func credentials(secret kube.Object, name string) *clientcmdapi.Config {
	data, decodeErr := base64.StdEncoding.DecodeString(input.String(secret.Node, "data", "value"))
	stored, err := clientcmd.Load(data)
	if decodeErr != nil || err != nil || stored.Contexts[stored.CurrentContext] == nil {
		return nil
	}
	current := stored.Contexts[stored.CurrentContext]
	cluster, user := stored.Clusters[current.Cluster], stored.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil || user.Exec != nil {
		return nil
	}
	file, admin := clientcmdapi.NewConfig(), name+"-admin"
	file.CurrentContext = name
	file.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: admin}
	file.Clusters[name] = &clientcmdapi.Cluster{
		Server: cluster.Server, TLSServerName: cluster.TLSServerName,
		CertificateAuthorityData: cluster.CertificateAuthorityData,
	}
	file.AuthInfos[admin] = &clientcmdapi.AuthInfo{
		ClientCertificateData: user.ClientCertificateData, ClientKeyData: user.ClientKeyData, Token: user.Token,
	}
	return file
}

// Reach is [Open] for a cluster whose API answers.
func Reach(ctx context.Context, management *kube.Client, c *config.Cluster) (*Cluster, error) {
	w, err := Open(ctx, management, c)
	if err != nil {
		return nil, err
	}
	probe, cancel := context.WithTimeout(ctx, probeDeadline)
	defer cancel()
	err = w.API.Discovery().RESTClient().Get().AbsPath("/readyz").Do(probe).Error()
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		err = unreachable.Err
	}
	if err != nil {
		return nil, fault.Failf("the cluster's API at %s does not answer: %.200s", w.Config.Host, err.Error()).
			Hintf("check that the endpoint leads to a master that runs, and that this machine can reach it")
	}
	return w, nil
}

// Kubeconfig returns the administrator's, which takes no answer from the cluster, or a new one for a named user.
func Kubeconfig(ctx context.Context, management *kube.Client, c *config.Cluster, user kubeadm.User) ([]byte, error) {
	open := Reach
	if user.Name == "" {
		open = Open
	}
	w, err := open(ctx, management, c)
	switch {
	case err != nil:
		return nil, err
	case user.Name == "":
		return w.Kubeconfig, nil
	}
	return user.Kubeconfig(ctx, w.API, w.Kubeconfig)
}
