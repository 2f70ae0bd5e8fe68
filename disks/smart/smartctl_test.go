package smart

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

func captured(t *testing.T, fields string) Health {
	t.Helper()
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(`{"smart_status": {"passed": true}, `+fields+`}`), &doc); err != nil {
		t.Fatal(err)
	}
	h, err := FromSmartctl("capture.json", doc.Content[0])
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestAHollowCaptureIsUnknown(t *testing.T) {
	for fields, want := range map[string]string{
		`"ata_smart_attributes": {"table": [{"id": 5, "value": 0, "raw": {"value": 0}}, {"id": 197}]}`: "blank",
		`"ata_smart_attributes": {"table": [{"id": 197, "value": 100, "raw": {"value": -5}}]}`:         "corrupt",
		`"nvme_smart_health_information_log": {"critical_warning": 0, "temperature": 30}`:              "no available_spare",
		`"device": {"protocol": "SCSI"}`: "no error counters",
	} {
		if h := captured(t, fields); h.Verdict != Unknown || !strings.Contains(h.Findings[0].Message, want) {
			t.Errorf("%s: got %s %+v, want unknown for %q", fields, h.Verdict, h.Findings, want)
		}
	}
}

func TestCapturesOfKnownTraps(t *testing.T) {
	for file, want := range map[string]string{
		"many-reallocated": "fail reallocated-sectors=8200 self-test-failed=1",
		"worn-sata-ssd":    "warn worn-out=100",
		"vendor-attribute": "ok",
		"huge-counter":     "ok",
	} {
		if h, _ := load(t, "testdata/"+file+".json"); summary(h) != want || orZero(h.Reading.PowerOnHours) > 100_000 {
			t.Errorf("%s: got %q after %d hours, want %q", file, summary(h), orZero(h.Reading.PowerOnHours), want)
		}
	}
	ssd := func(id, value, raw, name string) string {
		return `"rotation_rate": 0, "ata_smart_attributes": {"table": [{"id": ` + id + `, "name": "` + name + `", "value": ` + value +
			`, "raw": {"value": ` + raw + `}}]}`
	}
	const nvme = `"nvme_smart_health_information_log": {"critical_warning": 0, "available_spare": 100, "available_spare_threshold": 10,
		"percentage_used": 1, "media_errors": `
	hours := ssd("9", "99", "1", "Power_On_Hours")
	for fields, want := range map[string]string{
		ssd("198", "100", "5000", "Host_Reads_GiB"):                      "ok",
		ssd("197", "100", "5000", "Not_In_Use"):                          "ok",
		ssd("198", "100", "5000", "Uncor_Read_Error_Ct"):                 "fail uncorrectable-sectors=5000",
		ssd("169", "0", "9", "Remaining_Lifetime_Perc"):                  "warn worn-out=100",
		ssd("233", "0", "7", "Media_Wearout_Indicator"):                  "ok", // the name that smartctl gives any unknown 233
		hours + `, "endurance_used": {"current_percent": 120}`:           "warn worn-out=120",
		nvme + `340282366920938463463374607431768211455}`:                "warn obscure-counter=1",
		nvme + `1.8446744073709552e+19}`:                                 "warn obscure-counter=1",
		nvme + `1000}`:                                                   "fail media-errors=1000",
		`"device": {"protocol": "SCSI"}, "scsi_grown_defect_list": 1000`: "fail grown-defects=1000 caph",

		hours + `, "ata_device_statistics": {"pages": [{"number": 7, "table": [{"offset": 8, "value": 101}]}]}`: "warn worn-out=101",
	} {
		if got := summary(captured(t, fields)); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestTheProtocolIsReadInAnyCase(t *testing.T) {
	if got := summary(captured(t, `"device": {"protocol": " scsi"}, "scsi_grown_defect_list": 2`)); got != "warn grown-defects=2 caph" {
		t.Errorf("got %q", got)
	}
}

func TestTheTicketSparesADiskThatWasNeverAsked(t *testing.T) {
	for name, h := range map[string]Health{
		"SMART off":       scsiHealth(changed(hdd(), func(f *fakeATA) { f.identity[170] = 0; seal(f.identity) })),
		"RAID volume":     scsiHealth(&remarking{newSAS(), 5, 99}),
		"no status page":  scsiHealth(&fakeSAS{}),
		"partial capture": captured(t, `"serial_number": "S"`),
		"USB bridge":      captured(t, `"smartctl": {"messages": [{"severity": "error", "string": "/dev/sdc: Unknown USB bridge"}]}`),
		"blank page":      scsiHealth(changed(hdd(), func(f *fakeATA) { f.data = make([]byte, 512) })),
		"no device node":  Judge(disk(), Reading{}, fs.ErrNotExist),
		"asleep":          Judge(disk(), Reading{}, ErrAsleep),
		"not root":        captured(t, `"smartctl": {"messages": [{"severity": "error", "string": "open failed: Permission denied"}]}`),
	} {
		if ticket := Ticket([]Health{h}); ticket != nil || h.Verdict != Unknown {
			t.Errorf("%s: %s, with the ticket %q", name, h.Verdict, ticket)
		}
	}
}

func TestTheTicketAsksForOneSwapAtATime(t *testing.T) {
	silent, broken := Judge(disk(), Reading{}, Silent(time.Second)), scsiHealth(&remarking{newSAS(), 4, 99})
	for _, health := range [][]Health{{silent}, {broken}, {silent, broken}} {
		ticket := Ticket(health)
		inTurn := slices.ContainsFunc(ticket, func(line string) bool { return strings.Contains(line, "one at a time") })
		if ticket == nil || inTurn != (len(health) > 1) {
			t.Errorf("the ticket for %d faulty disks: %q", len(health), ticket)
		}
	}
}
