package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/examples"
	"github.com/storagectl/storagectl/internal/fault"
)

// Examples names the files that [Example] can start from, the default first.
func Examples() []string {
	return []string{"hcloud", "bare-metal", "cluster-api", "azure", "hypershift"}
}

var nameLine = regexp.MustCompile(`(?m)^name: .*$`)

// Example returns a commented cluster file. An empty name keeps the example's own.
func Example(example, name string) ([]byte, error) {
	if !slices.Contains(Examples(), fold(example)) {
		return nil, fault.Inputf("there is no example %q", example).Hintf("choose one of %s", strings.Join(Examples(), ", "))
	}
	data, err := examples.Files.ReadFile(fold(example) + ".yaml")
	if err != nil || name == "" {
		return data, err
	}
	if !clusterName.MatchString(fold(name)) {
		return nil, fault.Inputf("%q is not a valid cluster name", name).Hintf("use %s", clusterRule)
	}
	return nameLine.ReplaceAllLiteral(data, fmt.Appendf(nil, "name: %q", fold(name))), nil
}

// Schema returns the cluster file's JSON Schema.
func Schema() ([]byte, error) { return examples.Files.ReadFile("cluster.schema.json") }

// Create writes a new file, and never replaces one.
func Create(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fault.Refusef("%s already exists, and was left as it is", path).
			Hintf("name another file with -f, or print the example with -f -")
	}
	if err != nil {
		return fault.Failf("%w", err).Hintf("check that the folder exists and is writable")
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
