package doctor_test

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/tier"
)

// serveCertificate answers TLS with whatever pair is in dir at the time, as kube-apiserver does.
func serveCertificate(t *testing.T, address, dir string) *httptest.Server {
	server := &httptest.Server{
		Listener: must(new(net.ListenConfig).Listen(t.Context(), "tcp", address)),
		Config:   &http.Server{},
		TLS: &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "apiserver.crt"), filepath.Join(dir, "apiserver.key"))
			return &tls.Config{Certificates: []tls.Certificate{pair}}, err
		}},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func testProbe(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	kubeadm := binary.Command{Path: tier.Program(t, tier.Kube, "kubeadm")}
	certificates := func(sans string) string {
		dir := filepath.Join(t.TempDir(), "a pki")
		common := []string{"--cert-dir", dir, "--kubernetes-version", "v1.34.3"}
		kubeadm.Run(t, append([]string{"init", "phase", "certs", "ca"}, common...)...).Want(t, 0)
		kubeadm.Run(t, append([]string{"init", "phase", "certs", "apiserver", "--apiserver-cert-extra-sans", sans}, common...)...).Want(t, 0)
		return dir
	}
	fresh, stale := certificates("api.example.com"), certificates("old.example.com")
	first := serveCertificate(t, "127.0.0.1:0", fresh)
	_, port, _ := net.SplitHostPort(first.Listener.Addr().String())
	serveCertificate(t, "127.0.0.2:"+port, stale)

	w := healthy("v1beta2", 1)
	w.Port, w.CertificateDir = first.Listener.Addr().(*net.TCPAddr).Port, stale
	w.Hosts[0].IPv4, w.Hosts[1].IPv4, w.Hosts[2].IPv4 = "127.0.0.1", "127.0.0.2", "127.0.0.1"
	w.create(t, lab)
	testCase{}.check(t, w, examine(t, controlctl, "-n", w.Namespace))
	r := examine(t, controlctl, "-n", w.Namespace, "--probe")
	testCase{want: "error endpoint-not-in-sans Machine/shop-masters-m1", says: []string{"lacks api.example.com", "adds no SAN"}}.check(t, w, r)

	// The node is this machine, with its certificates in a folder of the test's.
	const ssh = `test "$1" = root@127.0.0.2 && exec sh -c "$2"`
	certificate := filepath.Join(stale, "apiserver.crt")
	before := must(os.ReadFile(certificate))
	shell(t, lab, controlctl.Path, map[string]string{"ssh": ssh, "kubeadm": "exit 7"}).Run(t, "-c", r.Findings[0].Fix).Want(t, 7)
	if !slices.Equal(before, must(os.ReadFile(certificate))) {
		t.Error("a fix that failed changed the certificate")
	}
	shell(t, lab, controlctl.Path, map[string]string{"ssh": ssh}).Run(t, "-c", r.Findings[0].Fix).Want(t, 0)
	testCase{}.check(t, w, examine(t, controlctl, "-n", w.Namespace, "--probe"))
	if err := must(tls.LoadX509KeyPair(certificate, strings.TrimSuffix(certificate, "crt")+"key")).Leaf.VerifyHostname("old.example.com"); err != nil {
		t.Errorf("the fix dropped a name: %v", err)
	}

	w.SANs = nil
	testCase{want: "warning endpoint-not-in-sans KubeadmControlPlane/shop-masters", says: []string{"Every node serves it"}}.
		check(t, w, examine(t, offline(t, w.documents(t)), "--from", "-", "--probe"))

	if err := os.Remove(certificate); err != nil {
		t.Fatal(err)
	}
	testCase{want: "warning probe-failed Machine/shop-masters-m1"}.check(t, w, examine(t, controlctl, "-n", w.Namespace, "--probe"))
}
