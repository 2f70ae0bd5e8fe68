package health_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

func of(d image.Disk) string { return fmt.Sprintf("disk=%q,serial=%q", d.WWN, d.Serial) }

func TestExporterFollowsTheLayout(t *testing.T) {
	m := node(t, 1)
	storagectl(t, "plan", "execute", "--images", m.Dir).Want(t, 0)
	_, address := startExporter(t, "--images", m.Dir, "--interval", "100ms")
	scrape, old := page(t, "http://"+address+"/metrics"), m.Disks[2]
	await(t, scrape, series("recorded_disk_missing", of(old), "0"), series("layout_drift", of(m.Disks[0]), "0"),
		series("disk_wear_ratio", of(m.Disks[0]), "0.07"), series("disk_temperature_celsius", of(old), "36"))

	m.Disks[2] = image.HDD(7)
	must(t, m.Save())
	must(t, m.Install(image.UEFI, 50, 0))
	seen := await(t, scrape, series("recorded_disk_missing", of(old), "1"), series("disk_verdict", of(m.Disks[2])+`,verdict="unknown"`, "1"),
		series("layout_drift", of(m.Disks[0]), "2"), series("layout_drift", of(m.Disks[1]), "0"))
	if regexp.MustCompile(series(`disk_\w+`, of(old), ".*")).MatchString(seen) {
		t.Errorf("the old disk still has readings:\n%s", seen)
	}
}

func TestTextfile(t *testing.T) {
	m := node(t, 2)
	write(t, m.Disks[2].SMART, hardDrive("", 60))
	hang(t, m.Disks[3])
	path := filepath.Join(t.TempDir(), "storagectl.prom")
	storagectl(t, "exporter", "--images", m.Dir, "--textfile", path, "--timeout", "3s", "--waive", m.Disks[2].Serial+":pending-sectors=60").Want(t, 0)
	for _, want := range []string{series("disk_finding", `verdict="fail",waived="true"`, "60"), series("disk_probe_success", of(m.Disks[3]), "0")} {
		if !regexp.MustCompile(want).MatchString(read(t, path)) {
			t.Errorf("no %s in:\n%s", want, read(t, path))
		}
	}
	if strings.Contains(read(t, path), "process_") {
		t.Error("the file would clash with node_exporter's own metrics")
	}
	storagectl(t, "exporter", "--images", node(t, 0).Dir, "--textfile", path+".d/x.prom").Want(t, 1, "cannot write")
}

func TestTLSAndPassword(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	m := node(t, 0)
	config := write(t, filepath.Join(m.Dir, "web.yaml"), fmt.Sprintf("tls_server_config: {cert: %q, key: %q}\nbasic_auth_users: {prometheus: %q}\n",
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), hash))
	_, address := startExporter(t, "--images", m.Dir, "--web.config.file", config)
	for prefix, want := range map[string]int{"https://prometheus:secret@": 200, "https://prometheus:wrong@": 401, "https://": 401} {
		if status, body := get(t, donor.Client(), prefix+address+"/metrics"); status != want || strings.Contains(body, "storagectl_") != (want == 200) {
			t.Errorf("%s: status %d, want %d", prefix, status, want)
		}
	}
	storagectl(t, "exporter", "--images", m.Dir, "--web.listen-address", address).Want(t, 1, "address already in use")
	storagectl(t, "exporter", "--images", m.Dir, "--web.listen-address", "127.0.0.1:0", "--web.config.file", write(t, config+"2", "tls: on")).
		Want(t, 2, "cannot use the web configuration")
}

func TestPrometheusFiresTheAlert(t *testing.T) {
	check := promtool(t)
	m := node(t, 1)
	storagectl(t, "plan", "execute", "--images", m.Dir).Want(t, 0)
	_, target := startExporter(t, "--images", m.Dir, "--interval", "100ms")
	config := write(t, filepath.Join(t.TempDir(), "prometheus.yaml"), fmt.Sprintf(
		"global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs: [{job_name: storagectl, static_configs: [{targets: [%q]}]}]\n",
		filepath.Join(tier.Root(t), "packaging/prometheus/*.rules.yaml"), target))
	_, address := start(t, tier.Program(t, tier.Prometheus, "prometheus"), "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", "127.0.0.1:0")
	query := func(q string) func() string {
		return page(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(q))
	}

	await(t, query(`sum(storagectl_disk_verdict{verdict="ok"}) == 3`), `"value"`)
	if firing := query(`ALERTS{alertstate="firing"}`)(); strings.Contains(firing, "alertname") {
		t.Fatalf("a sound node fires %s", firing)
	}
	write(t, m.Disks[0].SMART, strings.Replace(soundNVMe, `"critical_warning": 0`, `"critical_warning": 4`, 1))
	await(t, query(`ALERTS{alertname="StoragectlDiskFailing", alertstate="firing"}`), `"code":"reliability-degraded"`, m.Disks[0].Serial)

	check.Stdin = page(t, "http://"+target+"/metrics")()
	check.Run(t, "check", "metrics").Want(t, 0)

	type dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	for _, panel := range decode[dashboard](t, read(t, shipped(t, "packaging/grafana/disks.json")[0])).Panels {
		for _, target := range panel.Targets {
			if answer := query(strings.ReplaceAll(target.Expr, "$instance", ".*"))(); !strings.Contains(answer, `"status":"success"`) {
				t.Errorf("the dashboard's query %s gives %s", target.Expr, answer)
			}
		}
	}
}

// BenchmarkScrape times 10,000 scrapes of the real binary over loopback.
func BenchmarkScrape(b *testing.B) {
	m := node(b, 58)
	storagectl(b, "plan", "execute", "--images", m.Dir).Want(b, 0)
	hang(b, m.Disks[2])
	process, address := startExporter(b, "--images", m.Dir, "--timeout", "1s")
	scrape := page(b, "http://"+address+"/metrics")
	await(b, scrape, series("disk_probe_success", of(m.Disks[2]), "0"), series("disk_probe_success", of(m.Disks[59]), "1"))
	megabytes := func(field string) float64 {
		kib, err := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(read(b, fmt.Sprintf("/proc/%d/status", process.Pid)))[1], 64)
		must(b, err)
		return kib * 1024 / 1e6
	}
	for b.Loop() {
		took := make([]time.Duration, 10_000)
		for i := range took {
			start := time.Now()
			scrape()
			if took[i] = time.Since(start); i == 999 {
				b.ReportMetric(megabytes("VmRSS"), "MB-after-1000")
			}
		}
		slices.Sort(took)
		b.ReportMetric(took[5000].Seconds()*1000, "p50-ms")
		b.ReportMetric(took[9900].Seconds()*1000, "p99-ms")
		b.ReportMetric(megabytes("VmRSS"), "MB-after-10000")
		b.ReportMetric(megabytes("VmHWM"), "MB-peak")
	}
}
