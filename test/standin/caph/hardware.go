package caph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	permanentError  = "capi.syself.com/permanent-error"
	ignoreCheckDisk = "capi.syself.com/ignore-check-disk"
	permanent       = "permanent error"
)

// Hardware is what CAPH finds when it next installs a Robot server.
type Hardware struct {
	// Disks are WWNs.
	Disks []string
	// CheckDisk is the message of a disk check that fails.
	CheckDisk string
	// Silent keeps the server from reaching the rescue system.
	Silent bool
}

// SetHardware has CAPH examine a server before each install. One without hardware always passes.
func (p *Provider) SetHardware(server int64, hardware Hardware) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hardware[server] = hardware
}

// reconcileHosts clears a permanent error once its annotation is gone.
func (p *Provider) reconcileHosts(ctx context.Context) error {
	var errs []error
	for _, h := range p.api.list(hosts) {
		_, annotated := h.Annotations[permanentError]
		if h.Spec.Status.ErrorType == permanent && !annotated {
			errs = append(errs, p.api.patch(ctx, h, `{"metadata": {"resourceVersion": %q}, "spec": {"status": {%s}}}`,
				h.ResourceVersion, noError))
		}
	}
	return errors.Join(errs...)
}

const noError = `"errorType": null, "errorMessage": "", "errorCount": 0`

// forgetError clears what a release clears: any error but a permanent one.
func (p *Provider) forgetError(ctx context.Context, m Machine) error {
	h, err := p.api.get(ctx, hosts, m.Host)
	if err != nil || h.Spec.Status.ErrorType == "" || h.Spec.Status.ErrorType == permanent {
		return err
	}
	return p.api.patch(ctx, h, `{"spec": {"status": {%s}}}`, noError)
}

// examine reads a server's disks afresh, and checks the hints and the disks.
// It returns an error unless the install may go on.
func (p *Provider) examine(ctx context.Context, m Machine) error {
	p.mu.Lock()
	hardware, known := p.hardware[m.Server]
	p.mu.Unlock()
	if !known {
		return nil
	}
	h, err := p.api.get(ctx, hosts, m.Host)
	if err != nil {
		return err
	}
	if status := h.Spec.Status; status.ErrorType == permanent || status.ErrorType == "fatal error" {
		return errors.New(status.ErrorMessage)
	}
	if hardware.Silent {
		return p.fail(ctx, h, "registering", "fatal error", "hardware reboot (to rescue mode) timed out")
	}
	var storage []string
	for _, wwn := range hardware.Disks {
		storage = append(storage, fmt.Sprintf(`{"wwn": %q, "sizeBytes": 512110190592}`, wwn))
	}
	err = p.api.patch(ctx, h, `{"spec": {"status": {"hardwareDetails": {"storage": [%s]}}}}`, strings.Join(storage, ", "))
	if err != nil {
		return err
	}
	_, ignored := h.Annotations[ignoreCheckDisk]
	absent := slices.IndexFunc(h.hints(), func(wwn string) bool { return !slices.Contains(hardware.Disks, wwn) })
	switch {
	case len(h.hints()) == 0:
		return p.fail(ctx, h, "registering", "registration error", "no root device hints specified")
	case absent >= 0:
		return p.fail(ctx, h, "registering", "registration error",
			fmt.Sprintf("missing storage device for root device hint %q", h.hints()[absent]))
	case hardware.CheckDisk != "" && !ignored:
		return p.fail(ctx, h, "image-installing", permanent, hardware.CheckDisk)
	}
	return p.api.patch(ctx, h, `{"spec": {"status": {%s}}}`, noError)
}

// fail records an error on a host and returns it. Unlike CAPH, the stand-in does not wait longer after each.
func (p *Provider) fail(ctx context.Context, h *object, state, errorType, message string) error {
	count, annotations := 1, "{}"
	if status := h.Spec.Status; status.ErrorType == errorType && status.ErrorMessage == message {
		count += status.ErrorCount
	}
	if errorType == permanent {
		annotations = fmt.Sprintf("{%q: %q}", permanentError, now())
	}
	quoted, _ := json.Marshal(message) // a string always has a JSON form
	return errors.Join(errors.New(message), p.api.patch(ctx, h, `{"metadata": {"annotations": %s}, "spec": {"status": {
		"provisioningState": %q, "errorType": %q, "errorMessage": %s, "errorCount": %d}}}`,
		annotations, state, errorType, quoted, count))
}
