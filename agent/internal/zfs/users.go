package zfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/internal/mounts"
)

// fileID names a file in every mount namespace, which its path does not.
type fileID struct{ device, inode uint64 }

func identify(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
}

// fileSet is the files and directories of a tree.
type fileSet map[fileID]bool

func (s fileSet) has(path string) bool {
	info, err := os.Stat(path)
	return err == nil && s[identify(info)]
}

// user says which process has one of the files open or mounted, or could start a pod that does; else it is "".
func (s fileSet) user() string {
	processes, _ := procfs.AllProcs()
	for _, p := range processes {
		name, _ := p.Comm() // a process may end at any time
		if name == "kubelet" {
			return "the kubelet is running"
		}
		if s.usedBy(p.PID) {
			return fmt.Sprintf("%s (process %d) uses it", name, p.PID)
		}
	}
	return ""
}

// usedBy looks only at what may be a local file, since asking a dead network mount would hang.
func (s fileSet) usedBy(pid int) bool {
	process := fmt.Sprint("/proc/", pid)
	table, _ := mounts.Read(filepath.Join(process, "mountinfo"))
	for _, m := range table {
		if strings.Contains(m.Subtree+"/", "/rook/") && s.has(filepath.Join(process, "root", m.Point)) {
			return true
		}
	}
	links, _ := filepath.Glob(filepath.Join(process, "fd", "*"))
	for _, link := range append(links, filepath.Join(process, "cwd")) {
		if target, _ := os.Readlink(link); strings.Contains(target+"/", "/rook/") && s.has(link) {
			return true
		}
	}
	return false
}
