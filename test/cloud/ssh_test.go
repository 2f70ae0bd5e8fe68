package cloud_test

import (
	"net"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/sshhost"
	"github.com/storagectl/storagectl/test/tier"
)

func TestSSH(t *testing.T) {
	t.Parallel()
	openSSH := tier.Program(t, tier.Tools, "ssh")
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.bootstrap()
	host, err := sshhost.Start(sshhost.Config{Home: t.TempDir(), Images: t.TempDir()})
	l.must(err)
	defer host.Close()
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.api.Project().Keys[0].PublicKey))
	l.must(err)
	host.RunOS(key)

	// Port 22 requires root, so the node is reached as through a tunnel.
	ip, port, err := net.SplitHostPort(host.Address)
	l.must(err)
	tunnel := "--ssh-address=node-0=" + host.Address

	l.Stdin = strings.Repeat("input that the command never reads\n", 1<<17)
	l.readOnly("ssh", tunnel, "node-0", "--", "uname", "-nm").Want(t, 0)
	l.Stdin = ""
	l.readOnly("ssh", tunnel, "node-0", "--", "no such; command").Want(t, 127)
	equal(t, "commands", host.Commands(), []string{"uname -nm", "no such; command"})
	l.readOnly("ssh", "acme-nod-0").Want(t, 2, `did you mean "acme-node-0"?`)
	l.readOnly("ssh").Want(t, 2, "name a node")

	l.write("ssh_config", l.readOnly("ssh", "--config").Want(t, 0).Stdout)
	plain := binary.Command{Path: openSSH, Dir: l.Dir}
	plain.Run(t, "-F", "ssh_config", "-G", "acme-master-0").Want(t, 0, "hostname "+l.server("acme-master-0").PublicNet.IPv4.IP, "user root")
	// OpenSSH trusts the key that controlctl stored.
	plain.Run(t, "-F", "ssh_config", "-o", "BatchMode=yes", "-o", "HostName="+ip, "-p", port,
		"-o", "StrictHostKeyChecking=yes", "acme-node-0", "uname -nm").Want(t, 0)

	host.RunOS(key) // with another host key
	logins := host.Logins()
	l.run("ssh", tunnel, "node-0", "--", "true").Want(t, 255, "is not the one seen before", "ssh-keygen")
	if host.Logins() != logins {
		t.Error("it tried to log in before it had checked the host key")
	}
}
