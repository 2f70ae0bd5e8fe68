package kubeadm

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

// Kubeconfig returns an administrator's kubeconfig for use from outside the cluster. Where there is no
// public endpoint, it has a further context for each master.
func (cp *ControlPlane) Kubeconfig(name string, endpoint machine.Endpoint, machines []Machine) ([]byte, error) {
	cluster, user := current(cp.admin)
	file := clientcmdapi.NewConfig()
	file.CurrentContext = name
	file.AuthInfos[name+"-admin"] = &clientcmdapi.AuthInfo{
		ClientCertificateData: user.ClientCertificateData, ClientKeyData: user.ClientKeyData,
	}
	add := func(context, address string) {
		entry := &clientcmdapi.Cluster{Server: "https://" + address, CertificateAuthorityData: cluster.CertificateAuthorityData}
		host, _, _ := net.SplitHostPort(address)
		if address != cp.live.Endpoint && !slices.Contains(cp.live.APIServer.CertSANs, host) {
			entry.TLSServerName = "kubernetes" // the address is newer than the certificate
		}
		file.Clusters[context] = entry
		file.Contexts[context] = &clientcmdapi.Context{Cluster: context, AuthInfo: name + "-admin"}
	}
	direct := func(m Machine) string {
		return net.JoinHostPort(cmp.Or(m.PublicIP, m.PrivateIP.String()), strconv.Itoa(cloudinit.APIPort))
	}
	add(name, cmp.Or(endpoint.Public, direct(cp.way.Load().Machine)))
	for _, m := range machines {
		if m.master() && endpoint.Public == "" {
			add(m.Name, direct(m))
		}
	}
	return clientcmd.Write(*file)
}

// Probe asks the API whether it is ready as a user of the kubeconfig would, for as long as limit.
func Probe(ctx context.Context, kubeconfig []byte, limit time.Duration) error {
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return err
	}
	target, err := restConfig(file)
	if err != nil {
		return err
	}
	target.Timeout = 5 * time.Second
	client, err := discovery.NewDiscoveryClientForConfig(target)
	if err != nil {
		return err
	}
	return retry(ctx, limit, func(ctx context.Context) error { return client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
}
