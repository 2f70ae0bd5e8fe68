package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	leaseName = "controlctl"
	// LeaseTerm is how long a run may fail to renew its Lease before another takes it over.
	LeaseTerm = 15 * time.Second
	// staleLease is more than any two clocks should differ by.
	staleLease = time.Hour
)

// Lease keeps two runs of controlctl from changing a cluster at once.
type Lease struct {
	API kubernetes.Interface
	// Holder tells people who runs what, and is unique to the run.
	Holder string
	Term   time.Duration
	// Waiting is told of a holder that has to be watched before it counts as gone.
	Waiting func(holder string)
}

func (l Lease) leases() typed.LeaseInterface {
	return l.API.CoordinationV1().Leases(metav1.NamespaceSystem)
}

// Hold takes the Lease and renews it until release is called. held ends if another run takes it over.
func (l Lease) Hold(ctx context.Context) (held context.Context, release func(), err error) {
	if err := l.take(ctx); err != nil {
		return nil, nil, err
	}
	held, stop := context.WithCancelCause(ctx)
	// An interrupted run still needs the Lease while it tidies up.
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for cancelable.Sleep(renewing, l.Term/5) == nil {
			if other := l.renew(renewing); other != "" {
				stop(fault.Failf("another run has taken the cluster over: %s", other).Hintf("wait for it to end, and run this again"))
				return
			}
		}
	}()
	return held, func() {
		stopRenewing()
		<-ended
		stop(nil)
		l.release(context.WithoutCancel(ctx))
	}, nil
}

func holderOf(lease *coordination.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func (l Lease) spec() coordination.LeaseSpec {
	return coordination.LeaseSpec{
		HolderIdentity: &l.Holder, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(max(l.Term/time.Second, 1))),
	}
}

// take watches another's Lease for a term, since laptops' clocks cannot be compared.
func (l Lease) take(ctx context.Context) error {
	var first *coordination.Lease
	for end := time.Now().Add(l.Term); ; {
		lease, err := l.leases().Get(ctx, leaseName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			lease = &coordination.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName}, Spec: l.spec()}
			_, err = l.leases().Create(ctx, lease, metav1.CreateOptions{})
		case err != nil:
		case first != nil && first.ResourceVersion != lease.ResourceVersion:
			return fault.Refusef("another run is changing the cluster: %s", holderOf(lease)).Hintf("nothing was changed; wait for it to end")
		case time.Now().After(end) || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > staleLease:
			lease.Spec = l.spec()
			_, err = l.leases().Update(ctx, lease, metav1.UpdateOptions{})
		default:
			if first == nil {
				first = lease
				l.Waiting(holderOf(lease))
			}
			err = errors.Join(errHeld, cancelable.Sleep(ctx, l.Term/30))
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || !errors.Is(err, errHeld) && !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("taking the Lease kube-system/%s: %w", leaseName, err)
		}
	}
}

var errHeld = errors.New("it is held")

// renew returns the run that has taken over, if any. A failure is no loss, since a lone master's API restarts during its upgrade.
func (l Lease) renew(ctx context.Context) (other string) {
	ctx, cancel := context.WithTimeout(ctx, l.Term/3)
	defer cancel()
	lease, err := l.leases().Get(ctx, leaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "a run that has since finished"
	case err != nil:
	case holderOf(lease) != l.Holder:
		return holderOf(lease)
	default:
		lease.Spec = l.spec()
		_, _ = l.leases().Update(ctx, lease, metav1.UpdateOptions{})
	}
	return ""
}

// release may fail, which costs the next run one term.
func (l Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, l.Term/3)
	defer cancel()
	if lease, err := l.leases().Get(ctx, leaseName, metav1.GetOptions{}); err == nil && holderOf(lease) == l.Holder {
		unchanged := &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}
		_ = l.leases().Delete(ctx, leaseName, metav1.DeleteOptions{Preconditions: unchanged})
	}
}
