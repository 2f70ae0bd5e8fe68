package caph

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	core "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// serveEndpoint puts the workload API server behind the cluster's endpoint and certificate authority, which do not
// exist when it starts. Clients keep the identity of their certificates.
func (p *Provider) serveEndpoint(ctx context.Context, cluster, address string) error {
	var issued atomic.Pointer[tls.Config]
	serverTLS := func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if issued.Load() == nil {
			config, err := p.issue(hello.Context(), cluster, address)
			if err != nil {
				return nil, err
			}
			issued.Store(config)
		}
		return issued.Load(), nil
	}
	transport, err := rest.TransportFor(p.Workload.Config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	etcdListener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	etcd := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &issued.Load().Certificates[0], nil },
	})))
	pb.RegisterClusterServer(etcd, &p.workload.etcd)
	pb.RegisterMaintenanceServer(etcd, &p.workload.etcd)

	quiet := log.New(io.Discard, "", 0)
	target, _ := url.Parse(p.Workload.URL) // the lab made it
	proxy := &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Impersonate-User", "system:anonymous")
		if certificates := r.In.TLS.PeerCertificates; len(certificates) > 0 {
			r.Out.Header.Set("Impersonate-User", certificates[0].Subject.CommonName)
			r.Out.Header["Impersonate-Group"] = certificates[0].Subject.Organization
		}
	}}
	server := &http.Server{ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case !p.workload.up.Load():
			http.Error(w, "no master has started yet", http.StatusServiceUnavailable)
		case !strings.HasSuffix(path, "/portforward"):
			proxy.ServeHTTP(w, r)
		case strings.Contains(path, "/pods/etcd-"):
			forward(w, r, etcdListener.Addr().String())
		default: // the control plane's controller reads each API server's certificate
			forward(w, r, address)
		}
	})}
	go etcd.Serve(etcdListener)                                                            //nolint:errcheck // it ends with the test
	go server.Serve(tls.NewListener(listener, &tls.Config{GetConfigForClient: serverTLS})) //nolint:errcheck // likewise
	context.AfterFunc(ctx, func() {
		server.Close()
		etcd.Stop()
	})
	return nil
}

// issue signs an API server's certificate, as kubeadm would on a master.
func (p *Provider) issue(ctx context.Context, cluster, address string) (*tls.Config, error) {
	secret, err := p.api.get(ctx, secrets, cluster+"-ca")
	if err != nil {
		return nil, err
	}
	ca, err := tls.X509KeyPair(secret.Data[core.TLSCertKey], secret.Data[core.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "kube-apiserver"}, IPAddresses: []net.IP{net.ParseIP(host)},
		NotBefore: ca.Leaf.NotBefore, NotAfter: time.Now().AddDate(1, 0, 0),
	}, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	clients := x509.NewCertPool()
	clients.AddCert(ca.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: ca.PrivateKey}},
		ClientAuth:   tls.VerifyClientCertIfGiven, ClientCAs: clients,
	}, err
}

// forward is a kubelet's half of a port-forward.
func forward(w http.ResponseWriter, r *http.Request, address string) {
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		if stream.Headers().Get(core.StreamType) != core.StreamTypeData {
			return nil
		}
		pod, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
		if err != nil {
			return err
		}
		pipe := func(to io.WriteCloser, from io.Reader) {
			<-replied
			_, _ = io.Copy(to, from) // either side may hang up
			_ = to.Close()
		}
		go pipe(pod, stream)
		go pipe(stream, pod)
		return nil
	})
	if conn != nil {
		<-conn.CloseChan()
		_ = conn.Close()
	}
}
