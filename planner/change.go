package planner

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// Change is how the layout of a partitioned machine gains or loses disks. Planning it again after all or part of it
// was done gives what is left.
type Change struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Disks are those that get or enlarge a partition, as they will be.
	Disks []Disk `json:"disks"`
	// Steps say what will be done. There are none where all is done.
	Steps    []string `json:"steps"`
	Warnings []string `json:"warnings"`

	// Plan is the whole machine afterwards. Its refusals are the change's.
	Plan Plan `json:"-"`
	// Expands is set if the pool is to take up the room that its partitions have.
	Expands bool `json:"-"`
	// Gained is the space that a partition is extended over, by the kernel's name for the disk.
	Gained map[string]disks.Extent `json:"-"`
}

// changing is a builder that creates nothing but what the change asks for.
type changing struct {
	*builder
	change Change
	shown  []*disk
}

// beginChange reads the layout as it is. Naming a disk lifts its exclusion.
func beginChange(m disks.Machine, kind string, policy Policy) (*changing, bool) {
	policy.RestoreOnly = true
	c := &changing{builder: newBuilder(m, policy), change: Change{
		APIVersion: APIVersion, Kind: kind, Disks: []Disk{}, Steps: []string{}, Warnings: []string{},
	}}
	c.survey()
	switch {
	case !c.hasLayout():
		c.plan.Refusals = nil // those of a first layout
		c.refusePlan(NoRoom, "storagectl has not partitioned this machine", `run "storagectl plan execute"`)
	case !c.plan.OSInstalled:
		c.refusePlan(NoRoot, "the OS is not running from these disks",
			"change the layout from the installed OS, or name its mount with --root")
	}
	return c, len(c.plan.Refusals) == 0
}

func including(ids []string) Policy {
	policy := DefaultPolicy()
	policy.Include = ids
	return policy
}

func (c *changing) stepf(format string, args ...any) {
	c.change.Steps = append(c.change.Steps, fmt.Sprintf(format, args...))
}

func (c *changing) addWarningf(format string, args ...any) {
	c.change.Warnings = append(c.change.Warnings, fmt.Sprintf(format, args...))
}

func (c *changing) end() Change {
	c.change.Plan = c.conclude()
	for _, d := range c.shown {
		c.change.Disks = append(c.change.Disks, d.planned())
		if r := c.change.Plan.Record; r != nil {
			r.Retired = slices.DeleteFunc(r.Retired, d.Is)
		}
	}
	return c.change
}

// newDisks returns the named disks if each is blank, or is one that an earlier run has given the role.
func (c *changing) newDisks(ids []string, role disks.Role) (named []*disk, ok bool) {
	for _, id := range ids {
		found, err := c.machine.One(id)
		if err != nil {
			c.refusePlan(UnknownDisk, err.Error(), fault.HintsOf(err)[0])
			continue
		}
		d := c.all[slices.IndexFunc(c.all, func(d *disk) bool { return d.Name == found.Name })]
		begun := d.recorded && !d.os && d.hasRole(role) && (role == disks.RoleZFS || len(d.ours) == 1)
		switch p, bad := c.problemOf(d); {
		case slices.Contains(named, d):
			c.refusePlan(UnknownDisk, fmt.Sprintf("%s is named twice", d), "name each disk once")
		case bad:
			c.refuseDisk(d, p)
		case begun:
		case d.os || len(d.ours) > 0 && d.recorded:
			c.refuseDisk(d, problem{InUse, "it is part of this machine's layout already",
				`name a blank disk; "storagectl inventory" lists them`})
		case len(d.ours) > 0:
			c.refuseDisk(d, problem{Foreign, "it holds " + d.ours[0].name(),
				`"storagectl plan execute" adopts it; otherwise ` + c.wipeHint(d)})
		case len(c.missing) > 0:
			c.refuseDisk(d, problem{InUse,
				fmt.Sprintf("the recorded disk %s is missing, and this one may be its replacement", c.missing[0].ID()),
				`first run "storagectl replace" or "storagectl retire" for the missing disk`})
		}
		if warning := d.unknownDataWarning(); warning != "" && !begun {
			c.addWarningf("%s", warning)
		}
		named = append(named, d)
	}
	c.shown = named
	return named, len(c.plan.Refusals) == 0
}

// listEntries adds a step for each partition that a disk's table lacks.
func (c *changing) listEntries(d *disk) {
	for _, p := range d.ours {
		if p.Action != Keep {
			c.stepf("give %s a %s partition of %s", d, RoleName(p.Role), size(p.SizeBytes))
		}
	}
}

// Add plans a Ceph partition on each of some blank disks.
func Add(m disks.Machine, ids []string) Change {
	c, ok := beginChange(m, "Addition", including(ids))
	if ok && m.Azure {
		c.refusePlan(NoRoom, "Azure's data disks are for the pool, not for Ceph", `run "storagectl grow"`)
	}
	if !ok || m.Azure {
		return c.end()
	}
	named, ok := c.newDisks(ids, disks.RoleCeph)
	if !ok {
		return c.end()
	}
	for _, d := range named {
		if all := disks.Between(c.dataStart(d), d.dataEnd()); len(d.ours) == 0 && all.SizeBytes < rookMinBytes {
			c.refuseDisk(d, problem{NoRoom,
				fmt.Sprintf("it has %s, and an OSD needs %s", size(d.SizeBytes), size(rookMinBytes)), "use a larger disk"})
		} else if len(d.ours) == 0 {
			d.create(disks.RoleCeph, all)
			d.explainf("Ceph: the whole disk")
		}
		c.listEntries(d)
	}
	return c.end()
}

// Retire plans that a disk, which may be absent, leaves the layout permanently. Nothing is written to it, and it
// stays excluded. Half of a mirror can only be replaced.
func Retire(m disks.Machine, id string) Change {
	c, ok := beginChange(m, "Retirement", DefaultPolicy())
	change := c.end()
	r := change.Plan.Record
	if !ok || r == nil {
		return change
	}
	member, found := memberNamed(r, id)
	if !found && slices.ContainsFunc(r.Excluded, func(e disks.Member) bool { return e.Is(id) && slices.Contains(r.Retired, e.ID()) }) {
		return change
	}
	if refusal, refused := c.whyNotRetire(r, member, id, found); refused {
		change.Plan.Refusals = append(change.Plan.Refusals, refusal)
		return change
	}
	r.Members = slices.DeleteFunc(r.Members, func(o disks.Member) bool { return o.ID() == member.ID() })
	r.Retired = append(r.Retired, member.ID())
	if !r.Excludes(identityOf(member)) {
		r.Excluded = append(r.Excluded, memberOf(identityOf(member)))
	}
	change.Plan.Disks = slices.DeleteFunc(change.Plan.Disks, func(d Disk) bool { return member.Is(d.ID) })
	change.Steps = append(change.Steps,
		fmt.Sprintf("take the disk %s out of the layout record, and ignore it from now on", member.ID()))
	if _, hasCeph := member.Partition(disks.RoleCeph); hasCeph {
		change.Warnings = append(change.Warnings,
			"its Ceph partition is not used again; its OSD must be purged, and Rook's list must drop it")
	}
	return change
}

func memberNamed(r *disks.Record, id string) (disks.Member, bool) {
	return find(r.Members, func(m disks.Member) bool { return m.Is(id) })
}

func noMember(id string) Refusal {
	return Refusal{
		Code: UnknownDisk, Message: fmt.Sprintf("%s is not in this machine's layout", id),
		Hint: `"storagectl verify" names a disk that is missing, and "storagectl inventory" the others`,
	}
}

func (c *changing) whyNotRetire(r *disks.Record, member disks.Member, id string, found bool) (Refusal, bool) {
	refusal := func(why, hint string) (Refusal, bool) {
		return Refusal{Code: InUse, Disk: member.ID(), Message: fmt.Sprintf("disk %s %s", member.ID(), why), Hint: hint}, true
	}
	swap := fmt.Sprintf(`have it swapped, and run "storagectl replace --old %s --new ID"`, text.ShellQuote(member.ID()))
	_, inPool := member.Partition(disks.RoleZFS)
	carried := slices.ContainsFunc(c.usable(), func(d *disk) bool {
		other, listed := r.MemberFor(d.Disk)
		return listed && other.ID() != member.ID() && d.HasRoomForRecord(other.Partitions)
	})
	switch {
	case !found:
		return noMember(id), true
	case member.OS:
		return refusal("is half of the OS mirror, which would be left with no other copy", swap)
	case inPool && (!member.Joining || c.plan.Pool == nil || c.plan.Pool.Degraded):
		return refusal("is part of the pool, which would be left with no other copy", swap)
	case !carried:
		return refusal("is the only one with room for the layout record",
			`clear it with "storagectl wipe", or remove it from the server; that removes the record too`)
	}
	return Refusal{}, false
}

// Departure is a recorded disk that is about to be taken out of its machine.
type Departure struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Member is the disk as it is recorded.
	Member disks.Member `json:"disk"`
	// Name is the kernel's name for it, and is empty if it is absent or unusable.
	Name string `json:"name,omitempty"`
}

// Depart refuses if the disk has the only copy of the OS or of a part of the pool.
func Depart(m disks.Machine, id string) (Departure, error) {
	c, _ := beginChange(m, "", DefaultPolicy())
	plan := c.end().Plan
	if err := plan.Err(); err != nil {
		return Departure{}, err
	}
	member, found := memberNamed(plan.Record, id)
	if !found {
		return Departure{}, Plan{Refusals: []Refusal{noMember(id)}}.Err()
	}
	departure := Departure{APIVersion: APIVersion, Kind: "Departure", Member: member}
	i := slices.IndexFunc(c.usable(), func(d *disk) bool { return member.Matches(d.Disk) })
	if i < 0 {
		return departure, nil
	}
	d, lacking := c.usable()[i], ""
	departure.Name = d.Name
	if d.os && c.survivor(d) == nil {
		lacking = "the OS"
	} else if _, labelled := d.poolLabel(); labelled && !d.joining && len(c.mirrorOf(d)) < 2 {
		lacking = "its part of the pool"
	}
	if lacking != "" {
		return departure, problem{InUse, "no other disk has a copy of " + lacking,
			`repair the mirror first; "storagectl verify" says what it lacks`}.err(d)
	}
	return departure, nil
}
