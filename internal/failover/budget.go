package failover

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
)

// What all the movers of a cluster may spend in an hour. Robot allows the whole account 100 reads and
// 50 switches, so this leaves room for two more clusters and for controlctl.
const (
	readsPerCluster    = 30
	switchesPerCluster = 12
)

// budget is one mover's share of the calls. It is kept in a file, so that a restart gains nothing.
type budget struct {
	Reads    []time.Time `json:"reads"`
	Switches []time.Time `json:"switches"`

	path    string
	window  time.Duration
	masters int
}

func (b *budget) load() error {
	data, err := os.ReadFile(b.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(data, b)
}

func (b *budget) readShare() int { return max(readsPerCluster/b.masters, 2) }

func (b *budget) readsLeft() int { return b.readShare() - b.count(&b.Reads) }

func (b *budget) switchesLeft() int {
	return max(switchesPerCluster/b.masters, 1) - b.count(&b.Switches)
}

// count forgets the calls that lie outside the window, on either side, since the clock may have been set back.
func (b *budget) count(calls *[]time.Time) int {
	*calls = slices.DeleteFunc(*calls, func(at time.Time) bool { return time.Since(at).Abs() >= b.window })
	return len(*calls)
}

// spend records a call before it is made. It counts even where the file cannot be written.
func (b *budget) spend(calls *[]time.Time) error {
	*calls = append(*calls, time.Now())
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return renameio.WriteFile(b.path, data, 0o600, renameio.WithTempDir(filepath.Dir(b.path)))
}
