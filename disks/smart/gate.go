package smart

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/internal/text"
)

// Role is what a node is for. The empty role is [Worker].
type Role string

// The roles.
const (
	Worker       Role = "worker"
	ControlPlane Role = "control-plane"
)

// MarshalText implements [encoding.TextMarshaler].
func (r Role) MarshalText() ([]byte, error) { return []byte(r), nil }

// UnmarshalText reads a role in any letter case.
func (r *Role) UnmarshalText(b []byte) error {
	role := Role(strings.ToLower(string(b)))
	if role != Worker && role != ControlPlane {
		return fmt.Errorf("%q is not a role; write %s or %s", b, Worker, ControlPlane)
	}
	*r = role
	return nil
}

// Waiver accepts one finding on one disk. As text it is ID:CODE or ID:CODE=VALUE.
type Waiver struct {
	ID   string
	Code Code
	// UpTo is the value above which the waiver lapses. Without one it never does.
	UpTo *int64
}

// ParseWaiver reads ID:CODE[=VALUE].
func ParseWaiver(s string) (Waiver, error) {
	colon := strings.LastIndexByte(s, ':') // a serial may hold colons too
	id := strings.TrimSpace(s[:max(colon, 0)])
	if id == "" {
		return Waiver{}, fmt.Errorf("%q is not a waiver; write ID:CODE[=VALUE], such as S3Z8NB0K:%s=2", s, pendingSectors)
	}
	code, value, limited := strings.Cut(strings.ToLower(s[colon+1:]), "=")
	w := Waiver{ID: id, Code: Code(strings.TrimSpace(code))}
	if !slices.Contains(Codes(), w.Code) {
		var known []string
		for _, c := range Codes() {
			known = append(known, string(c))
		}
		if near := text.Nearest(code, known); near != "" {
			return Waiver{}, fmt.Errorf("no finding has the code %q; did you mean %q?", code, near)
		}
		return Waiver{}, fmt.Errorf("no finding has the code %q; the codes are %s", code, strings.Join(known, ", "))
	}
	if limited {
		n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		if err != nil || n < 0 {
			return Waiver{}, fmt.Errorf("the value %q of a waiver is not a count; write the finding's value, such as %s:%s=2",
				value, id, code)
		}
		w.UpTo = &n
	}
	return w, nil
}

func (w Waiver) String() string {
	if w.UpTo == nil {
		return fmt.Sprintf("%s:%s", w.ID, w.Code)
	}
	return fmt.Sprintf("%s:%s=%d", w.ID, w.Code, *w.UpTo)
}

// MarshalText implements [encoding.TextMarshaler].
func (w Waiver) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (w *Waiver) UnmarshalText(b []byte) (err error) {
	*w, err = ParseWaiver(string(b))
	return err
}

// WaiverFor returns the waiver that accepts f as it is now, and no worse.
func (h Health) WaiverFor(f Finding) Waiver {
	return Waiver{ID: h.waiverID(), Code: f.Code, UpTo: &f.Value}
}

// waiverID falls back on the name only for a disk that has nothing better, as in a partial capture.
func (h Health) waiverID() string {
	if id := h.Disk().ID(); id != "" {
		return id
	}
	return h.Name
}

func (w Waiver) names(h Health) bool { return h.Disk().Is(w.ID) || w.ID == h.waiverID() }

func (w Waiver) accepts(h Health, f Finding) bool {
	return w.names(h) && w.Code == f.Code && (w.UpTo == nil || f.Value <= *w.UpTo)
}

// Gate decides which disks may take new data. It does no I/O, so a laptop reaches the node's decision.
type Gate struct {
	Role    Role
	Waivers []Waiver
}

// Mark returns h with Waived set on the findings that the gate's waivers accept, and on no others.
func (g Gate) Mark(h Health) Health {
	h.Findings = slices.Clone(h.Findings)
	for i, f := range h.Findings {
		h.Findings[i].Waived = slices.ContainsFunc(g.Waivers, func(w Waiver) bool { return w.accepts(h, f) })
	}
	return h
}

// Blocking returns the findings that stop the disk, the worst first.
func (g Gate) Blocking(h Health) []Finding {
	return slices.DeleteFunc(g.Mark(h).Findings, func(f Finding) bool {
		switch {
		case f.Waived, f.Severity == OK:
			return true
		case f.Severity == Warn:
			return g.Role != ControlPlane
		default:
			return f.Severity == Unknown && h.Virtual
		}
	})
}

// Reason says in one line why the disk is stopped. It is empty for a disk that passes.
func (g Gate) Reason(h Health) string {
	var reasons []string
	for _, f := range g.Blocking(h) {
		reasons = append(reasons, fmt.Sprintf("%s [%s]", f.Message, f.Code))
	}
	return strings.Join(reasons, "; ")
}

// Pinned returns the waivers in use, each limited to its finding's present value. An approval stores
// these, so that what was accepted cannot grow unnoticed before the first boot.
func (g Gate) Pinned(health []Health) []Waiver {
	var pinned []Waiver
	for _, h := range health {
		for _, f := range g.Mark(h).Findings {
			if f.Waived {
				pinned = append(pinned, h.WaiverFor(f))
			}
		}
	}
	return pinned
}

// Remarks describes each waiver that names none of the disks, has lapsed, or never can.
func (g Gate) Remarks(health []Health) []string {
	var remarks []string
	for _, w := range g.Waivers {
		if !slices.ContainsFunc(health, w.names) {
			remarks = append(remarks, fmt.Sprintf("the waiver %s names none of these disks", w))
		}
		for _, h := range health {
			i := slices.IndexFunc(h.Findings, func(f Finding) bool { return f.Code == w.Code })
			if i < 0 || !w.names(h) {
				continue
			}
			if f := h.Findings[i]; !w.accepts(h, f) {
				remarks = append(remarks, fmt.Sprintf("the waiver %s has lapsed: the value is now %d", w, f.Value))
			} else if w.UpTo == nil {
				remarks = append(remarks, fmt.Sprintf("the waiver %s accepts any value; %s lapses when it grows", w, h.WaiverFor(f)))
			}
		}
	}
	return remarks
}
