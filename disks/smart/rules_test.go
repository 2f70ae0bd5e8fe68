package smart

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/storagectl/storagectl/disks"
)

func disk() disks.Disk { return disks.Disk{Name: "sda", WWN: "0x5000c500a0000001", Serial: "S:1"} }

func scsiHealth(dev scsiDevice) Health {
	r, err := readSCSI(dev, false)
	return Judge(disk(), r, err)
}

func nvmeHealthOf(dev nvmeDevice) Health {
	r, err := readNVMe(dev)
	return Judge(disk(), r, err)
}

// summary gives the verdict, each finding with its value, and "caph" where CAPH would reject the disk.
func summary(h Health) string {
	words := []string{string(h.Verdict)}
	for _, f := range h.Findings {
		words = append(words, fmt.Sprintf("%s=%d", f.Code, f.Value))
	}
	if h.CAPHRejects {
		words = append(words, "caph")
	}
	return strings.Join(words, " ")
}

func changed(f *fakeATA, change func(*fakeATA)) *fakeATA {
	change(f)
	return f
}

func TestRules(t *testing.T) {
	failing := Attribute{ID: 4, Value: 20, Worst: 20, Threshold: 20}
	hideStatus := func(f *fakeATA) { f.status = nil }
	sas := newSAS()
	sas.defects = 260
	for _, c := range []struct {
		name string
		got  Health
		want string
	}{
		{"sound", scsiHealth(hdd(counter(5, 0), counter(197, 0))), "ok"},
		{"failed status", scsiHealth(changed(hdd(), func(f *fakeATA) { f.status = new(false) })), "fail status-failed=1 caph"},
		{"failed status in fixed sense", scsiHealth(changed(hdd(), func(f *fakeATA) { f.status, f.fixedSense = new(false), true })), "fail status-failed=1 caph"},
		{"failed status outranks a corrupt page", scsiHealth(changed(hdd(), func(f *fakeATA) { f.status, f.data = new(false), nil })), "fail status-failed=1 no-answer=1 caph"},
		{"hidden status", scsiHealth(changed(hdd(), hideStatus)), "ok caph"},
		{"hidden status, failing attribute", scsiHealth(changed(hdd(failing), hideStatus)), "fail status-failed=1 failing-now=1 caph"},
		{"SMART off", scsiHealth(changed(hdd(), func(f *fakeATA) { f.identity[170] = 0; seal(f.identity) })), "unknown no-answer=1 caph"},
		{"at the threshold", scsiHealth(hdd(failing)), "fail failing-now=1 caph"},
		{"once hot", scsiHealth(hdd(Attribute{ID: 190, Value: 62, Worst: 45, Threshold: 45})), "warn failed-in-the-past=1 caph"},
		{"threshold zero", scsiHealth(hdd(Attribute{ID: 9})), "ok"},
		{"49 pending", scsiHealth(hdd(counter(197, 49))), "warn pending-sectors=49"},
		{"50 pending", scsiHealth(hdd(counter(197, 50))), "fail pending-sectors=50"},
		{"65536 pending", scsiHealth(hdd(counter(197, 65536))), "fail pending-sectors=65536"},
		{"50 uncorrectable", scsiHealth(hdd(counter(198, 50))), "fail uncorrectable-sectors=50"},
		{"reallocated", scsiHealth(hdd(counter(5, 300))), "warn reallocated-sectors=300"},
		{"999 reallocated", scsiHealth(hdd(counter(5, 999))), "warn reallocated-sectors=999"},
		{"1000 reallocated", scsiHealth(hdd(counter(5, 1000))), "fail reallocated-sectors=1000"},
		{"65536 reallocated", scsiHealth(hdd(Attribute{ID: 5, Value: 2, Worst: 2, Raw: 65536})), "fail reallocated-sectors=65536"},
		{"reallocated, and a failed self-test", scsiHealth(hdd(counter(5, 50)).withSelfTests(7)), "fail reallocated-sectors=50 self-test-failed=1"},
		{"1000 media errors", scsiHealth(hdd(counter(187, 1000))), "fail media-errors=1000"},
		{"SSD known to count reads in 198", scsiHealth(newATA("OCZ-VECTOR", 1, counter(198, 9120044))), "ok"},
		{"SSD that may count reads in 198", scsiHealth(newATA("X", 1, counter(198, 9120044))), "warn obscure-counter=1"},
		{"SSD that bears 198 out", scsiHealth(newATA("X", 1, counter(187, 2), counter(198, 5000))), "fail uncorrectable-sectors=5000 media-errors=2"},
		{"SSD with a bare part number", scsiHealth(newATA("MTFDDAK480TDS", 1, Attribute{ID: 202, Raw: 100})), "warn worn-out=100"},
		{"SSD whose life stops at 1", scsiHealth(newATA("INTEL SSDSC2", 1, Attribute{ID: 233, Value: 1})), "warn worn-out=100"},
		{"SSD with device statistics", scsiHealth(newATA("X", 1).withEnduranceUsed(104)), "warn worn-out=104"},
		{"packed", scsiHealth(hdd(counter(5, 2000<<32), counter(187, 1<<16), counter(188, 0xc000c000c), counter(197, 0x6d4bfd220002))), "warn pending-sectors=2"},
		{"no count at all", scsiHealth(hdd(counter(197, 0x10cf2e3c))), "warn obscure-counter=1"},
		{"SSD", scsiHealth(newATA("Micron_5300", 1, counter(5, 4), counter(188, 29))), "ok"},
		{"SSD that tells no rotation rate", scsiHealth(newATA("MCCOE64", 0, counter(5, 4), counter(232, 9))), "ok"},
		{"hard drive that tells none", scsiHealth(newATA("Maxtor", 0, counter(3, 900), counter(5, 4), counter(232, 9))), "warn reallocated-sectors=4"},
		{"just reset", scsiHealth(&remarking{hdd(), 6, 2}), "ok"},
		{"SSD that lost data", scsiHealth(newATA("Micron_5300", 1, counter(187, 3))), "warn media-errors=3"},
		{"self-test failed, then aborted", scsiHealth(hdd().withSelfTests(1, 7, 0)), "warn self-test-failed=1"},
		{"self-test failed, then passed", scsiHealth(hdd().withSelfTests(0, 7)), "ok"},
		{"self-test failed, no log", scsiHealth(changed(hdd(), func(f *fakeATA) { f.data[363] = 0x79; seal(f.data) })), "warn self-test-failed=1"},

		{"NVMe sound", nvmeHealthOf(newNVMe(0, 100, 99, 0)), "ok"},
		{"NVMe worn", nvmeHealthOf(newNVMe(4, 100, 100, 0)), "warn worn-out=100 caph"},
		{"NVMe worn, no warning", nvmeHealthOf(newNVMe(0, 100, 130, 0)), "warn worn-out=130"},
		{"NVMe worn, spare at threshold", nvmeHealthOf(newNVMe(4, 10, 100, 0)), "fail reliability-degraded=1 worn-out=100 caph"},
		{"NVMe worn, media errors", nvmeHealthOf(newNVMe(4, 100, 100, 2)), "fail reliability-degraded=1 worn-out=100 media-errors=2 caph"},
		{"NVMe degraded, not worn", nvmeHealthOf(newNVMe(4, 100, 3, 0)), "fail reliability-degraded=1 caph"},
		{"NVMe spare low, no warning", nvmeHealthOf(newNVMe(0, 4, 3, 0)), "fail spare-below-threshold=6"},
		{"NVMe read-only", nvmeHealthOf(newNVMe(8, 100, 3, 0)), "fail read-only=1 caph"},
		{"NVMe hot", nvmeHealthOf(newNVMe(2, 100, 3, 0)), "fail temperature-critical=38 caph"},
		{"NVMe capacitor", nvmeHealthOf(newNVMe(16, 100, 3, 0)), "fail backup-failed=1 caph"},
		{"NVMe other warning", nvmeHealthOf(newNVMe(32, 100, 3, 0)), "fail status-failed=1 caph"},
		{"NVMe media errors", nvmeHealthOf(newNVMe(0, 100, 3, 70)), "warn media-errors=70"},
		{"NVMe nonsense", nvmeHealthOf(newNVMe(0, 100, 3, 0).withNonsense()), "warn obscure-counter=1"},
		{"NVMe self-test failed", nvmeHealthOf(newNVMe(0, 100, 3, 0).withSelfTests(2, 7)), "warn self-test-failed=1"},
		{"NVMe self-test aborted", nvmeHealthOf(newNVMe(0, 100, 3, 0).withSelfTests(3)), "ok"},

		{"SAS sound", scsiHealth(newSAS()), "ok caph"},
		{"SAS predicts failure", scsiHealth(newSAS().with(0x2f, 0, 0x5d, 0x10)), "fail status-failed=1 caph"},
		{"SAS predicts failure with every answer", scsiHealth(&remarking{newSAS().with(0x2f, 0, 0x5d, 0x10), 1, 99}), "fail status-failed=1 caph"},
		{"SAS just reset", scsiHealth(&remarking{newSAS(), 6, 2}), "ok caph"},
		{"SAS resets without end", scsiHealth(&remarking{newSAS(), 6, 99}), "unknown no-answer=1 caph"},
		{"SAS errors", scsiHealth(sas.with(2, 6, 2, 0x17).with(3, 6, 1)), "warn media-errors=536 grown-defects=260 caph"},
		{"SAS self-test failed", scsiHealth(newSAS().with(0x10, 1, 0x27, 0)), "warn self-test-failed=1 caph"},
		{"SAS worn", scsiHealth(newSAS().with(0x11, 1, 0, 0, 0, 101)), "warn worn-out=101 caph"},
		{"RAID volume", scsiHealth(&fakeSAS{}), "unknown no-answer=1 caph"},
	} {
		if got := summary(c.got); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestWearIsReadFromTheVendorsAttribute(t *testing.T) {
	attributes := []Attribute{{ID: 177, Value: 81}, {ID: 202, Value: 90}, {ID: 233, Value: 97}}
	for model, want := range map[string]int64{"Samsung SSD 860": 19, "Micron_5300": 10, "INTEL SSDSC2": 3, "KINGSTON": 0} {
		if got := scsiHealth(newATA(model, 1, attributes...)).Reading.WearPercent; orZero(got) != want || want == 0 && got != nil {
			t.Errorf("%s: wear %d%%, want %d%%", model, orZero(got), want)
		}
	}
}

func TestBrokenPagesAreUnknown(t *testing.T) {
	breakages := map[string]func([]byte) []byte{
		"empty":    func([]byte) []byte { return nil },
		"short":    func(page []byte) []byte { return page[:len(page)-1] },
		"all zero": func(page []byte) []byte { return make([]byte, len(page)) },
		"all ones": func(page []byte) []byte { return slices.Repeat([]byte{0xff}, len(page)) },
		"corrupt":  func(page []byte) []byte { page[3] ^= 0x80; return page },
	}
	for how, damage := range breakages {
		nvme, sas := newNVMe(0, 100, 0, 0), newSAS()
		nvme.health, sas.logs[0x2f] = damage(nvme.health), damage(sas.logs[0x2f])
		for page, h := range map[string]Health{
			"identity":   scsiHealth(changed(hdd(), func(f *fakeATA) { f.identity = damage(f.identity) })),
			"attributes": scsiHealth(changed(hdd(), func(f *fakeATA) { f.data = damage(f.data) })),
			"thresholds": scsiHealth(changed(hdd(), func(f *fakeATA) { f.thresholds = damage(f.thresholds) })),
			"NVMe":       nvmeHealthOf(nvme),
			"SAS":        scsiHealth(sas),
		} {
			if h.Verdict != Unknown {
				t.Errorf("%s %s page: %s, want unknown", how, page, summary(h))
			}
		}
	}
}

func TestASleepingDiskIsLeftAsleep(t *testing.T) {
	sata, sas := hdd(), newSAS()
	for dev, sleeping := range map[scsiDevice]*bool{sata: &sata.asleep, sas: &sas.asleep} {
		*sleeping = true
		r, err := readSCSI(dev, true)
		if got := summary(Judge(disk(), r, err)); !strings.HasPrefix(got, "unknown asleep") || !*sleeping {
			t.Errorf("%T: %s, still asleep: %t", dev, got, *sleeping)
		}
		if h := scsiHealth(dev); h.Verdict != OK || *sleeping {
			t.Errorf("%T, allowed to wake: %s, still asleep: %t", dev, summary(h), *sleeping)
		}
		if _, err := readSCSI(dev, true); err != nil {
			t.Errorf("%T, awake: %v", dev, err)
		}
	}
}

func TestCheckAsksAllAtOnceAndOutlastsAHungDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang, release := context.WithCancel(t.Context())
		defer release()
		start := time.Now()
		health := Check(t.Context(), []disks.Disk{{Name: "hung"}, {Name: "a"}, {Name: "b"}}, func(d disks.Disk) (Reading, error) {
			if time.Sleep(4 * time.Second); d.Name == "hung" {
				<-hang.Done()
			}
			return readSCSI(hdd(), false)
		}, 5*time.Second)
		if took := time.Since(start); took != 5*time.Second || health[1].Verdict != OK || health[2].Verdict != OK {
			t.Errorf("took %s: %+v", took, health)
		}
		if h := health[0]; h.Verdict != Unknown || !strings.Contains(h.Findings[0].Message, "within 5s") {
			t.Errorf("hung disk: %+v", h)
		}
	})
}

func FuzzATA(f *testing.F) {
	seed := hdd(counter(197, 3)).withSelfTests(7)
	f.Add(seed.identity, seed.data, seed.thresholds, seed.selfTests, []byte(seed.registers(0, 0x4f, 0xc2)), true)
	f.Fuzz(func(t *testing.T, identity, data, thresholds, selfTests, sense []byte, sealed bool) {
		senseError(sense).ataRegisters()
		pages := [][]byte{identity, data, thresholds, selfTests}
		for i, page := range pages {
			if pages[i] = slices.Clone(page[:min(len(page), 512)]); sealed && len(page) >= 512 {
				seal(pages[i]) // gets the fuzzer past the checksum
			}
		}
		h := scsiHealth(&fakeATA{identity: pages[0], data: pages[1], thresholds: pages[2], selfTests: pages[3], status: new(true)})
		if h.Verdict == OK && (len(data) < 512 || len(thresholds) < 512 || len(h.Reading.Attributes) == 0) {
			t.Errorf("ok without whole pages: %+v", h)
		}
	})
}

func FuzzNVMe(f *testing.F) {
	seed := newNVMe(0, 100, 3, 0).withSelfTests(0)
	f.Add(seed.health, seed.selfTests)
	f.Fuzz(func(t *testing.T, health, selfTests []byte) {
		if h := nvmeHealthOf(fakeNVMe{health, selfTests}); h.Verdict == OK && (len(health) < 512 || health[0] != 0 || health[160] != 0) {
			t.Errorf("ok for a short page or one with a complaint: %+v", h)
		}
	})
}

func FuzzSAS(f *testing.F) {
	f.Add(newSAS().logs[0x2f], byte(3), newSAS().with(3, 6, 1).logs[3])
	f.Fuzz(func(t *testing.T, exceptions []byte, page byte, other []byte) {
		logs := map[byte][]byte{page: other}
		logs[0x2f] = exceptions
		if h := scsiHealth(&fakeSAS{logs: logs}); h.Verdict == OK && len(exceptions) < 10 {
			t.Errorf("ok without a status: %+v", h)
		}
	})
}
