package dedicated

import (
	"context"
	_ "embed" // for the script
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/storagectl/storagectl/internal/failover"
	"github.com/storagectl/storagectl/internal/text"
)

//go:embed host.sh
var hostScript string

// Where an installed server keeps our files.
const (
	markerPath   = "/etc/controlctl/marker.json"
	rosterPath   = "/etc/controlctl/roster.json"
	firewallPath = "/etc/controlctl/firewall.nft"
	agentPath    = "/usr/local/bin/storagectl"
)

// step runs a step of host.sh. Its error has a line for each line that the step complained in.
func (h *Host) step(ctx context.Context, stdin io.Reader, args ...string) ([]byte, error) {
	out, err := h.Run(ctx, text.ShellJoin(append([]string{"bash", "-c", hostScript, "dedicated"}, args...)), stdin)
	if err != nil || out.Code == 0 {
		return out.Stdout, err
	}
	lines := strings.Split(strings.TrimSpace(out.Stderr), "\n")
	last := len(lines) - 1
	errs := []error{fmt.Errorf("%.600s (step %s, exit code %d)", lines[last], args[0], out.Code)}
	for _, line := range lines[max(0, last-20):last] {
		errs = append(errs, fmt.Errorf("  | %.300s", line))
	}
	return nil, errors.Join(errs...)
}

// marker says whose OS a server runs.
type marker struct {
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	Server  int64  `json:"server"`
	Install string `json:"install"`
}

// facts is what a server says of itself.
type facts struct {
	rescue bool
	// marker and roster are zero on an OS that controlctl has not installed.
	marker marker
	roster roster
	// client is the address that our login came from.
	client          netip.Addr
	kubelet, joined bool
	// install is the one that runs, or has ended well, in this rescue system.
	install string
	// sums are the SHA-256 of our files, by path.
	sums map[string]string
}

func (h *Host) inspect(ctx context.Context, more ...string) (facts, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := h.step(ctx, nil, append([]string{"inspect", rosterPath, firewallPath, failover.ConfigPath}, more...)...)
	if err != nil {
		return facts{}, err
	}
	f := facts{rescue: h.InRescue, sums: map[string]string{}}
	for line := range strings.Lines(string(out)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "marker":
			if err := decode(value, &f.marker); err != nil {
				return facts{}, fmt.Errorf("its %s is damaged: %w", markerPath, err)
			}
		case "roster":
			if decode(value, &f.roster) != nil {
				f.roster = roster{} // another server's copy replaces it
			}
		case "client":
			f.client, _ = netip.ParseAddr(value) // not every sshd tells
		case "kubelet":
			f.kubelet = true
		case "joined":
			f.joined = true
		case "install":
			f.install = value
		case "sum":
			sum, path, _ := strings.Cut(value, "  ")
			f.sums[path] = sum
		}
	}
	return f, nil
}

func decode[T any](encoded string, into *T) error {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// encode is for our own types, which JSON can always hold.
func encode[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return append(data, '\n')
}
