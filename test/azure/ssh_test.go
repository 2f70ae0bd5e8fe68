package azure_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/standin/inject"
	"github.com/storagectl/storagectl/test/standin/sshhost"
	"github.com/storagectl/storagectl/test/tier"
)

// session is a "controlctl ssh" that has logged in.
type session struct {
	*exec.Cmd
	input    io.Closer
	greeting string
}

// bootstrapWithSSH puts a host at each node's port of the load balancer. The ports are fixed, so such tests take turns.
func (u *user) bootstrapWithSSH() {
	u.run("bootstrap", 0)
	public, err := os.ReadFile(filepath.Join(u.ctl.Dir, "controlctl", "acme", "id_ed25519.pub"))
	if err != nil {
		u.Fatal(err)
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(public)
	if err != nil {
		u.Fatal(err)
	}
	for _, address := range []string{"127.0.1.1:47000", "127.0.1.1:47001"} {
		host, err := sshhost.Start(sshhost.Config{Listen: address, User: "azureuser"})
		if err != nil {
			u.Fatal(err)
		}
		u.Cleanup(host.Close)
		host.RunOS(key)
	}
}

func (u *user) connect(node string) session {
	cmd := exec.CommandContext(u.Context(), u.ctl.Path, "ssh", node)
	cmd.Dir, cmd.Env, cmd.Stderr = u.ctl.Dir, append(os.Environ(), u.ctl.Env...), u.Output()
	cmd.WaitDelay = time.Second
	input, _ := cmd.StdinPipe() // these fail only after Start
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { input.Close() })
	greeting, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		u.Fatalf("ssh %s did not log in: %v", node, err)
	}
	return session{cmd, input, greeting}
}

func (u *user) hangUp(s session) {
	s.input.Close()
	if err := s.Wait(); err != nil {
		u.Fatal(err)
	}
}

const (
	balancer  = "loadBalancers acme: 6443 to controlctl-masters:6443, "
	masterNIC = "networkInterfaces acme-master-0: NAT 47000 to 22, controlctl-all, controlctl-masters"
	workerNIC = "networkInterfaces acme-node-0: NAT 47001 to 22, controlctl-all"
)

func (u *user) wantClosed() {
	u.Helper()
	u.has("NAT")
	for _, nic := range []string{"acme-master-0", "acme-node-0"} {
		for key := range u.api.TagInterface("acme", nic, nil) {
			if strings.Contains(key, "ssh") {
				u.Errorf("%s still has the lease %s", nic, key)
			}
		}
	}
}

func TestSSHOpensARuleForAsLongAsItIsNeeded(t *testing.T) {
	u := newUser(t, azure.Config{}, small)
	u.bootstrapWithSSH()
	u.look("ssh --config", 0, "--stdio acme-node-0", "ConnectTimeout 600")
	u.wantClosed()

	first, second, master := u.connect("node-0"), u.connect("node-0"), u.connect("acme-master-0")
	for greeting, port := range map[string]string{first.greeting: "47001", second.greeting: "47001", master.greeting: "47000"} {
		if greeting != "logged in at 127.0.1.1:"+port+"\n" {
			t.Errorf("%s, want the port %s", greeting, port)
		}
	}
	u.look("bootstrap", 0)
	u.hangUp(first)
	u.has("NAT", balancer+"NAT 47000, NAT 47001, out from controlctl-all", masterNIC, workerNIC)
	u.hangUp(second)
	u.has("NAT", balancer+"NAT 47000, out from controlctl-all", masterNIC)
	u.hangUp(master)
	u.wantClosed()
}

func TestSSHSweepsUpAfterAKilledRun(t *testing.T) {
	u := newUser(t, azure.Config{}, small)
	u.bootstrapWithSSH()
	kill := func() {
		killed := u.connect("node-0")
		if killed.Process.Kill() != nil || killed.input.Close() != nil || killed.Wait() == nil {
			t.Fatal("the run was not killed")
		}
	}
	kill()
	u.has("NAT", balancer+"NAT 47001, out from controlctl-all", workerNIC)
	u.run("ssh master-0", 0)
	u.wantClosed()

	// Another machine's session cannot be seen, so it is left its rule for a day.
	kill()
	lease := func(age time.Duration) {
		u.api.TagInterface("acme", "acme-node-0", map[string]string{"controlctl-ssh-elsewhere-1-X": time.Now().Add(-age).Format(time.RFC3339)})
		u.run("ssh master-0", 0)
	}
	lease(23 * time.Hour)
	u.has("NAT", balancer+"NAT 47001, out from controlctl-all", workerNIC)
	lease(25 * time.Hour)
	u.wantClosed()
}

func TestSSHThatCannotOpenOrCloseItsRule(t *testing.T) {
	u := newUser(t, azure.Config{}, small)
	u.bootstrapWithSSH()
	u.api.Intercept(inject.On("PUT /inboundNatRules controlctl-ssh-acme-node-0", inject.Refuse))
	u.run("ssh node-0", 1, "opening its SSH port", "AuthorizationFailed")
	u.wantClosed()

	u.api.Intercept(inject.On("DELETE /inboundNatRules controlctl-ssh-acme-node-0", inject.Refuse))
	u.run("ssh node-0", 1, "closing its SSH port", "the next ssh")
	u.api.Intercept(nil)
	u.run("ssh master-0", 0)
	u.wantClosed()
}

func TestSessionsThatStartAndEndAtOnce(t *testing.T) {
	u := newUser(t, azure.Config{Work: 30 * time.Millisecond}, small)
	u.bootstrapWithSSH()
	// As the two ends of a join's pipe do.
	u.ctl.Env = append(u.ctl.Env, "CONTROLCTL="+u.ctl.Path)
	u.ctl.Path = tier.Program(t, tier.Tools, "bash")
	u.ctl.Run(t, "-o", "pipefail", "-c", `"$CONTROLCTL" ssh master-0 | "$CONTROLCTL" ssh node-0`).Want(t, 0, ":47001")
	u.wantClosed()
}
