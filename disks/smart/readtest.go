package smart

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

// The speeds below which CAPH rejects a disk. A healthy one is several times faster.
const (
	minHDDKiBps = 20_000
	minSSDKiBps = 40_000
)

const (
	readAttempts = 3
	readFor      = time.Second
	readAtMost   = 256 * disks.MiB
	readBlock    = disks.MiB
)

// sample is one attempt of the read test.
type sample struct {
	kiBps int64
	busy  string // what else was using the disk
	// failed is the disk's error, and untested is ours.
	failed, untested error
}

// ReadTest measures a short direct read of the disk at path, and returns h with what that showed.
func ReadTest(ctx context.Context, h Health, path string, timeout time.Duration) Health {
	sysfs := filepath.Join("/sys/class/block", filepath.Base(path))
	return readTest(h, func(attempt int) sample {
		s, err := within(ctx, readFor+timeout, func() sample { return measure(path, sysfs, attempt) })
		if err != nil {
			return sample{failed: err}
		}
		return s
	})
}

func readTest(h Health, measure func(attempt int) sample) Health {
	floor := int64(minHDDKiBps)
	if h.Type == disks.SSD || h.Type == disks.NVMe {
		floor = minSSDKiBps
	}
	var (
		best int64
		busy string
		idle int
	)
	for attempt := 0; attempt < readAttempts && best < floor; attempt++ {
		s := measure(attempt)
		switch {
		case s.untested != nil:
			h.add(readInconclusive, OK, 1, "the read test could not run: %v", s.untested)
			return h
		case s.failed != nil:
			h.add(readError, Fail, 1, "the read test failed: %v", s.failed)
			h.CAPHRejects = true
			return h
		case s.busy != "":
			busy = s.busy
		default:
			idle++
		}
		best = max(best, s.kiBps)
	}
	h.ReadKiBps = &best
	switch speed := float64(best) / 1024; {
	case best >= floor:
	case idle < 2: // one slow attempt may have been a spin-up
		h.add(readInconclusive, OK, 1,
			"the read test is inconclusive: %.1f MiB/s while %s; repeat it when the disk is idle", speed, busy)
	default:
		h.add(slowRead, Fail, 1, "the idle disk read %.1f MiB/s at best in %d attempts; a healthy one exceeds %.0f MiB/s",
			speed, readAttempts, float64(floor)/1024)
		h.CAPHRejects = true
	}
	return h
}

func measure(path, sysfs string, attempt int) sample {
	const largestSector = 4096
	f, err := device.Open(path, largestSector, false)
	if err != nil {
		return sample{untested: err}
	}
	defer f.Close()
	buffer := make([]byte, readBlock)

	// Each attempt reads afresh, so that the disk's cache cannot answer.
	offset := int64(attempt) * readAtMost
	if size, _ := f.Seek(0, io.SeekEnd); size < offset+readAtMost {
		offset = 0
	}
	var read int64
	before, start := bytesMoved(sysfs), time.Now()
	for err == nil && read < readAtMost && time.Since(start) < readFor {
		var n int
		n, err = f.ReadAt(buffer, offset+read)
		read += int64(n)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return sample{failed: err}
	}
	s := sample{kiBps: int64(float64(read/disks.KiB) / time.Since(start).Seconds())}
	if bytesMoved(sysfs)-before-read > 256*disks.KiB {
		s.busy = "other work used the disk"
	}
	if array := syncingArray(sysfs); array != "" {
		s.busy = array + " was syncing"
	}
	return s
}

// bytesMoved returns how much the kernel has read from and written to a disk.
func bytesMoved(sysfs string) int64 {
	stat, _ := os.ReadFile(filepath.Join(sysfs, "stat"))
	fields := strings.Fields(string(stat))
	if len(fields) < 7 {
		return 0
	}
	read, _ := strconv.ParseInt(fields[2], 10, 64)
	written, _ := strconv.ParseInt(fields[6], 10, 64)
	return (read + written) * 512
}

// syncingArray names an md array on the disk that is being rebuilt or checked.
func syncingArray(sysfs string) string {
	whole, _ := filepath.Glob(filepath.Join(sysfs, "holders", "*"))
	parts, _ := filepath.Glob(filepath.Join(sysfs, filepath.Base(sysfs)+"*", "holders", "*"))
	for _, holder := range append(whole, parts...) {
		action, err := os.ReadFile(filepath.Join(holder, "md", "sync_action"))
		if a := strings.TrimSpace(string(action)); err == nil && a != "idle" && a != "frozen" {
			return filepath.Base(holder)
		}
	}
	return ""
}
