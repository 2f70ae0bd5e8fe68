//go:build linux

package clusterlab

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
)

// downloadSites is the line of a node's /etc/hosts that leads it to the lab's copies.
const downloadSites = provider + " pkgs.k8s.io github.com\n"

// serveDownloads serves what build/downloads.sh has made, to the nodes.
func (l *Lab) serveDownloads() {
	certificate, err := tls.LoadX509KeyPair(cache("downloads", "tls.crt"), cache("downloads", "tls.key"))
	l.must(err)
	files := http.FileServer(http.Dir(cache("downloads")))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/" + r.Host + r.URL.Path
		files.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	l.tb.Cleanup(server.Close)
	l.offer(443, server.URL)
}
