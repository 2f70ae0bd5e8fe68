package smart

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
)

// Code names a kind of finding, in output and in waivers.
type Code string

const (
	diskMissing          Code = "disk-missing"
	statusFailed         Code = "status-failed"
	failingNow           Code = "failing-now"
	readOnly             Code = "read-only"
	spareLow             Code = "spare-below-threshold"
	reliabilityDegraded  Code = "reliability-degraded"
	temperatureCritical  Code = "temperature-critical"
	backupFailed         Code = "backup-failed"
	pendingSectors       Code = "pending-sectors"
	uncorrectableSectors Code = "uncorrectable-sectors"
	reallocatedSectors   Code = "reallocated-sectors"
	failedInThePast      Code = "failed-in-the-past"
	mediaErrors          Code = "media-errors"
	grownDefects         Code = "grown-defects"
	selfTestFailed       Code = "self-test-failed"
	wornOut              Code = "worn-out"
	obscureCounter       Code = "obscure-counter"
	noAnswer             Code = "no-answer"
	asleep               Code = "asleep"
	slowRead             Code = "slow-read"
	readError            Code = "read-error"
	readInconclusive     Code = "read-inconclusive"
)

// Codes lists every code.
func Codes() []Code {
	return []Code{
		diskMissing, statusFailed, failingNow, readOnly, spareLow, reliabilityDegraded, temperatureCritical, backupFailed,
		pendingSectors, uncorrectableSectors, reallocatedSectors, failedInThePast, mediaErrors, grownDefects,
		selfTestFailed, wornOut, obscureCounter, noAnswer, asleep, slowRead, readError, readInconclusive,
	}
}

const (
	// failingSectors is how many pending or uncorrectable sectors fail a disk. After a failed self-test, so do as
	// many of any kind.
	failingSectors = 50
	// failingRepairs is how many faults that the disk has got past fail it.
	failingRepairs = 1000
)

// The bits of NVMe's critical warning.
const (
	warnSpare = 1 << iota
	warnTemperature
	warnReliability
	warnReadOnly
	warnBackup
	warnKnown = 1<<iota - 1
)

// Judge applies the rules to what a [Probe] returned for d.
func Judge(d disks.Disk, r Reading, err error) Health {
	h := Health{
		Name: d.Name, WWN: d.WWN, Serial: d.Serial, Model: d.Model, Type: d.Type, Virtual: d.Virtual,
		Verdict: OK, Findings: []Finding{}, Reading: r,
	}
	if err == nil && r.Passed == nil {
		err = ErrNoStatus
	}
	switch {
	case errors.Is(err, ErrAsleep):
		h.add(asleep, Unknown, 1, "%v", err)
		h.Findings[0].Unasked = true
	case err != nil:
		h.add(noAnswer, Unknown, 1, "%v", err)
		h.Findings[0].Unasked = !blamesDisk(err)
	}
	h.judgeStatus()
	h.judgeAttributes()
	h.judgeCounters()
	h.CAPHRejects = caphRejects(r)
	return h
}

// Missing returns the health of a disk that the layout record names and the machine lacks.
func Missing(d disks.Member) Health {
	h := Health{Name: missingName, WWN: d.WWN, Serial: d.Serial, CAPHRejects: true}
	if h.Disk().ID() == "" {
		h.Serial = d.ID() // an Azure LUN
	}
	h.add(diskMissing, Fail, 1, "the disk (%s) is in the layout record, but the system no longer detects it",
		disks.FormatSize(d.SizeBytes))
	return h
}

// missingName stands where a disk has its kernel name.
const missingName = "missing"

// IsMissing reports whether h is from [Missing].
func (h Health) IsMissing() bool { return len(h.Findings) > 0 && h.Findings[0].Code == diskMissing }

// add keeps the findings in order, the worst first.
func (h *Health) add(code Code, severity Verdict, value int64, format string, args ...any) {
	h.Findings = append(h.Findings, Finding{Code: code, Severity: severity, Value: value, Message: fmt.Sprintf(format, args...)})
	slices.SortStableFunc(h.Findings, func(a, b Finding) int {
		return slices.Index(Verdicts(), b.Severity) - slices.Index(Verdicts(), a.Severity)
	})
	h.Verdict = h.Findings[0].Severity
}

func (h *Health) judgeStatus() {
	r := h.Reading
	bits, wear := orZero(r.CriticalWarning), orZero(r.WearPercent)
	spare, threshold := orZero(r.SparePercent), orZero(r.SpareThresholdPercent)

	// NVMe's overall status is no more than these bits, so each gets its own message.
	if r.Passed != nil && !*r.Passed && bits == 0 || bits&^warnKnown != 0 {
		h.add(statusFailed, Fail, 1, "the disk reports its overall health as FAILED")
	}
	if bits&warnReadOnly != 0 {
		h.add(readOnly, Fail, 1, "the disk has made itself read-only")
	}
	if bits&warnSpare != 0 || r.SparePercent != nil && spare < threshold {
		h.add(spareLow, Fail, max(threshold-spare, 1),
			"spare capacity is below its threshold (%d%% left, threshold %d%%)", spare, threshold)
	}
	if bits&warnTemperature != 0 {
		h.add(temperatureCritical, Fail, max(orZero(r.Celsius), 1),
			"the temperature is outside the disk's limits (%d °C)", orZero(r.Celsius))
	}
	if bits&warnBackup != 0 {
		h.add(backupFailed, Fail, 1, "power-loss protection has failed, so a power cut can lose written data")
	}
	// Many drives raise the reliability bit for no other reason than passing their rated endurance.
	onlyWorn := bits == warnReliability && wear >= 100 && spare > threshold && orZero(r.MediaErrors) == 0 && len(r.Obscure) == 0
	if bits&warnReliability != 0 && !onlyWorn {
		h.add(reliabilityDegraded, Fail, 1, "the disk reports degraded reliability, and wear alone does not explain it")
	}
	if wear >= 100 {
		h.add(wornOut, Warn, wear, "%d%% of the rated write endurance is used", wear)
	}
	if r.SelfTestFailed {
		h.add(selfTestFailed, Warn, 1, "the last self-test failed")
	}
}

func (h *Health) judgeAttributes() {
	var now, past []string
	for _, a := range h.Reading.Attributes {
		switch a.WhenFailed {
		case FailingNow:
			now = append(now, fmt.Sprintf("%s is at %d, threshold %d", a, a.Value, a.Threshold))
		case InThePast:
			past = append(past, fmt.Sprintf("%s once fell to %d, threshold %d", a, a.Worst, a.Threshold))
		}
	}
	if len(now) > 0 {
		h.add(failingNow, Fail, int64(len(now)), "failing now: %s", strings.Join(now, "; "))
	}
	if len(past) > 0 {
		h.add(failedInThePast, Warn, int64(len(past)), "failed in the past, and has recovered: %s", strings.Join(past, "; "))
	}
}

func (h *Health) judgeCounters() {
	r := h.Reading
	count := func(code Code, counter *int64, failsAt int64, noun, meaning string) {
		n, severity := orZero(counter), Warn
		if n >= failsAt || n >= failingSectors && r.SelfTestFailed {
			severity = Fail
		}
		if n > 0 {
			h.add(code, severity, n, "%s: %s", text.Count(int(n), noun), meaning)
		}
	}
	count(pendingSectors, r.PendingSectors, failingSectors, "pending sector", "unreadable until written again")
	count(uncorrectableSectors, r.UncorrectableSectors, failingSectors, "uncorrectable sector",
		"the disk's own scan could not read the data")
	count(mediaErrors, r.MediaErrors, failingRepairs, "media error", "the disk could not recover data that it was asked for")
	count(grownDefects, r.GrownDefects, failingRepairs, "grown defect", "the medium has gone bad in places since it was made")
	// Flash retires blocks as a matter of course, and the attribute's threshold watches the reserve.
	if !r.SolidState {
		count(reallocatedSectors, r.ReallocatedSectors, failingRepairs, "reallocated sector", "gone bad and replaced from the reserve")
	}
	if len(r.Obscure) > 0 {
		h.add(obscureCounter, Warn, int64(len(r.Obscure)),
			"faults cannot be counted, as the values are in a vendor's own format: %s", strings.Join(r.Obscure, "; "))
	}
}

// caphRejects follows check-disk.sh, which fails on any line of "smartctl -H" that lacks the word PASSED.
// A marginal attribute and the remark about an attribute check are such lines, and a SAS disk says "OK".
func caphRejects(r Reading) bool {
	return !orZero(r.Passed) || r.FromAttributes || r.Protocol == SCSI ||
		slices.ContainsFunc(r.Attributes, func(a Attribute) bool { return a.WhenFailed != "" })
}
