package lifecycle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	recordFile = "cluster.json"
	idLength   = 16
)

var validID = regexp.MustCompile(`^[0-9a-f]{16}$`)

type record struct {
	ID string `json:"id"`
}

// identity is what tells a cluster from another of its name.
type identity struct {
	id     string
	key    state.Key
	newKey bool
}

// storedID returns the id that the state folder holds, or "". An id is first derived from the key,
// so that either of the two files is enough to find the cluster again.
func storedID(dir *state.Dir) (string, error) {
	r, found, err := state.Load[record](dir, recordFile)
	if found && !validID.MatchString(r.ID) {
		return "", fault.Failf("%s: is damaged: %q is no cluster id", dir.Path(recordFile), r.ID).
			Hintf("move that file away, and keep the rest of the folder")
	}
	if found || err != nil {
		return r.ID, err
	}
	key, found, err := dir.Key()
	if !found {
		return "", err
	}
	return idOf(key), nil
}

func idOf(key state.Key) string {
	sum := sha256.Sum256([]byte(key.Public()))
	return hex.EncodeToString(sum[:])[:idLength]
}

// loadIdentity makes up in memory what the state folder lacks.
func loadIdentity(dir *state.Dir) (identity, error) {
	id, err := storedID(dir)
	if err != nil {
		return identity{}, err
	}
	key, found, err := dir.Key()
	if err == nil && !found {
		key, err = dir.NewKey()
	}
	if err == nil && id == "" {
		id = idOf(key)
	}
	return identity{id: id, key: key, newKey: !found}, err
}

func (i identity) save(dir *state.Dir) error {
	if i.newKey {
		if err := dir.SaveKey(i.key); err != nil {
			return err
		}
	}
	return state.Save(dir, recordFile, record{ID: i.id})
}

// findID returns the cluster's id: the state folder's, else the one that the provider's labels show,
// else "".
func (c *Cloud) findID(ctx context.Context) (string, error) {
	if id, err := storedID(c.State); id != "" || err != nil {
		return id, err
	}
	ids, err := c.Provider.IDs(ctx)
	if len(ids) == 0 {
		return "", err
	}
	if len(ids) > 1 {
		return "", fault.Refusef("cluster %s: %s does not say which of the ids %s is its own", c.Cluster.Name, c.State.Path(), strings.Join(ids, ", ")).
			Hintf("pass the --state-dir that it was created with; destroy also takes --cluster-id")
	}
	c.Console.Warnf("%s does not know the cluster %s; going by its labels, it has the id %s", c.State.Path(), c.Cluster.Name, ids[0])
	return ids[0], nil
}
