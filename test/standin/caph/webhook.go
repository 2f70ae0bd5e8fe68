package caph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	admission "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/storagectl/storagectl/test/kubelab"
)

// Admit has a lab refuse what CAPH's webhooks refuse. Call it after [kubelab.Lab.StartClusterAPI].
func Admit(tb testing.TB, management *kubelab.Lab) {
	tb.Helper()
	everywhere := &store{client: dynamic.NewForConfigOrDie(management.Config)}
	management.Validate(tb, group, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admission.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		err := validate(r.Context(), everywhere, review.Request)
		review.Response = &admission.AdmissionResponse{UID: review.Request.UID, Allowed: err == nil}
		if err != nil {
			review.Response.Result = &metav1.Status{
				Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
				Message: fmt.Sprintf("%s %q is invalid: %v", review.Request.Kind.Kind, review.Request.Name, err),
			}
		}
		_ = json.NewEncoder(w).Encode(review) // the API server reports a broken reply
	}))
}

func validate(ctx context.Context, everywhere *store, request *admission.AdmissionRequest) error {
	var o, old object
	if err := json.Unmarshal(request.Object.Raw, &o); err != nil {
		return err
	}
	if request.Operation == admission.Create {
		return validateNew(ctx, everywhere, &o)
	}
	if err := json.Unmarshal(request.OldObject.Raw, &old); err != nil {
		return err
	}
	var before, after struct{ Spec json.RawMessage }
	err := errors.Join(json.Unmarshal(request.OldObject.Raw, &before), json.Unmarshal(request.Object.Raw, &after))
	_, topologyDryRun := o.Annotations["topology.cluster.x-k8s.io/dry-run"]
	switch {
	case o.Spec.HCloudNetwork != old.Spec.HCloudNetwork:
		return errors.New("spec.hcloudNetwork: field is immutable")
	case o.Spec.ControlPlaneLoadBalancer != old.Spec.ControlPlaneLoadBalancer:
		return errors.New("spec.controlPlaneLoadBalancer: field is immutable")
	case o.Spec.ServerID != old.Spec.ServerID:
		return errors.New("spec.serverID: field is immutable")
	case strings.HasSuffix(o.Kind, "MachineTemplate") && !topologyDryRun && !slices.Equal(before.Spec, after.Spec):
		return errors.New("spec: field is immutable")
	}
	return err
}

func validateNew(ctx context.Context, everywhere *store, o *object) error {
	spec := o.Spec
	switch o.Kind {
	case "HetznerCluster":
		balancer, endpoint := spec.ControlPlaneLoadBalancer, spec.ControlPlaneEndpoint
		switch {
		case len(spec.ControlPlaneRegions) == 0:
			return errors.New("spec.controlPlaneRegions: must not be empty")
		case balancer.Enabled && balancer.Region == "":
			return errors.New("spec.controlPlaneLoadBalancer.region: must not be empty")
		case !balancer.Enabled && (endpoint == nil || endpoint.Host == "" || endpoint.Port == 0):
			return errors.New("spec.controlPlaneEndpoint: is required without a load balancer")
		}
	case "HetznerBareMetalHost":
		for _, other := range everywhere.listNow(ctx, hosts) {
			if other.Spec.ServerID == spec.ServerID {
				return fmt.Errorf("spec.serverID: the host %s has it already", other.Name)
			}
		}
	case "HetznerBareMetalMachine":
		image, known := spec.InstallImage.Image, regexp.MustCompile(`^oci://|\.(tar|tar\.(gz|bz2?|xz)|t[gbx]z)$`)
		if image.URL != "" && !known.MatchString(image.URL) || cmp.Or(image.Path, min(image.Name, image.URL)) == "" {
			return errors.New("spec.installImage.image: needs a path, or a name and the URL of a known type of image")
		}
		_, err := hostSelector(spec.machineSpec)
		return err
	}
	return nil
}
