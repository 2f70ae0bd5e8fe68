package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// Edit is a change to one host.
type Edit struct {
	// Summary says what it does, or why there is nothing to do.
	Summary string
	// Caution is what to consider first, if anything.
	Caution string

	host  *objects.Host
	patch kube.Patch
	// machines are deleted first.
	machines []*objects.Machine
}

// Needed reports whether the edit changes anything.
func (e Edit) Needed() bool { return e.patch != nil || len(e.machines) > 0 }

// Apply makes the edit. An edit of annotations alone is one patch, which fails if the host has changed
// since it was judged.
func (e Edit) Apply(ctx context.Context, client *kube.Client) error {
	meta := kube.Patch{"annotations": e.patch, "resourceVersion": e.host.ResourceVersion}
	if len(e.machines) > 0 {
		err := e.deleteMachines(ctx, client)
		if err != nil || e.patch == nil {
			return err
		}
		delete(meta, "resourceVersion") // CAPH has released the host meanwhile
	}
	return client.Patch(ctx, e.host.Object, kube.Patch{"metadata": meta})
}

const releaseDeadline = 10 * time.Minute

func (e Edit) deleteMachines(ctx context.Context, client *kube.Client) error {
	for _, m := range e.machines {
		if err := client.Delete(ctx, m.Object); err != nil {
			return err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, releaseDeadline)
	defer cancel()
	for _, m := range e.machines {
		err := wait.PollUntilContextCancel(waiting, 500*time.Millisecond, true, func(context.Context) (bool, error) {
			exists, err := client.Exists(ctx, m.Object)
			return !exists, err
		})
		if wait.Interrupted(err) && ctx.Err() == nil {
			return fault.Failf("%s is still being deleted after %s", m, releaseDeadline).
				Hintf(`"kubectl describe" shows what blocks the deletion; run this again once it is gone`)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Retry starts a host's install again from a new Machine. A Machine's first-boot data is made once, when it
// is created, so those that hold the host or wait for it still carry the approval of its old disks.
func Retry(h *objects.Host, s *objects.Snapshot) (Edit, error) {
	edit := Edit{host: h}
	var names []string
	for _, m := range s.Machines {
		holds := m.Host != nil && m.Host.ServerID == h.ServerID
		if holds && m.Joined() && !m.Deleting() {
			return Edit{}, fault.Refusef("server %d runs the node of %s", h.ServerID, m).
				Hintf("nothing was changed; this command is for a host whose install has failed")
		}
		waits := hostless(m) && (m.Group == nil && m.Alone().Selects(h) || m.Group != nil && m.Group.Selects(h))
		if holds || waits {
			edit.machines, names = append(edit.machines, m), append(names, m.Name)
		}
	}
	if h.State == objects.Provisioned && !h.Blocked() && h.ErrorType == "" {
		return Edit{}, fault.Refusef("server %d is installed, and CAPH reports no error", h.ServerID).
			Hintf("nothing was changed; this command is for a host whose install has failed")
	}
	var steps []string
	if len(names) > 0 {
		steps = append(steps, "delete Machine "+strings.Join(names, " and Machine "))
	}
	if h.Annotated(objects.PermanentErrorAnnotation) {
		edit.patch = kube.Patch{objects.PermanentErrorAnnotation: nil}
		steps = append(steps, fmt.Sprintf("remove permanent-error from %s", h))
	}
	edit.Summary = strings.Join(steps, ", then ")
	if !edit.Needed() {
		edit.Summary = fmt.Sprintf("server %d is not in permanent error, and no Machine holds it or waits for it", h.ServerID)
	}
	return edit, nil
}

// Unblock lets CAPH install a host that its disk check rejected. force accepts a disk that reads
// slowly, fails its overall assessment or was not judged, but never one that is FAILING_NOW.
func Unblock(h *objects.Host, force bool) (Edit, error) {
	if !h.Blocked() {
		return Edit{Summary: fmt.Sprintf("server %d is not in permanent error", h.ServerID)}, nil
	}
	edit := Edit{
		Summary: fmt.Sprintf("set ignore-check-disk and remove permanent-error on %s", h), host: h,
		patch: kube.Patch{objects.IgnoreCheckDiskAnnotation: "true", objects.PermanentErrorAnnotation: nil},
	}
	switch r, lines := read(h.ErrorMessage); {
	case r == failingNow:
		return Edit{}, fault.Refusef("server %d has a disk that is FAILING_NOW: %s", h.ServerID, excerpt(lines)).
			Hintf(`nothing was changed; have Hetzner swap the disk, and "controlctl doctor" prints the command to run then`)
	case r == notADisk:
		return Edit{}, fault.Refusef("server %d was not stopped by the disk check: %s", h.ServerID, excerpt(lines)).
			Hintf(`nothing was changed; remove the cause, and "controlctl doctor" prints the command to run then`)
	case r == inThePast:
		edit.Caution = "an attribute failed In_the_past, which is fine for a worker; " +
			"check it before the host runs etcd: " + excerpt(lines)
	case r != informational && !force:
		return Edit{}, fault.Refusef("server %d may have a failing disk: CAPH's message is %s", h.ServerID, excerpt(lines)).
			Hintf(`nothing was changed; run "storagectl preflight" on the server, and pass --force if it finds the disks healthy`)
	}
	return edit, nil
}

// Recheck turns CAPH's disk check back on.
func Recheck(h *objects.Host) Edit {
	if !h.Annotated(objects.IgnoreCheckDiskAnnotation) {
		return Edit{Summary: fmt.Sprintf("server %d has no ignore-check-disk annotation", h.ServerID)}
	}
	edit := Edit{
		Summary: fmt.Sprintf("remove ignore-check-disk from %s", h), host: h,
		patch: kube.Patch{objects.IgnoreCheckDiskAnnotation: nil, objects.IgnoredDisksAnnotation: nil},
	}
	if h.Consumer != "" && h.State != objects.Provisioned {
		edit.Caution = "the host is still being installed, and CAPH may reject it again"
	}
	return edit
}
