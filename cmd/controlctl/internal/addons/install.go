package addons

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	clientretry "k8s.io/client-go/util/retry"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/fault"
)

// retryLimit outlasts a master's join, and the start of a webhook that an earlier add-on brought.
const retryLimit = 3 * time.Minute

// InstallBase installs what makes a node Ready, all at once, and waits for no pod. It needs [Set.Fetch].
// pending says how the releases that were there already differ from the file.
func (s *Set) InstallBase(ctx context.Context, config *rest.Config, progress machine.Progress) (pending []string, err error) {
	if err := retry(ctx, func() error { return s.storeCredentials(ctx, config) }); err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", hetznerSecret, err)
	}
	if err := retry(ctx, func() error { return s.admitRobotServers(ctx, config, progress) }); err != nil {
		return nil, fmt.Errorf("turning on the cloud controller's support for Robot: %w", err)
	}
	pending, errs := make([]string, len(s.base)), make([]error, len(s.base))
	var installing sync.WaitGroup
	for i, a := range s.base {
		installing.Go(func() { pending[i], errs[i] = a.install(ctx, config, progress) })
	}
	installing.Wait()
	return slices.DeleteFunc(pending, func(s string) bool { return s == "" }), errors.Join(errs...)
}

// InstallRest is [Set.InstallBase] for the other add-ons, one after another.
func (s *Set) InstallRest(ctx context.Context, cluster *rest.Config, progress machine.Progress) (pending []string, err error) {
	for _, a := range s.rest {
		if a.tentative {
			continue
		}
		drift, err := a.install(ctx, cluster, progress)
		if err != nil {
			return pending, err
		}
		if drift != "" {
			pending = append(pending, drift)
		}
	}
	if s.in.cephIsOn() && len(s.in.Plans) > 0 && !s.isTheirs(config.RookCeph) {
		if err := retry(ctx, func() error { return s.followPlans(ctx, cluster) }); err != nil {
			return pending, fmt.Errorf("Rook's list of devices: %w", err) //nolint:staticcheck // a name
		}
	}
	var releases, exporter []string
	err = retry(ctx, func() error {
		releases, err = s.surplus(ctx, cluster)
		if err == nil {
			exporter, err = s.surplusExporter(ctx, cluster)
		}
		return err
	})
	return slices.Concat(pending, releases, exporter), err
}

func (a *addon) install(ctx context.Context, config *rest.Config, progress machine.Progress) (drift string, err error) {
	name, done := "add-on "+a.Name, "installed"
	progress.Update(name, "installing")
	err = retry(ctx, func() error {
		if a.Manifests != "" {
			done = "applied"
			return a.apply(ctx, config)
		}
		if a.Chart == "" {
			return nil
		}
		before, err := a.installChart(ctx, config)
		if before != nil {
			done, drift = "already installed", a.drift(before)
		}
		return err
	})
	var remark string
	if err == nil && a.own != nil {
		err = retry(ctx, func() (err error) {
			remark, err = a.applyOwn(ctx, config)
			return err
		})
	}
	if err != nil {
		progress.Fail(name, "failed")
		return "", fmt.Errorf("%s: %w", name, err)
	}
	progress.Done(name, done+remark)
	return drift, nil
}

func (a *addon) apply(ctx context.Context, config *rest.Config) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	err = client.Apply(ctx, kube.ApplyOptions{}, a.objects...)
	if errors.Is(err, kube.ErrNotInstalled) { // without the hints, which are about a management cluster
		return fault.Wrap(unserved{err.Error()}).Hintf("put the add-on that brings this kind before this one")
	}
	return err
}

// unserved is a kind that the server does not have, or not yet.
type unserved struct{ message string }

func (u unserved) Error() string { return u.message }

// retry repeats a call while the API server, or a webhook behind it, is in trouble.
func retry(ctx context.Context, call func() error) error {
	started := time.Now()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		_, unreachable := errors.AsType[*url.Error](err)
		_, newKind := errors.AsType[unserved](err)
		newKind = newKind || meta.IsNoMatchError(err)
		status, answered := errors.AsType[*apierrors.StatusError](err)
		troubled := answered && (status.ErrStatus.Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err))
		if err == nil || unreachable || troubled || newKind && time.Since(started) < 20*time.Second {
			return struct{}{}, err
		}
		return struct{}{}, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(2*time.Second)), backoff.WithMaxElapsedTime(retryLimit))
	return err
}

func clientFor(config *rest.Config) (*kubernetes.Clientset, error) {
	config = rest.CopyConfig(config)
	config.Timeout = time.Minute
	return kubernetes.NewForConfig(config)
}

// storeCredentials adds only the keys that are missing, so that a colleague's own token does not replace the cluster's.
func (s *Set) storeCredentials(ctx context.Context, config *rest.Config) error {
	client, err := clientFor(config)
	if err != nil {
		return err
	}
	wanted := map[string]string{"token": s.in.Credentials.CloudToken}
	if s.in.Cluster.HasPrivateNetwork() {
		wanted["network"] = s.in.Cluster.Name
	}
	if login := s.in.Credentials; login.RobotUser != "" && s.in.Cluster.HasCloudController() {
		wanted["robot-user"], wanted["robot-password"] = login.RobotUser, login.RobotPassword
	}
	for _, a := range s.base {
		if !a.needsCredentials() {
			continue
		}
		// CAPH writes this Secret too, and at the same moment: as soon as the API answers.
		raced := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
		err := clientretry.OnError(clientretry.DefaultRetry, raced, func() error {
			return addKeys(ctx, client.CoreV1().Secrets(a.Namespace), wanted)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func addKeys(ctx context.Context, secrets typedcorev1.SecretInterface, wanted map[string]string) error {
	secret, err := secrets.Get(ctx, hetznerSecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: hetznerSecret}, StringData: wanted}
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	secret.StringData = maps.Clone(wanted)
	maps.DeleteFunc(secret.StringData, func(key, _ string) bool { return len(secret.Data[key]) > 0 })
	if len(secret.StringData) > 0 {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}

func (a *addon) needsCredentials() bool {
	return a.Name == config.HCloudCCM || a.Name == config.HCloudCSI
}

// holdsVolumes reports whether a release is a storage add-on that the file has not turned off. Such a one is no
// surplus when the plans have lost a host.
func (s *Set) holdsVolumes(release string) bool {
	c := s.in.Cluster
	on := map[string]bool{config.RookCeph: s.in.cephIsOn(), config.CephCSI: s.in.cephIsOn(), config.ZFSLocalPV: c.Storage.ZFSVolumes}
	return on[release] && !c.Addon(release).Disabled()
}

// surplus names the releases that we installed and the file no longer has.
func (s *Set) surplus(ctx context.Context, config *rest.Config) ([]string, error) {
	client, err := clientFor(config)
	if err != nil {
		return nil, err
	}
	stored, err := client.CoreV1().Secrets("").List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status=deployed," + ownLabel})
	if err != nil {
		return nil, fmt.Errorf("listing the Helm releases: %w", err)
	}
	var surplus []string
	for _, secret := range stored.Items {
		name := secret.Labels["name"]
		if s.holdsVolumes(name) {
			continue
		}
		if !slices.ContainsFunc(s.all(), func(a *addon) bool { return a.Name == name && a.Namespace == secret.Namespace }) {
			surplus = append(surplus, fmt.Sprintf(`add-on %s: it is no longer in the file, but stays installed; `+
				`"helm uninstall -n %s %[1]s" removes it`,
				name, secret.Namespace))
		}
	}
	return surplus, nil
}
