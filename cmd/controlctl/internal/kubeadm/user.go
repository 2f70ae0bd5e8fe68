package kubeadm

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"

	certificates "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/storagectl/storagectl/internal/fault"
)

// User is someone who gets a kubeconfig of their own.
type User struct {
	Name   string
	Groups []string
	Valid  time.Duration
}

// Check refuses what Kubernetes would not sign, or would sign for another time than was asked.
func (u User) Check() error {
	const shortest, longest = 10 * time.Minute, 365 * 24 * time.Hour
	if slices.Contains(u.Groups, "system:masters") {
		return fault.Inputf("--group system:masters cannot be limited or revoked").
			Hintf("kubeadm:cluster-admins gives the same rights")
	}
	if u.Valid < shortest || u.Valid > longest {
		return fault.Inputf("--valid: want from 10m to 8760h, found %s", u.Valid)
	}
	return nil
}

// Kubeconfig returns an administrator's kubeconfig with a new certificate for u in place of the administrator's.
// The cluster signs it, so the private key never leaves this machine.
func (u User) Kubeconfig(ctx context.Context, api kubernetes.Interface, kubeconfig []byte) ([]byte, error) {
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, err
	}
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: u.Name, Organization: u.Groups}, nil, nil)
	if err != nil {
		return nil, err
	}
	certificate, err := sign(ctx, api, request, u.Valid)
	if err != nil {
		return nil, fmt.Errorf("getting a certificate for %s: %w", u.Name, err)
	}
	name := file.CurrentContext + "-" + u.Name
	file.AuthInfos = map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: certificate, ClientKeyData: keyPEM}}
	for _, context := range file.Contexts {
		context.AuthInfo = name
	}
	return clientcmd.Write(*file)
}

func sign(ctx context.Context, api kubernetes.Interface, request []byte, valid time.Duration) ([]byte, error) {
	requests := api.CertificatesV1().CertificateSigningRequests()
	made, err := requests.Create(ctx, &certificates.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "controlctl-"},
		Spec: certificates.CertificateSigningRequestSpec{
			Request: request, SignerName: certificates.KubeAPIServerClientSignerName, ExpirationSeconds: new(int32(valid.Seconds())),
			Usages: []certificates.KeyUsage{certificates.UsageDigitalSignature, certificates.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	name := made.Name
	made.Status.Conditions = []certificates.CertificateSigningRequestCondition{
		{Type: certificates.CertificateApproved, Status: corev1.ConditionTrue, Reason: "Controlctl"},
	}
	if _, err := requests.UpdateApproval(ctx, name, made, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	var certificate []byte
	err = retry(ctx, time.Minute, func(ctx context.Context) error {
		signed, err := requests.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		certificate = signed.Status.Certificate
		if certificate == nil {
			return fault.Failf("timed out after 1m waiting for the request %s to be signed", name).
				Hintf("check that kube-controller-manager runs")
		}
		return nil
	})
	return certificate, err
}
