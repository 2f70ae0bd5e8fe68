package doctor_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
)

// overtaken returns a kubeconfig for the lab, through which the first patch finds the host's error just rewritten.
func overtaken(t *testing.T, lab *kubelab.Lab, message string) string {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(lab.URL)))
	proxy.Transport = must(rest.TransportFor(lab.Config))
	var once sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			once.Do(func() {
				patch := fmt.Appendf(nil, `{"spec": {"status": {"errorCount": 7, "errorMessage": %q}}}`, message)
				lab.Do(t, http.MethodPatch, r.URL.Path, patch)
			})
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return writeFile(t, strings.ReplaceAll(`{apiVersion: v1, kind: Config, current-context: lab,
contexts: [{name: lab, context: {cluster: lab}}], clusters: [{name: lab, cluster: {server: "URL"}}]}`, "URL", server.URL))
}

func testUnblockWhileCAPHWrites(t *testing.T, lab *kubelab.Lab, controlctl binary.Command) {
	w := healthy("v1beta2", 2)
	blocked(0, pastLine)(w)
	w.create(t, lab)
	unblock := func(line string) binary.Result {
		kubeconfig := overtaken(t, lab, checkDiskMessage("0x5001", line))
		return controlctl.Run(t, "host", "unblock", "1000", "-n", w.Namespace, "--kubeconfig", kubeconfig)
	}
	ignored := func() bool { return w.liveHost(t, lab, 1000).Metadata.Annotations[ignoreCheckDisk] != "" }

	unblock(failingLine).Want(t, 3, "FAILING_NOW")
	if ignored() {
		t.Error("a disk that began to fail between the read and the patch was accepted")
	}

	w = healthy("v1beta2", 2)
	blocked(0, pastLine)(w)
	w.create(t, lab)
	unblock(pastLine).Want(t, 0, "Done")
	if !ignored() {
		t.Error("the host was not unblocked")
	}
}
