package kubelab

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// V1beta1Kubeconfig leads through a proxy that hides Cluster API's v1beta2, which came with its release 1.11.
// The controllers still use that version, and their webhooks convert.
func (l *Lab) V1beta1Kubeconfig(tb testing.TB) string {
	tb.Helper()
	target, err := url.Parse(l.URL)
	must(tb, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ModifyResponse = l.client.Transport, hideV1beta2
	address := l.serve(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "cluster.x-k8s.io/v1beta2") {
			http.NotFound(w, r)
			return
		}
		if r.URL.Path == "/apis" { // the plain list of groups, uncompressed
			r.Header.Set("Accept", "application/json")
			r.Header.Del("Accept-Encoding")
		}
		proxy.ServeHTTP(w, r)
	}))
	return l.kubeconfig(tb, address, l.token)
}

func hideV1beta2(response *http.Response) error {
	if response.Request.URL.Path != "/apis" {
		return nil
	}
	defer response.Body.Close()
	var list metav1.APIGroupList
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return err
	}
	for i, group := range list.Groups {
		if strings.HasSuffix(group.Name, "cluster.x-k8s.io") {
			left := slices.DeleteFunc(group.Versions, func(v metav1.GroupVersionForDiscovery) bool {
				return v.Version == "v1beta2"
			})
			list.Groups[i].Versions, list.Groups[i].PreferredVersion = left, left[0]
		}
	}
	data, err := json.Marshal(list)
	response.Header.Del("Content-Length")
	response.Body = io.NopCloser(bytes.NewReader(data))
	return err
}
