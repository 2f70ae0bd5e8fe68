package diskplan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Source is what is known of a server.
type Source struct {
	report.Report
	// Name, Hints and Claimed are those of its HetznerBareMetalHost, where it has one.
	Name    string
	Hints   []string
	Claimed bool
	// StaysInstalled makes a warning of whatever would stop only the host's next install.
	StaysInstalled bool
	// Earlier marks a report that an earlier run saved, so the host may have been carved since.
	Earlier bool
	// Approved is the host's last approval, where one is known. It stays nil for a report that this run took.
	Approved *report.Approval
	// Path is the file that it was read from, and Objects are the Kubernetes objects in that.
	Path    string
	Objects []kube.Object
}

// Registration is what Cluster API knows of a server.
type Registration struct {
	Name  string
	Hints []string
	// Consumer is the machine that claims the server, or empty.
	Consumer string
}

// Registered returns s with what host says, which may be nil.
func (s Source) Registered(host *Registration) Source {
	if host != nil {
		s.Name, s.Hints, s.Claimed = host.Name, host.Hints, host.Consumer != ""
	}
	return s
}

// findReport reads dir/SERVER.json or .yaml, in any form that "storagectl --from" takes.
func findReport(dir string, server int64) (source Source, found bool, err error) {
	var path string
	for _, ending := range []string{".json", ".yaml", ".yml"} {
		candidate := filepath.Join(dir, fmt.Sprint(server, ending))
		if _, err := os.Stat(candidate); errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return Source{}, false, fault.Inputf("cannot read %s: %w", candidate, errors.Unwrap(err)).Hintf("check the folder's permissions")
		}
		if path != "" {
			return Source{}, false, fault.Inputf("server %d has two reports, %s and %s", server, path, candidate).Hintf("remove the older one")
		}
		path = candidate
	}
	if path == "" {
		return Source{}, false, nil
	}
	data, err := input.Read(path, nil)
	if err == nil {
		source.Report, err = report.Parse(path, data)
	}
	if err != nil || source.Kind != "" {
		return source, err == nil, err
	}
	source.Path = path
	source.Objects, err = kube.Parse(path, data)
	return source, err == nil, err
}

// Folders are where reports lie. Either may be "".
type Folders struct {
	// Given is the operator's, and goes before Saved, which is in the state folder.
	Given, Saved string
}

// Check refuses a Given that is no folder, which would otherwise be passed over for other sources.
func (f Folders) Check() error {
	if f.Given == "" {
		return nil
	}
	const hint = "--reports takes a folder with a SERVER.json or SERVER.yaml for each server"
	switch info, err := os.Stat(f.Given); {
	case err != nil:
		return fault.Inputf("cannot read the reports in %s: %w", f.Given, errors.Unwrap(err)).Hintf(hint)
	case !info.IsDir():
		return fault.Inputf("%s is not a folder", f.Given).Hintf(hint)
	}
	return nil
}

// Find returns the first report of server.
func (f Folders) Find(server int64) (source Source, found bool, err error) {
	if f.Given != "" {
		source, found, err = findReport(f.Given, server)
	}
	if !found && err == nil && f.Saved != "" {
		source, found, err = findReport(f.Saved, server)
		source.Earlier = found
	}
	return source, found, err
}
