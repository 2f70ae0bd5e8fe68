package kubeadm_test

import (
	"context"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/test/kubelab"
)

func TestTheLeaseKeepsTwoRunsApart(t *testing.T) {
	config, err := clientcmd.BuildConfigFromFlags("", kubelab.Start(t).Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	api := kubernetes.NewForConfigOrDie(config)
	hold := func(holder string) (context.Context, func(), error) {
		return kubeadm.Lease{API: api, Holder: holder, Term: 6 * time.Second, Waiting: func(string) {}}.Hold(t.Context())
	}
	_, release, err := hold("ada")
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := hold("bob"); fault.CodeOf(err) != fault.Refused || !strings.Contains(err.Error(), "ada") {
		t.Fatalf("a second run got %v", err)
	}
	release()

	held, release, err := hold("bob")
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	// This is what a run leaves that took over and was killed.
	_, err = api.CoordinationV1().Leases("kube-system").Patch(t.Context(), "controlctl", types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": "eve"}}`), metav1.PatchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	kubelab.Eventually(t, "the end of the run that lost its Lease", func() bool { return held.Err() != nil })
	if cause := context.Cause(held); !strings.Contains(cause.Error(), "eve") {
		t.Errorf("it ended with %v", cause)
	}
	if _, release, err = hold("ada"); err != nil {
		t.Fatalf("a killed run's Lease was not taken over: %v", err)
	}
	release()
}
