//go:build linux

package clusterlab

import (
	"fmt"
	"strings"
	"time"

	"github.com/storagectl/storagectl/test/binary"
)

// Image is on every node. It answers HTTP on port 8080 with its pod's name, and has sh, wget and nslookup.
const Image = "registry.example.com/lab/web:1"

// Kubectl runs kubectl on the laptop. A relative path to the kubeconfig starts in the home folder.
func (l *Lab) Kubectl(kubeconfig string, args ...string) binary.Result {
	l.tb.Helper()
	kubectl := l.Controlctl
	kubectl.Path = cache("kubernetes", l.config.Version, "bin", "kubectl")
	return kubectl.Run(l.tb, append([]string{"--kubeconfig", kubeconfig}, args...)...)
}

const reachObjects = `
apiVersion: v1
kind: Service
metadata: {name: web-%[3]s}
spec: {selector: {web: %[3]s}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-%[3]s, labels: {web: %[3]s}}
spec: {nodeName: %[3]s, containers: [{name: web, image: %[1]q}]}
---
apiVersion: v1
kind: Pod
metadata: {name: client-%[2]s}
spec: {nodeName: %[2]s, containers: [{name: client, image: %[1]q}]}
`

// WantServiceReached fails the test unless a pod on one node reaches, by its name, a Service whose pod is on another.
// It leaves the pods client-FROM and web-TO and the Service web-TO in the default namespace.
func (l *Lab) WantServiceReached(kubeconfig, from, to string) {
	l.tb.Helper()
	l.WriteFile("reach.yaml", fmt.Sprintf(reachObjects, Image, from, to))
	// A new cluster refuses pods until it has made the default service account.
	l.Eventually(time.Minute, func() binary.Result { return l.Kubectl(kubeconfig, "apply", "-f", "reach.yaml") })
	answer := l.Eventually(4*time.Minute, func() binary.Result {
		// This wget crashes when it is given a timeout of its own.
		return l.Kubectl(kubeconfig, "exec", "client-"+from, "--", "busybox", "timeout", "10",
			"wget", "-qO-", "http://web-"+to)
	})
	if got := strings.TrimSpace(answer.Stdout); got != "web-"+to {
		l.tb.Fatalf("the Service web-%s answered %q", to, got)
	}
}
