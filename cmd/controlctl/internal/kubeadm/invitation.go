package kubeadm

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/storagectl/storagectl/internal/text"
)

// tokenLife is twice the age at which a token is replaced, which leaves every join a quarter of an hour.
const tokenLife = 30 * time.Minute

// invitation returns the secrets of a join as a tar of /etc/kubernetes: a token, and for a master the cluster's keys.
func (cp *ControlPlane) invitation(ctx context.Context, master bool) (io.Reader, error) {
	discovery, err := cp.discovery(ctx)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: "discovery.conf", Mode: 0o600, Size: int64(len(discovery))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(discovery); err != nil {
		return nil, err
	}
	if !master {
		return &archive, w.Close()
	}
	keys, err := output(ctx, cp.way.Load().host, "reading the cluster's keys on "+cp.Master(),
		"cd /etc/kubernetes && tar -c "+text.ShellJoin(SharedKeys()))
	// Without its end marker, an archive goes on with the next.
	return io.MultiReader(&archive, bytes.NewReader(keys)), errors.Join(err, w.Flush())
}

func (cp *ControlPlane) discovery(ctx context.Context) ([]byte, error) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	if time.Since(cp.tokenAge) > tokenLife/2 {
		token, err := output(ctx, cp.way.Load().host, "kubeadm token create on "+cp.Master(),
			"kubeadm token create --kubeconfig /etc/kubernetes/admin.conf --description controlctl --ttl "+tokenLife.String())
		if err != nil {
			return nil, err
		}
		cp.token, cp.tokenAge = bootstrapToken.FindString(string(token)), time.Now()
	}
	cluster, _ := current(cp.admin)
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"join": {Server: "https://" + cp.live.Endpoint, CertificateAuthorityData: cluster.CertificateAuthorityData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"join": {Token: cp.token}},
		Contexts:       map[string]*clientcmdapi.Context{"join": {Cluster: "join", AuthInfo: "join"}},
		CurrentContext: "join",
	})
}
