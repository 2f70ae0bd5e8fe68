package azure

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// leaseLife ends the leases whose process we cannot see.
const leaseLife = 24 * time.Hour

// newLease returns a tag's key that names this machine and process. Its value is the time.
func newLease() string { return fmt.Sprintf("%s%d-%s", localLeases(), os.Getpid(), rand.Text()[:4]) }

func localLeases() string {
	host, _ := os.Hostname()
	// Containers can share a host name, and cannot see each other's processes.
	processes, _ := os.Readlink("/proc/self/ns/pid")
	return fmt.Sprintf("%s%.4x-", forwardPrefix, sha256.Sum256([]byte(host+processes)))
}

func isLease(key string) bool { return strings.HasPrefix(key, forwardPrefix) }

func leaseLives(key, value string) bool {
	if rest, local := strings.CutPrefix(key, localLeases()); local {
		digits, _, _ := strings.Cut(rest, "-")
		if pid, _ := strconv.Atoi(digits); pid <= 0 || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return false
		}
	}
	taken, err := time.Parse(time.RFC3339, value)
	return err == nil && time.Since(taken) < leaseLife
}

func leased(nic *resource) bool {
	if nic == nil {
		return false
	}
	for key, value := range nic.Tags {
		if isLease(key) && leaseLives(key, value) {
			return true
		}
	}
	return false
}
