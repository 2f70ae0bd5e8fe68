package smart

import (
	"errors"
	"fmt"
)

// nvmeDevice sends admin commands, which return size bytes.
type nvmeDevice interface {
	admin(opcode uint8, namespace, dword10 uint32, size int) ([]byte, error)
}

const (
	nvmeGetLog   = 0x02
	nvmeIdentify = 0x06

	nvmeHealthLog   = 0x02
	nvmeSelfTestLog = 0x06

	nvmeIdentifySize    = 4096
	nvmeSelfTestEntry   = 28
	nvmeSelfTestLogSize = 4 + selfTestSlots*nvmeSelfTestEntry

	wholeController = 0xffffffff
)

func nvmeLog(dev nvmeDevice, id uint32, size int) ([]byte, error) {
	return dev.admin(nvmeGetLog, wholeController, uint32(size/4-1)<<16|id, size)
}

func identifyNVMe(dev nvmeDevice) ([]byte, error) {
	const controller = 1
	id, err := dev.admin(nvmeIdentify, 0, controller, nvmeIdentifySize)
	if err != nil {
		return nil, err
	}
	return id, checkFilled("the controller's identity", id, nvmeIdentifySize)
}

func nvmeCanSelfTest(id []byte) bool { return id[256]&(1<<4) != 0 }

func readNVMe(dev nvmeDevice) (Reading, error) {
	r := Reading{Protocol: NVMe}
	page, err := nvmeLog(dev, nvmeHealthLog, pageSize)
	if err != nil {
		return r, fmt.Errorf("cannot read the NVMe health log: %w", err)
	}
	health, err := parseNVMeHealth(page)
	if err == nil {
		err = health.fill(&r)
	}
	if err != nil {
		return r, err
	}

	// The verdict stands without the rest, which not every controller offers.
	if id, err := identifyNVMe(dev); err == nil {
		r.Firmware = padded(id[64:72])
		if nvmeCanSelfTest(id) {
			log, _ := nvmeLog(dev, nvmeSelfTestLog, nvmeSelfTestLogSize)
			r.SelfTestFailed = lastSelfTestFailed(NVMe, parseNVMeSelfTests(log))
		}
	}
	return r, nil
}

// nvmeHealth is the health log, with the names that smartctl gives its fields.
type nvmeHealth struct {
	CriticalWarning *int64    `json:"critical_warning"`
	Celsius         *int64    `json:"temperature"`
	Spare           int64     `json:"available_spare"`
	SpareThreshold  int64     `json:"available_spare_threshold"`
	Wear            int64     `json:"percentage_used"`
	PowerOnHours    wideCount `json:"power_on_hours"`
	MediaErrors     wideCount `json:"media_errors"`
}

func parseNVMeHealth(page []byte) (nvmeHealth, error) {
	if err := checkFilled("the NVMe health log", page, pageSize); err != nil {
		return nvmeHealth{}, err
	}
	h := nvmeHealth{
		CriticalWarning: new(int64(page[0])), Spare: int64(page[3]), SpareThreshold: int64(page[4]), Wear: int64(page[5]),
		PowerOnHours: wideCount(littleEndian(page[128:144])), MediaErrors: wideCount(littleEndian(page[160:176])),
	}
	if kelvin := littleEndian(page[1:3]); kelvin != 0 {
		h.Celsius = new(kelvin - 273)
	}
	return h, nil
}

// fill checks the values, as the log has no checksum, and puts them in r.
func (h nvmeHealth) fill(r *Reading) error {
	celsius := orZero(h.Celsius)
	switch {
	case h.CriticalWarning == nil, *h.CriticalWarning == 0 && h.Spare == 0 && h.SpareThreshold == 0 && celsius <= 0:
		return errors.New("the NVMe health log is blank")
	case h.Spare > 100, h.SpareThreshold > 100, celsius > 200, min(h.Spare, h.SpareThreshold, h.Wear, int64(h.MediaErrors)) < 0:
		return errors.New("the NVMe health log is corrupt: it holds impossible values")
	}
	r.SolidState, r.Passed, r.CriticalWarning = true, new(*h.CriticalWarning == 0), h.CriticalWarning
	r.Celsius, r.PowerOnHours, r.MediaErrors = h.Celsius, h.PowerOnHours.hours(), r.faults("media errors", &h.MediaErrors)
	r.WearPercent, r.SparePercent, r.SpareThresholdPercent = &h.Wear, &h.Spare, &h.SpareThreshold
	return nil
}

func parseNVMeSelfTests(log []byte) []int64 {
	var results []int64
	for at := 4; at+nvmeSelfTestEntry <= len(log); at += nvmeSelfTestEntry {
		results = append(results, int64(log[at]&0x0f))
	}
	return results
}
