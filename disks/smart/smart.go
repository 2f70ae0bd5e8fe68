// Package smart reads the health of ATA, NVMe and SAS disks, and judges it.
//
// Start with [Check], which asks disks through a [Probe], or with [FromSmartctl]. Both give a [Health]
// by one set of rules, and a [Gate] says which disks may take new data. Nothing here writes to a disk's
// medium, and a disk that gives no usable answer is never [OK].
package smart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/cancelable"
)

// Verdict is a disk's health in one word.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warn    Verdict = "warn"
	Unknown Verdict = "unknown"
	Fail    Verdict = "fail"
)

// Verdicts lists the verdicts from best to worst.
func Verdicts() []Verdict { return []Verdict{OK, Warn, Unknown, Fail} }

// Health is the judgement of one disk.
type Health struct {
	Name    string     `json:"name"`
	WWN     string     `json:"wwn"`
	Serial  string     `json:"serial"`
	Model   string     `json:"model"`
	Type    disks.Type `json:"type,omitempty"`
	Virtual bool       `json:"virtual,omitempty"`
	// Verdict is that of the worst finding. A waiver does not change it.
	Verdict Verdict `json:"verdict"`
	// CAPHRejects predicts that Cluster API's Hetzner provider would refuse it as an OS disk.
	CAPHRejects bool      `json:"caphRejects"`
	Findings    []Finding `json:"findings"`
	Reading     Reading   `json:"reading,omitzero"`
	// ReadKiBps is the best speed of the read test, where one ran.
	ReadKiBps *int64 `json:"readKiBps,omitempty"`
}

// Disk returns as much of the disk as h knows, which is enough to name and to match it.
func (h Health) Disk() disks.Disk {
	return disks.Disk{Name: h.Name, WWN: h.WWN, Serial: h.Serial, Model: h.Model, Type: h.Type, Virtual: h.Virtual}
}

// Finding is one remark about a disk. A disk has at most one of each code.
type Finding struct {
	Code Code `json:"code"`
	// Severity is the verdict that this finding alone would give.
	Severity Verdict `json:"severity"`
	Message  string  `json:"message"`
	// Value grows as the matter gets worse. It is 1 where there is nothing to count.
	Value  int64 `json:"value"`
	Waived bool  `json:"waived,omitempty"`
	// Unasked marks a missing answer that is no sign of a fault, as nothing shows that the question reached the disk.
	Unasked bool `json:"unasked,omitempty"`
}

// Protocol is the command set that a disk answered in.
type Protocol string

// The protocols, as smartctl names them.
const (
	ATA  Protocol = "ATA"
	NVMe Protocol = "NVMe"
	SCSI Protocol = "SCSI"
)

// Reading is what a disk said about itself. A nil field is one that it does not report.
type Reading struct {
	Protocol Protocol `json:"protocol,omitempty"`
	Firmware string   `json:"firmware,omitempty"`
	// Passed is the disk's overall status.
	Passed *bool `json:"passed,omitempty"`
	// FromAttributes marks a status worked out from the attributes, as the controller hid the disk's own.
	FromAttributes bool `json:"fromAttributes,omitempty"`
	SolidState     bool `json:"solidState,omitempty"`
	SelfTestFailed bool `json:"selfTestFailed,omitempty"`

	Celsius               *int64 `json:"celsius,omitempty"`
	PowerOnHours          *int64 `json:"powerOnHours,omitempty"`
	WearPercent           *int64 `json:"wearPercent,omitempty"`
	SparePercent          *int64 `json:"sparePercent,omitempty"`
	SpareThresholdPercent *int64 `json:"spareThresholdPercent,omitempty"`
	// CriticalWarning is NVMe's bit mask.
	CriticalWarning *int64 `json:"criticalWarning,omitempty"`

	ReallocatedSectors   *int64 `json:"reallocatedSectors,omitempty"`
	PendingSectors       *int64 `json:"pendingSectors,omitempty"`
	UncorrectableSectors *int64 `json:"uncorrectableSectors,omitempty"`
	// MediaErrors counts commands that failed for data that could not be recovered.
	MediaErrors     *int64 `json:"mediaErrors,omitempty"`
	GrownDefects    *int64 `json:"grownDefects,omitempty"`
	CommandTimeouts *int64 `json:"commandTimeouts,omitempty"`
	LinkErrors      *int64 `json:"linkErrors,omitempty"`

	// Obscure describes each counter of faults whose value cannot be a count.
	Obscure []string `json:"obscure,omitempty"`

	Attributes []Attribute `json:"attributes,omitempty"`
}

// Probe asks one disk, and may block for as long as the disk does. With an error it still returns
// what it had learned by then.
type Probe func(disks.Disk) (Reading, error)

// ErrAsleep is what a probe that must not wake a disk returns for one in standby.
var ErrAsleep = errors.New("the disk is in standby and was left asleep")

// ErrNoStatus stands for an answer that lacks the overall status.
var ErrNoStatus = errors.New("the disk gave no overall status")

// silentError is a question that a disk has taken, and not answered.
type silentError struct{ error }

// blamesDisk reports whether a missing answer is the disk's own doing. Any other may have its cause in our rights,
// a setting, a bridge, a controller or a capture.
func blamesDisk(err error) bool {
	return errors.As(err, new(silentError)) || errors.Is(err, syscall.EIO) ||
		slices.Contains([]byte{mediumError, hardwareError}, senseKey(err))
}

// DefaultTimeout leaves a hard drive the time to spin up.
const DefaultTimeout = 30 * time.Second

// Check judges all the disks at once, in their order. One that is silent for timeout is [Unknown].
func Check(ctx context.Context, all []disks.Disk, probe Probe, timeout time.Duration) []Health {
	type answer struct {
		reading Reading
		err     error
	}
	health := make([]Health, len(all))
	var wg sync.WaitGroup
	for i, d := range all {
		wg.Go(func() {
			a, err := within(ctx, timeout, func() answer {
				reading, err := probe(d)
				return answer{reading, err}
			})
			health[i] = Judge(d, a.reading, errors.Join(err, a.err))
		})
	}
	wg.Wait()
	return health
}

// Silent is the error for a disk that has not answered within timeout.
func Silent(timeout time.Duration) error {
	return silentError{fmt.Errorf("the disk did not answer within %s", timeout)}
}

// within stops waiting for work after timeout, and leaves it running: a call into the kernel cannot be cancelled.
func within[T any](ctx context.Context, timeout time.Duration, work func() T) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, Silent(timeout))
	defer cancel()
	return cancelable.Run(ctx, func() (T, error) { return work(), nil })
}

// orZero reads an optional field.
func orZero[T any](p *T) T {
	if p == nil {
		var zero T
		return zero
	}
	return *p
}
