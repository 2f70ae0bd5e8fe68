package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/storagectl/storagectl/internal/fault"
)

// version rises when an older controlctl would misread a document.
const version = 1

type document[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Save writes value to the named file as versioned JSON, unless the file already says so.
func Save[T any](d *Dir, name string, value T) error {
	data, err := json.MarshalIndent(document[T]{Version: version, Data: value}, "", "  ")
	if err != nil {
		return fmt.Errorf("%s: %w", d.Path(name), err)
	}
	data = append(data, '\n')
	if old, _, _ := d.Read(name); bytes.Equal(old, data) {
		return nil
	}
	return d.Write(name, data)
}

// Load reads what [Save] wrote; found is false where there is no such file.
func Load[T any](d *Dir, name string) (value T, found bool, err error) {
	data, found, err := d.Read(name)
	if !found {
		return value, false, err
	}
	var doc document[json.RawMessage]
	err = json.Unmarshal(data, &doc)
	switch {
	case err != nil:
	case doc.Version > version:
		return value, false, fault.Refusef("%s: has version %d, and this controlctl reads up to %d",
			d.Path(name), doc.Version, version).
			Hintf("use the newer controlctl that wrote it")
	case doc.Version < 1:
		err = errors.New("no version")
	default:
		err = json.Unmarshal(doc.Data, &value)
	}
	if err != nil {
		return value, false, fault.Failf("%s: is damaged: %w", d.Path(name), err).
			Hintf("restore that file from a backup, or move it away and keep the rest of the folder")
	}
	return value, true, nil
}
