package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/storagectl/storagectl/disks"
)

// Policy is what the operator wants. Start from [DefaultPolicy].
type Policy struct {
	// OSSize is the OS volume group on each OS disk.
	OSSize Size `json:"osSize"`
	// PoolSize is the ZFS partition on each pool disk: 0 for no pool, or [All].
	PoolSize Size `json:"zfsPoolSize"`
	// CephMinSize is the smallest remainder that becomes a Ceph partition.
	CephMinSize Size       `json:"cephMinSize"`
	OSOn        Speed      `json:"osOn"`
	ZFSOn       Speed      `json:"zfsOn"`
	PoolLayout  PoolLayout `json:"poolLayout,omitempty"`
	// OSDisks pins the OS to these disk IDs, and Exclude takes these out of the plan.
	OSDisks []string `json:"osDisks,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Include lifts the recorded exclusion of these. On Azure it names the LUNs that are ours.
	Include []string `json:"include,omitempty"`
	// NoMirror allows an OS or a pool on one disk.
	NoMirror bool   `json:"noMirror,omitempty"`
	Cluster  string `json:"cluster,omitempty"`

	// The rest says how to plan this once, and is never stored.

	// Reimage treats a running OS as one that is about to be replaced.
	Reimage bool `json:"-"`
	// PreserveVGs says that the install spares the volume groups on other disks, as installimage does with PRESERVE_VG.
	PreserveVGs bool `json:"-"`
	// DiscardDamaged gives up what the OS has overwritten, and goes on with the rest.
	DiscardDamaged bool `json:"-"`
	// RestoreOnly plans no new partition.
	RestoreOnly bool `json:"-"`
}

// DefaultPolicy returns the policy of a command line without flags.
func DefaultPolicy() Policy {
	const gib = Size(disks.GiB)
	return Policy{OSSize: 50 * gib, PoolSize: 220 * gib, CephMinSize: 50 * gib, OSOn: Slowest, ZFSOn: Auto}
}

// Validate reports the settings that no machine could meet, by their flags.
func (p Policy) Validate() error {
	var errs []error
	problem := func(bad bool, message string) {
		if bad {
			errs = append(errs, errors.New(message))
		}
	}
	problem(p.OSSize <= 0, "--os-size must be a size above 0")
	problem(p.CephMinSize < 0, "--ceph-min-size must be a size")
	problem(p.PoolSize != 0 && p.PoolSize != All &&
		int64(p.PoolSize) < minPoolBytes, "--zfs-pool-size must be 0, all, or at least 64 MiB")
	problem(p.OSOn != Slowest && p.OSOn != Fastest, "--os-on must be slowest or fastest")
	problem(len(p.Cluster) > 253 || strings.ContainsFunc(p.Cluster, func(r rune) bool { return !unicode.IsGraphic(r) }),
		"--cluster must be at most 253 printable characters")
	for _, id := range slices.Concat(p.OSDisks, p.Exclude) {
		problem(disks.FoldID(id) == "", "--os-disk and --exclude need a WWN or a serial")
	}
	for _, id := range p.Include {
		problem(disks.FoldID(id) == "", "--include needs a WWN or a serial")
		problem(slices.ContainsFunc(p.Exclude, func(other string) bool { return disks.SameID(id, other) }),
			fmt.Sprintf("--include and --exclude both name %s; keep one of the two", id))
	}
	return errors.Join(errs...)
}

// Settled returns p with --zfs-on auto decided for m, since link speeds can differ at the next boot.
func (p Policy) Settled(m disks.Machine) Policy {
	if p.ZFSOn != Slowest && p.ZFSOn != Fastest {
		p.ZFSOn = Fastest
		if m.NICMbps >= fastNICMbps {
			p.ZFSOn = Slowest
		}
	}
	return p
}

// Args returns the flags that give storagectl this policy.
func (p Policy) Args() []string {
	args := []string{
		"--os-size=" + p.OSSize.String(), "--zfs-pool-size=" + p.PoolSize.String(), "--ceph-min-size=" + p.CephMinSize.String(),
		"--os-on=" + string(cmp.Or(p.OSOn, Slowest)), "--zfs-on=" + string(cmp.Or(p.ZFSOn, Auto)),
	}
	add := func(set bool, flag string) {
		if set {
			args = append(args, flag)
		}
	}
	for _, id := range p.OSDisks {
		add(true, "--os-disk="+id)
	}
	for _, id := range p.Exclude {
		add(true, "--exclude="+id)
	}
	for _, id := range p.Include {
		add(true, "--include="+id)
	}
	add(p.PoolLayout != "", "--pool-layout="+string(p.PoolLayout))
	add(p.NoMirror, "--no-mirror")
	add(p.Cluster != "", "--cluster="+p.Cluster)
	add(p.Reimage, "--reimage")
	add(p.PreserveVGs, "--preserve-vgs")
	add(p.DiscardDamaged, "--discard-damaged")
	return args
}

// Size is a number of bytes, in whole MiB. As text, a bare number is GiB.
type Size int64

// All is the pool size that leaves no room for Ceph.
const All Size = -1

func (s Size) String() string {
	switch n := int64(s); {
	case s == All:
		return "all"
	case n%disks.GiB == 0:
		return strconv.FormatInt(n/disks.GiB, 10)
	default:
		return strconv.FormatInt(n/disks.MiB, 10) + "MiB"
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "all") {
		*s = All
		return nil
	}
	n, err := disks.ParseSize(string(text), disks.GiB)
	if err == nil && n > 0 && n < disks.MiB {
		err = fmt.Errorf("%q is less than 1 MiB", text)
	}
	*s = Size(n / disks.MiB * disks.MiB)
	return err
}

// Speed says which type of disk is preferred.
type Speed string

// The preferences. Auto, for the pool only, leaves the fast disks to Ceph where the network can use them.
const (
	Slowest Speed = "slowest"
	Fastest Speed = "fastest"
	Auto    Speed = "auto"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Speed) UnmarshalText(text []byte) error { return choose(s, text, Slowest, Fastest, Auto) }

// PoolLayout is how a pool joins its disks. Empty means [Mirror].
type PoolLayout string

// The layouts.
const (
	Mirror PoolLayout = "mirror"
	Stripe PoolLayout = "stripe"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *PoolLayout) UnmarshalText(text []byte) error { return choose(l, text, Mirror, Stripe) }

func choose[T ~string](into *T, text []byte, choices ...T) error {
	var names []string
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(string(text)), string(choice)) {
			*into = choice
			return nil
		}
		names = append(names, string(choice))
	}
	return fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
}
