//go:build linux

package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/clusterlab"
)

// writer is a client that creates five ConfigMaps a second through the cluster's endpoint. It gives a request
// a second and a half, and then tries the next on a new connection.
type writer struct {
	stop  context.CancelFunc
	ended chan struct{}

	acknowledged []string
	longestGap   time.Duration
}

func startWriter(tb testing.TB, lab *clusterlab.Lab) *writer {
	tb.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(lab.Controlctl.Dir, kubeconfig))
	if err != nil {
		tb.Fatal(err)
	}
	tls, err := rest.TLSConfigFor(config)
	if err != nil {
		tb.Fatal(err)
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: tls}, Timeout: 1500 * time.Millisecond}
	ctx, stop := context.WithCancel(tb.Context())
	w := &writer{stop: stop, ended: make(chan struct{})}
	write := func(name string) bool {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, config.Host+"/api/v1/namespaces/default/configmaps",
			strings.NewReader(fmt.Sprintf(`{"metadata": {"name": %q}}`, name))) // the address has been parsed before
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusCreated
	}
	go func() {
		defer close(w.ended)
		for i, last := 0, time.Now(); ctx.Err() == nil; i++ {
			name := fmt.Sprint("write-", i)
			written := write(name)
			if gap := time.Since(last); gap > w.longestGap && (written || ctx.Err() != nil) {
				w.longestGap = gap
			}
			if !written {
				time.Sleep(20 * time.Millisecond)
				continue
			}
			w.acknowledged, last = append(w.acknowledged, name), time.Now()
			time.Sleep(200 * time.Millisecond)
		}
	}()
	return w
}

// wantNoneLost stops the writer, and looks for each write that was acknowledged.
func (w *writer) wantNoneLost(tb testing.TB, lab *clusterlab.Lab) {
	tb.Helper()
	w.stop()
	<-w.ended
	stored := strings.Fields(lab.Eventually(time.Minute, func() binary.Result {
		return lab.Kubectl(kubeconfig, "get", "configmaps", "--request-timeout=20s", "-o", "jsonpath={.items[*].metadata.name}")
	}).Stdout)
	slices.Sort(stored)
	for _, name := range w.acknowledged {
		if _, found := slices.BinarySearch(stored, name); !found {
			tb.Errorf("the acknowledged write %s is lost", name)
		}
	}
	if len(w.acknowledged) < 50 {
		tb.Errorf("only %d writes were acknowledged", len(w.acknowledged))
	}
	tb.Logf("%d writes were acknowledged; the longest gap was %s", len(w.acknowledged), w.longestGap)
}
