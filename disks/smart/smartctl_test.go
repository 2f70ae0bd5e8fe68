package smart

import (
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
