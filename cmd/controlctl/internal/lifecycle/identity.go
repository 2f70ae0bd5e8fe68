package lifecycle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const idLength = 16

var (
	validID    = regexp.MustCompile(`^[0-9a-f]{16}$`)
	serverName = regexp.MustCompile(`^(.+)-(?:master|node)-\d+$`)
)

// record says whose a state folder is. The release wrote only the id.
type record struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Project is [machine.Proposal.Project] of the last run that may have left something behind.
	Project string `json:"project,omitempty"`
	// Guest marks a folder that did not create the cluster, and has no key of its own.
	Guest bool `json:"guest,omitempty"`
}

// identity is what tells a cluster from another of its name.
type identity struct {
	record
	key    state.Key
	newKey bool
}

// stored returns the state folder's record, whose id is "" where it has none. An id is first derived
// from the key, so that either of the two files is enough to find the cluster again.
func stored(dir *state.Dir) (record, error) {
	r, found, err := state.Load[record](dir, state.IdentityFile)
	if found && !validID.MatchString(r.ID) {
		return record{}, fault.Failf("%s: is damaged: %q is not a cluster id", dir.Path(state.IdentityFile), r.ID).
			Hintf("move that file away, and keep the rest of the folder")
	}
	if found || err != nil {
		return r, err
	}
	key, found, err := dir.Key()
	if !found {
		return record{}, err
	}
	return record{ID: idOf(key)}, nil
}

// ownRecord is stored, and refuses a folder that was copied from a cluster of another name.
func (c *Cloud) ownRecord() (record, error) {
	r, err := stored(c.State)
	if err != nil {
		return r, err
	}
	owner := r.Name
	// A damaged file is reported by whatever needs it.
	if facts, _, _ := state.Load[placement.Facts](c.State, placement.FactsFile); owner == "" && len(facts.Existing) > 0 {
		if parts := serverName.FindStringSubmatch(facts.Existing[0].Name); parts != nil {
			owner = parts[1]
		}
	}
	if owner != "" && owner != c.Cluster.Name {
		return record{}, fault.Refusef("state folder %s: belongs to the cluster %q, and the file is for %q", c.State.Path(),
			owner, c.Cluster.Name).
			Hintf("nothing was changed; a cluster cannot be renamed, and a new one needs no copy of a state folder, so move this one away")
	}
	return r, nil
}

func idOf(key state.Key) string {
	sum := sha256.Sum256([]byte(key.Public()))
	return hex.EncodeToString(sum[:])[:idLength]
}

// loadIdentity makes up in memory what the state folder lacks.
func (c *Cloud) loadIdentity(ctx context.Context, backupID string) (identity, error) {
	r, err := c.ownRecord()
	if err == nil && r.ID == "" && c.managed() {
		r, err = c.guestRecord(ctx, backupID)
	}
	if err != nil || r.Guest {
		return identity{record: r}, err
	}
	key, found, err := c.State.Key()
	if err == nil && !found {
		key, err = c.State.NewKey()
	}
	if err != nil {
		return identity{}, err
	}
	r.ID = cmp.Or(r.ID, idOf(key))
	return identity{record: r, key: key, newKey: !found}, nil
}

func (i identity) save(dir *state.Dir, name, project string) error {
	if i.newKey {
		if err := dir.SaveKey(i.key); err != nil {
			return err
		}
	}
	return state.Save(dir, state.IdentityFile, record{ID: i.ID, Name: name, Project: project, Guest: i.Guest})
}

func (i identity) publicKey() string {
	if i.Guest {
		return ""
	}
	return i.key.Public()
}

// checkProject keeps a state folder to one project. Other credentials are the same project's where they
// show the cluster.
func (c *Cloud) checkProject(r *prepared) error {
	servers := len(r.before.Existing)
	if !r.Found && r.identity.Project != r.Project && (r.identity.Project != "" || servers > 0) {
		return fault.Refusef("state folder %s: its cluster %s was not found; the credentials, "+
			"provider or resource group may be those of another project",
			c.State.Path(), c.Cluster.Name).
			Hintf("use the original ones, or give the cluster in this project another name or a --state-dir of its own").
			Hintf("if the folder's cluster no longer exists, move the folder away")
	}
	if servers > 0 && len(r.Nodes) == 0 {
		r.Risks = append(r.Risks, fmt.Sprintf("the state folder lists %s of this cluster, but none was found; "+
			"the credentials may be those of another project", text.Count(servers, "server")))
		r.before = placement.Facts{}
	}
	return nil
}

// findID returns the cluster's id: the state folder's, else the one that the provider's labels show,
// else "".
func (c *Cloud) findID(ctx context.Context) (string, error) {
	if r, err := c.ownRecord(); r.ID != "" || err != nil {
		return r.ID, err
	}
	ids, err := c.Provider.IDs(ctx)
	if len(ids) == 0 {
		return "", err
	}
	if len(ids) > 1 {
		return "", fault.Refusef("cluster %s: %s does not say which of the ids %s is its own", c.Cluster.Name, c.State.Path(),
			strings.Join(ids, ", ")).
			Hintf("pass the --state-dir that it was created with; destroy also takes --cluster-id")
	}
	c.Console.Warnf("%s does not know the cluster %s; according to its labels, it has the id %s", c.State.Path(), c.Cluster.Name, ids[0])
	return ids[0], nil
}
