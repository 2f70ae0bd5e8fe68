package manual

import (
	"flag"
	"fmt"
	"html"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

var update = flag.Bool("update", false, "draw the pictures in docs again") //nolint:gochecknoglobals // the testing package parses it

const columns = 100

// onTerminal returns what a program prints on a pseudo-terminal.
func onTerminal(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer master.Close()
	fd := int(master.Fd())
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: columns}))
	n, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	cmd.Stdout, cmd.Stderr, cmd.Env = terminal, terminal, append(cmd.Env, "TERM=xterm")
	must(t, cmd.Start())
	must(t, terminal.Close())
	out, _ := io.ReadAll(master) // ends with EIO once the program has gone
	_ = cmd.Wait()               // the callers check the output
	return strings.TrimSpace(strings.ReplaceAll(string(out), "\r", ""))
}

var styled = regexp.MustCompile(`\x1b\[(\d+)m([^\x1b]*)\x1b\[0m|([^\x1b]+)`)

func draw(screen string) string {
	const cell, row, margin = 8, 18, 14
	colours := map[string]string{"": "#c9d1d9", "1": "#ffffff", "2": "#6e7681", "32": "#3fb950", "34": "#58a6ff", "35": "#bc8cff"}
	lines := strings.Split(screen, "\n")
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="ui-monospace,Menlo,Consolas,monospace" font-size="13">`+
		"\n"+`<rect width="100%%" height="100%%" rx="6" fill="#0d1117"/>`+"\n", columns*cell+2*margin, len(lines)*row+2*margin)
	for i, line := range lines {
		x, y := margin, margin+i*row
		for _, run := range styled.FindAllStringSubmatch(line, -1) {
			text := run[2] + run[3]
			if bar := utf8.RuneCountInString(text) - utf8.RuneCountInString(strings.TrimLeft(text, "█▓▒░")); bar > 0 {
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="14" fill="%s"/>`+"\n", x, y+2, bar*cell, colours[run[1]])
			} else if strings.TrimSpace(text) != "" {
				fmt.Fprintf(&svg, `<text x="%d" y="%d" textLength="%d" fill="%s" xml:space="preserve">%s</text>`+"\n",
					x, y+14, utf8.RuneCountInString(text)*cell, colours[run[1]], html.EscapeString(text))
			}
			x += utf8.RuneCountInString(text) * cell
		}
	}
	return svg.String() + "</svg>\n"
}

func TestThePictureIsWhatATerminalShows(t *testing.T) {
	const line = "plan show --os-size 80 --zfs-pool-size 220"
	m := exampleMachine(t, image.NVMe(0), image.NVMe(1), image.HDD(0))
	screen := onTerminal(t, exec.CommandContext(t.Context(), binary.Build(t, "storagectl"), append(strings.Fields(line), "--images", m.Dir)...))
	// 81.5, 220 and 174.9 GiB in 96 cells.
	if bar := "\x1b[34m" + strings.Repeat("█", 16) + "\x1b[0m\x1b[32m" + strings.Repeat("▓", 45) + "\x1b[0m\x1b[35m" + strings.Repeat("▒", 35) + "\x1b[0m"; !strings.Contains(screen, bar) {
		t.Errorf("no proportional bar in:\n%s", screen)
	}
	wantPicture(t, "plan.svg", "$ storagectl "+line+"\n"+screen)
}

// TestTheREADMEsPictureShowsBootstrap draws the approval, up to the question whether to install.
func TestTheREADMEsPictureShowsBootstrap(t *testing.T) {
	t.Parallel()
	r := newReader(t, "metal")
	r.Rent(1234567, 1234568, 1234569)
	for _, server := range r.Site.Servers {
		for i, disk := range server.Disks {
			server.Disks[i].SMART = filepath.Join(server.Dir, disk.Name+".json")
			must(t, os.WriteFile(server.Disks[i].SMART, fmt.Appendf(nil, healthyNVMe, disk.Serial), 0o600))
		}
		must(t, server.Save())
	}
	r.Type("controlctl init --example bare-metal && sed -i '/^workers:/,$d' cluster.yaml").Want(t, 0)
	cmd := exec.CommandContext(t.Context(), binary.Build(t, "controlctl"), append([]string{"bootstrap"}, r.Tunnels...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = r.Shell.Dir, r.Shell.Env, strings.NewReader("y\nn\n")
	screen := onTerminal(t, cmd)
	approval := regexp.MustCompile(`(?s)╭─.*▓.*\[y/N\]\x1b\[0m`).FindString(screen)
	if approval == "" {
		t.Fatalf("no disk bars and no question in:\n%s", screen)
	}
	wantPicture(t, "bootstrap.svg", "$ controlctl bootstrap\n...\n"+approval)
}

const healthyNVMe = `{"json_format_version": [1, 0], "smartctl": {"version": [7, 3]}, "serial_number": %q,
	"device": {"name": "/dev/nvme0", "protocol": "NVMe"}, "smart_status": {"passed": true},
	"nvme_smart_health_information_log": {"critical_warning": 0, "temperature": 35, "available_spare": 100,
		"available_spare_threshold": 10, "percentage_used": 3, "media_errors": 0, "power_on_hours": 900}}`

func wantPicture(t *testing.T, name, screen string) {
	t.Helper()
	picture, path := draw(screen), filepath.Join(tier.Root(t), "docs", name)
	if *update {
		must(t, os.WriteFile(path, []byte(picture), 0o644))
	}
	if saved, _ := os.ReadFile(path); string(saved) != picture {
		t.Errorf(`%s is out of date; run "go test ./test/manual -update"`, path)
	}
}

func TestHelpFitsTheTerminal(t *testing.T) {
	for _, line := range []string{"storagectl", "storagectl plan execute", "controlctl bootstrap"} {
		words := strings.Fields(line)
		screen := onTerminal(t, exec.CommandContext(t.Context(), binary.Build(t, words[0]), append(words[1:], "--help")...))
		for row := range strings.Lines(screen) {
			if utf8.RuneCountInString(row) > columns || !strings.Contains(screen, "--debug") {
				t.Errorf("%s --help has the line %q", line, row)
			}
		}
	}
}
