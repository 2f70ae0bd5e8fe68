package agent

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// history is one machine's life, with a model of the data that it must never lose.
type history struct {
	t *testing.T
	*rand.Rand
	rig     *rig
	layout  image.Layout
	osGiB   int64
	options Options
	data    []volume
	mirrors [][]volume
	log     []string
	// tally counts the volumes that were seen to come back, and the changes that were carried out.
	tally map[string]int
}

// volume is an extent that holds a user's data. Once the OS has overwritten any of it, it is damaged.
type volume struct {
	disk          *rigDisk
	extent        disks.Extent
	damaged       bool
	pool, retired bool
}

func TestNoHistoryLosesData(t *testing.T) {
	const shards, each = 4, 250
	for shard := range uint64(shards) {
		t.Run(fmt.Sprint(shard), func(t *testing.T) {
			t.Parallel()
			tally := map[string]int{}
			for seed := shard * each; seed < (shard+1)*each; seed++ {
				h := &history{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), rig: &rig{}, tally: tally, log: []string{fmt.Sprint("seed ", seed)}}
				h.live()
			}
			t.Log(tally)
			for what, least := range map[string]int{"came back": 2 * each, "add": 20, "mirror": 20, "extended": 5, "retire": 5} {
				if tally[what] < least {
					t.Errorf("%s: only %d times, so the histories prove little", what, tally[what])
				}
			}
		})
	}
}

func pick[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h *history) notef(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

func (h *history) failf(format string, args ...any) {
	h.t.Fatalf("%s\nafter: %s", fmt.Sprintf(format, args...), strings.Join(h.log, "; "))
}

func (h *history) live() {
	osType, size := pick(h, disks.NVMe, disks.HDD), 60*disks.GiB+h.Int64N(4096)*4096
	h.rig.add(osType, size, 512)
	h.rig.add(osType, size, 512)
	for range h.IntN(3) {
		h.rig.add(pick(h, disks.NVMe, disks.HDD), (20+h.Int64N(20))*disks.GiB, pick[int64](h, 512, 4096))
	}
	var trespass string
	h.rig.watch = func(d *rigDisk, e disks.Extent) {
		for _, v := range h.data {
			if v.disk == d && v.extent.Overlap(e) > 0 && (!v.damaged || !h.options.Policy.DiscardDamaged) {
				trespass = fmt.Sprintf("%s: wrote %+v within the data at %+v", d.Serial, e, v.extent)
			}
		}
	}
	h.layout, h.osGiB = pick(h, image.Layouts()...), 2+h.Int64N(8)
	h.rig.install(h.t, h.layout, h.osGiB)
	h.options = sized(h.osGiB, 4+h.Int64N(8))
	if h.IntN(4) == 0 {
		h.adoptLegacy()
	}
	for step := range 9 {
		if step%2 == 0 {
			h.execute(nil)
		} else {
			pick(h, h.reimage, h.reimage, h.reimage, h.changeFlags, h.rename, h.crash, h.reimageAndCrash, h.loseDisk,
				h.addDisk, h.addMirror, h.addMirror, h.extendPool, h.retireDisk)()
		}
		if trespass != "" {
			h.failf("%s", trespass)
		}
	}
}

func (h *history) adoptLegacy() {
	pool := pick[int64](h, 0, 6, 8)
	h.notef("legacy %s OS %d pool %d", h.layout, h.osGiB, pool)
	zfs, ceph := h.rig.carveAsLegacy(h.t, h.layout, h.osGiB, pool)
	for _, d := range h.rig.disks[:2] {
		if h.data = append(h.data, volume{disk: d, extent: ceph}); pool > 0 {
			h.data = append(h.data, volume{disk: d, extent: zfs, pool: true})
		}
	}
	if pool > 0 {
		h.mirrors = [][]volume{{h.data[1], h.data[3]}}
	}
}

func (h *history) execute(c *cut) {
	h.expectLossOfThePool()
	before := h.rig.clone()
	plan, err := h.rig.node(c).Execute(h.t.Context(), h.options)
	h.notef("execute %v %v: %v", h.options.Policy.Args()[:2], c, fault.CodeOf(err))
	switch {
	case errors.Is(err, errPowerCut):
	case fault.CodeOf(err) == fault.Refused:
		if !h.rig.equal(before) {
			h.failf("refused, but wrote: %v", err)
		}
		if len(h.data) > 0 && !slices.ContainsFunc(h.data, func(v volume) bool { return v.damaged }) && !h.mayRefuse(plan) {
			h.failf("refused to bring intact data back: %v", err)
		}
	case err != nil:
		h.failf("failed: %v", err)
	default:
		h.checkEntries()
		h.writeData(plan)
	}
}

// expectLossOfThePool marks all of the pool as damaged once both halves of one of its mirrors are.
func (h *history) expectLossOfThePool() {
	lost := slices.ContainsFunc(h.mirrors, func(halves []volume) bool {
		return !slices.ContainsFunc(h.data, func(v volume) bool {
			return !v.damaged && slices.ContainsFunc(halves, v.is)
		})
	})
	if !lost {
		return
	}
	h.mirrors = nil
	for i, v := range h.data {
		h.data[i].damaged = v.damaged || v.pool
	}
}

func (v volume) is(o volume) bool {
	return v.disk == o.disk && v.extent.StartBytes == o.extent.StartBytes
}

// mayRefuse allows for what the model does not follow: labels of data that was given up, and partitions
// that were carved but not yet filled.
func (h *history) mayRefuse(plan planner.Plan) bool {
	return len(plan.Refusals) > 0 && !slices.ContainsFunc(plan.Refusals, func(r planner.Refusal) bool {
		return r.Code != planner.OSOverlap && r.Code != planner.PoolLost
	})
}

func (h *history) checkEntries() {
	h.data = slices.DeleteFunc(h.data, func(v volume) bool { return v.damaged && h.options.Policy.DiscardDamaged })
	for _, v := range h.data {
		if v.damaged || v.retired {
			continue
		}
		if !slices.ContainsFunc(v.disk.table(h.t).Partitions, func(p disks.Partition) bool { return p.Extent == v.extent }) {
			h.failf("%s: no entry for the data at %+v in %+v", v.disk.Serial, v.extent, v.disk.table(h.t).Partitions)
		}
		h.tally["came back"]++
	}
}

// writeData puts a pool and OSDs on the partitions that have none yet.
func (h *history) writeData(plan planner.Plan) {
	var fresh []volume
	for _, d := range h.rig.disks {
		p, _ := planned(plan, d.Disk)
		for _, part := range p.Partitions {
			if slices.ContainsFunc(h.data, func(v volume) bool { return v.disk == d && v.extent == part.Extent }) {
				continue
			}
			v := volume{disk: d, extent: part.Extent, pool: part.Role == disks.RoleZFS}
			if h.data = append(h.data, v); v.pool {
				fresh = append(fresh, v)
			} else {
				must(h.t, d.target().PutBlueStore(part.Extent, fmt.Sprintf("%036d", h.Uint32())))
			}
		}
	}
	h.labelMirrors(fresh)
}

func (h *history) reimage() {
	h.osGiB = max(1, h.osGiB+pick[int64](h, 0, 0, 0, -1, -3, 1, 5))
	h.notef("re-image with %d", h.osGiB)
	for _, d := range h.rig.disks {
		if !d.Root {
			continue
		}
		os := disks.Between(0, h.layout.OSEnd(h.osGiB))
		for i, v := range h.data {
			if v.disk == d && v.extent.Overlap(os) > 0 {
				h.data[i].damaged = true
				if h.IntN(2) == 0 { // the OS may or may not have written over the first labels
					must(h.t, d.target().Put(v.extent.StartBytes, make([]byte, 512*disks.KiB)))
				}
			}
		}
		must(h.t, image.InstallOS(d.target(), h.layout, h.osGiB))
	}
	if h.IntN(2) == 0 {
		h.changeFlags()
	}
}

func (h *history) changeFlags() {
	h.options = sized(1+h.Int64N(14), pick[int64](h, 0, 3, 4, 6, 8, 12))
	h.options.Policy.ZFSOn, h.options.Policy.DiscardDamaged = pick(h, planner.Slowest, planner.Fastest), h.IntN(3) == 0
	h.notef("flags %v", h.options.Policy.Args())
}

func (h *history) rename() {
	h.notef("rename")
	all := h.rig.disks
	h.Shuffle(len(all), func(i, j int) { all[i].Name, all[j].Name = all[j].Name, all[i].Name })
	h.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
}

func (h *history) crash() {
	h.execute(&cut{pick(h, h.rig.disks...).Serial, h.IntN(6), pick(h, tears()...)})
}

func (h *history) reimageAndCrash() {
	h.reimage()
	h.crash()
}

func (h *history) loseDisk() {
	lost := pick(h, h.rig.disks...)
	if lost.Root && !slices.ContainsFunc(h.rig.disks, func(d *rigDisk) bool { return d != lost && d.Root }) {
		return
	}
	h.remove(lost)
}

func (h *history) remove(lost *rigDisk) {
	h.notef("lose %s", lost.Serial)
	h.rig.disks = slices.DeleteFunc(h.rig.disks, func(d *rigDisk) bool { return d == lost })
	h.data = slices.DeleteFunc(h.data, func(v volume) bool { return v.disk == lost })
}
