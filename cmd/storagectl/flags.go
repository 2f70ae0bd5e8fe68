package main

import (
	"cmp"
	"encoding"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// app is what every command shares.
type app struct {
	console *ui.Console
	debug   bool
}

// machineFlags say which machine a command works on.
type machineFlags struct {
	from, images, root string
	lockTimeout        time.Duration
}

// addPlaceFlags lets a command work on the live machine or on images.
func addPlaceFlags(cmd *cobra.Command) *machineFlags {
	f, flags := &machineFlags{}, cmd.Flags()
	flags.StringVar(&f.images, "images", os.Getenv("STORAGECTL_IMAGES"),
		"work on the image files that `DIR`/machine.yaml lists ($STORAGECTL_IMAGES)")
	flags.StringVar(&f.root, "root", cmp.Or(os.Getenv("STORAGECTL_ROOT"), "/"),
		"the `DIR` at which the installed OS is mounted ($STORAGECTL_ROOT)")
	return f
}

// addMachineFlags gives a command that only reads --from, and one that writes --lock-timeout.
func addMachineFlags(cmd *cobra.Command, writes bool) *machineFlags {
	f, flags := addPlaceFlags(cmd), cmd.Flags()
	if writes {
		flags.DurationVar(&f.lockTimeout, "lock-timeout", agent.DefaultLockTimeout, "how long to wait for another run")
		return f
	}
	flags.StringVar(&f.from, "from", "",
		"read the machine from a report, \"lsblk -J -b -O\" output or a HetznerBareMetalHost in `FILE` (- for stdin)")
	ui.Exclusive(cmd, "from", "images")
	return f
}

func (a *app) node(f *machineFlags) (node *agent.Node, err error) {
	switch {
	case f.from != "":
		var r report.Report
		r, err = report.Load(f.from, a.console.Input())
		node = agent.Saved(r)
	case f.images != "":
		node, err = agent.Images(f.images)
	default:
		node, err = agent.Live(f.root)
	}
	if err != nil {
		return nil, err
	}
	node.LockTimeout = f.lockTimeout
	node.Note = func(line string) { a.console.Notef("%s", line) }
	if a.debug {
		node.Trace = func(line string) { a.console.Notef("debug: %s", line) }
	}
	return node, nil
}

// textFlag is a flag whose value parses itself.
type textFlag struct {
	value    encoding.TextUnmarshaler
	text     string
	typeName string
}

func (f *textFlag) String() string { return f.text }

func (f *textFlag) Type() string { return f.typeName }

func (f *textFlag) Set(s string) error {
	f.text = s
	return f.value.UnmarshalText([]byte(s))
}

func sizeFlag(flags *pflag.FlagSet, size *planner.Size, name, usage string) {
	flags.Var(&textFlag{size, size.String(), "size"}, name, usage)
}

func addSizeFlags(flags *pflag.FlagSet, p *planner.Policy) {
	sizeFlag(flags, &p.OSSize, "os-size", "the OS volume group on each OS disk; 80, 80G, 80GB and 80GiB all mean 80 GiB")
	sizeFlag(flags, &p.PoolSize, "zfs-pool-size", "the ZFS partition on each pool disk; 0 for no pool, all for no Ceph on those disks")
}

func addScopeFlags(flags *pflag.FlagSet, p *planner.Policy) {
	flags.StringArrayVar(&p.Exclude, "exclude", nil,
		"leave the disk with this `ID` (WWN or serial) alone; plan execute records that; repeatable")
	flags.StringVar(&p.Cluster, "cluster", "", "the cluster's `NAME`, which is recorded; another cluster's disks are refused")
}

// planFlags are those of every command that plans.
type planFlags struct {
	options  agent.Options
	approved string
}

func addPlanFlags(cmd *cobra.Command) *planFlags {
	f := &planFlags{options: agent.Options{Policy: planner.DefaultPolicy()}}
	flags, p := cmd.Flags(), &f.options.Policy
	flags.SortFlags = false
	addSizeFlags(flags, p)
	sizeFlag(flags, &p.CephMinSize, "ceph-min-size", "a smaller remainder is left free")
	flags.Var(&textFlag{&p.OSOn, string(p.OSOn), "speed"}, "os-on", "put the OS on the slowest or fastest type of disk")
	flags.Var(&textFlag{&p.ZFSOn, string(p.ZFSOn), "speed"}, "zfs-on",
		"put the pool on the slowest or fastest type; auto is fastest unless a NIC has 5 Gbit/s")
	flags.Var(&textFlag{&p.PoolLayout, string(planner.Mirror), "layout"}, "pool-layout",
		"mirror, or stripe for a pool without redundancy over several disks")
	flags.StringArrayVar(&p.OSDisks, "os-disk", nil, "put the OS on the disk with this `ID` (WWN or serial); repeatable")
	addScopeFlags(flags, p)
	flags.StringArrayVar(&p.Include, "include", nil,
		"lift the recorded exclusion of the disk with this `ID`; on Azure, name a LUN as ours; repeatable")
	flags.BoolVar(&p.NoMirror, "no-mirror", false, "allow an OS or a pool on one disk")
	flags.BoolVar(&p.DiscardDamaged, "discard-damaged", false, "discard what the OS has overwritten, and continue with what is intact")
	flags.StringVar(&f.approved, "approved", "", "create nothing unless the result equals the saved plan or approval in `FILE`")
	addHealthFlags(cmd, &f.options.Health)
	ui.Choices(cmd, "os-on", string(planner.Slowest), string(planner.Fastest))
	ui.Choices(cmd, "zfs-on", string(planner.Auto), string(planner.Slowest), string(planner.Fastest))
	ui.Choices(cmd, "pool-layout", string(planner.Mirror), string(planner.Stripe))
	return f
}

func (f *planFlags) addReimage(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.options.Policy.Reimage, "reimage", false, "plan as if the running OS were about to be replaced")
	cmd.Flags().BoolVar(&f.options.Policy.PreserveVGs, "preserve-vgs", false,
		"the install will spare the LVM volume groups on other disks, with installimage's PRESERVE_VG")
}

func (a *app) options(f *planFlags) (agent.Options, error) {
	o := f.options
	if err := o.Policy.Validate(); err != nil {
		return o, fault.Inputf("%w", err)
	}
	if f.approved != "" {
		approvals, err := report.LoadApprovals(f.approved, a.console.Input())
		if err != nil {
			return o, err
		}
		o.Approvals = &approvals
	}
	return o, nil
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.console.Warnf("%s", warning)
	}
}
