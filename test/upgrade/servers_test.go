package upgrade_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/caph"
)

// install erases the OS disks' tables as installimage does, and runs the real agent on the approvals that Cluster
// API put into the machine's user data.
func (c *cluster) install(m caph.Machine) error {
	if m.Server == 0 {
		return nil
	}
	server := c.site.Servers[m.Server]
	var osDisks []int
	for _, wwn := range m.Hints {
		osDisks = append(osDisks, slices.IndexFunc(server.Disks, func(d image.Disk) bool { return d.WWN == wwn }))
	}
	size := must(strconv.ParseInt(strings.TrimSuffix(m.Sizes[2], "G"), 10, 64))
	if err := server.Install(image.UEFI, size, osDisks...); err != nil {
		return err
	}
	approvals := filepath.Join(c.dir, "approvals.json")
	check(os.WriteFile(approvals, []byte(m.File("/etc/storagectl/approvals.json")), 0o600))
	if result := c.agent(m.Server, "plan", "execute", "--approved", approvals); result.Code != 0 {
		return fmt.Errorf("plan execute: %s", result.Stderr)
	}
	c.boot(m.Server)
	c.patch(c.hostPath(m.Server), `{"spec": {"status": {"hardwareDetails": {"storage": [{"wwn": %q}, {"wwn": %q}]}}}}`,
		server.Disks[0].WWN, server.Disks[1].WWN)
	return nil
}

// boot starts a server's OS with a new host key.
func (c *cluster) boot(server int64) {
	key, _, _, _, err := ssh.ParseAuthorizedKey(c.get("secrets", "shop-ssh").Data["ssh-publickey"])
	check(err)
	c.site.Servers[server].RunOS(key)
}

func (c *cluster) release(m caph.Machine) {
	if onRemove := c.onRemove.Load(); onRemove != nil {
		(*onRemove)(m)
	}
	if m.Server != 0 {
		c.site.Servers[m.Server].Reset(nil)
	}
}

func (c *cluster) machineOn(server int64) caph.Machine {
	for _, m := range c.caph.Machines() {
		if m.Server == server {
			return m
		}
	}
	return caph.Machine{}
}

// removed returns the servers whose machines went since the last call, in that order.
func (c *cluster) removed() []int64 {
	var servers []int64
	for _, m := range c.caph.Gone() {
		servers = append(servers, m.Server)
	}
	return servers
}

// holdInstalls keeps every install from ending, until the function that it returns is called.
func (c *cluster) holdInstalls() (release func()) {
	c.caph.Hold(func(caph.Machine) bool { return true })
	return func() { c.caph.Hold(nil) }
}

func (c *cluster) awaitInstall() {
	c.t.Helper()
	kubelab.Eventually(c.t, "an install to begin", func() bool {
		return slices.ContainsFunc(c.caph.Machines(), func(m caph.Machine) bool { return !m.Running })
	})
}
