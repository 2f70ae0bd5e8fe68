package smart

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/test/tier"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func captures(t *testing.T, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(tier.Corpus(t, "smart", pattern))
	if len(paths) == 0 {
		t.Fatalf("the corpus has no %s", pattern)
	}
	return paths
}

func load(t *testing.T, path string) (Health, *yaml.Node) {
	t.Helper()
	docs, err := input.Load(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	h, err := FromSmartctl(path, docs[0])
	if err != nil {
		t.Fatal(err)
	}
	return h, docs[0]
}

func replay(blob []byte) *fakeATA {
	parts := map[string][]byte{}
	for len(blob) > 0 {
		end := 8 + binary.BigEndian.Uint32(blob[4:])
		parts[string(blob[:4])], blob = blob[8:end], blob[end:]
	}
	f := &fakeATA{identity: parts["IDFY"], data: parts["SMDT"], thresholds: parts["SMTH"]}
	if status := parts["SMST"]; status != nil {
		f.status = new(status[3] == 1)
	}
	return f
}

func TestRawCapturesAreReadAsSmartctlReadsThem(t *testing.T) {
	for _, path := range captures(t, "blobs/*.bin") {
		base := strings.TrimSuffix(path, ".bin")
		t.Run(filepath.Base(base), func(t *testing.T) {
			ours := scsiHealth(replay(read(t, path)))
			theirs, doc := load(t, base+".json")

			// The column is taken from the file as smartctl wrote it, past our own reader.
			var got, want []WhenFailed
			for _, a := range ours.Reading.Attributes {
				got = append(got, a.WhenFailed)
			}
			for _, row := range input.Field(doc, "ata_smart_attributes", "table").Content {
				want = append(want, map[string]WhenFailed{"now": FailingNow, "past": InThePast}[input.String(row, "when_failed")])
			}
			if !slices.Equal(got, want) {
				t.Errorf("WHEN_FAILED is %q, smartctl's %q", got, want)
			}
			if diff := cmp.Diff(theirs.Findings, ours.Findings); diff != "" {
				t.Errorf("findings (-JSON +raw):\n%s", diff)
			}

			_, result, _ := strings.Cut(string(read(t, base+".H.txt")), "SECTION ===\n")
			rejected := slices.ContainsFunc(strings.Split(result, "\n"), func(line string) bool { return line != "" && !strings.Contains(line, "PASSED") })
			if ours.CAPHRejects != rejected || theirs.CAPHRejects != rejected {
				t.Errorf("caphRejects is %t raw and %t from JSON, but smartctl -H prints:\n%s", ours.CAPHRejects, theirs.CAPHRejects, result)
			}
		})
	}
}

func TestEveryCaptureGetsItsVerdict(t *testing.T) {
	want := map[string]string{}
	for line := range strings.Lines(string(read(t, "testdata/verdicts.txt"))) {
		if name, verdict, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			want[name] = verdict
		}
	}
	for _, path := range captures(t, "*/*.json") {
		name := filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path)
		h, _ := load(t, path)
		if got := summary(h); got != want[name] && (got != "ok" || want[name] != "") {
			t.Errorf("%s %s, want %q", name, got, want[name])
		}
	}
}

const sampleCapture = `{"smartctl": {"exit_status": 4}, "device": {"name": "/dev/sda", "protocol": "ATA"}, "serial_number": "S1",
"wwn": {"naa": 5, "oui": 3152, "id": 2684354561}, "rotation_rate": 7200, "smart_status": {"passed": true},
"ata_smart_attributes": {"table": [{"id": 5, "value": 100, "worst": 100, "thresh": 10, "raw": {"value": 0}}]}}`

func judgeJSON(data string) (Health, error) {
	docs, err := input.Parse("capture", []byte(data))
	if err != nil {
		return Health{}, err
	}
	return FromSmartctl("capture", docs[0])
}

func TestIncompleteCapturesAreNeverOK(t *testing.T) {
	if h, err := judgeJSON(sampleCapture); err != nil || h.Verdict != OK || h.WWN != disk().WWN {
		t.Fatalf("the whole capture: %+v, %v", h, err)
	}
	broken := []string{
		`{"smart_status": {"passed": true}}`,
		`{"smart_status": {"passed": true}, "nvme_smart_health_information_log": {}}`,
		`{"smart_status": {"passed": true}, "nvme_smart_health_information_log": {"critical_warning": 0, "available_spare": 0}}`,
		strings.Replace(sampleCapture, `"passed": true`, "", 1),
		strings.Replace(sampleCapture, `"exit_status": 4`, `"messages": [{"string": "Warning! SMART Attribute Data Structure error: invalid SMART checksum."}]`, 1),
	}
	for i := range len(sampleCapture) {
		broken = append(broken, sampleCapture[:i])
	}
	for _, data := range broken {
		if h, err := judgeJSON(data); err == nil && h.Verdict != Unknown {
			t.Errorf("%s: %s", data, summary(h))
		}
	}
}

func FuzzSmartctl(f *testing.F) {
	f.Add(sampleCapture)
	f.Fuzz(func(t *testing.T, data string) {
		if h, err := judgeJSON(data); err == nil && h.Verdict == OK && !orZero(h.Reading.Passed) {
			t.Errorf("ok without a passed status: %+v", h)
		}
	})
}
