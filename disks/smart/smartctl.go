package smart

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// FromSmartctl judges one document of "smartctl --json" output. name is what messages call its file.
func FromSmartctl(name string, doc *yaml.Node) (Health, error) {
	s, err := decodeSmartctl(name, doc)
	if err != nil {
		return Health{}, err
	}
	d := s.disk()
	d.Name = cmp.Or(d.Name, filepath.Base(name))
	reading, err := s.reading(doc)
	return Judge(d, reading, err), nil
}

// ReadCapture answers as a [Probe] does, from a file of "smartctl --json" output for one disk.
func ReadCapture(path string) (Reading, error) {
	docs, err := input.Load(path, nil)
	if err != nil {
		return Reading{}, err
	}
	if len(docs) > 1 {
		return Reading{}, fmt.Errorf("%s holds %d captures, and should hold one", path, len(docs))
	}
	s, err := decodeSmartctl(path, docs[0])
	if err != nil {
		return Reading{}, err
	}
	return s.reading(docs[0])
}

func decodeSmartctl(name string, doc *yaml.Node) (s smartctlJSON, err error) {
	has := func(key string) bool { return input.Field(doc, key) != nil }
	if !has("smartctl") && !has("json_format_version") && !has("smart_status") {
		return s, fault.Inputf("%s is not the JSON output of smartctl", name).Hintf(`save it with "smartctl --json --all /dev/DISK"`)
	}
	err = input.Decode(doc, &s).Err(name)
	for _, p := range []Protocol{ATA, NVMe, SCSI} {
		if strings.EqualFold(strings.TrimSpace(string(s.Device.Protocol)), string(p)) {
			s.Device.Protocol = p
		}
	}
	return s, err
}

type smartctlJSON struct {
	Smartctl struct {
		Messages []struct {
			String   string `json:"string"`
			Severity string `json:"severity"`
		} `json:"messages"`
	} `json:"smartctl"`
	Device struct {
		Name     string   `json:"name"`
		Protocol Protocol `json:"protocol"`
	} `json:"device"`
	Model        string `json:"model_name"`
	Serial       string `json:"serial_number"`
	Firmware     string `json:"firmware_version"`
	RotationRate *int   `json:"rotation_rate"`
	WWN          struct {
		NAA uint64 `json:"naa"`
		OUI uint64 `json:"oui"`
		ID  uint64 `json:"id"`
	} `json:"wwn"`
	Status struct {
		Passed *bool `json:"passed"`
	} `json:"smart_status"`
	Temperature struct {
		Current int64 `json:"current"`
	} `json:"temperature"`
	PowerOn struct {
		Hours *wideCount `json:"hours"`
	} `json:"power_on_time"`
	Endurance struct {
		Percent *int64 `json:"current_percent"`
	} `json:"endurance_used"`

	ATAAttributes struct {
		Table []attributeJSON `json:"table"`
	} `json:"ata_smart_attributes"`
	ATAData struct {
		SelfTest ataSelfTestJSON `json:"self_test"`
	} `json:"ata_smart_data"`
	ATAStatistics struct {
		Pages []struct {
			Number int `json:"number"`
			Table  []struct {
				Offset int        `json:"offset"`
				Value  *wideCount `json:"value"`
			} `json:"table"`
		} `json:"pages"`
	} `json:"ata_device_statistics"`
	ATASelfTests map[string]struct { // "standard" or "extended"
		Table []ataSelfTestJSON `json:"table"`
	} `json:"ata_smart_self_test_log"`

	Namespaces []struct {
		EUI64 struct {
			OUI uint64 `json:"oui"`
			ID  uint64 `json:"ext_id"`
		} `json:"eui64"`
	} `json:"nvme_namespaces"`
	NVMeLog       *nvmeHealth `json:"nvme_smart_health_information_log"`
	NVMeSelfTests struct {
		Table []struct {
			Result valueJSON `json:"self_test_result"`
		} `json:"table"`
	} `json:"nvme_self_test_log"`

	SCSIModel    string              `json:"scsi_model_name"`
	SCSIRevision string              `json:"scsi_revision"`
	SCSIUnitID   string              `json:"logical_unit_id"`
	SCSIDefects  *wideCount          `json:"scsi_grown_defect_list"`
	SCSIWear     *int64              `json:"scsi_percentage_used_endurance_indicator"`
	SCSIErrors   map[string]struct { // "read", "write" or "verify"
		Uncorrected wideCount `json:"total_uncorrected_errors"`
	} `json:"scsi_error_counter_log"`
}

type valueJSON struct {
	Value int64 `json:"value"`
}

type ataSelfTestJSON struct {
	Status valueJSON `json:"status"`
}

type attributeJSON struct {
	ID   uint8  `json:"id"`
	Name string `json:"name"`
	// smartctl leaves out what its drive database marks as invalid.
	Value      *uint8 `json:"value"`
	Worst      *uint8 `json:"worst"`
	Threshold  uint8  `json:"thresh"`
	WhenFailed string `json:"when_failed"`
	Raw        struct {
		Value wideCount `json:"value"`
	} `json:"raw"`
}

func (s smartctlJSON) disk() disks.Disk {
	d := disks.Disk{Name: strings.TrimPrefix(s.Device.Name, "/dev/"),
		Serial: s.Serial, Model: cmp.Or(s.Model, s.SCSIModel), WWN: s.SCSIUnitID}
	if d.Name == "-" { // smartctl replayed a recording
		d.Name = ""
	}
	if s.WWN.NAA != 0 {
		d.WWN = fmt.Sprintf("0x%x%06x%09x", s.WWN.NAA, s.WWN.OUI, s.WWN.ID)
	}
	if len(s.Namespaces) == 1 && s.Namespaces[0].EUI64.ID != 0 {
		d.WWN = fmt.Sprintf("eui.%06x%010x", s.Namespaces[0].EUI64.OUI, s.Namespaces[0].EUI64.ID)
	}
	switch {
	case s.Device.Protocol == NVMe:
		d.Type = disks.NVMe
	case s.solidState():
		d.Type = disks.SSD
	case s.RotationRate != nil:
		d.Type = disks.HDD
	}
	return d
}

func (s smartctlJSON) solidState() bool { return s.RotationRate != nil && *s.RotationRate == 0 }

func (s smartctlJSON) reading(doc *yaml.Node) (Reading, error) {
	r := Reading{Protocol: s.Device.Protocol, Firmware: cmp.Or(s.Firmware, s.SCSIRevision), SolidState: s.solidState()}
	var err error
	switch {
	case s.NVMeLog != nil:
		err = s.readNVMe(&r, doc)
	case r.Protocol == SCSI:
		err = s.readSCSI(&r, doc)
	default:
		err = s.readATA(&r)
	}
	r.Passed = cmp.Or(s.Status.Passed, r.Passed)
	r.PowerOnHours = cmp.Or(s.PowerOn.Hours.hours(), r.PowerOnHours)
	r.wornAtLeast(s.enduranceUsed())
	if s.Temperature.Current != 0 {
		r.Celsius = &s.Temperature.Current
	}
	if err == nil && r.Passed == nil {
		err = captureLacks("overall status")
	}
	for _, m := range s.Smartctl.Messages {
		r.FromAttributes = r.FromAttributes || strings.Contains(m.String, "based on an Attribute check")
		corrupt := strings.Contains(m.String, "SMART Attribute") && strings.Contains(m.String, "invalid SMART checksum")
		if corrupt || err != nil && m.Severity == "error" {
			err = fmt.Errorf("smartctl reports: %s", strings.TrimSpace(m.String))
			break
		}
	}
	return r, err
}

// enduranceUsed is in the device statistics, from which smartctl 7.5 copies it to a field of its own.
func (s smartctlJSON) enduranceUsed() *int64 {
	for _, page := range s.ATAStatistics.Pages {
		for _, row := range page.Table {
			if page.Number == 7 && row.Offset == 8 && row.Value != nil {
				return new(max(int64(*row.Value), orZero(s.Endurance.Percent)))
			}
		}
	}
	return s.Endurance.Percent
}

func captureLacks(what string) error {
	return fmt.Errorf(`the capture holds no %s; "smartctl --json --all" asks for it`, what)
}

func (s smartctlJSON) readATA(r *Reading) error {
	var table []Attribute
	names := map[uint8]string{}
	for _, row := range s.ATAAttributes.Table {
		if row.ID == 0 {
			continue
		}
		names[row.ID] = row.Name
		a := Attribute{
			ID: row.ID, Value: orZero(row.Value), Worst: orZero(cmp.Or(row.Worst, row.Value)), Threshold: row.Threshold,
			Raw: int64(row.Raw.Value),
		}
		if row.Value != nil {
			a.WhenFailed = whenFailed(a.Value, a.Worst, a.Threshold)
		}
		switch row.WhenFailed {
		case "now":
			a.WhenFailed = FailingNow
		case "past":
			a.WhenFailed = cmp.Or(a.WhenFailed, InThePast)
		}
		table = append(table, a)
	}
	if len(table) == 0 {
		return captureLacks("SMART data")
	}
	if err := r.setAttributes(table, names, s.Model, s.RotationRate != nil); err != nil {
		return err
	}
	log := s.ATASelfTests["extended"].Table
	if len(log) == 0 {
		log = s.ATASelfTests["standard"].Table
	}
	var results []int64
	for _, test := range log {
		results = append(results, test.Status.Value>>4)
	}
	r.SelfTestFailed = lastSelfTestFailed(ATA, append(results, s.ATAData.SelfTest.Status.Value>>4))
	return nil
}

func (s smartctlJSON) readNVMe(r *Reading, doc *yaml.Node) error {
	warns := orZero(s.NVMeLog.CriticalWarning) != 0 // which is an answer by itself
	for _, field := range []string{"available_spare", "available_spare_threshold", "percentage_used", "media_errors"} {
		if !warns && input.Field(doc, "nvme_smart_health_information_log", field) == nil {
			return captureLacks(field)
		}
	}
	var results []int64
	for _, test := range s.NVMeSelfTests.Table {
		results = append(results, test.Result.Value)
	}
	r.SelfTestFailed = lastSelfTestFailed(NVMe, results)
	return s.NVMeLog.fill(r)
}

func (s smartctlJSON) readSCSI(r *Reading, doc *yaml.Node) error {
	var uncorrected *wideCount
	for _, counters := range s.SCSIErrors {
		uncorrected = new(saturatingAdd(orZero(uncorrected), counters.Uncorrected))
	}
	r.MediaErrors, r.GrownDefects = r.faults("media errors", uncorrected), r.faults("grown defects", s.SCSIDefects)
	r.WearPercent = s.SCSIWear
	var results []int64
	for i := range selfTestSlots {
		var result valueJSON
		if n := input.Field(doc, fmt.Sprint("scsi_self_test_", i), "result"); n != nil && len(input.Decode(n, &result)) == 0 {
			results = append(results, result.Value)
		}
	}
	r.SelfTestFailed = lastSelfTestFailed(SCSI, results)
	if s.SCSIDefects == nil && uncorrected == nil && s.SCSIWear == nil { // a SAS disk passes with hundreds of each
		return captureLacks("error counters")
	}
	return nil
}
