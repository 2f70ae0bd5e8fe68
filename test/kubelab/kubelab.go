// Package kubelab runs a real etcd and kube-apiserver on loopback, and on request Cluster API's controllers.
//
// [Start] takes several seconds, so start one lab in a top-level test, and give each subtest a
// [Lab.Namespace] of its own.
package kubelab

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/tier"
)

// Lab is a running API server.
type Lab struct {
	// URL is the server's address.
	URL string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// GuestKubeconfig is that of the user "guest", who has no role until a test binds one.
	GuestKubeconfig string

	// Config is an administrator's, for client-go.
	Config *rest.Config

	dir   string
	token string
	// Every server of the lab has this certificate, for 127.0.0.1.
	certPEM, keyPEM []byte
	client          *http.Client
	namespaces      atomic.Int64
}

// Start runs a lab until tb ends, or skips the test where the kube tier is off.
// It has no CRDs until [Lab.StartClusterAPI] or [Lab.InstallCRDs].
func Start(tb testing.TB) *Lab {
	tb.Helper()
	tier.Need(tb, tier.Kube, "etcd", "kube-apiserver", "kubectl")
	l := &Lab{dir: tb.TempDir(), token: rand.Text()}
	ports := freePorts(tb, 3)
	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	l.URL = "https://127.0.0.1:" + ports[2]

	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(tb, err)
	l.certPEM, l.keyPEM = certPEM, keyPEM
	l.Config = &rest.Config{
		Host: l.URL, BearerToken: l.token, TLSClientConfig: rest.TLSClientConfig{CAData: certPEM},
		QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	l.client = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	certFile, guestToken := l.write(tb, "server.crt", certPEM), rand.Text()
	l.Kubeconfig, l.GuestKubeconfig = l.kubeconfig(tb, l.URL, l.token), l.kubeconfig(tb, l.URL, guestToken)
	tokens := fmt.Appendf(nil, "%s,admin,1,system:masters\n%s,guest,2\n", l.token, guestToken)
	accountKey := l.write(tb, "accounts.key", signingKey(tb))

	store := l.spawn(tb, "etcd", "--data-dir="+filepath.Join(l.dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	server := l.spawn(tb, "kube-apiserver", "--etcd-servers="+etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+ports[2], "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certFile, "--tls-private-key-file="+l.write(tb, "server.key", keyPEM),
		"--token-auth-file="+l.write(tb, "tokens.csv", tokens), "--authorization-mode=RBAC",
		"--service-account-key-file="+accountKey, "--service-account-signing-key-file="+accountKey, "--service-account-issuer="+l.URL,
		"--service-cluster-ip-range=10.96.0.0/24", "--enable-priority-and-fairness=false", "--allow-privileged",
		// These two wait for controllers that the lab lacks.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
	Eventually(tb, "kube-apiserver to be ready", func() bool {
		store.mustRun(tb)
		server.mustRun(tb)
		return l.serves(tb, "/readyz") && l.serves(tb, "/api/v1/namespaces/default")
	})
	return l
}

// StartScheduler adds kube-scheduler, which binds pods to hand-made Nodes.
func (l *Lab) StartScheduler(tb testing.TB) {
	tb.Helper()
	l.spawn(tb, "kube-scheduler", "--kubeconfig="+l.Kubeconfig, "--leader-elect=false", "--secure-port=0")
}

// Namespace creates a namespace with a new name.
func (l *Lab) Namespace(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("test-%d", l.namespaces.Add(1))
	l.Do(tb, http.MethodPost, "/api/v1/namespaces", fmt.Appendf(nil, `{"metadata": {"name": %q}}`, name))
	return name
}

// Env points kubectl and controlctl at the lab, and puts kubectl on the PATH.
func (l *Lab) Env(tb testing.TB) []string {
	tb.Helper()
	return []string{
		"KUBECONFIG=" + l.Kubeconfig,
		"KUBECACHEDIR=" + filepath.Join(l.dir, "cache"),
		"PATH=" + filepath.Dir(tier.Program(tb, tier.Kube, "kubectl")) + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
}

// Kubectl runs kubectl as the administrator.
func (l *Lab) Kubectl(tb testing.TB, stdin string, args ...string) binary.Result {
	tb.Helper()
	return binary.Command{Path: tier.Program(tb, tier.Kube, "kubectl"), Env: l.Env(tb), Stdin: stdin}.Run(tb, args...)
}

// Do sends a request as the administrator, and fails the test unless it succeeds. It is far quicker
// than kubectl. A PATCH is a merge patch, and unknown fields are errors.
func (l *Lab) Do(tb testing.TB, method, path string, body []byte) []byte {
	tb.Helper()
	reply, err := l.try(tb, method, path, body)
	must(tb, err)
	return reply
}

// Create stores an object that is given as JSON, with its status, as its controller would leave it.
func (l *Lab) Create(tb testing.TB, object []byte) {
	tb.Helper()
	var o struct {
		APIVersion, Kind string
		Metadata         struct{ Name, Namespace string }
		Status           json.RawMessage
	}
	must(tb, json.Unmarshal(object, &o))
	root := "/apis/"
	if o.APIVersion == "v1" {
		root = "/api/"
	}
	path := root + o.APIVersion + "/namespaces/" + o.Metadata.Namespace + "/" + strings.ToLower(o.Kind) + "s"
	l.Do(tb, http.MethodPost, path, object)
	if o.Status != nil {
		l.Do(tb, http.MethodPatch, path+"/"+o.Metadata.Name+"/status", fmt.Appendf(nil, `{"status": %s}`, o.Status))
	}
}

func (l *Lab) serves(tb testing.TB, path string) bool {
	_, err := l.try(tb, http.MethodGet, path, nil)
	return err == nil
}

func (l *Lab) try(tb testing.TB, method, path string, body []byte) ([]byte, error) {
	if body != nil && !strings.Contains(path, "?") {
		path += "?fieldValidation=Strict"
	}
	request, err := http.NewRequestWithContext(context.WithoutCancel(tb.Context()), method, l.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+l.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := l.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return reply, err
}

// Eventually polls until done, and fails the test after three minutes.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (l *Lab) kubeconfig(tb testing.TB, server, token string) string {
	return l.write(tb, rand.Text()+".kubeconfig", fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: lab, user: {token: %q}}]
`, server, filepath.Join(l.dir, "server.crt"), token))
}

func signingKey(tb testing.TB) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(tb, err)
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}

func (l *Lab) write(tb testing.TB, name string, data []byte) string {
	path := filepath.Join(l.dir, name)
	must(tb, os.WriteFile(path, data, 0o600))
	return path
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
