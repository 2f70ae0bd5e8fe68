package report

import (
	"errors"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

const kindHealth = "Health"

// Health is what "storagectl preflight" prints.
type Health struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Role       smart.Role     `json:"role"`
	Disks      []smart.Health `json:"disks"`
	// Ticket is the lines of a request to Hetzner's support, where one was asked for.
	Ticket []string `json:"ticket,omitempty"`
}

// NewHealth returns the document for these disks, with the gate's waivers marked.
func NewHealth(gate smart.Gate, health []smart.Health) Health {
	doc := Health{APIVersion: planner.APIVersion, Kind: kindHealth, Role: gate.Role, Disks: []smart.Health{}}
	for _, h := range health {
		doc.Disks = append(doc.Disks, gate.Mark(h))
	}
	return doc
}

// Err returns a refusal for each disk that the gate stops, or nil.
func (doc Health) Err(gate smart.Gate) error {
	if len(doc.Disks) == 0 {
		return fault.Refusef("there is no disk to check").Hintf(`"storagectl inventory" says why each device was skipped`)
	}
	var errs []error
	for _, h := range doc.Disks {
		blocking := gate.Blocking(h)
		if len(blocking) == 0 {
			continue
		}
		err := fault.Refusef("%s does not pass for a %s node: its verdict is %s", h.Disk(), gate.Role, h.Verdict)
		if doc.Ticket == nil && blocking[0].Severity != smart.Unknown {
			err = err.Hintf("--ticket prints a request to replace the disk")
		}
		if h.IsMissing() {
			errs = append(errs, err.Hintf(`if it has been swapped already, run "storagectl replace"`))
			continue
		}
		var waivers string
		for _, f := range blocking {
			waivers += " --waive " + text.ShellQuote(h.WaiverFor(f).String())
		}
		errs = append(errs, err.Hintf("to accept %s as it is now, pass%s", h.Name, waivers))
	}
	return errors.Join(errs...)
}

// HealthWithMissing returns the health of the disks that are there, and a failure for each recorded one that is not.
func (r Report) HealthWithMissing() []smart.Health {
	health := slices.Clone(r.Health)
	for _, id := range r.Plan.Missing {
		// The plan also lists a disk that is there and unusable, which has a verdict of its own.
		member, found := recorded(r.Inventory, id)
		if found && !slices.ContainsFunc(r.Inventory.Disks, member.Matches) {
			health = append(health, smart.Missing(member))
		}
	}
	return health
}

func recorded(m disks.Machine, id string) (disks.Member, bool) {
	for _, d := range m.Disks {
		if d.Record == nil {
			continue
		}
		if i := slices.IndexFunc(d.Record.Members, func(member disks.Member) bool { return member.Is(id) }); i >= 0 {
			return d.Record.Members[i], true
		}
	}
	return disks.Member{}, false
}

// LoadHealth reads the disks in files of "smartctl --json" output, reports, or preflight's own output.
func LoadHealth(paths []string, stdin io.Reader) ([]smart.Health, error) {
	var all []smart.Health
	for _, path := range paths {
		docs, err := input.Load(path, stdin)
		if err != nil {
			return nil, err
		}
		before := len(all)
		for _, n := range input.Objects(docs) {
			health, err := parseHealth(input.Name(path), n)
			if err != nil {
				return nil, err
			}
			all = append(all, health...)
		}
		if len(all) == before {
			return nil, fault.Inputf("%s holds no disk's health", input.Name(path)).
				Hintf(`save the output of "smartctl --json --all /dev/DISK"`)
		}
	}
	return all, nil
}

func parseHealth(name string, n *yaml.Node) ([]smart.Health, error) {
	switch input.String(n, "kind") {
	case KindReport:
		var r Report
		err := decode(name, n, &r)
		return r.HealthWithMissing(), err
	case kindHealth:
		var doc Health
		err := decode(name, n, &doc)
		return doc.Disks, err
	}
	h, err := smart.FromSmartctl(name, n)
	return []smart.Health{h}, err
}

// Selection narrows a command to some disks, by WWN or serial. The zero value takes them all.
type Selection struct{ Only, Exclude []string }

// Takes reports whether d is among the selected.
func (s Selection) Takes(d disks.Disk) bool {
	return !slices.ContainsFunc(s.Exclude, d.Is) && (len(s.Only) == 0 || slices.ContainsFunc(s.Only, d.Is))
}

// Check returns an error for an ID that names none of the disks.
func (s Selection) Check(all []disks.Disk) error {
	for _, id := range slices.Concat(s.Only, s.Exclude) {
		if !slices.ContainsFunc(all, func(d disks.Disk) bool { return d.Is(id) }) {
			return fault.Inputf("%s names none of these disks", id).Hintf("give a WWN or a serial; kernel names change between boots")
		}
	}
	return nil
}

// Select returns the items whose disks s takes. An ID that names none of them is an error.
func Select[T any](s Selection, items []T, diskOf func(T) disks.Disk) ([]T, error) {
	var all []disks.Disk
	for _, item := range items {
		all = append(all, diskOf(item))
	}
	if err := s.Check(all); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !s.Takes(diskOf(item)) }), nil
}
