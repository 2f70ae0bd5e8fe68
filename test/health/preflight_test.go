package health_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
)

// node returns two NVMe disks that run an OS, and hard drives, all sound and each with a capture.
func node(tb testing.TB, hardDrives int) *image.Machine {
	tb.Helper()
	m := &image.Machine{Dir: tb.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1)}}
	for i := range hardDrives {
		m.Disks = append(m.Disks, image.HDD(i))
	}
	for i := range m.Disks {
		d, content := &m.Disks[i], soundNVMe
		if i >= 2 {
			d.Name, content = fmt.Sprint("hdd", i), hardDrive("", 0)
		}
		d.SMART = write(tb, filepath.Join(m.Dir, d.Name+".json"), content)
	}
	must(tb, m.Save())
	must(tb, m.Install(image.UEFI, 50, 0, 1))
	return m
}

// hang turns a disk's capture into a pipe that nobody writes, so that asking it blocks in the kernel.
func hang(tb testing.TB, d image.Disk) {
	tb.Helper()
	must(tb, os.Remove(d.SMART))
	must(tb, syscall.Mkfifo(d.SMART, 0o600))
}

func TestPreflightGate(t *testing.T) {
	dir := t.TempDir()
	sound, warn, fail := write(t, dir+"/ok", hardDrive("OK", 0)), write(t, dir+"/warn", hardDrive("WARN", 2)), write(t, dir+"/fail", hardDrive("FAIL", 529))
	unknown := write(t, dir+"/unknown", `{"smartctl": {"messages": [{"string": "open failed", "severity": "error"}]}}`)
	for _, c := range []struct {
		args  string
		code  int
		print string
	}{
		{"--from " + sound + " --role control-plane", 0, "accepts"},
		{"--from " + warn, 0, "2 pending sectors"},
		{"--from " + warn + " --role control-plane", 3, "--waive WARN:pending-sectors=2"},
		{"--from " + sound + " --from " + fail, 3, "disk FAIL (sda) does not pass for a worker node"},
		{"--from " + sound + " --from " + fail + " --exclude fail", 0, "OK"},
		{"--from " + fail + " --waive fail:pending-sectors=529", 0, "waived"},
		{"--from " + fail + " --waive fail:pending-sectors=528", 3, "has lapsed: the value is now 529"},
		{"--from " + fail + " --waive fail:pending-sectors", 0, "accepts any value"},
		{"--from " + fail + " --waive other:pending-sectors", 3, "names none of these disks"},
		{"--from " + unknown, 3, "smartctl reports: open failed"},
		{"--from " + sound + " --disk sda", 2, "sda names none of these disks"},
		{"--from " + sound + " --waive OK", 2, "ID:CODE[=VALUE]"},
		{"--from " + sound + " --role master", 2, "is not a role"},
		{"--from " + sound + " --timeout 0s", 2, "is not a positive duration"},
		{"--from " + write(t, dir+"/cut", hardDrive("CUT", 0)[:200]), 2, "complete, well-formed JSON"},
		{"--from " + write(t, dir+"/lsblk", `{"blockdevices": []}`), 2, "is not the JSON output of smartctl"},
		{"--from " + sound + " --from " + write(t, dir+"/none", `[]`), 2, "holds no disk's health"},
	} {
		storagectl(t, append([]string{"preflight"}, strings.Fields(c.args)...)...).Want(t, c.code, c.print)
	}
}

func TestPastedCapturesAndSavedResults(t *testing.T) {
	pasted := "\ufeffroot@rescue ~ # for d in a b; do smartctl -ja /dev/sd$d; done\n" + hardDrive("A", 0) + strings.Replace(hardDrive("B", 60), `"value": 60`, `"value": "60"`, 1)
	preflight := func(stdin string) string {
		return binary.Command{Path: binary.Build(t, "storagectl"), Stdin: stdin}.Run(t, "preflight", "--from", "-", "-o", "json").Want(t, 3, `"Health"`).Stdout
	}
	first := preflight(strings.ReplaceAll(pasted, "\n", "\r\n"))
	if health := bySerial(t, first); health["A"].Verdict != smart.OK || health["B"].Verdict != smart.Fail || health["B"].CAPHRejects {
		t.Errorf("%+v", health)
	}
	if again := preflight(first); again != first {
		t.Errorf("its own output reads back as:\n%s", again)
	}
}

func TestTicket(t *testing.T) {
	dir := t.TempDir()
	sound, bad := write(t, dir+"/ok", hardDrive("KEEP", 0)), write(t, dir+"/bad", hardDrive("SWAP\x1b[2J\nX", 529))
	out := storagectl(t, "preflight", "--ticket", "--from", sound, "--from", bad).Want(t, 3, "replace 1 drive", "529 pending sectors", "EXAMPLE 4TB", "WHEN_FAILED")
	if swap, keep, _ := strings.Cut(out.Stdout, "must stay"); !strings.Contains(swap, `SWAP\x1b[2J\nX`) || strings.Contains(swap, "KEEP") || !strings.Contains(keep, "KEEP") {
		t.Errorf("the serials are not where they belong:\n%s", out.Stdout)
	}
	if table := storagectl(t, "preflight", "--from", bad); strings.Contains(out.Stdout+out.Stderr+table.Stdout, "\x1b") {
		t.Error("a serial's escape reached the screen")
	}
	unasked := write(t, dir+"/unasked", `{"smartctl": {"messages": [{"string": "No such device", "severity": "error"}]}}`)
	if out := storagectl(t, "preflight", "--ticket", "--from", unasked).Want(t, 3, "could not be queried"); out.Stdout != "" {
		t.Errorf("a ticket for a disk that was never asked:\n%s", out.Stdout)
	}
	if out := storagectl(t, "preflight", "--ticket", "--from", sound).Want(t, 0, "nothing to ask for"); out.Stdout != "" {
		t.Errorf("a ticket for a sound disk:\n%s", out.Stdout)
	}
}

func TestPreflightOnImages(t *testing.T) {
	m := node(t, 1)
	m.Disks[1].SMART = ""
	must(t, m.Save())
	health := bySerial(t, storagectl(t, "preflight", "--images", m.Dir, "-o", "json").Want(t, 0).Stdout)
	if health[m.Disks[0].Serial].Verdict != smart.OK || health[m.Disks[1].Serial].Verdict != smart.Unknown {
		t.Errorf("%+v", health)
	}
	hang(t, m.Disks[2])
	storagectl(t, "preflight", "--images", m.Dir, "--timeout", "100ms", "--disk", m.Disks[2].Serial).Want(t, 3, "did not answer within 100ms")
}

func TestARecordedDiskThatHasVanishedFails(t *testing.T) {
	m := node(t, 2)
	storagectl(t, "plan", "execute", "--images", m.Dir).Want(t, 0)
	storagectl(t, "preflight", "--images", m.Dir).Want(t, 0)
	gone := m.Disks[3]
	m.Disks = m.Disks[:3]
	must(t, m.Save())
	saved := write(t, filepath.Join(t.TempDir(), "report.json"), storagectl(t, "report", "--images", m.Dir).Want(t, 0).Stdout)
	for _, source := range []string{"--images=" + m.Dir, "--from=" + saved} {
		health := bySerial(t, storagectl(t, "preflight", source, "-o", "json").Want(t, 3, gone.WWN, "storagectl replace").Stdout)
		if h := health[gone.Serial]; len(health) != 4 || h.Verdict != smart.Fail || h.Findings[0].Code != "disk-missing" {
			t.Errorf("%s: %+v", source, health)
		}
		swap, keep, _ := strings.Cut(storagectl(t, "preflight", source, "--ticket").Want(t, 3, "replace 1 drive").Stdout, "must stay")
		if !strings.Contains(swap, gone.Serial) || !strings.Contains(swap, "no longer detects") || strings.Count(keep, "Example") != 3 {
			t.Errorf("%s: the ticket asks for\n%s\nand keeps\n%s", source, swap, keep)
		}
		storagectl(t, "preflight", source, "--disk", gone.Serial).Want(t, 3, "disk-missing")
		storagectl(t, "preflight", source, "--exclude", gone.Serial).Want(t, 0)
	}

	m.Disks = append(m.Disks, image.HDD(7))
	must(t, m.Save())
	storagectl(t, "replace", "--images", m.Dir, "--old", gone.WWN, "--new", m.Disks[3].WWN, "--yes").Want(t, 0)
	storagectl(t, "preflight", "--images", m.Dir).Want(t, 0)
}

func TestADiskFromAnotherMachineMakesNoneMissing(t *testing.T) {
	m, other := node(t, 0), &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(4), image.NVMe(5), image.HDD(5)}}
	must(t, other.Install(image.UEFI, 50, 0, 1))
	storagectl(t, "plan", "execute", "--images", other.Dir).Want(t, 0)
	storagectl(t, "plan", "execute", "--images", m.Dir).Want(t, 0)
	m.Disks = append(m.Disks, other.Disks[2])
	must(t, errors.Join(os.Rename(other.Path(2), m.Path(2)), m.Save()))
	storagectl(t, "preflight", "--images", m.Dir).Want(t, 0)
}

func modified(t *testing.T, m *image.Machine) (times []time.Time) {
	t.Helper()
	for i := range m.Disks {
		info, err := os.Stat(m.Path(i))
		must(t, err)
		times = append(times, info.ModTime())
	}
	return times
}

func TestPlanExecuteGate(t *testing.T) {
	failing := func() (*image.Machine, string) {
		m := node(t, 1)
		write(t, m.Disks[2].SMART, hardDrive("", 529))
		return m, m.Disks[2].Serial + ":pending-sectors"
	}
	execute := func(m *image.Machine, args ...string) binary.Result {
		return storagectl(t, append([]string{"plan", "execute", "--images", m.Dir}, args...)...)
	}

	m, waiver := failing()
	before := fmt.Sprint(modified(t, m))
	execute(m).Want(t, 3, "not healthy: 529 pending sectors", "--ignore-health")
	execute(m, "--waive", waiver+"=500").Want(t, 3, "has lapsed")
	if fmt.Sprint(modified(t, m)) != before {
		t.Error("a refused run wrote to a disk")
	}
	saved := write(t, filepath.Join(t.TempDir(), "report.json"), storagectl(t, "report", "--images", m.Dir).Want(t, 0, `"verdict": "fail"`).Stdout)
	storagectl(t, "preflight", "--from", saved).Want(t, 3, "529 pending sectors")
	storagectl(t, "plan", "show", "--from", saved).Want(t, 3, "not healthy")
	plan := storagectl(t, "plan", "show", "--from", saved, "--waive", waiver+"=529", "-o", "json").Want(t, 0)

	approval := func(upTo int) string {
		return write(t, filepath.Join(t.TempDir(), "approvals.yaml"), fmt.Sprintf(
			"{apiVersion: storagectl/v1, kind: Approvals, hosts: [{name: a, diskIDs: [%q], waivers: ['%s=%d'], digest: %q}]}",
			m.Disks[0].WWN, waiver, upTo, decode[struct{ Digest string }](t, plan.Stdout).Digest))
	}
	execute(m, "--approved", approval(528)).Want(t, 3, "not healthy")
	execute(m, "--approved", approval(529), "-o", "json").Want(t, 0, `"create"`)

	// A re-image, after which an OS disk has failed too: its data still comes back.
	must(t, m.Install(image.UEFI, 50, 0, 1))
	write(t, m.Disks[0].SMART, strings.Replace(soundNVMe, `"critical_warning": 0`, `"critical_warning": 1`, 1))
	execute(m, "-o", "json").Want(t, 0, `"restore"`, "has the verdict fail")

	m, _ = failing()
	execute(m, "--ignore-health", "-o", "json").Want(t, 0, `"create"`, "has the verdict fail")

	m = node(t, 1)
	write(t, m.Disks[2].SMART, hardDrive("", 2))
	execute(m, "--role", "control-plane").Want(t, 3, "2 pending sectors")
	execute(m).Want(t, 0, "has the verdict warn")
}
