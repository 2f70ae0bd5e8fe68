package dedicated

import (
	"errors"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/internal/robot"
)

// The resets of one hour, and room for those that SSH reaches. More at once would only share the uplink.
const maxParallelHosts = 2 * robot.ResetsPerHour

// approach is how a run comes by a server's report. Its values are the actions of a dry run.
type approach string

const (
	useSaved approach = "keep"
	askHost  approach = "scan"   // SSH lets us in
	awaitIt  approach = "await"  // an earlier run has reset it
	resetIt  approach = "rescue" // arm the rescue system and reset
	giveUp   approach = "refuse"
)

// target is one server's way through a run.
type target struct {
	robot.Server
	registered *diskplan.Registration // or nil
	approach   approach
	// why is the reason for a reset.
	why       string
	resetType robot.ResetType
	source    *diskplan.Source // nil until there is a report
	conn      *Host            // nil unless we are logged in
	err       error
}

func (h *target) label() string { return fmt.Sprint("server ", h.Number) }

func (h *target) claimed() bool { return h.registered != nil && h.registered.Consumer != "" }

func (h *target) know(source diskplan.Source) {
	source = source.Registered(h.registered)
	source.StaysInstalled = source.Claimed
	h.source = &source
}

func (h *target) hangUp() {
	if h.conn != nil {
		h.conn.Close()
		h.conn = nil
	}
}

type targets []*target

func (hosts targets) with(approaches ...approach) targets {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *target) bool { return !slices.Contains(approaches, h.approach) })
}

// each runs work for the hosts, up to maxParallelHosts at once.
func (hosts targets) each(work func(*target) error) []error {
	return machine.EachOf(maxParallelHosts, hosts, work)
}

func (hosts targets) close() {
	for _, h := range hosts {
		h.hangUp()
	}
}

func (hosts targets) err() error {
	var errs []error
	for _, h := range hosts {
		if h.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", h.label(), h.err))
		}
	}
	return errors.Join(errs...)
}

func (hosts targets) sources() map[int64]diskplan.Source {
	sources := map[int64]diskplan.Source{}
	for _, h := range hosts {
		if h.source != nil && h.err == nil {
			sources[h.Number] = *h.source
		}
	}
	return sources
}
