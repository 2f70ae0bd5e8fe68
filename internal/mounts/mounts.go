// Package mounts reads the kernel's mount table. procfs would reject the whole table for one line that has a space
// in its options or is longer than 64 KiB, and it leaves paths escaped.
package mounts

import (
	"os"
	"slices"
	"strings"
)

// Own is the path of this process's table.
const Own = "/proc/self/mountinfo"

// Mount is one line of the table.
type Mount struct {
	Device  string // major:minor
	Subtree string // what of the file system is mounted
	Point   string
	Type    string
	Source  string
}

// Read returns the mounts in a mountinfo file, oldest first.
func Read(path string) ([]Mount, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	var table []Mount
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(line)
		if dash := slices.Index(fields, "-"); dash >= 6 && len(fields) > dash+2 {
			table = append(table,
				Mount{fields[2], unescape(fields[3]), unescape(fields[4]), fields[dash+1], unescape(fields[dash+2])})
		}
	}
	return table, nil
}
