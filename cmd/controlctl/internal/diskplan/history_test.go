package diskplan_test

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// history is the life of one server, which two clusters list in their files. controlctl's judgement and
// the agent are the real ones; Cluster API, installimage, ZFS and Ceph are modelled.
type history struct {
	t *testing.T
	*rand.Rand
	*server
	clusters [2]*cluster
	// owner is the cluster that the server is registered with, or nil.
	owner *cluster
	log   []string
	seen  map[string]int
}

// cluster is a cluster file, and what its operator has kept.
type cluster struct {
	name           string
	osGiB, poolGiB int64
	osOn           string
	exclude        []string
	parsed         *config.Cluster
	// reports are all that were taken; the last is the one in the state folder.
	reports []report.Report
	// inState is the approval that bootstrap wrote last, and applied what Cluster API installs from.
	inState *report.Approval
	applied *diskplan.Host
	// current is false once something that no command knew of has changed the disks since the approval.
	current bool
}

const number = 1

func TestMain(m *testing.M) {
	// On a heap of a few MiB, the histories would spend much of their time collecting.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(64 << 20)
	m.Run()
}

func TestNoHistoryLosesDataThatNoCommandNamed(t *testing.T) {
	const shards, each = 4, 250
	for shard := range uint64(shards) {
		t.Run(fmt.Sprint(shard), func(t *testing.T) {
			t.Parallel()
			seen := map[string]int{}
			for seed := shard * each; seed < (shard+1)*each; seed++ {
				h := &history{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), seen: seen, log: []string{fmt.Sprint("seed ", seed)}}
				h.live()
			}
			for _, event := range []string{"came back", "named loss", "approved from an old report", "old report refused", "other cluster refused", "replaced", "discarded"} {
				if seen[event] < each/50 {
					t.Errorf("%q happened only %d times, so the histories prove little", event, seen[event])
				}
			}
			t.Log(seen)
		})
	}
}

func pick[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h *history) notef(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

func (h *history) failf(format string, args ...any) {
	h.t.Fatalf("%s\nafter: %s", fmt.Sprintf(format, args...), strings.Join(h.log, "\n  "))
}

func (h *history) live() {
	h.server = &server{layout: pick(h, image.UEFI, image.MBR)}
	for _, kind := range pick(h, []disks.Type{disks.NVMe, disks.NVMe}, []disks.Type{disks.NVMe, disks.NVMe, disks.HDD}, []disks.Type{disks.NVMe, disks.NVMe, disks.HDD, disks.HDD}) {
		h.disks = append(h.disks, h.newDrive(kind, 24*disks.GiB+h.Int64N(512)*4096))
	}
	for i, name := range []string{"blue", "green"} {
		h.clusters[i] = &cluster{name: name, osGiB: 2 + h.Int64N(6), poolGiB: pick[int64](h, 0, 4, 6), osOn: pick(h, "slowest", "fastest")}
	}
	for _, step := range pick(h, []func(){h.bootstrap, h.reinstall}, []func(){h.scan, h.edit, h.render}, []func(){h.bootstrap}) {
		step()
	}
	for range 8 {
		pick(h, h.edit, h.edit, h.edit, h.scan, h.bootstrap, h.render, h.render, h.upgrade, h.upgrade, h.reinstall, h.reinstall,
			h.otherCluster, h.swap, h.executeByHand, h.installByHand, h.encryptAnOSD, h.loseRecords)()
	}
}

func (c *cluster) file() *config.Cluster {
	if c.parsed == nil {
		var err error
		c.parsed, err = config.Parse("cluster.yaml", fmt.Appendf(nil, `{apiVersion: storagectl/v1, kind: Cluster, name: %s, hcloud: {location: fsn1},
kubernetes: {version: v1.34.3}, agent: {url: "https://downloads.example.com"}, controlPlane: {servers: [%d], storage: {osOn: %s}},
storage: {osSize: %d, zfsPoolSize: %d, cephMinSize: 2, hosts: [{server: %[2]d, exclude: [%[6]s]}]}}`,
			c.name, number, c.osOn, c.osGiB, c.poolGiB, strings.Join(c.exclude, ", ")))
		check(err)
	}
	return c.parsed
}

func (h *history) edit() {
	c := h.clusters[0]
	switch h.IntN(6) {
	case 0:
		c.poolGiB, c.osOn = pick[int64](h, 0, 4, 6), pick(h, "slowest", "fastest")
	case 1:
		c.exclude = pick(h, nil, []string{pick(h, h.disks...).Serial}, []string{h.disks[len(h.disks)-1].Serial})
	default:
		c.osGiB = min(max(1, c.osGiB+pick[int64](h, -3, -1, 1, 2, 5)), 14)
	}
	c.parsed = nil
	h.notef("edit %s: OS %d on %s, pool %d, exclude %v", c.name, c.osGiB, c.osOn, c.poolGiB, c.exclude)
}

// take is "storagectl report" with the file's policy.
func (h *history) take(c *cluster) diskplan.Source {
	r, err := h.node().Plan(h.t.Context(), agent.Options{Policy: diskplan.Policy(c.file(), number)})
	check(err)
	c.reports = append(c.reports, r)
	return diskplan.Source{Report: r}
}

// scan is a bootstrap whose question is answered with no.
func (h *history) scan() {
	h.notef("scan")
	h.take(h.clusters[0])
}

// approve returns whether the command gave manifests, which are then applied.
func (h *history) approve(c *cluster, command string, source diskplan.Source, old bool) bool {
	judged := diskplan.Judge(c.file(), number, source)
	h.notef("%s %s: %v", c.name, command, judged.Err())
	if err := judged.Err(); err != nil {
		if old && strings.Contains(err.Error(), "put there since") {
			h.seen["old report refused"]++
		}
		if strings.Contains(err.Error(), "belongs to the cluster") {
			h.seen["other cluster refused"]++
		}
		return false
	}
	if old {
		h.seen["approved from an old report"]++
	}
	if h.owner != nil && h.owner != c {
		h.owner.applied = nil
		h.surprise()
	}
	h.owner, c.applied, c.current = c, judged, true
	return true
}

// fromState returns the saved report, where a command may use it: a server is registered by a new one only.
func (h *history) fromState(c *cluster) (diskplan.Source, bool) {
	if len(c.reports) == 0 || h.owner != nil && h.owner != c {
		return diskplan.Source{}, false
	}
	return diskplan.Source{Report: c.reports[len(c.reports)-1], Earlier: true, Approved: c.inState}, true
}

func (h *history) bootstrap() {
	c := h.clusters[0]
	source, old := h.fromState(c)
	if old = old && h.IntN(2) == 0; !old {
		source = h.take(c)
	}
	if h.approve(c, "bootstrap", source, old) {
		c.inState = new(c.applied.Approval())
	}
}

// render leaves no trace in the state folder.
func (h *history) render() {
	c := h.clusters[0]
	if source, found := h.fromState(c); found && h.approve(c, "render", source, true) {
		h.reinstall()
	}
}

// upgrade goes by a new report, or by any old one through --reports.
func (h *history) upgrade() {
	c := h.clusters[0]
	if h.owner != c || len(h.osDisks()) == 0 {
		return
	}
	var source diskplan.Source
	old := len(c.reports) > 0 && h.IntN(3) > 0
	if old {
		source = diskplan.Source{Report: pick(h, c.reports...), Approved: new(c.applied.Approval())}
	} else {
		source = h.take(c)
	}
	source.Hints, source.Claimed = h.osDisks(), true
	if h.approve(c, "upgrade", source, old) {
		h.reinstall()
	}
}

// otherCluster has the second cluster take the server, or by mistake boot it with that cluster's approvals.
func (h *history) otherCluster() {
	c := h.clusters[1]
	if h.approve(c, "bootstrap", h.take(c), false) {
		h.reinstall()
		return
	}
	policy := diskplan.Policy(c.file(), number)
	approvals := report.NewApprovals(report.Approval{Name: "2", DiskIDs: []string{"elsewhere"}, Policy: &policy, Digest: "sha256:0"})
	h.execute(c.name, agent.Options{Policy: planner.DefaultPolicy(), Approvals: &approvals})
}
