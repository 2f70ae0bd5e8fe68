// Package released shows that today's programs open what the released ones stored.
//
// Everything in testdata but the cluster files was written by the programs of commit 27b621f, and manifests-2 by the
// first that had those templates. A failure here means that an update would strand a user's disks or re-image their
// machines: fix the product, and leave the files alone.
//
// To add a case, build that commit, and name the folder of its two programs. Only absent files are written:
//
//	STORAGECTL_RELEASED=/path/to/bin go test ./test/released
package released

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/test/binary"
)

// programs is storagectl and controlctl of one version.
type programs struct{ storagectl, controlctl string }

func today(t *testing.T) programs {
	t.Helper()
	return programs{binary.Build(t, "storagectl"), binary.Build(t, "controlctl")}
}

// golden returns the path of a file or folder in testdata. Where it is absent, record writes it with the release.
func golden(t *testing.T, name string, record func(release programs, path string)) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	must(t, err)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	dir := os.Getenv("STORAGECTL_RELEASED")
	if dir == "" {
		t.Fatalf("%s is missing; the package comment says how to record it", path)
	}
	record(programs{filepath.Join(dir, "storagectl"), filepath.Join(dir, "controlctl")}, path)
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-released +today):\n%s", what, diff)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func write(t *testing.T, content string, path ...string) string {
	t.Helper()
	name := filepath.Join(path...)
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func decode[T any](t *testing.T, document string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, document)
	}
	return value
}

// plan is the part of a plan that no release may change. It shares no type with the product.
type plan struct {
	Digest  string
	OSDisks []string
	Disks   []struct {
		WWN, Serial string
		Partitions  []struct {
			Role, GUID, Action    string
			Number                int
			StartBytes, SizeBytes int64
		}
	}
}

// with returns the plan with that action for every partition.
func (p plan) with(action string) plan {
	for _, d := range p.Disks {
		for i := range d.Partitions {
			d.Partitions[i].Action = action
		}
	}
	return p
}
