//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// These types hold the fields that the controller reads or patches.
type (
	metadata struct {
		Name              string            `json:"name"`
		Namespace         string            `json:"namespace,omitempty"`
		UID               string            `json:"uid"`
		ResourceVersion   string            `json:"resourceVersion"`
		DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
		Labels            map[string]string `json:"labels,omitempty"`
		Annotations       map[string]string `json:"annotations,omitempty"`
		Finalizers        []string          `json:"finalizers"`
	}
	node struct {
		Metadata metadata `json:"metadata"`
		Spec     struct {
			ProviderID string  `json:"providerID,omitempty"`
			Taints     []taint `json:"taints"`
		} `json:"spec"`
		Status struct {
			Addresses  []address   `json:"addresses"`
			Conditions []condition `json:"conditions,omitempty"`
		} `json:"status"`
	}
	taint struct {
		Key       string `json:"key"`
		Value     string `json:"value,omitempty"`
		Effect    string `json:"effect"`
		TimeAdded string `json:"timeAdded,omitempty"`
	}
	address struct {
		Type    string `json:"type"`
		Address string `json:"address"`
	}
	condition struct{ Type, Status string }
	service   struct {
		Metadata metadata `json:"metadata"`
		Spec     struct {
			Type  string
			Ports []struct{ Port, NodePort int }
		} `json:"spec,omitzero"`
		Status struct {
			LoadBalancer struct {
				Ingress []ingress `json:"ingress"`
			} `json:"loadBalancer"`
		} `json:"status"`
	}
	ingress struct {
		IP string `json:"ip"`
	}
)

// kube calls the API server with the pod's service account.
type kube struct{ http.Client }

func newKube() (*kube, error) {
	authority, err := os.ReadFile(serviceAccount + "ca.crt")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	return &kube{http.Client{Timeout: 10 * time.Second, Transport: transport}}, err
}

func list[T node | service](ctx context.Context, k *kube, path string) ([]T, error) {
	answer, err := k.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	var found struct{ Items []T }
	err = json.Unmarshal(answer, &found)
	return found.Items, err
}

// patch merges an object into the one at path, unless that has changed since it was read. It returns the new version.
func patch[T node | service](ctx context.Context, k *kube, path string, object T) (version string, err error) {
	body, err := json.Marshal(object)
	if err != nil {
		return "", err
	}
	answer, err := k.call(ctx, http.MethodPatch, path, body)
	if err != nil {
		return "", err
	}
	var patched struct{ Metadata metadata }
	err = json.Unmarshal(answer, &patched)
	return patched.Metadata.ResourceVersion, err
}

func (k *kube) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	token, err := os.ReadFile(serviceAccount + "token")
	if err != nil {
		return nil, err
	}
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequestWithContext(ctx, method, "https://"+server+"/api/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := k.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= 300 {
		return nil, fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return answer, err
}
