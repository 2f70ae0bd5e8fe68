// Package health_test runs preflight, the health gate and the exporter as users do.
package health_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/test/binary"
)

func storagectl(tb testing.TB, args ...string) binary.Result {
	tb.Helper()
	return binary.Command{Path: binary.Build(tb, "storagectl")}.Run(tb, args...)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// write replaces the file in one step, as an exporter may be reading it.
func write(tb testing.TB, path, content string) string {
	tb.Helper()
	must(tb, os.WriteFile(path+".new", []byte(content), 0o644))
	must(tb, os.Rename(path+".new", path))
	return path
}

func read(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	must(tb, err)
	return string(data)
}

func decode[T any](tb testing.TB, data string) (out T) {
	tb.Helper()
	if err := json.Unmarshal([]byte(data), &out); err != nil {
		tb.Fatalf("%v in:\n%s", err, data)
	}
	return out
}

// bySerial reads the output of preflight -o json.
func bySerial(tb testing.TB, output string) map[string]smart.Health {
	tb.Helper()
	health := map[string]smart.Health{}
	for _, h := range decode[struct{ Disks []smart.Health }](tb, output).Disks {
		health[h.Serial] = h
	}
	return health
}

// hardDrive is smartctl's output for a disk that says PASSED.
func hardDrive(serial string, pending int) string {
	quoted, _ := json.Marshal(serial)
	return fmt.Sprintf(`{"smartctl": {"exit_status": 0}, "device": {"name": "/dev/sda", "protocol": "ATA"},
  "model_name": "EXAMPLE 4TB", "serial_number": %s, "rotation_rate": 7200, "smart_status": {"passed": true},
  "ata_smart_attributes": {"table": [%s]}}
`, quoted, strings.Join([]string{
		attribute(5, 0), attribute(9, 31000), attribute(187, 0), attribute(188, 0), attribute(194, 36), attribute(197, pending), attribute(198, 0), attribute(199, 0),
	}, ",\n"))
}

func attribute(id, raw int) string {
	return fmt.Sprintf(`{"id": %d, "value": 100, "worst": 100, "thresh": 0, "raw": {"value": %d}}`, id, raw)
}

const soundNVMe = `{"smartctl": {}, "device": {"protocol": "NVMe"}, "smart_status": {"passed": true}, "nvme_smart_health_information_log":
  {"critical_warning": 0, "temperature": 41, "available_spare": 100, "available_spare_threshold": 10, "percentage_used": 7, "media_errors": 0}}`

// start runs a server until the test ends, and returns it with the address that it logged.
func start(tb testing.TB, program string, args ...string) (*os.Process, string) {
	tb.Helper()
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	must(tb, err)
	ctx, stop := context.WithCancel(context.WithoutCancel(tb.Context()))
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr, cmd.WaitDelay = log, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	must(tb, cmd.Start())
	tb.Cleanup(func() {
		stop()
		if _ = cmd.Wait(); !cmd.ProcessState.Success() || tb.Failed() {
			tb.Errorf("%s: %s\n%s", program, cmd.ProcessState, read(tb, log.Name()))
		}
		log.Close()
	})
	listening := regexp.MustCompile(`Listening on" address=(\S+)\n`)
	return cmd.Process, listening.FindStringSubmatch(await(tb, func() string { return read(tb, log.Name()) }, listening.String()))[1]
}

func startExporter(tb testing.TB, args ...string) (*os.Process, string) {
	tb.Helper()
	return start(tb, binary.Build(tb, "storagectl"), append([]string{"exporter", "--web.listen-address=127.0.0.1:0"}, args...)...)
}

// await returns what look gives once that matches every pattern.
func await(tb testing.TB, look func() string, patterns ...string) string {
	tb.Helper()
	for deadline := time.Now().Add(4 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		seen, lacking := look(), ""
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(seen) {
				lacking = pattern
			}
		}
		if lacking == "" {
			return seen
		}
		if time.Now().After(deadline) {
			tb.Fatalf("never saw %s in:\n%s", lacking, seen)
		}
	}
}

func get(tb testing.TB, client *http.Client, url string) (status int, body string) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	must(tb, err)
	response, err := client.Do(request)
	must(tb, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(tb, err)
	return response.StatusCode, string(data)
}

func page(tb testing.TB, url string) func() string {
	return func() string {
		_, body := get(tb, http.DefaultClient, url)
		return body
	}
}

// series is a pattern for one line of a scrape.
func series(name, labels, value string) string {
	return fmt.Sprintf(`(?m)^storagectl_%s\{.*%s.*\} %s$`, name, labels, value)
}
