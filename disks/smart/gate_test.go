package smart

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
)

func gate(t *testing.T, role Role, waivers ...string) Gate {
	t.Helper()
	g := Gate{Role: role}
	for _, s := range waivers {
		w, err := ParseWaiver(s)
		if err != nil {
			t.Fatal(err)
		}
		g.Waivers = append(g.Waivers, w)
	}
	return g
}

func TestGate(t *testing.T) {
	few, many := scsiHealth(hdd(counter(197, 2))), scsiHealth(hdd(counter(197, 60), counter(5, 1)))
	silent := Judge(disk(), Reading{}, nil)
	virtual := Judge(disks.Disk{Virtual: true}, Reading{}, nil)
	virtualFailing := many
	virtualFailing.Virtual = true
	for _, c := range []struct {
		name   string
		gate   Gate
		health Health
		want   string
	}{
		{"warn on a worker", Gate{}, few, ""},
		{"warn on a control plane", gate(t, ControlPlane), few, "pending-sectors"},
		{"fail", Gate{}, many, "pending-sectors"},
		{"unknown", Gate{}, silent, "no-answer"},
		{"unknown and virtual", gate(t, ControlPlane), virtual, ""},
		{"failing and virtual", Gate{}, virtualFailing, "pending-sectors"},
		{"waived by WWN", gate(t, Worker, "5000C500A0000001:Pending-Sectors=60"), many, ""},
		{"waived by a serial with a colon", gate(t, Worker, "s:1:pending-sectors"), many, ""},
		{"lapsed", gate(t, Worker, "S:1:pending-sectors=59"), many, "pending-sectors"},
		{"another disk's waiver", gate(t, Worker, "S2:pending-sectors"), many, "pending-sectors"},
		{"a kernel name is no ID", gate(t, Worker, "sda:pending-sectors"), many, "pending-sectors"},
		{"one finding only", gate(t, ControlPlane, "S:1:pending-sectors"), many, "reallocated-sectors"},
		{"a saved mark counts for nothing", Gate{}, gate(t, Worker, "S:1:pending-sectors").Mark(many), "pending-sectors"},
	} {
		var got []string
		for _, f := range c.gate.Blocking(c.health) {
			got = append(got, string(f.Code))
		}
		if strings.Join(got, " ") != c.want || (c.gate.Reason(c.health) == "") != (c.want == "") {
			t.Errorf("%s: stopped by %q (%s), want %q", c.name, got, c.gate.Reason(c.health), c.want)
		}
	}
}

func TestAPinnedWaiverLapses(t *testing.T) {
	pinned := Gate{Waivers: gate(t, Worker, "S:1:pending-sectors").Pinned([]Health{scsiHealth(hdd(counter(197, 60)))})}
	worse := scsiHealth(hdd(counter(197, 61)))
	want := "[the waiver 0x5000c500a0000001:pending-sectors=60 has lapsed: the value is now 61]"
	if got := fmt.Sprint(pinned.Remarks([]Health{worse})); got != want || pinned.Reason(worse) == "" {
		t.Errorf("got %s, want %s and a refusal", got, want)
	}
}

func TestBadWaivers(t *testing.T) {
	for s, want := range map[string]string{
		"S1": "write ID:CODE", ":worn-out": "write ID:CODE", "S1:": "the codes are", "S1:pending-sector": `did you mean "pending-sectors"`,
		"S1:worn-out=": "not a count", "S1:worn-out=-1": "not a count",
	} {
		if _, err := ParseWaiver(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", s, err, want)
		}
	}
}

func TestReadTest(t *testing.T) {
	slow, fast, busy := sample{kiBps: 30_000}, sample{kiBps: 40_000}, sample{busy: "md1 was syncing"}
	for _, c := range []struct {
		kind    disks.Type
		samples []sample // all of which must be taken
		want    string
	}{
		{disks.HDD, []sample{slow}, "ok"},
		{disks.SSD, []sample{slow, fast}, "ok"},
		{disks.SSD, []sample{slow, slow, slow}, "fail slow-read=1 caph"},
		{disks.NVMe, []sample{slow, busy, busy}, "ok read-inconclusive=1"},
		{disks.NVMe, []sample{busy, slow, slow}, "fail slow-read=1 caph"},
		{disks.SSD, []sample{slow, {failed: errors.New("input/output error")}}, "fail read-error=1 caph"},
		{disks.SSD, []sample{{untested: os.ErrPermission}}, "ok read-inconclusive=1"},
	} {
		taken := 0
		h := readTest(Health{Type: c.kind, Verdict: OK}, func(i int) sample { taken++; return c.samples[i] })
		if summary(h) != c.want || taken != len(c.samples) {
			t.Errorf("%s %v: %q after %d attempts, want %q", c.kind, c.samples, summary(h), taken, c.want)
		}
	}
}

func TestASyncingArrayIsNoticed(t *testing.T) {
	sysfs := filepath.Join(t.TempDir(), "sda")
	for array, action := range map[string]string{"sda2/holders/md0": "idle\n", "sda3/holders/md1": "resync\n"} {
		dir := filepath.Join(sysfs, array, "md")
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "sync_action"), []byte(action), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	if got := syncingArray(sysfs); got != "md1" {
		t.Errorf("got %q, want md1", got)
	}
}
