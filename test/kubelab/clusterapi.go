package kubelab

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admission "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"
)

const admissionPath = "/apis/admissionregistration.k8s.io/v1/"

// StartClusterAPI adds Cluster API's own core, bootstrap and control-plane controllers, with their webhooks and
// CRDs in both versions, and CAPH's CRDs. Package test/standin/caph plays CAPH.
//
// Nothing collects garbage in the lab, so an object outlives its owner unless a controller deletes it.
func (l *Lab) StartClusterAPI(tb testing.TB) {
	tb.Helper()
	controllers := []struct{ name, folder string }{
		{"core", "."}, {"bootstrap", "bootstrap/kubeadm"}, {"control-plane", "controlplane/kubeadm"},
	}
	module, ports, crds := clusterAPIDir(tb), freePorts(tb, len(controllers)), caphCRDs(tb)
	for i, controller := range controllers {
		url, config := "https://127.0.0.1:"+ports[i], filepath.Join(module, controller.folder, "config")
		for _, c := range readCRDs(tb, filepath.Join(config, "crd/bases/*.yaml")) {
			c.Metadata.Labels = map[string]string{"cluster.x-k8s.io/v1beta1": "v1beta1", "cluster.x-k8s.io/v1beta2": "v1beta2"}
			c.Spec.Conversion = fmt.Appendf(nil, `{"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"],
				"clientConfig": %s}}`, marshal(tb, l.webhookAt(url+"/convert")))
			crds = append(crds, c)
		}
		l.installWebhooks(tb, controller.name, url, filepath.Join(config, "webhook/manifests.yaml"))
	}
	l.install(tb, crds)

	var running []process
	for i, controller := range controllers {
		running = append(running, l.spawn(tb, "cluster-api-"+controller.name+"-"+clusterAPIVersion,
			"--kubeconfig="+l.Kubeconfig, "--health-addr=0", "--diagnostics-address=0", "--webhook-port="+ports[i],
			"--webhook-cert-dir="+l.dir, "--webhook-cert-name=server.crt", "--webhook-key-name=server.key",
			// The rate limit would only make the tests wait.
			"--feature-gates=ClusterTopology=true,ReconcilerRateLimiting=false"))
	}
	for i, p := range running {
		Eventually(tb, "the webhooks of "+controllers[i].name, func() bool {
			p.mustRun(tb)
			conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", "127.0.0.1:"+ports[i])
			return err == nil && conn.Close() == nil
		})
	}
}

func (l *Lab) webhookAt(url string) admission.WebhookClientConfig {
	return admission.WebhookClientConfig{URL: &url, CABundle: l.certPEM}
}

// installWebhooks points a controller's own webhook configurations at url.
func (l *Lab) installWebhooks(tb testing.TB, name, url, file string) {
	tb.Helper()
	data, err := os.ReadFile(file)
	must(tb, err)
	for document := range strings.SplitSeq(strings.TrimPrefix(string(data), "---\n"), "\n---\n") {
		var config admission.MutatingWebhookConfiguration // a validating one has no other fields
		must(tb, yaml.Unmarshal([]byte(document), &config))
		config.Name = name
		for i, hook := range config.Webhooks {
			config.Webhooks[i].ClientConfig = l.webhookAt(url + *hook.ClientConfig.Service.Path)
		}
		l.Do(tb, http.MethodPost, admissionPath+strings.ToLower(config.Kind)+"s", marshal(tb, config))
	}
}

// serve runs handler with the lab's certificate until tb ends, and returns its URL.
func (l *Lab) serve(tb testing.TB, handler http.Handler) string {
	tb.Helper()
	pair, err := tls.X509KeyPair(l.certPEM, l.keyPEM)
	must(tb, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	tb.Cleanup(server.Close)
	return server.URL
}

// Validate has handler admit each new or changed object of an API group.
func (l *Lab) Validate(tb testing.TB, group string, handler http.Handler) {
	tb.Helper()
	l.Do(tb, http.MethodPost, admissionPath+"validatingwebhookconfigurations", fmt.Appendf(nil, `{
		"metadata": {"name": %q},
		"webhooks": [{"name": "validation.%[1]s", "clientConfig": %s, "sideEffects": "None", "admissionReviewVersions": ["v1"],
			"rules": [{"apiGroups": [%[1]q], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]}]}]}`,
		group, marshal(tb, l.webhookAt(l.serve(tb, handler)))))
}

func marshal[T any](tb testing.TB, value T) []byte {
	data, err := json.Marshal(value)
	must(tb, err)
	return data
}
