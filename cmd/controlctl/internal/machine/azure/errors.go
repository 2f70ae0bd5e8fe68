package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/cenkalti/backoff/v5"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

// apiError is the SDK's error in one line.
type apiError struct {
	status        int
	code, message string
}

func (e apiError) Error() string { return e.message + " (" + e.code + ")" }

func explain(err error) error {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	var body struct{ Error struct{ Message string } }
	if data, err := runtime.Payload(response.RawResponse); err == nil {
		_ = json.Unmarshal(data, &body) // a gateway's page has no message
	}
	e := apiError{response.StatusCode, cmp.Or(response.ErrorCode, response.RawResponse.Status),
		cmp.Or(oneLine(body.Error.Message), "Azure failed")}
	failure := fault.Wrap(e)
	switch {
	case e.status == http.StatusUnauthorized:
		return failure.Hintf(`sign in to the subscription's tenant with "az login"`)
	case e.code == "AuthorizationFailed":
		return failure.Hintf("the identity needs the role Contributor on the subscription, or on an existing azure.resourceGroup")
	case e.code == "SubscriptionNotFound", e.code == "InvalidSubscriptionId":
		return failure.Hintf("check AZURE_SUBSCRIPTION_ID or azure.subscription")
	case strings.Contains(e.code+e.message, "Quota"), strings.Contains(e.message, "quota"):
		return failure.Hintf("raise the quota in the Azure portal, or ask for fewer or smaller VMs")
	case strings.HasSuffix(e.code, "AllocationFailed"), e.code == "SkuNotAvailable":
		return failure.Hintf("Azure has no capacity for this size in this region; try later, or another serverType or region")
	}
	return failure
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[apiError](err)
	return ok && slices.Contains(codes, e.code)
}

// absent is true for a missing resource or resource group, and not for a missing subscription.
func absent(err error) bool {
	e, ok := errors.AsType[apiError](err)
	return ok && e.status == http.StatusNotFound && e.code != "SubscriptionNotFound"
}

// pace is the unit of waiting.
type pace time.Duration

// while waits for as long as busy says.
func (p pace) while(ctx context.Context, busy func() (bool, error)) error {
	for {
		if more, err := busy(); err != nil || !more {
			return err
		}
		if err := cancelable.Sleep(ctx, 5*time.Duration(p)); err != nil {
			return err
		}
	}
}

// retryIfBusy repeats work, which looks before it writes, while something else is using the resource.
// Five minutes outlast the three for which Azure reserves the interface of a VM that failed.
func (p pace) retryIfBusy(ctx context.Context, work func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := work()
		if !hasCode(err, "AnotherOperationInProgress", "CanceledAndSupersededDueToAnotherOperation",
			"NicReservedForAnotherVm", "OperationPreempted", "PreconditionFailed", "RetryableError") {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(3*time.Duration(p))), backoff.WithMaxTries(100), backoff.WithMaxElapsedTime(0))
	return err
}
