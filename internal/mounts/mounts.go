// Package mounts reads the kernel's mount table. It undoes the escaping of paths, which procfs leaves in place.
package mounts

import (
	"strings"

	"github.com/prometheus/procfs"
)

// Mount is one line of the table.
type Mount = *procfs.MountInfo

// Own returns this process's mounts, oldest first.
func Own() ([]Mount, error) { return Unescaped(procfs.GetMounts()) }

// Unescaped takes the result of a procfs call that reads a mount table.
func Unescaped(table []Mount, err error) ([]Mount, error) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for _, m := range table {
		m.Root, m.MountPoint, m.Source = unescape(m.Root), unescape(m.MountPoint), unescape(m.Source)
	}
	return table, err
}
